import Foundation
import SwiftFAT
import TestSupport

/// The file systems that the same tests run on.
enum Place: CaseIterable {
    case fat12, fat32, exfat, hostFolder

    /// Runs `body` on an empty one. An outside checker judges a volume afterwards.
    func with(_ body: (any FileSystem) async throws -> Void) async throws {
        let scratch = try Scratch()
        guard let format = [Self.fat12: VolumeFormat.fat12, .fat32: .fat32, .exfat: .exfat][self] else {
            defer { withExtendedLifetime(scratch) {} }
            return try await body(HostFolder(scratch.path))
        }
        let image = Medium.path(scratch["image"])
        try await Volume.format(image, as: format, size: self == .fat12 ? 12 << 20 : 40 << 20)
        try await Volume.with(image, body)
        try scratch.sh("fsck.\(format == .exfat ? "exfat" : "vfat") -n image")
        guard try await Volume.check(image).outcome == .clean else { throw VolumeError(EIO, "the volume is not clean") }
    }
}

extension MediumConvertible where Self == Medium {
    static func formatted(as format: VolumeFormat? = nil) async throws -> Medium {
        let medium = Medium.memory(size: 8 << 20)
        try await Volume.format(medium, as: format)
        return medium
    }
}

extension FileSystem {
    func names(in path: String = "/") async throws -> [String] { try await list(path).map(\.name) }
    func text(_ path: String) async throws -> String { String(decoding: try await read(path), as: UTF8.self) }
    func put(_ text: String, _ path: String) async throws { try await write(Array(text.utf8), to: path) }
}

/// The POSIX code with which `body` fails, or zero.
func code<Value>(of body: () async throws -> Value) async -> Int32 {
    do { _ = try await body() } catch { return (error as? VolumeError)?.errno ?? -1 }
    return 0
}

extension Scratch {
    /// For a long script, which would otherwise hold up every other test that needs a cooperative thread.
    func shOnOwnThread(_ script: String) async throws -> String {
        try await withCheckedThrowingContinuation { continuation in
            Thread.detachNewThread { continuation.resume(with: Result { try self.sh(script) }) }
        }
    }
}
