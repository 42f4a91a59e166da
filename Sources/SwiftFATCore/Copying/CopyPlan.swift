import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// How one kind of copy differs from the others.
struct CopyPolicy {
    var existing: ExistingFiles
    /// The problems that do not stop it.
    var skipping: Set<CopyProblem.Reason> = []
    /// It takes all that it can get: it finds other names for what clashes, keeps parts, and skips what is there already.
    var salvages = false
    /// It reads both sides again before a copy gets its name, and skips what passes that already.
    var verifies = false
    /// It skips what has the right size and time.
    var updates = false

    static func salvaging(_ existing: ExistingFiles) -> Self {
        Self(existing: existing, skipping: .all, salvages: true)
    }
}

/// Settles every clash of names before anything is written, and gives each entry its name and its fate.
struct CopyPlan {
    private(set) var problems: [CopyProblem] = []
    private let source: any Source
    private let policy: CopyPolicy
    private let meter: Meter
    private let rules: FileRules?
    private let top: (any Sink)?

    /// How often each byte is read.
    private var passCount: Int { policy.verifies ? 2 : 1 }

    /// Without a `sink`, it is for an empty volume that has those `rules`.
    init(
        for entries: [Entry], from source: any Source, into sink: (any Sink)?, rules: FileRules?, policy: CopyPolicy,
        meter: Meter
    ) throws(VolumeError) {
        (self.source, self.policy, self.meter, self.rules, top) = (source, policy, meter, rules, sink)
        meter.totalBytes = max(meter.totalBytes, passCount * entries.reduce(0) { min($0 + $1.byteCount, .max / 8) })
        try plan(entries, in: sink)
    }

    /// `folder` is nil if it has yet to be made.
    private mutating func plan(_ entries: [Entry], in folder: (any Sink)?) throws(VolumeError) {
        var names = Claims(rules: rules)
        // Folders of one name are merged if they were asked for one by one.
        var (rivals, guests) = ([Int: Entry](), [Int: [Entry]]())
        for (index, entry) in entries.enumerated() {
            if policy.salvages, case let name = entry.name, case let short = name.fittingHost(), short != name {
                rename(entry, to: short, .badName, VolumeError(ENAMETOOLONG, "its name is too long"))
            }
            guard let first = names.claim(entry.name, for: index, among: entries, in: folder) else { continue }
            let rival = entries[first]
            if entry.content != nil, rival.content != nil, entry.folder !== rival.folder {
                guests[first, default: []].append(entry)
                entry.fate = .overExisting
            } else if entry.folder !== rival.folder, entry.name == rival.name, source.isOne(entry, rival) {
                settle(entry, as: .skipped)
            } else {
                rivals[index] = rival
            }
        }
        for (index, entry) in entries.enumerated() where entry.fate == .new {
            try meter.cancellation.check()
            try place(entry, in: folder, after: rivals[index], &names)
            guard let content = entry.content else { continue }
            let guests = guests[index] ?? []
            for guest in guests {
                (guest.name, guest.fate) = (entry.name, entry.fate == .failed ? .failed : .overExisting)
            }
            var inner: (any Sink)?
            do { if entry.fate == .overExisting { inner = try folder?.folder(named: entry.name, isNew: false) } } catch
            {
                refuse(entry, .collision, error, in: folder)
            }
            // Even in a folder that is left out, so that one run lists all.
            try plan(content.entries + guests.flatMap { $0.content?.entries ?? [] }, in: inner)
        }
    }

    private mutating func place(_ entry: Entry, in folder: (any Sink)?, after rival: Entry?, _ names: inout Claims)
        throws(VolumeError)
    {
        let (name, isFolder) = (entry.name, entry.content != nil)
        let old: Occupant?
        do throws(VolumeError) {
            try rules?.validate(name)
            // Most file systems end there, and a lookup tells whether this one does.
            let probe = rules == nil && name.units.count > NAME_MAX / 3 && name.utf8.count > NAME_MAX ? top : nil
            old = try (folder ?? probe)?.occupant(of: name)
        } catch {
            guard error.kind == .invalidArgument || policy.salvages else { throw error }
            return refuse(entry, error.kind == .invalidArgument ? .badName : .collision, error)
        }
        guard entry.size <= rules?.largestFile ?? .max else { return refuse(entry, .tooLarge, .tooLargeForFAT) }

        if let rival {
            guard !policy.salvages else { return try findOtherName(for: entry, in: folder, &names) }
            let finding = "the destination takes it for \(rival.sourcePath.printable)"
            return refuse(
                entry, .collision, VolumeError(EEXIST, finding, remedy: "Rename one of them, or leave it out."))
        }
        guard let old else { return }
        if old.protection != nil || old.isFolder != isFolder {
            guard !policy.salvages else { return try findOtherName(for: entry, in: folder, &names) }
            let kind = VolumeError(
                isFolder ? ENOTDIR : EISDIR, "a \(isFolder ? "file" : "folder") has this name",
                remedy: "Remove it first.")
            return refuse(
                entry, .collision, old.protection.map { VolumeError(EEXIST, $0.printable) } ?? kind, in: folder)
        }
        if isFolder {
            entry.fate = .overExisting
            return
        }
        let comparison = try compare(entry, with: old, named: name, in: folder)
        guard !comparison.isSame else {
            return settle(entry, as: .present, readCount: policy.salvages || policy.verifies ? 1 : 0)
        }
        switch policy.existing {
        case .replace: entry.fate = .overExisting
        case .keepBoth: try findOtherName(for: entry, in: folder, &names)
        case .refuse:
            if let failure = comparison.failure { return refuse(entry, .unreadable, failure) }
            let other = VolumeError(EEXIST, "a different file of this name is there").advising(.replaceOrKeep)
            refuse(entry, .exists, policy.salvages ? other : VolumeError(EEXIST), in: folder)
        }
    }

    /// Takes the first that is free, or has what an earlier run has copied.
    private mutating func findOtherName(for entry: Entry, in folder: (any Sink)?, _ names: inout Claims)
        throws(VolumeError)
    {
        let own = entry.name
        while true {
            let name = names.claimNext(after: own) {
                policy.existing == .keepBoth ? own.numbered($0 + 1) : own.marked("duplicate", $0)
            }
            if let old = try folder?.occupant(of: name) {
                let fits =
                    entry.content != nil ? old.isFolder : try compare(entry, with: old, named: name, in: folder).isSame
                guard fits else { continue }
                if old.isFolder { entry.fate = .overExisting } else { settle(entry, as: .present, readCount: 1) }
            }
            guard policy.existing != .keepBoth else {
                entry.name = name
                return
            }
            return rename(entry, to: name, .collision, VolumeError(EEXIST, "its name is taken"))
        }
    }

    /// By their bytes, since cameras whose clock is unset make other files of the same size and time.
    private func compare(_ entry: Entry, with old: Occupant, named name: FileName, in folder: (any Sink)?)
        throws(VolumeError) -> (isSame: Bool, failure: VolumeError?)
    {
        guard policy.salvages || policy.verifies || policy.updates else { return (false, nil) }
        guard entry.link == nil, old.link == nil else { return (entry.link == old.link, nil) }
        guard old.size == entry.size, old.protection == nil, old.times?.contains(entry.modified) != false else {
            return (false, nil)
        }
        guard policy.salvages || policy.verifies else { return (true, nil) }
        guard let copy = try folder?.open(name, afresh: policy.verifies) else { return (false, nil) }
        let comparison = try meter.compare(entry, from: source, policy.verifies ? .afresh : .plain, with: copy)
        if let failure = comparison.failure, failure.kind == .disconnected { throw failure }
        return comparison
    }

    private mutating func rename(_ entry: Entry, to name: FileName, _ reason: CopyProblem.Reason, _ cause: VolumeError)
    {
        entry.name = name
        let error = VolumeError(cause.errno, "\(cause.context), so it is saved as \("\(name)".printable)")
        problems.append(CopyProblem(reason, error, at: entry.sourcePath))
    }

    /// With a `folder`, the error is said of what is there.
    private mutating func refuse(
        _ entry: Entry, _ reason: CopyProblem.Reason, _ error: VolumeError, in folder: (any Sink)? = nil
    ) {
        problems.append(
            CopyProblem(reason, error, at: entry.sourcePath, naming: folder?.path.appendingPathName("\(entry.name)")))
        settle(entry, as: .failed)
    }

    /// For what is not to be copied, and has been read so many times.
    private func settle(_ entry: Entry, as fate: Manifest.Fate, readCount: Int = 0) {
        entry.fate = fate
        meter.totalBytes = max(meter.totalBytes - (passCount - readCount) * entry.byteCount, 0)
    }
}

/// The names that a copy's entries have in one folder. It keeps hashes, since a large folder's would take much memory.
private struct Claims {
    let rules: FileRules?
    private var owners: [NumberKey: Int] = [:]
    /// By their folded names, for a folder of unknown rules, which may ignore case too.
    private var lookalikes: [NumberKey: Int] = [:]
    /// For each name that was taken, the number that its last namesake got.
    private var lastNumbers: [Int: Int] = [:]

    init(rules: FileRules?) { self.rules = rules }

    /// Returns the entry that has the name already, if any.
    mutating func claim(_ name: FileName, for index: Int, among entries: [Entry], in folder: (any Sink)?) -> Int? {
        let key = key(of: name)
        if let first = owners[key] { return first }
        owners[key] = index
        guard rules == nil, let folder, case let folded = FileRules.common.hash(of: name) else { return nil }
        if let first = lookalikes[folded] { return folder.takesForOne(entries[first].name, name) ? first : nil }
        lookalikes[folded] = index
        return nil
    }

    /// The next of a row of names, from 1 on, that no entry has.
    mutating func claimNext(after name: FileName, in row: (Int) -> FileName) -> FileName {
        while true {
            lastNumbers[key(of: name), default: 0] += 1
            let next = row(lastNumbers[key(of: name)]!)
            if owners.updateValue(-1, forKey: NumberKey(key(of: next))) == nil { return next }
        }
    }

    private func key(of name: FileName) -> Int { rules?.hash(of: name) ?? name.hashValue }
}
