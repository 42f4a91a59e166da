import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// The one way to copy files and trees, from any ``Source`` to any ``Sink``.
///
/// A ``CopyPlan`` comes first. Then each file is written as a ``Draft``, which the ``Publisher`` verifies and names.
/// So after a failure, a kill or a cut, each name has its old file or the whole new one.
final class Copier {
    private let source: any Source
    private let top: any Sink
    private let policy: CopyPolicy
    private let meter: Meter
    private let log: CopyLog
    private let publisher: Publisher
    private var casualties = Casualties()

    /// The top folder is within the destination, and not just the folder in which that lies.
    var ownsTop = true

    init(from source: any Source, to sink: any Sink, _ policy: CopyPolicy, meter: Meter) {
        (self.source, top, self.policy, self.meter) = (source, sink, policy, meter)
        log = CopyLog(from: source, to: sink, policy)
        publisher = Publisher(from: source, to: sink, policy, meter: meter, log: log)
    }

    /// What has been done so far.
    var report: CopyReport { log.report }

    /// What stands in the way. This changes nothing.
    func check(_ entries: [Entry]) throws(VolumeError) -> [CopyProblem] { try source.problems + plan(entries, in: top) }

    private func plan(_ entries: [Entry], in folder: any Sink) throws(VolumeError) -> [CopyProblem] {
        log.entries += entries
        return try CopyPlan(for: entries, from: source, into: folder, rules: top.rules, policy: policy, meter: meter)
            .problems
    }

    /// Returns once all is durable, with the problems that the policy lets it go past.
    func copy(_ entries: [Entry]) throws(VolumeError) -> [CopyProblem] {
        if policy.verifies {
            try top.forgetData()
            try source.forgetData()
        }
        log.problems = try check(entries)
        try log.problems.filter { !policy.skipping.contains($0.reason) }.requireNone()
        do throws(VolumeError) {
            top.removeAbandonedDrafts()
            try publisher.run(entries) { () throws(VolumeError) in
                let outcome = Result { () throws(VolumeError) in
                    try fill(top, with: entries)
                    if policy.salvages { try copyLostFolders() }
                    while let copy = casualties.next() { try resume(copy) }
                }
                // If the card has gone, this is all that there will be of them.
                if case .failure(let error) = outcome, error.kind == .disconnected {
                    while let copy = casualties.next() { try publisher.conclude(copy) }
                }
                for (folder, entry) in casualties.giveUp() { try publisher.stamp(folder, like: entry) }
                try outcome.get()
            }
            try log.requireSuccess()
        } catch {
            throw error.kind == .cancelled ? error : log.account(for: error)
        }
        return log.problems
    }

    private func fill(_ folder: any Sink, with entries: [Entry]) throws(VolumeError) {
        // A name that looks like a short alias goes first, before a volume can give it to another file.
        let aliases = Set(
            folder.rules?.hasShortNames == true ? entries.indices.filter { entries[$0].name.looksLikeAlias } : [])
        for index in aliases.sorted() + entries.indices.lazy.filter({ !aliases.contains($0) }) {
            guard case let entry = entries[index], entry.isDue else { continue }
            try meter.cancellation.check()
            if policy.verifies, entry.content != nil, !aliases.isEmpty { try publisher.batch.publish() }
            try log.attempt(entry, in: folder) { () throws(VolumeError) in
                guard let content = entry.content else { return try copyFile(entry, into: folder) }
                let inner = try folder.folder(named: entry.name, isNew: entry.fate == .new)
                if entry.fate == .overExisting { inner.removeAbandonedDrafts() }
                let earlierCount = casualties.fileCount
                try fill(inner, with: content.entries)
                if !casualties.keepsOpen(inner, for: entry, filledSince: earlierCount) {
                    try publisher.stamp(inner, like: entry)
                }
            }
        }
    }

    private func copyFile(_ file: Entry, into folder: any Sink) throws(VolumeError) {
        let mayWait = policy.salvages && source.canResume && casualties.hasRoom
        let style: ReadingStyle = mayWait ? .hasty : policy.salvages ? .pastBadSectors(from: 0) : .plain
        var copy = FileCopy(file: file, folder: folder)
        do { try copy.write(from: source, style, meter: meter) } catch {
            // The old files that waiting drafts are to replace may have the room.
            guard error.kind == .noSpace, !publisher.batch.isEmpty else { throw error }
            copy.discard()
            try publisher.batch.publish()
            try copy.write(from: source, style, meter: meter)
        }
        if mayWait, copy.failure?.kind == .inputOutput { casualties.add(copy) } else { try publisher.conclude(copy) }
    }

    private func resume(_ earlier: FileCopy) throws(VolumeError) {
        var copy = earlier
        try log.attempt(copy.file, in: copy.folder) { () throws(VolumeError) in
            try copy.write(from: source, .pastBadSectors(from: copy.byteCount), meter: meter)
            try publisher.conclude(copy)
        }
    }

    private func copyLostFolders() throws(VolumeError) {
        // The search can be long, and what has been read should not depend on its end.
        if !source.problems.isEmpty { try publisher.batch.publish() }
        let knownCount = source.problems.count
        let finds = try source.findLostFolders(meter: meter)
        log.problems += source.problems.dropFirst(knownCount)
        for (home, entries) in finds {
            guard let folder = casualties.folder(for: home) ?? (ownsTop ? top : casualties.anyFolder) else { continue }
            meter.totalBytes = entries.reduce(meter.totalBytes) { min($0 + $1.byteCount, .max / 4) }
            log.problems += try plan(entries, in: folder)
            for entry in entries where entry.isDue {
                let note = "this folder has lost its name, and is saved in \(folder.path.printable)"
                log.problems.append(CopyProblem(.badName, VolumeError(EIO, note), at: entry.sourcePath))
            }
            try fill(folder, with: entries)
        }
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
