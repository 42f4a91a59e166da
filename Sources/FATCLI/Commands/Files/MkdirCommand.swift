import FATConfinement
import FATSupport
import SwiftFATCore

enum MkdirCommand: AsyncCommand {
    private static let paths = Argument(name: "PATH", kind: .text, help: "A folder on the volume", isRepeated: true)
    private static let parents = Option(
        name: "parents", letter: "p", help: "Changes nothing, as parents are always made")

    static let syntax = Syntax(
        name: "mkdir", summary: "Make folders on a volume, with no mount.", arguments: [.source, paths],
        options: [parents] + Option.forFiles + [.board],
        details: "Folders on the way are made too, and one that exists is no error.")

    static func reach(of call: Invocation) -> Reach? { call.reach(.writing) }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        try await call.withVolume(writing: true) { volume throws(VolumeError) in
            for path in call.values(of: paths) { try await volume.createFolders(path) }
        }
        return .success
    }
}
