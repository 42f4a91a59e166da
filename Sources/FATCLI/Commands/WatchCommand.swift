import FATConfinement
import FATSupport
import Glibc
import SwiftFATCore

enum WatchCommand: AsyncCommand {
    private static let folder = Argument(name: "DIR", kind: .folder, help: "A folder, on any file system")

    static let syntax = Syntax(
        name: "watch", summary: "Show the changes in a folder as they happen.", arguments: [folder], options: [.json],
        details: """
            Each line has "inserted", "deleted" or "modified", and a name. With --json, each line is an object with \
            those three lists and a snapshot of the folder. It ends when the folder or its volume goes, or with Ctrl-C.
            """)

    static func reach(of call: Invocation) -> Reach? { nil }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        let folder = try await HostFolder(call[Self.folder])
        // Standing in the folder would keep its volume from unmounting.
        _ = chdir("/")
        let monitor = try await DirectoryMonitor("/", in: folder)
        Terminal.report("watching \(folder.root)")
        for try await changes in monitor {
            let lists = [("deleted", changes.deleted), ("inserted", changes.inserted), ("modified", changes.modified)]
            let lines = lists.flatMap { verb, items in
                items.map { "\(verb) \($0.name)\($0.kind == .folder ? "/" : "")" }
            }
            try call.print(changes, onOneLine: true, or: lines)
        }
        return .success
    }
}
