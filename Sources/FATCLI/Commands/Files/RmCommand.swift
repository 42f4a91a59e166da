import FATConfinement
import FATSupport
import SwiftFATCore

enum RmCommand: AsyncCommand {
    private static let recursive = Option(
        name: "recursive", letter: "r", help: "Remove folders, with all that is in them")
    private static let force = Option(name: "force", letter: "f", help: "Pass over a PATH that does not exist")

    static let syntax = Syntax(
        name: "rm", summary: "Remove files and folders from a volume, with no mount.", arguments: [.source, .patterns],
        options: [recursive, force] + Option.forFiles + [.board],
        details: """
            If one PATH fails, the others are still removed. In an image file, their bytes and names are wiped, so \
            nothing brings them back.
            """)

    static func tidiesUp(after call: Invocation) -> Bool { true }

    static func reach(of call: Invocation) -> Reach? { call.reach(.writing) }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        try await call.withVolume(writing: true) { volume throws(VolumeError) in
            var status = ExitStatus.success
            for path in try await volume.paths(matching: call.values(of: .patterns)) where !Task.isCancelled {
                do throws(VolumeError) { try await remove(path, from: volume, recursively: call.has(recursive)) } catch
                {
                    if error.kind == .cancelled || error.kind == .notFound && call.has(force) { continue }
                    Terminal.report(error)
                    status = 1
                }
            }
            return status
        }
    }

    private static func remove(_ path: String, from volume: Volume, recursively: Bool) async throws(VolumeError) {
        func refusal(_ kind: VolumeError.Kind, _ context: String? = nil, remedy: String? = nil) -> VolumeError {
            VolumeError(kind: kind, context, remedy: remedy).about(path.printable)
        }
        guard ![".", ".."].contains(path.split(separator: "/").last) else {
            throw refusal(
                .invalidArgument, "a path that ends in . or .. is not removed", remedy: "Name the folder itself.")
        }
        let kind = try await volume.info(at: path).kind
        guard kind == .folder || !path.hasSuffix("/") else { throw refusal(.notAFolder) }
        if !recursively, kind == .folder {
            throw refusal(.isAFolder, "this is a folder", remedy: "To remove it with all that is in it, add -r.")
        }
        try await volume.removeTree(path)
    }
}
