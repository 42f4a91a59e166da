import FATFormat
import FATSupport
import Glibc

/// What has become of the files of one copy, for its report and for the error that ends it.
final class CopyLog {
    /// All that has been planned.
    var entries: [Entry] = []
    var problems: [CopyProblem] = []
    /// The card has lost some of what it had passed for verified.
    var isRefuted = false
    /// Files that were read once before their card went.
    private(set) var unverifiedCount = 0
    /// Files that have their names in a commit that may yet be lost.
    private var uncommitted: ArraySlice<(file: Entry, commit: Int)> = []
    private let source: any Source
    private let top: any Sink
    private let policy: CopyPolicy

    init(from source: any Source, to sink: any Sink, _ policy: CopyPolicy) {
        (self.source, top, self.policy) = (source, sink, policy)
    }

    var report: CopyReport {
        var report = CopyReport(failed: source.problems.count, problems: problems)
        report.count(entries)
        if isRefuted {
            (report.failed, report.copied, report.skipped) = (report.failed + report.copied + report.skipped, 0, 0)
        }
        report.verified = policy.verifies ? report.copied + report.skipped : 0
        return report
    }

    func didPublish(_ file: Entry) {
        if file.isDue { file.fate = .done }
        guard let commits = top.commitNumbers else { return }
        uncommitted.append((file, commits.due))
        while uncommitted.first?.commit ?? .max <= commits.done { uncommitted.removeFirst() }
    }

    func leaveUnverified(_ file: Entry) { (file.fate, unverifiedCount) = (.failed, unverifiedCount + 1) }

    func fail(_ file: Entry, with cause: VolumeError, savedAs name: FileName? = nil) {
        var failure = cause
        if let name { failure.context += "; what was read is saved as \("\(name)".printable)" }
        problems.append(CopyProblem(.unreadable, failure, at: file.sourcePath))
        file.fate = .failed
    }

    /// For the end of a copy. Where the policy goes past nothing, any problem is a file that has failed verification.
    func requireSuccess() throws(VolumeError) {
        guard !policy.salvages, policy.skipping.isEmpty, case let count = problems.count, count > 0 else { return }
        throw VolumeError(
            EIO, "\(counted(count, "file")) did not pass verification, and \(count == 1 ? "was" : "were") not stored")
    }

    /// A salvage goes past what the sink refuses, unless the rest would fail too.
    func attempt(_ entry: Entry, in folder: any Sink, _ work: () throws(VolumeError) -> Void)
        throws(VolumeError)
    {
        do { try work() } catch {
            guard policy.salvages, ![.cancelled, .noSpace, .readOnly, .disconnected, .inputOutput].contains(error.kind)
            else {
                guard !policy.salvages || error.kind != .disconnected else { throw error }
                // The user never heard of a draft.
                guard error.subject?.contains(DraftName.prefix) ?? true else { throw error }
                throw error.withoutSubject.about(folder.path.appendingPathName("\(entry.name)").printable)
            }
            var error = error.withoutSubject
            entry.fate = .failed
            error.context = "cannot make its copy: \(error.context)"
            problems.append(
                CopyProblem(error.kind == .invalidArgument ? .badName : .collision, error, at: entry.sourcePath))
        }
    }

    /// The error that has ended a copy. Its causes are the files that did not arrive, or a salvage's problems so far.
    func account(for failure: VolumeError) -> VolumeError {
        var (error, missing) = (failure, [VolumeError]())
        for (file, commit) in uncommitted where commit > top.commitNumbers?.done ?? 0 { file.fate = .new }
        entries.forEachFile(in: "") { file, _ in
            if !file.hasArrived {
                missing.append(VolumeError(failure.errno, "it did not arrive").about(file.sourcePath.printable))
            }
        }
        let isSelfEvident = missing.count <= (failure.subject == nil ? 0 : 1)
        if !isSelfEvident { error.context += "; \(counted(missing.count, "file")) did not arrive" }
        if unverifiedCount > 0 {
            error.context += "; \(counted(unverifiedCount, "file")) could not be verified, and got the ending .unsure"
        }
        (error.causes, error.endsCopy) = (
            problems.map(\.error) + (policy.salvages || isSelfEvident ? [] : missing), true
        )
        return error
    }
}
