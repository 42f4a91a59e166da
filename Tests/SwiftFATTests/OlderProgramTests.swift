import Foundation
import SwiftFAT
import Testing

extension FileSystem {
    fileprivate func exists(_ path: String) async -> Bool { true }
    fileprivate func readData(_ path: String) async throws -> Data { Data([7]) }
}

/// Code as it was written against the first release, which later overloads must not make ambiguous.
struct OlderProgramTests {
    @Test func `Literals and implicit members keep their meaning`() async throws {
        let volume = try await Volume.open(.formatted())
        try await volume.write([], to: "file")
        try await volume.write(.init(repeating: 1, count: 2), to: "file")
        try await volume.append([2, 3], to: "file")
        try await volume.withFile("file", for: .updating) { file in
            try await file.write([4], at: 4)
            try await file.write(.init(repeating: 5, count: 1), at: 5)
        }
        try await volume.update("file", modified: .now)
        try await volume.update("file", attributes: .hidden, modified: nil)
        let copy: Task<Void, any Error> = Task { try await volume.copy("file", to: "copy", in: volume) { _ in } }
        try await copy.value
        #expect(try await volume.read("copy") == [1, 1, 2, 3, 4, 5])
        let open = Volume.open
        #expect(await code { try await open("no such card.img", .init()) } == ENOENT)
        #expect(await code { try await Volume.open("no such card.img") } == ENOENT)
    }

    @Test func `A program's own helpers win over those of the library`() async throws {
        let volume = try await Volume.open(.formatted())
        #expect(await volume.exists("missing"))
        #expect(try await volume.readData("missing") == Data([7]))
    }
}
