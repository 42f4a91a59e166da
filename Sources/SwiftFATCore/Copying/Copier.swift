import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// The one way to copy files and trees, from any ``Source`` to any ``Sink``.
///
/// A ``CopyPlan`` comes first. Then each file is written as a ``Draft``, and gets its name in a ``Batch``. So after a
/// failure, a kill or a cut, each name has its old file or the whole new one.
final class Copier {
    private let source: any Source
    private let top: any Sink
    private let policy: CopyPolicy
    private let meter: Meter
    private let batch: Batch
    private var problems: [CopyProblem] = []
    /// Files that have their names in a commit that may yet be lost.
    private var uncommitted: ArraySlice<(file: Entry, commit: Int)> = []

    init(from source: any Source, to sink: any Sink, _ policy: CopyPolicy, meter: Meter) {
        (self.source, top, self.policy, self.meter, batch) = (source, sink, policy, meter, Batch(for: sink))
    }

    /// What stands in the way. This changes nothing.
    func check(_ entries: [Entry]) throws(VolumeError) -> [CopyProblem] {
        try CopyPlan(for: entries, from: source, into: top, rules: top.rules, policy: policy, meter: meter).problems
    }

    /// Returns once all is durable, with the problems that the policy lets it go past.
    func copy(_ entries: [Entry]) throws(VolumeError) -> [CopyProblem] {
        problems = try check(entries)
        try problems.filter { !policy.skipping.contains($0.reason) }.requireNone()
        do throws(VolumeError) {
            top.removeAbandonedDrafts()
            try batch.run { () throws(VolumeError) in try fill(top, with: entries) }
        } catch {
            throw error.kind == .cancelled ? error : account(for: error, among: entries)
        }
        return problems
    }

    private func fill(_ folder: any Sink, with entries: [Entry]) throws(VolumeError) {
        // A name that looks like a short alias goes first, before a volume can give it to another file.
        let aliases = Set(
            folder.rules?.hasShortNames == true ? entries.indices.filter { entries[$0].name.looksLikeAlias } : [])
        for index in aliases.sorted() + entries.indices.lazy.filter({ !aliases.contains($0) }) {
            guard case let entry = entries[index], entry.fate == .new || entry.fate == .overExisting else { continue }
            try meter.cancellation.check()
            try attempt(entry, in: folder) { () throws(VolumeError) in
                guard let content = entry.content else { return try copyFile(entry, into: folder) }
                let inner = try folder.folder(named: entry.name, isNew: entry.fate == .new)
                if entry.fate == .overExisting { inner.removeAbandonedDrafts() }
                try fill(inner, with: content.entries)
                // Only after its files have their names, as those change its time.
                try batch.add(0, in: inner) { () throws(VolumeError) in try inner.stamp(like: entry) }
            }
        }
    }

    private func copyFile(_ file: Entry, into folder: any Sink) throws(VolumeError) {
        var written: (draft: any Draft, failure: VolumeError?, byteCount: Int)
        do { written = try write(file, into: folder) } catch {
            // The old files that waiting drafts are to replace may have the room.
            guard error.kind == .noSpace, !batch.isEmpty else { throw error }
            try batch.publish()
            written = try write(file, into: folder)
        }
        var name = file.name
        if var failure = written.failure {
            guard policy.skipping.contains(.unreadable) else { throw failure }
            let keepsPart = policy.salvages && written.byteCount > 0 && failure.errno != VolumeError.changed.errno
            if keepsPart {
                let mark = failure.isDamage && written.byteCount == file.size ? "unsure" : "partial"
                for number in 1... {
                    name = file.name.marked(mark, number)
                    if try folder.occupant(of: name) == nil { break }
                }
                failure.context += "; what was read is saved as \("\(name)".printable)"
            }
            problems.append(CopyProblem(.unreadable, failure, at: file.sourcePath))
            file.fate = .skipped
            if keepsPart { try publish(written.draft, of: file, as: name, in: folder) }
            guard failure.kind == .disconnected else { return }
            throw VolumeError(failure.errno, "the device has gone").about(file.sourcePath.printable)
        }
        try publish(written.draft, of: file, as: name, in: folder)
    }

    private func write(_ file: Entry, into folder: any Sink) throws(VolumeError) -> (any Draft, VolumeError?, Int) {
        let draft = try folder.draft(for: file)
        let (failure, count) = try meter.pour(
            file, from: source, policy.salvages ? .pastBadSectors : .plain, into: draft.write)
        return (draft, failure, count)
    }

    private func publish(_ draft: any Draft, of file: Entry, as name: FileName, in folder: any Sink) throws(VolumeError)
    {
        try draft.finish()
        try batch.add(file.size, in: folder) { [unowned self] () throws(VolumeError) in
            try attempt(file, in: folder) { () throws(VolumeError) in
                // A name that has appeared since the plan is not ours to replace.
                try draft.publish(as: name, replacing: file.fate == .overExisting)
                if file.fate != .skipped { file.fate = .done }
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
                // The user never heard of a draft.
                guard error.subject?.contains(DraftName.prefix) ?? true else { throw error }
                throw error.withoutSubject.about(folder.path.appendingPathName("\(entry.name)").printable)
            }
            var error = error.withoutSubject
            error.context = "cannot make its copy: \(error.context)"
            problems.append(
                CopyProblem(error.kind == .invalidArgument ? .badName : .collision, error, at: entry.sourcePath))
        }
    }

    /// The error that has ended a copy. Its causes are the files that did not arrive, or a salvage's problems so far.
    private func account(for failure: VolumeError, among entries: [Entry]) -> VolumeError {
        var (error, missing) = (failure, [VolumeError]())
        for (file, commit) in uncommitted where commit > top.commitNumbers?.done ?? 0 { file.fate = .new }
        entries.forEachFile(in: "") { file, _ in
            if file.fate != .done {
                missing.append(VolumeError(failure.errno, "it did not arrive").about(file.sourcePath.printable))
            }
        }
        let isSelfEvident = missing.count <= (failure.subject == nil ? 0 : 1)
        if !isSelfEvident { error.context += "; \(counted(missing.count, "file")) did not arrive" }
        (error.causes, error.endsCopy) = (policy.salvages ? problems.map(\.error) : isSelfEvident ? [] : missing, true)
        return error
    }
}

extension [Entry] {
    /// Under a new `name`, or their own. As for cp, `folder/.` then means what is in it, and so does a root.
    func arriving(as name: String?) -> Self {
        flatMap { entry in
            if let name { entry.name = FileName(name) }
            let isContent = name == nil && (["", ".", ".."].contains(entry.sourceName) || entry.name.units.isEmpty)
            return isContent ? entry.content?.entries ?? [entry] : [entry]
        }
    }

    /// Visits the files that are not left out, each with the path of its copy.
    func forEachFile(in folder: String, _ visit: (Entry, _ path: String) -> Void) {
        for entry in self where entry.fate != .skipped {
            let path = folder.appendingPathName("\(entry.name)")
            if let content = entry.content { content.entries.forEachFile(in: path, visit) } else { visit(entry, path) }
        }
    }
}
