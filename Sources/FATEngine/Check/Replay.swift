import FATDisk
import FATSupport

/// Finishes or undoes the commit that a note describes, once it is proved that nobody else has had a hand in it.
///
/// The proof has three parts. Every sector that the note lists is as one cut would have left it. The clusters to be
/// freed still hold what the note saw there. And no record leads to them: another system may have moved a file that
/// we were deleting, or stored the same file again in the same place.
struct Replay {
    private let note: CommitNote
    /// The phases whose edits are to be patched, in that order.
    private let phases: [Int]
    /// Nothing of the commit had come into sight.
    let undoes: Bool
    /// How many clusters this frees.
    private(set) var freedCount = 0
    /// Whether any sector has to change.
    private(set) var hasWork = false

    /// Nil if the proof fails. It writes nothing.
    init?(of note: CommitNote, on structures: Structures) throws(VolumeError) {
        guard let interrupted = try Self.interruptedPhase(of: note, on: structures) else { return nil }
        self.note = note
        undoes = interrupted < CommitNote.hiddenPhaseCount
        phases = undoes ? (0...interrupted).reversed() : Array(interrupted..<CommitNote.phases.count)

        let trial = try Structures(
            device: MemoryDevice(over: structures.cache.device), layout: structures.layout, cacheSize: 4 * mebibyte)
        guard let changedCount = try patch(trial) else { return nil }
        hasWork = changedCount > 0
        guard hasWork else { return }

        var doomed = ClusterSet()
        for run in undoes ? note.taken : note.freed {
            try structures.ledger?.forEachUsed(in: run, cache: structures.cache) {
                doomed.insert($0)
                freedCount += $0.count
            }
        }
        guard freedCount > 0 else { return }
        guard try witnessesAgree(on: doomed, in: trial), try !trial.leads(to: doomed) else { return nil }
    }

    /// How many clusters are free afterwards, if nobody else has taken any.
    var freeCount: Int? { note.freeCount.map { undoes ? $0 + note.taken.clusterCount - note.freed.clusterCount : $0 } }

    /// A cut on the way leaves a state that the commit itself could have left.
    func perform(on structures: Structures) throws(VolumeError) { _ = try patch(structures) }

    /// The first phase such that all before it have landed, and nothing after it has.
    private static func interruptedPhase(of note: CommitNote, on structures: Structures) throws(VolumeError) -> Int? {
        var histories: [Int: [(phase: Int, edit: CommitNote.Edit)]] = [:]
        for (phase, edits) in note.edits.enumerated() {
            for edit in edits { histories[edit.offset, default: []].append((phase, edit)) }
        }
        var possible = Array(CommitNote.phases.indices)
        for (offset, history) in histories.sorted(by: { $0.key < $1.key }) where !possible.isEmpty {
            let found = structures.header.checksum(of: try structures.sector(at: offset)[...], at: offset)
            possible.removeAll { phase in
                let before = history.last { $0.phase < phase }?.edit.checksumAfter ?? history[0].edit.checksumBefore
                return found != before && found != history.first { $0.phase == phase }?.edit.checksumAfter
            }
        }
        return possible.first
    }

    /// Returns how many sectors changed, or nil if a patch does not give the sector that the note promises.
    private func patch(_ structures: Structures) throws(VolumeError) -> Int? {
        let (header, tables) = (structures.header, structures.layout.tables)
        var changedCount = 0
        func store(_ sector: [UInt8], at offset: Int) throws(VolumeError) {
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
                    header.checksum(of: sector[...], at: edit.offset)
                        == (undoes ? edit.checksumBefore : edit.checksumAfter)
                else { return nil }
                try store(sector, at: edit.offset)
            }
            try structures.cache.barrier()
        }
        return changedCount
    }

    private func witnessesAgree(on doomed: ClusterSet, in structures: Structures) throws(VolumeError) -> Bool {
        var budget = structures.layout.heapSize
        for witness in note.witnesses where doomed.contains(witness.cluster) {
            let range = Range(start: structures.layout.offset(of: witness.cluster), count: witness.byteCount)
            budget -= range.count
            guard budget >= 0, CRC32.of(try structures.cache.device.bytes(in: range)) == witness.checksum else {
                return false
            }
        }
        return true
    }
}

extension Structures {
    fileprivate func sector(at offset: Int) throws(VolumeError) -> [UInt8] {
        try cache.bytes(in: Range(start: offset, count: Layout.atomicSize))
    }

    /// Whether any record starts in `clusters`, or has a run without a chain that reaches into them.
    fileprivate func leads(to clusters: ClusterSet) throws(VolumeError) -> Bool {
        var isReached = false
        try forEachRecord { _, record in
            let metadata = record.metadata
            guard !isReached, let first = layout.cluster(numbered: metadata.firstCluster) else { return }
            let count = metadata.isContiguous ? layout.clusters(holding: metadata.size) : 1
            isReached =
                clusters.firstMember(in: Run(start: first, count: min(count, layout.clusterCount - first.index))) != nil
        }
        return isReached
    }
}
