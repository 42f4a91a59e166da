import FATSupport
import Glibc
import SwiftFATCore

/// How `get` and `put` end: with what went wrong, and a last line that says what was done.
struct CopySummary: Encodable {
    private struct Problem: Encodable {
        let path: String
        let message: String
    }

    private let copied, skipped, verified, failed, remaining, removed: Int
    private let problems: [Problem]
    private let error: JSONFailure?

    /// Runs a copy, with the options that the two commands share.
    static func run(
        _ call: Invocation, options given: CopyOptions, writing: Bool,
        _ copy: (Volume, CopyOptions) async throws(VolumeError) -> Void
    ) async throws(VolumeError) -> ExitStatus {
        let conclusion = Locked<CopyReport?>(nil)
        var options = given
        (options.verifies, options.excluded) = (call.has(.verify), call.values(of: .exclude))
        options.progress = CopyProgressLine.observer()
        options.conclusion = { report in conclusion.withLock { $0 = report } }
        var failure: VolumeError?
        do throws(VolumeError) {
            try await call.withVolume(writing: writing) { volume throws(VolumeError) in try await copy(volume, options)
            }
        } catch { failure = error }
        guard let report = conclusion.withLock({ $0 }) else {
            if let failure { throw failure } else { return .success }
        }
        if let failure, failure.kind != .cancelled {
            if !writing, !failure.endsCopy { _ = Terminal.report(report.problems) }
            Terminal.report(failure)
        } else {
            _ = Terminal.report(report.problems)
        }
        let isWell = failure == nil && report.problems.isEmpty
        if call.has(.json) {
            try Terminal.printJSON(Self(report, failure))
        } else if !isWell || options.verifies || options.updates || options.deletes || isatty(STDERR_FILENO) == 1 {
            // A plain copy in a script stays silent.
            Terminal.printError(line(for: report, wasStopped: failure?.kind == .cancelled))
        }
        return isWell ? .success : 1
    }

    private init(_ report: CopyReport, _ failure: VolumeError?) {
        (copied, skipped, verified, failed) = (report.copied, report.skipped, report.verified, report.failed)
        (remaining, removed, error) = (report.remaining, report.removed, failure.map(JSONFailure.init))
        problems = report.problems.map {
            Problem(path: $0.path, message: $0.error.forCommands.withoutSubject.description)
        }
    }

    private static func line(for report: CopyReport, wasStopped: Bool) -> String {
        (wasStopped ? "Stopped: " : "")
            + "\(counted(report.copied, "file")) copied, \(report.skipped) skipped, \(report.verified) verified, \(report.failed) failed"
            + (report.removed > 0 ? ", \(report.removed) removed" : "")
            + (report.remaining > 0 ? ", \(report.remaining) still to do." : ".")
    }
}
