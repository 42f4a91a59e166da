import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// The one way to copy files and trees, from any ``Source`` to any ``Sink``.
///
/// A ``CopyPlan`` comes first. Then each file is written as a ``Draft``, and is verified and gets its name in a
/// ``Batch``. So after a failure, a kill or a cut, each name has its old file or the whole new one.
final class Copier {
    private let source: any Source
    private let top: any Sink
    private let policy: CopyPolicy
    private let meter: Meter
    private let batch: Batch
    private var problems: [CopyProblem] = []
    /// Files that have their names in a commit that may yet be lost.
    private var uncommitted: ArraySlice<(file: Entry, commit: Int)> = []
    /// Files with a read error. They wait for the sound ones, since a failing card may not last.
    private var postponed: ArraySlice<Attempt> = []
    /// Each of these keeps a descriptor open.
    private var waitingFolders: [ObjectIdentifier: (sink: any Sink, entry: Entry)] = [:]
    private var waitingDraftCount = 0
    /// Files that were read once before their card went.
    private var unverifiedCount = 0
    /// All that has been planned.
    private var entries: [Entry] = []
    /// The card has lost some of what it had passed for verified.
    private var isRefuted = false

    /// A file, as far as it has been read.
    private struct Attempt {
        let file: Entry
        let folder: any Sink
        var draft: (any Draft)?
        var byteCount = 0
        var failure: VolumeError?
    }

    /// The top folder is within the destination, and not just the folder in which that lies.
    var ownsTop = true

    private static let waitingLimit = 128

    init(from source: any Source, to sink: any Sink, _ policy: CopyPolicy, meter: Meter) {
        (self.source, top, self.policy, self.meter) = (source, sink, policy, meter)
        batch = Batch(for: sink, verifying: policy.verifies ? source : nil)
    }

    private var verifier: Verifier? { policy.verifies ? Verifier(source: source, top: top, meter: meter) : nil }

    /// What has been done so far.
    var report: CopyReport {
        var report = CopyReport(failed: source.problems.count, problems: problems)
        report.count(entries)
        if isRefuted {
            (report.failed, report.copied, report.skipped) = (report.failed + report.copied + report.skipped, 0, 0)
        }
        report.verified = policy.verifies ? report.copied + report.skipped : 0
        return report
    }

    /// What stands in the way. This changes nothing.
    func check(_ entries: [Entry]) throws(VolumeError) -> [CopyProblem] { try source.problems + plan(entries, in: top) }

    private func plan(_ entries: [Entry], in folder: any Sink) throws(VolumeError) -> [CopyProblem] {
        self.entries += entries
        return try CopyPlan(for: entries, from: source, into: folder, rules: top.rules, policy: policy, meter: meter)
            .problems
    }

    /// Returns once all is durable, with the problems that the policy lets it go past.
    func copy(_ entries: [Entry]) throws(VolumeError) -> [CopyProblem] {
        if policy.verifies {
            try top.forgetData()
            try source.forgetData()
        }
        problems = try check(entries)
        try problems.filter { !policy.skipping.contains($0.reason) }.requireNone()
        do throws(VolumeError) {
            top.removeAbandonedDrafts()
            try batch.run { () throws(VolumeError) in
                let outcome = Result { () throws(VolumeError) in
                    try fill(top, with: entries)
                    try copyLostFolders()
                    while let attempt = postponed.popFirst() { try resume(attempt) }
                }
                // If the card has gone, this is all that there will be of them.
                if case .failure(let error) = outcome, error.kind == .disconnected {
                    for attempt in postponed { try conclude(attempt) }
                }
                postponed = []
                for (folder, entry) in waitingFolders.values { try stamp(folder, like: entry) }
                try outcome.get()
            }
            guard unverifiedCount == 0 else { throw .gone }
            do throws(VolumeError) { try verifier?.lookAgain(at: entries) } catch {
                isRefuted = error.kind != .cancelled
                throw error
            }
            if !policy.salvages, policy.skipping.isEmpty, !problems.isEmpty {
                throw VolumeError(
                    EIO,
                    "\(counted(problems.count, "file")) did not pass verification, and \(problems.count == 1 ? "was" : "were") not stored"
                )
            }
        } catch {
            throw error.kind == .cancelled ? error : account(for: error)
        }
        return problems
    }

    private func fill(_ folder: any Sink, with entries: [Entry]) throws(VolumeError) {
        // A name that looks like a short alias goes first, before a volume can give it to another file.
        let aliases = Set(
            folder.rules?.hasShortNames == true ? entries.indices.filter { entries[$0].name.looksLikeAlias } : [])
        for index in aliases.sorted() + entries.indices.lazy.filter({ !aliases.contains($0) }) {
            guard case let entry = entries[index], entry.isDue else { continue }
            try meter.cancellation.check()
            if policy.verifies, entry.content != nil, !aliases.isEmpty { try batch.publish() }
            try attempt(entry, in: folder) { () throws(VolumeError) in
                guard let content = entry.content else { return try copyFile(entry, into: folder) }
                let inner = try folder.folder(named: entry.name, isNew: entry.fate == .new)
                if entry.fate == .overExisting { inner.removeAbandonedDrafts() }
                let earlierCount = postponed.count
                try fill(inner, with: content.entries)
                if postponed.dropFirst(earlierCount).contains(where: { $0.folder === inner })
                    || content.isIncomplete && waitingFolders.count < Self.waitingLimit
                {
                    waitingFolders[ObjectIdentifier(content)] = (inner, entry)
                } else {
                    try stamp(inner, like: entry)
                }
            }
        }
    }

    /// Only after its files have their names, as those change its time.
    private func stamp(_ folder: any Sink, like entry: Entry) throws(VolumeError) {
        try batch.add(0, in: folder) { () throws(VolumeError) in try folder.stamp(like: entry) }
    }

    private func copyLostFolders() throws(VolumeError) {
        guard policy.salvages else { return }
        // The search can be long, and what has been read should not depend on its end.
        if !source.problems.isEmpty { try batch.publish() }
        let knownCount = source.problems.count
        let finds = try source.findLostFolders()
        problems += source.problems.dropFirst(knownCount)
        for (home, entries) in finds {
            guard
                let folder = waitingFolders[ObjectIdentifier(home)]?.sink
                    ?? (ownsTop ? top : waitingFolders.values.first?.sink)
            else { continue }
            meter.totalBytes = entries.reduce(meter.totalBytes) { min($0 + $1.byteCount, .max / 4) }
            problems += try plan(entries, in: folder)
            for entry in entries where entry.isDue {
                let note = "this folder has lost its name, and is saved in \(folder.path.printable)"
                problems.append(CopyProblem(.badName, VolumeError(EIO, note), at: entry.sourcePath))
            }
            try fill(folder, with: entries)
        }
    }

    private func copyFile(_ file: Entry, into folder: any Sink) throws(VolumeError) {
        let mayWait = policy.salvages && source.canResume && waitingFolders.count < Self.waitingLimit
        let style: ReadingStyle = mayWait ? .hasty : policy.salvages ? .pastBadSectors(from: 0) : .plain
        var attempt = Attempt(file: file, folder: folder)
        do { try write(&attempt, style) } catch {
            // The old files that waiting drafts are to replace may have the room.
            guard error.kind == .noSpace, !batch.isEmpty else { throw error }
            attempt.draft = nil
            try batch.publish()
            try write(&attempt, style)
        }
        guard mayWait, attempt.failure?.kind == .inputOutput else { return try conclude(attempt) }
        if attempt.byteCount > 0, waitingDraftCount < Self.waitingLimit {
            waitingDraftCount += 1
        } else {
            (attempt.draft, attempt.byteCount) = (nil, 0)
        }
        postponed.append(attempt)
    }

    private func resume(_ earlier: Attempt) throws(VolumeError) {
        var rest = earlier
        try attempt(rest.file, in: rest.folder) { () throws(VolumeError) in
            try write(&rest, .pastBadSectors(from: rest.byteCount))
            try conclude(rest)
        }
    }

    private func write(_ attempt: inout Attempt, _ style: ReadingStyle) throws(VolumeError) {
        let draft = if let draft = attempt.draft { draft } else { try attempt.folder.draft(for: attempt.file) }
        attempt.draft = draft
        (attempt.failure, attempt.byteCount) = try meter.pour(attempt.file, from: source, style, into: draft.write)
    }

    /// Sees to the name of a file that has been read as far as it will be.
    private func conclude(_ attempt: Attempt) throws(VolumeError) {
        let (file, folder) = (attempt.file, attempt.folder)
        guard var failure = attempt.failure else {
            return try publish(attempt.draft!, of: file, as: file.name, in: folder)
        }
        guard policy.skipping.contains(.unreadable) else { throw failure }
        let hasGone = failure.kind == .disconnected
        if policy.salvages, let draft = attempt.draft, attempt.byteCount > 0, failure.errno != VolumeError.changed.errno
        {
            if hasGone { failure = VolumeError(failure.errno, "it was cut short") }
            let mark = failure.isDamage && attempt.byteCount == file.size ? "unsure" : "partial"
            let name = try spareName(for: file, marked: mark, in: folder)
            fail(file, with: failure, savedAs: name)
            try publish(draft, of: file, as: name, in: folder)
        } else if !hasGone {
            fail(file, with: failure)
        }
        if hasGone { throw .gone }
    }

    /// One that is free, and that no program takes for the file's.
    private func spareName(for file: Entry, marked mark: String, in folder: any Sink) throws(VolumeError) -> FileName {
        var number = 1
        while try folder.occupant(of: file.name.marked(mark, number)) != nil { number += 1 }
        return file.name.marked(mark, number)
    }

    private func fail(_ file: Entry, with cause: VolumeError, savedAs name: FileName? = nil) {
        var failure = cause
        if let name { failure.context += "; what was read is saved as \("\(name)".printable)" }
        problems.append(CopyProblem(.unreadable, failure, at: file.sourcePath))
        file.fate = .failed
    }

    private func publish(_ draft: any Draft, of file: Entry, as name: FileName, in folder: any Sink) throws(VolumeError)
    {
        try draft.finish()
        try batch.add(file.size, in: folder) { [unowned self] () throws(VolumeError) in
            try attempt(file, in: folder) { () throws(VolumeError) in
                var name = name
                if file.isDue, let flaw = try verifier?.flaw(in: draft, of: file) {
                    guard policy.salvages else { return fail(file, with: flaw) }
                    name = try spareName(for: file, marked: "unsure", in: folder)
                    // After a card has gone, this may be the only copy, and is most likely right.
                    if flaw.kind == .disconnected {
                        (file.fate, unverifiedCount) = (.failed, unverifiedCount + 1)
                    } else {
                        fail(file, with: flaw, savedAs: name)
                    }
                }
                // A name that has appeared since the plan is not ours to replace.
                try draft.publish(as: name, replacing: file.fate == .overExisting)
                if file.isDue { file.fate = .done }
                guard let commits = folder.commitNumbers else { return }
                uncommitted.append((file, commits.due))
                uncommitted = uncommitted.drop { $0.commit <= commits.done }
            }
        }
    }

    /// A salvage goes past what the sink refuses, unless the rest would fail too.
    private func attempt(_ entry: Entry, in folder: any Sink, _ work: () throws(VolumeError) -> Void)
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
    private func account(for failure: VolumeError) -> VolumeError {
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

extension Entry {
    /// As for cp, `folder/.` means what is in it, and so does a root.
    var meansContent: Bool { ["", ".", ".."].contains(sourceName) || name.units.isEmpty }
}

extension [Entry] {
    /// Under a new `name`, or their own.
    func arriving(as name: String?) -> Self {
        flatMap { entry in
            if let name { entry.name = FileName(name) }
            return name == nil && entry.meansContent ? entry.content?.entries ?? [entry] : [entry]
        }
    }

    /// Visits the files that are not left out, each with the path of its copy.
    func forEachFile(in folder: String, _ visit: (Entry, _ path: String) -> Void) {
        for entry in self where !entry.isLeftOut {
            let path = folder.appendingPathName("\(entry.name)")
            if let content = entry.content { content.entries.forEachFile(in: path, visit) } else { visit(entry, path) }
        }
    }
}
