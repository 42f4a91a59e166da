import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// Finishes or undoes the commit that a note describes, once it is proved that nobody else has had a hand in it.
///
/// The proof has four parts. Every sector that the note lists is as one cut would have left it. Those that were a
/// folder's still are. The clusters to be freed still hold what the note saw there. And no record leads to them:
/// another system may have moved a file that we were deleting, or stored the same file again in the same place.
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
        guard hasWork else { return }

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
        var histories: [Int: [(phase: Int, edit: CommitNote.Edit)]] = [:]
        for (phase, edits) in note.edits.enumerated() {
            for edit in edits { histories[edit.offset, default: []].append((phase, edit)) }
        }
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
        for witness in note.witnesses where doomed.contains(witness.cluster) {
            let range = Range(start: structures.layout.offset(of: witness.cluster), count: witness.byteCount)
            guard CRC32.of(try structures.cache.uncachedBytes(in: range)) == witness.checksum else { return false }
        }
        return true
    }

    /// Whether no record leads to `doomed`, and every edit among the clusters is in a folder, the bitmap or ``spare``.
    private func treeAgrees(on doomed: ClusterSet, in structures: Structures) throws(Halt) -> Bool {
        let layout = structures.layout
        var isReached = false
        var known = try structures.forEachRecord(skippingUnreadable: freedCount == 0) { _, record in
            let metadata = record.metadata
            guard !isReached, let first = layout.cluster(numbered: metadata.firstCluster) else { return }
            let count = metadata.isContiguous ? layout.clusters(holding: metadata.size) : 1
            isReached =
                doomed.firstMember(in: Run(start: first, count: min(count, layout.clusterCount - first.index))) != nil
        }
        for run in spare + (structures.ledger?.bitmap?.runs ?? []) { known.insert(run) }
        return !isReached
            && note.edits.joined().allSatisfy { layout.cluster(holding: $0.offset).map(known.contains) ?? true }
    }
}

extension Structures {
    fileprivate func sector(at offset: Int) throws(Halt) -> [UInt8] {
        try cache.bytes(in: Range(start: offset, count: Layout.atomicSize))
    }
}
