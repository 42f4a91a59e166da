import FATSupport
import SwiftFATCore

extension Option {
    static let dryRun = Self(name: "dry-run", letter: "n", help: "Say what would be done, and change nothing")
    static let forReshaping: [Self] = [.dryRun, .json, .partition, .offset, .codePage]
}

extension Syntax {
    static let reshapingPromise = """
        The volume must be sound, and not mounted. Whenever it is stopped or pulled out, any system reads every file, \
        and the same command finishes the job. Deleted files can no longer be got back afterwards.
        """
}

extension Invocation {
    /// Runs a job with a line of progress, and prints its report, or else the sentence that `summary` makes of it.
    func reshape(
        _ job: (Volume.ReshapeOptions) async throws(VolumeError) -> ReshapeReport, summary: (ReshapeReport) -> String
    ) async throws(VolumeError) -> ReshapeReport {
        var options = Volume.ReshapeOptions(isDryRun: has(.dryRun))
        options.codePage = volumeOptions.codePage
        (options.progress, options.log) = (CopyProgressLine.observer(), Terminal.report)
        let report: ReshapeReport
        do { report = try await job(options) } catch {
            let farewell = "stopped, with every file whole. The same command goes on from here."
            if error.kind == .cancelled { Terminal.report("\(self[.source]): \(farewell)") }
            throw error
        }
        let moved = report.movedBytes == 0 ? "" : ", moving about \(String(byteCount: report.movedBytes))"
        try print(report, or: ["\(self[.source]): \(summary(report))\(moved)."])
        return report
    }
}
