import FATConfinement
import FATSupport
import SwiftFATCore

enum MvCommand: AsyncCommand {
    private static let from = Argument(
        name: "FROM", kind: .text, help: "A file or folder on the volume, or a pattern with * or ?")
    private static let to = Argument(name: "TO", kind: .text, help: "Its new path, or a folder to receive it")

    static let syntax = Syntax(
        name: "mv", summary: "Rename or move a file or folder on a volume, with no mount.",
        arguments: [.source, from, to],
        options: Option.forFiles + [.board],
        details:
            "A file at TO is replaced, unless FROM matches several. A name can be changed in its letter case alone.")

    static func reach(of call: Invocation) -> Reach? { call.reach(.writing) }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        let target = call[to]
        try await call.withVolume(writing: true) { volume throws(VolumeError) in
            let paths = try await volume.paths(matching: call[from])
            let receives = (try? await volume.info(at: target))?.kind == .folder
            guard paths.count == 1 || receives else {
                throw VolumeError(kind: .notFound, "there is no such folder", remedy: "Make it first.").about(
                    target.printable)
            }
            // One match must not take the place of another that has the same name.
            for path in paths {
                try await move(path, to: target, asFolder: receives, replacing: paths.count == 1, on: volume)
            }
        }
        return .success
    }

    private static func move(
        _ path: String, to target: String, asFolder receives: Bool, replacing: Bool, on volume: Volume
    ) async throws(VolumeError) {
        let item = try await volume.info(at: path)
        let namesFolder = item.kind != .folder && target.utf8.last == UInt8(ascii: "/")
        do throws(VolumeError) {
            try await volume.move(
                path, to: receives || namesFolder ? target.appendingPathName(item.name) : target, replacing: replacing)
        } catch {
            // A folder cannot move into itself, so it may be its own name that is to change in case.
            guard receives, error.kind == .invalidArgument, (try? await volume.move(path, to: target)) != nil else {
                throw error
            }
        }
    }
}
