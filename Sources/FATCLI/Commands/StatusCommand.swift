import FATMount
import FATSupport
import Glibc

enum StatusCommand: Command {
    private static let folder = Argument(
        name: "DIR", kind: .folder, help: "A mounted folder; by default, all of them", isOptional: true)

    static let syntax = Syntax(
        name: "status", summary: "Show what is still unwritten, and whether it is safe to pull out.",
        arguments: [folder], options: [.json],
        details: "With --json, DIR gives one object, and no DIR gives an array of them.")

    private struct Status: Encodable {
        let source: String
        let mountPoint: String
        let readOnly: Bool
        let safeToRemove: Bool
        let writeThrough: Bool
        let unwrittenBytes: Int
        let cachedBytes: Int
        let bytesRead: Int
        let bytesWritten: Int
        let readBytesPerSecond: Int
        let writtenBytesPerSecond: Int
        let error: String?
        let board: String?
        let boardHasLeft: Bool?

        /// Throughput is measured between two reports.
        init(of mount: ActiveMount) throws(VolumeError) {
            let samples = try mount.reports().prefix(3).map { (time: Uptime.now, activity: $0.activity) }
            let (first, last) = (samples[0], samples[samples.count - 1])
            func rate(_ bytes: Int) -> Int { Int(Double(bytes) / max((last.time - first.time) / .seconds(1), 0.001)) }
            let activity = last.activity
            (source, mountPoint, readOnly) = (
                mount.entry.source, mount.mountPoint, activity.isReadOnly || mount.entry.isReadOnly
            )
            (safeToRemove, error) = (activity.isSettled && activity.failure == nil, activity.failure)
            writeThrough = mount.getsNoFlushes
            (board, boardHasLeft) = (activity.board?.rawValue, activity.hasBoardLeft)
            (unwrittenBytes, cachedBytes) = (activity.unwrittenBytes, activity.cachedBytes)
            (bytesRead, bytesWritten) = (activity.bytesRead, activity.bytesWritten)
            readBytesPerSecond = rate(activity.bytesRead - first.activity.bytesRead)
            writtenBytesPerSecond = rate(activity.bytesWritten - first.activity.bytesWritten)
        }

        var lines: [String] {
            let verdict =
                error.map { "FAILED: \($0)" }
                ?? (boardHasLeft == true && safeToRemove ? "the board has taken its file and left" : nil)
                ?? (safeToRemove ? "safe to pull out" : "writing; do not pull out")
            return [
                "\(source) on \(mountPoint)\(readOnly ? " (read-only)" : ""): \(verdict)",
                "  Unwritten  \(String(byteCount: unwrittenBytes))",
                "  Writing    \(String(byteCount: writtenBytesPerSecond))/s, \(String(byteCount: bytesWritten)) in all",
                "  Reading    \(String(byteCount: readBytesPerSecond))/s, \(String(byteCount: bytesRead)) in all",
                "  Cached     \(String(byteCount: cachedBytes))",
                board.map { "  Board      \($0)" },
                writeThrough && !readOnly ? "  Warning    \(ActiveMount.noFlushesWarning)" : nil,
            ].compactMap(\.self)
        }
    }

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        if let path = call.value(of: folder) {
            let status = try Status(of: ActiveMount.named(path, orWithin: true))
            try call.print(status, or: status.lines)
            return .success
        }
        var statuses: [Status] = []
        var result = ExitStatus.success
        let mounts = ActiveMount.all
        for mount in mounts {
            do throws(VolumeError) { statuses.append(try Status(of: mount)) } catch {
                if mount.views.isEmpty { continue }
                Terminal.report(error)
                if error.errno != EACCES { result = syntax.failureStatuses.other }
            }
        }
        try call.print(statuses, or: mounts.isEmpty ? ["Nothing is mounted."] : statuses.flatMap(\.lines))
        return result
    }
}
