import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// Finishes or undoes the commit that a note describes, once it is proved that nobody else has had a hand in it.
///
/// Every sector that the note lists must be as one cut would have left it. The rest of the proof is a trial in memory:
/// the clusters that change hands still hold what the note saw there, and the tree that results is sound wherever the
/// commit had a part in it. Another system may have moved a file that we were deleting, stored the same file again in
/// the same place, or emptied a record that the note does not list, since it lies in a new folder.
struct Replay {
    let note: CommitNote
    /// The phases whose edits are to be patched, in that order.
    private let phases: [Int]
    /// Nothing of the commit had come into sight.
    let undoes: Bool
    /// How many clusters this frees.
    private(set) var freedCount = 0
    /// Whether any sector has to change.
    private(set) var hasWork = false

    /// Nil if the proof fails. It writes nothing.
    init?(of note: CommitNote, on structures: Structures) throws(Halt) {
        guard let interrupted = try Self.interruptedPhase(of: note, on: structures) else { return nil }
        self.note = note
        undoes = interrupted < CommitNote.hiddenPhaseCount
        phases = undoes ? (0...interrupted).reversed() : Array(interrupted..<CommitNote.phaseCount)

        let trial = Structures(
            device: MemoryDevice(over: structures.cache.device), layout: structures.layout, cacheSize: 4 * mebibyte)
        guard let changedCount = try patch(trial) else { return nil }
        hasWork = changedCount > 0
        // In version 1, our removal of a moved file's old record looks just like another system's deleting it.
        guard hasWork || note.moves == nil && !note.edits[CommitNote.phaseCount - 2].isEmpty else { return }

        var doomed = ClusterSet()
        for run in spare {
            for used in try structures.ledger?.usedRuns(in: run) ?? [] {
                doomed.insert(used)
                freedCount += used.count
            }
        }
        guard try witnessesAgree(on: doomed, in: trial), try treeAgrees(on: doomed, in: trial) else { return nil }
    }

    /// The clusters that end up free.
    private var spare: [Run] { undoes ? note.taken : note.freed }

    /// How many clusters are free afterwards, if nobody else has taken any.
    var freeCount: Int? { note.freeCount.map { undoes ? $0 + note.taken.clusterCount - note.freed.clusterCount : $0 } }

    /// A cut on the way leaves a state that the commit itself could have left.
    func perform(on structures: Structures) throws(Halt) { _ = try patch(structures) }

    /// The first phase such that all before it have landed, and nothing after it has.
    private static func interruptedPhase(of note: CommitNote, on structures: Structures) throws(Halt) -> Int? {
        let all = note.edits.enumerated().flatMap { phase, edits in edits.map { (phase: phase, edit: $0) } }
        let histories = Dictionary(grouping: all, by: \.edit.offset)
        var possible = Array(0..<CommitNote.phaseCount)
        for (offset, history) in histories.sorted(by: { $0.key < $1.key }) where !possible.isEmpty {
            let found = structures.layout.checksum(of: try structures.sector(at: offset)[...], at: offset)
            possible.removeAll { phase in
                let before = history.last { $0.phase < phase }?.edit.checksumAfter ?? history[0].edit.checksumBefore
                return found != before && found != history.first { $0.phase == phase }?.edit.checksumAfter
            }
        }
        return possible.first
    }

    /// Returns how many sectors changed, or nil if a patch does not give the sector that the note promises.
    private func patch(_ structures: Structures) throws(Halt) -> Int? {
        let (layout, tables) = (structures.layout, structures.layout.tables)
        var changedCount = 0
        func store(_ sector: [UInt8], at offset: Int) throws(Halt) {
            let copies =
                tables[0].contains(offset) ? tables.map { offset - tables[0].lowerBound + $0.lowerBound } : [offset]
            for offset in copies where try structures.sector(at: offset) != sector {
                try structures.cache.write(sector, at: offset)
                changedCount += 1
            }
        }
        // A copy of the FAT may be a phase ahead of the first.
        for edit in note.edits.joined() { try store(structures.sector(at: edit.offset), at: edit.offset) }
        try structures.cache.barrier()
        for phase in phases {
            for edit in note.edits[phase] {
                guard let sector = edit.patch.applied(to: try structures.sector(at: edit.offset)),
                    layout.checksum(of: sector[...], at: edit.offset)
                        == (undoes ? edit.checksumBefore : edit.checksumAfter)
                else { return nil }
                try store(sector, at: edit.offset)
            }
            try structures.cache.barrier()
        }
        return changedCount
    }

    private func witnessesAgree(on doomed: ClusterSet, in structures: Structures) throws(Halt) -> Bool {
        let published = ClusterSet(undoes || !hasWork ? [] : note.taken)
        for witness in note.witnesses
        where witness.clusters(in: structures.layout).contains(where: { doomed.contains($0) || published.contains($0) })
        {
            guard try structures.agrees(with: witness) else { return false }
        }
        return true
    }

    /// Whether no record leads to `doomed`, each moved file has the record that it should, no clusters or names are
    /// there twice by our doing, and every edit among the clusters is in a folder, the bitmap or ``spare``.
    private func treeAgrees(on doomed: ClusterSet, in structures: Structures) throws(Halt) -> Bool {
        let (layout, records, moves) = (structures.layout, structures.records, note.moves ?? [])
        let watched = ClusterSet(note.taken + moves.compactMap(\.runs.first))
        let edited = Set(note.edits.joined().map(\.offset))
        let places = Set(moves.flatMap { [$0.leftover.offset, $0.keeper.offset] })
        var fingerprints: [Int: UInt32] = [:]
        var (reached, names, isSound) = (ClusterSet(), [Int: Bool](), true)
        var known = try structures.forEachRecord(skippingUnreadable: freedCount == 0) { offset, record throws(Halt) in
            let metadata = record.metadata
            let isEdited = [offset, offset + record.bytes.count - 1].contains {
                edited.contains($0.roundedDown(to: Layout.atomicSize))
            }
            if let namesakeIsEdited = names.updateValue(isEdited, forKey: records.comparableNames(of: record).name) {
                isSound = isSound && !isEdited && !namesakeIsEdited
            }
            if places.contains(offset) { fingerprints[offset] = metadata.fingerprint }
            guard isSound, let first = layout.cluster(numbered: metadata.firstCluster) else { return }
            let run = layout.run(
                from: first, count: metadata.isContiguous ? layout.clusters(holding: metadata.size) : 1)
            if watched.overlaps(run), reached.insert(run) < run.count { isSound = false }
            if doomed.overlaps(run) { isSound = false }
            if isEdited, try structures.ledger?.isUsed(first) == false { isSound = false }
        } willEnterFolder: {
            names.removeAll()
        }
        for run in spare + (structures.ledger?.bitmap?.runs ?? []) { known.insert(run) }
        return isSound
            && moves.allSatisfy { [$0.leftover, $0.keeper].contains { fingerprints[$0.offset] == $0.fingerprint } }
            && edited.allSatisfy { layout.cluster(holding: $0).map(known.contains) ?? true }
    }
}

extension Structures {
    fileprivate func sector(at offset: Int) throws(Halt) -> [UInt8] {
        try cache.bytes(at: offset, count: Layout.atomicSize)
    }

    func agrees(with witness: CommitNote.Witness) throws(Halt) -> Bool {
        var checksum: UInt32 = 0
        for cluster in witness.clusters(in: layout) {
            let range = Range(start: layout.offset(of: cluster), count: witness.byteCount)
            checksum = CRC32.of(try cache.uncachedBytes(in: range)[...], after: checksum)
        }
        return checksum == witness.checksum
    }
}
