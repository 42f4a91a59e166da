import FATEngine
import FATSupport
import SwiftFATCore

enum CheckCommand: Command {
    private static let progressInterval = Duration.milliseconds(200)
    private static let repair = Option(name: "repair", help: "Put right what is wrong, keeping all that can be kept")

    static let syntax = Syntax(
        name: "check", summary: "Look for damage on a volume, and repair it if asked.", arguments: [.source],
        options: [repair, .json, .partition, .codePage],
        details: """
            Without --repair nothing is written. A repair saves lost data in FOUND.000, and gives files that share \
            clusters a copy each. The volume must not be mounted.

            Exit status:
              0   clean
              1   errors were repaired
              4   errors are left
              8   the check could not run
              16  the command line is wrong
            """,
        failureStatuses: .init(usage: 16, other: 8))

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        let codePage = try call.number(of: .codePage).map(CodePage.init) ?? .standard
        let repairs = call.has(repair)
        let source = try Source.fileOrLink(call[.source], partition: call.partition, access: repairs ? .write : .read)
        defer { source.release() }
        let report: Diagnosis
        do {
            var (line, due) = (ProgressLine(), Uptime.now + progressInterval)
            defer { line.clear() }
            let checker = Checker(device: source.device, codePage: codePage) { progress in
                guard Uptime.now >= due else { return }
                due = Uptime.now + progressInterval
                line.show(progress.text)
            }
            report = try repairs ? checker.repair() : checker.check()
        } catch {
            // The usual advice on damage is to run this very command.
            let remedy = error.isDamage ? "No backup of it is usable; a tool such as TestDisk may find the files." : nil
            throw VolumeError(error.errno, error.context, remedy: remedy ?? error.remedy).about(call[.source].printable)
        }

        if call.has(.json) {
            try Terminal.printJSON(report)
        } else {
            let lines = lines(of: report) + [verdict(on: report, of: call[.source], repairs: repairs)]
            try Terminal.print(lines.map(\.printable).joined(separator: "\n"))
        }
        return report.result == .clean ? 0 : report.result == .repaired ? 1 : 4
    }

    private static func lines(of report: Diagnosis) -> [String] {
        func line(_ word: String, _ path: String?, _ message: String) -> String {
            [word, path, message].compactMap(\.self).joined(separator: ": ")
        }
        let unlisted = report.errorCount + report.remarkCount - report.findings.count
        return report.findings.map { line($0.isRemark ? "remark" : "error", $0.path, $0.message) }
            + (unlisted > 0 ? ["... and \(unlisted) more"] : [])
            + report.actions.map { line("repair", $0.path, $0.message) }
            + report.remaining.map { line("not repaired", $0.path, $0.message) }
    }

    private static func verdict(on report: Diagnosis, of source: String, repairs: Bool) -> String {
        let used = report.usedBytes.map { ", \(String(byteCount: $0)) of \(String(byteCount: report.totalBytes)) used" }
        let totals = "\(counted(report.fileCount, "file")), \(counted(report.folderCount, "folder"))\(used ?? "")"
        let errors = counted(report.errorCount, "error")
        let outcome =
            switch report.result {
            case .clean: "Clean."
            case .repaired: "Repaired \(errors)."
            case .damaged where repairs: "Errors are left. \(report.obstacle ?? "")"
            case .damaged: "Found \(errors), and changed nothing. \(report.obstacle ?? "Repair it with --repair.")"
            }
        return "\(source): \(report.type.title), \(totals). \(outcome)"
    }
}

extension CheckProgress {
    fileprivate var text: String {
        switch self {
        case .folders(let files, let folders): "Reading folders: \(files) files in \(counted(folders, "folder"))"
        case .tables(let percent): "Comparing the FATs: \(percent)%"
        case .space(let percent): "Checking free space: \(percent)%"
        case .repairing: "Repairing"
        }
    }
}
