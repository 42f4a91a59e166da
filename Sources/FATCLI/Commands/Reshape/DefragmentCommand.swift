import FATConfinement
import FATSupport
import SwiftFATCore

enum DefragmentCommand: AsyncCommand {
    private static let path = Argument(
        name: "PATH", kind: .text, help: "A file or folder on the volume (default: all)", isOptional: true)

    static let syntax = Syntax(
        name: "defragment", summary: "Put each file in one piece.", arguments: [.source, path],
        options: Option.forReshaping,
        details: """
            Consoles, disk emulators and some boot loaders need that. On a nearly full volume, other files are moved \
            aside. A file with the system attribute stays where it is, unless PATH names it.

            \(Syntax.reshapingPromise)
            """)

    static func tidiesUp(after call: Invocation) -> Bool { true }

    static func reach(of call: Invocation) -> Reach? { call.reach(call.has(.dryRun) ? .reading : .writing) }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        let report = try await call.reshape { options throws(VolumeError) in
            try await Volume.defragment(call.medium, at: call.value(of: path) ?? "/", options: options)
        } summary: { report in
            guard report.changedCount > 0 || !(report.unfinished + report.systemFiles).isEmpty else {
                return "no file is in pieces"
            }
            return "\(call.has(.dryRun) ? "would put" : "put") \(counted(report.changedCount, "file")) in one piece"
        }
        for path in report.systemFiles {
            Terminal.report("\(path) stays in pieces, since a boot loader may know its place. To move it, name it.")
        }
        for path in report.unfinished {
            Terminal.report("\(path) stays in pieces: between what cannot be moved, no stretch is long enough for it")
        }
        return report.unfinished.isEmpty ? .success : 1
    }
}
