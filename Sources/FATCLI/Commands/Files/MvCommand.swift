import FATSupport
import SwiftFATCore

enum MvCommand: AsyncCommand {
    private static let from = Argument(name: "FROM", kind: .text, help: "A file or folder on the volume")
    private static let to = Argument(name: "TO", kind: .text, help: "Its new path, or a folder to receive it")

    static let syntax = Syntax(
        name: "mv", summary: "Rename or move a file or folder on a volume, with no mount.",
        arguments: [.source, from, to],
        options: [.partition, .offset, .codePage, .storesLinks, .mapsNames, .board],
        details: "A file at TO is replaced. A name can be changed in its letter case alone.")

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        let (path, target) = (call[from], call[to])
        try await call.withVolume(writing: true) { volume throws(VolumeError) in
            let item = try await volume.info(at: path)
            let receives = (try? await volume.info(at: target))?.kind == .folder
            let namesFolder = item.kind != .folder && target.utf8.last == UInt8(ascii: "/")
            do throws(VolumeError) {
                try await volume.move(
                    path, to: receives || namesFolder ? target.appendingPathName(item.name) : target, replacing: true)
            } catch {
                // A folder cannot move into itself, so it may be its own name that is to change in case.
                guard receives, error.kind == .invalidArgument, (try? await volume.move(path, to: target)) != nil else {
                    throw error
                }
            }
        }
        return .success
    }
}
