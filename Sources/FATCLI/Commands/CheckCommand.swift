import FATConfinement
import FATSupport
import SwiftFATCore

enum CheckCommand: AsyncCommand {
    private static let repair = Option(name: "repair", help: "Put right what is wrong, keeping all that can be kept")
    private static let surface = Option(
        name: "surface", help: "Read every file too, and name those that cannot be read")
    private static let undo = Option(
        name: "undo", value: ("FILE", .file), help: "Take back the repair that has named this file")

    static let syntax = Syntax(
        name: "check", summary: "Look for damage on a volume, and repair it if asked.", arguments: [.source],
        options: [repair, undo, surface, .map, .json, .partition, .offset, .codePage],
        details: """
            Without --repair nothing is written. A repair saves lost data in FOUND.000, and gives files that share \
            clusters a copy each. The volume must not be mounted.

            A repair first saves all that it overwrites in ~/.local/state/swiftfat, or under XDG_STATE_HOME, and says \
            how to undo it. If it cannot, it makes only the repairs that lose nothing.

            Exit status:
              0   clean, or undone
              1   errors were repaired
              4   errors are left
              8   the check could not run
              16  the command line is wrong
            """,
        failureStatuses: .init(usage: 16, other: 8))

    static func reach(of call: Invocation) -> Reach? {
        var reach = call.reach(call.has(repair) || call.has(undo) ? .writing : .reading)
        reach.inputs += call.values(of: undo)
        if call.has(repair) { reach.undoFiles = .repair }
        return reach
    }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        if let option = [surface, .map].first(where: call.has), call.has(repair) || call.has(undo) {
            Terminal.report("--\(option.name) is only for reading, and goes with neither --repair nor --undo")
            return syntax.failureStatuses.usage
        }
        if let file = call.value(of: undo) { return try await takeBack(file, call) }
        let (repairs, codePage) = (call.has(repair), call.volumeOptions.codePage)
        let report: CheckReport
        if call.has(surface) {
            let progress = CopyProgressLine.observer(scanning: "used space")
            report = try await Volume.checkSurface(call.medium, codePage: codePage, progress: progress)
        } else {
            report = try await Volume.check(
                call.medium, repairing: repairs, codePage: codePage, progress: Terminal.showProgress)
        }

        let advice = report.undoFile.map { ["To undo this repair: " + undoCommand(for: $0, call)] } ?? []
        let verdict = verdict(on: report, of: call[.source], repairs: repairs)
        try call.print(report, or: lines(of: report) + advice + [verdict])
        return report.outcome == .clean ? 0 : report.outcome == .repaired ? 1 : 4
    }

    private static func takeBack(_ file: String, _ call: Invocation) async throws(VolumeError) -> ExitStatus {
        guard !call.has(repair), !call.has(.json) else {
            Terminal.report("--undo goes with neither --repair nor --json")
            return syntax.failureStatuses.usage
        }
        try await Volume.undoRepair(call.medium, from: file)
        try Terminal.print("\(call[.source].printable): The repair has been undone.")
        return .success
    }

    /// As a shell will take it.
    private static func undoCommand(for file: String, _ call: Invocation) -> String {
        let place = call.offset.map { " --offset \($0)" } ?? call.partition.map { " --partition \($0)" } ?? ""
        return "swiftfat check \(call[.source].asShellPath)\(place) --undo \(file.asShellPath)"
    }

    private static func lines(of report: CheckReport) -> [String] {
        func line(_ word: String, _ path: String?, _ message: String) -> String {
            [word, path, message].compactMap(\.self).joined(separator: ": ")
        }
        let unlisted = report.errorCount + report.remarkCount - report.findings.count
        return report.findings.map { line($0.isRemark ? "remark" : "error", $0.path, $0.message) }
            + (unlisted > 0 ? ["... and \(unlisted) more"] : [])
            + report.repairs.map { line("repair", $0.path, $0.message) }
            + report.remaining.map { line("not repaired", $0.path, $0.message) }
    }

    private static func verdict(on report: CheckReport, of source: String, repairs: Bool) -> String {
        let used = report.usedBytes.map { ", \(String(byteCount: $0)) of \(String(byteCount: report.totalBytes)) used" }
        let totals = "\(counted(report.fileCount, "file")), \(counted(report.folderCount, "folder"))\(used ?? "")"
        let errors = counted(report.errorCount, "error")
        let outcome =
            switch report.outcome {
            case .clean: "Clean."
            case .repaired: "Repaired \(errors)."
            case .damaged where repairs: "Errors are left. \(report.obstacle ?? "")"
            case .damaged: "Found \(errors), and changed nothing. \(report.obstacle ?? "Repair it with --repair.")"
            }
        return "\(source): \(report.format.displayName), \(totals). \(outcome)"
    }
}
