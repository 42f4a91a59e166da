import FATConfinement
import FATSupport
import SwiftFATCore

enum SortCommand: AsyncCommand {
    private static let path = Argument(
        name: "PATH", kind: .text, help: "A folder on the volume (default: the root)", isOptional: true)
    private static let key = Option(
        name: "by", value: ("KEY", .choice(RecordOrder.Key.allCases.map(\.rawValue))),
        help: "The name (default), or the time of the last change")
    private static let reverse = Option(name: "reverse", letter: "r", help: "Put the last first")

    static let syntax = Syntax(
        name: "sort", summary: "Store a folder, and all below it, in order.", arguments: [.source, path],
        options: [key, reverse] + Option.forReshaping,
        details: """
            Car radios and players go by the order in which files are stored. Folders come first. Names are compared \
            without their case, and numbers by their value, so that 2 comes before 10.

            \(Syntax.reshapingPromise)
            """)

    static func tidiesUp(after call: Invocation) -> Bool { true }

    static func reach(of call: Invocation) -> Reach? { call.reach(call.has(.dryRun) ? .reading : .writing) }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        let order = RecordOrder(
            by: call.value(of: key).flatMap(RecordOrder.Key.init) ?? .name, reversed: call.has(reverse))
        let report = try await call.reshape { options throws(VolumeError) in
            try await Volume.sort(call.medium, at: call.value(of: path) ?? "/", order: order, options: options)
        } summary: { report in
            guard report.changedCount > 0 || !report.unfinished.isEmpty else { return "every folder is in order" }
            return "\(call.has(.dryRun) ? "would sort" : "sorted") \(counted(report.changedCount, "folder"))"
        }
        for path in report.unfinished {
            Terminal.report("\(path) stays as it is, since its record has a part that only another system understands")
        }
        return report.unfinished.isEmpty ? .success : 1
    }
}
