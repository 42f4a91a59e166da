import FATMount
import FATSupport

enum TraceCommand: Command {
    private static let folder = Argument(name: "DIR", kind: .folder, help: "A mounted folder")

    static let syntax = Syntax(
        name: "trace", summary: "Show a mount's operations as they happen.", arguments: [folder],
        details: """
            Each line has the operation, the path, the result and the time that it took. What the kernel answers \
            from its own caches does not show. The trace ends with the mount, or with Ctrl-C.
            """)

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        let mount = try ActiveMount.named(call[folder], orWithin: true)
        for message in try mount.trace() {
            switch message {
            case .record(let record): try Terminal.print(record.description)
            case .missed(0): Terminal.report("tracing \(mount.mountPoint)")
            case .missed(let count): Terminal.report("\(count) operations came too fast to show")
            }
        }
        return .success
    }
}
