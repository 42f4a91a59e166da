import FATFormat
import FATSupport

/// Writes down what a commit does while it is being built, and finds a place for that.
struct NoteTaker {
    private let structures: Structures
    private(set) var note: CommitNote
    private var folderClusters = ClusterSet()

    init(_ structures: Structures, note: CommitNote = CommitNote()) {
        (self.structures, self.note) = (structures, note)
    }

    /// As ``PhasedEdits/seal(performing:)``, and notes each change.
    mutating func seal(_ edits: PhasedEdits) throws(Halt) -> [Commit.Step] {
        let structures = structures
        return try edits.seal { phase throws(Halt) in
            guard case let index = phase.rawValue - Phase.prepare.rawValue, index >= 0 else {
                return try edits.perform(phase)
            }
            func perform() throws(Halt) { try edits.perform(phase) }
            try structures.cache.forEachChange(of: Layout.atomicSize, madeBy: perform) { offset, old, new in
                note.addEdit(at: offset, from: old, to: new, phase: index, layout: structures.layout)
            }
        }
    }

    /// What vouches for clusters that a folder gains or loses: their first `byteCount` bytes, and the start of one in
    /// each sector of the ledger that those do not speak for.
    static func witnessRanges(ofFolder runs: [Run], byteCount: Int, in layout: Layout) -> [Range<Int>] {
        let start = Extents(runs).locate(0..<byteCount, in: layout)
        let covered = Set(start.compactMap { layout.cluster(holding: $0.lowerBound).map(layout.endOfLedgerSector) })
        let others = layout.firstOfEachLedgerSector(in: runs.merged())
            .filter { !covered.contains(layout.endOfLedgerSector(holding: $0)) }
        return start + others.map { Range(start: layout.offset(of: $0), count: Layout.atomicSize) }
    }

    mutating func noteFolder(_ runs: [Run], byteCount: Int) throws(Halt) {
        for run in runs { folderClusters.insert(run) }
        for range in Self.witnessRanges(ofFolder: runs, byteCount: byteCount, in: structures.layout) {
            var checksum: UInt32 = 0
            try range.forEachPiece(of: mebibyte) { piece throws(Halt) in
                checksum = CRC32.of(try structures.cache.bytes(in: piece)[...], after: checksum)
            }
            let first = structures.layout.clusters(touching: range).lowerBound
            note.witnesses.append(.init(cluster: first, byteCount: range.count, checksum: checksum))
        }
    }

    /// `areas` are those that the notebook can use for this commit.
    mutating func finish(
        taken: [Run], moves: [NotedMove], changes: Changes, areas: [Range<Int>], clusters: ClusterStore
    )
        -> PendingNote
    {
        (note.taken, note.freed, note.moves) = (taken.merged(), changes.freed.merged(), moves)
        note.freeCount = clusters.allocator?.summary.freeCount
        note.statedFreeCount = structures.header.summary()?.freeCount
        let readCount = note.witnesses.count
        addFileWitnesses(in: note.taken)
        addFileWitnesses(in: note.freed, chains: changes.freedChains)
        for move in moves where move.original(in: structures.records)?.metadata.isFolder == false {
            if let first = move.runs.first { note.witnesses.append(.init(cluster: first.lowerBound)) }
        }
        let unreadCount = note.witnesses.count - readCount
        // A commit that writes data may take a deleted file's clusters, as that data would.
        return PendingNote(note, unreadCount: unreadCount, in: Notebook.best(of: areas), of: structures.layout) {
            try? clusters.allocator?.borrow($0, inAtMost: $1, mayTakeSpared: !taken.isEmpty)
        }
    }

    /// Another system could leave a sector of the ledger just as we would, so each gets a witness: its first file cluster.
    ///
    /// A sector of the FAT in which many of `chains` end, with various lengths, is its own witness.
    private mutating func addFileWitnesses(in runs: [Run], chains: [(last: Cluster, length: Int)] = []) {
        guard !runs.isEmpty else { return }
        let layout = structures.layout
        let distinctive = layout.bitmapSize == nil ? distinctiveSectors(ending: chains) : []
        var next: Cluster?
        for cluster in layout.firstOfEachLedgerSector(in: runs, skipping: folderClusters) {
            let end = layout.endOfLedgerSector(holding: cluster)
            guard !distinctive.contains(end) else { continue }
            if cluster != next { note.witnesses.append(.init(cluster: cluster)) }
            note.witnesses[note.witnesses.count - 1].sectorCount += 1
            next = end
        }
    }

    /// Each is given by the cluster after it.
    private func distinctiveSectors(ending chains: [(last: Cluster, length: Int)]) -> Set<Cluster> {
        let least = (chains: 16, lengths: 3)
        guard chains.count >= least.chains else { return [] }
        let bySector = Dictionary(grouping: chains) {
            NumberKey(structures.layout.endOfLedgerSector(holding: $0.last).index)
        }
        let distinctive = bySector.filter { _, chains in
            chains.count >= least.chains && Set(chains.map { NumberKey($0.length) }).count >= least.lengths
        }
        return Set(distinctive.keys.map { Cluster(index: $0.number) })
    }
}

/// A note that has its place, and lacks only the checksums of file data, which may not be written yet.
final class PendingNote {
    /// Nil if there is no room for it. The notebook then says only that a commit has begun.
    private(set) var note: CommitNote?
    /// This many of its witnesses, the last ones, have yet to be read.
    let unreadCount: Int
    let area: Range<Int>?
    private(set) var overflow: [Run] = []
    /// The note's, but for those checksums.
    private var planned: [UInt8] = []

    /// If the note outgrows `area`, `borrow` finds so many clusters for it, in at most so many runs.
    init(_ note: CommitNote, unreadCount: Int, in area: Range<Int>?, of layout: Layout, borrow: (Int, Int) -> [Run]?) {
        (self.unreadCount, self.area) = (unreadCount, area)
        let bytes = note.bytes
        guard case let size = bytes.count, size <= NotePages.largestNote, note.isWithinBounds else { return }
        if let area, size > NotePages.capacity(ofAreaSize: area.count) {
            guard let runs = borrow(layout.clusters(holding: size), NotePages.mostOverflowRuns) else { return }
            overflow = runs
        }
        (self.note, planned) = (note, bytes)
    }

    func unreadSectors(in layout: Layout) -> [Int] {
        unreadCount == 0
            ? [] : (note?.witnesses.suffix(unreadCount) ?? []).flatMap { $0.clusters(in: layout).map(layout.offset) }
    }

    /// `sectors` has the content of each of ``unreadSectors(in:)`` that could be read.
    func write(to notebook: Notebook, sectors: [[UInt8]?]) throws(VolumeError) {
        guard unreadCount > 0, var note else { return try notebook.write(planned, in: area, overflow: overflow) }
        let unread = note.witnesses.suffix(unreadCount)
        note.witnesses.removeLast(unreadCount)
        var rest = sectors[...]
        for var witness in unread {
            let own = rest.prefix(max(witness.sectorCount, 1)).compactMap(\.self)
            rest = rest.dropFirst(max(witness.sectorCount, 1))
            // A sum that lacks a sector is wrong, so nothing is freed by it. A moved file must not seem overwritten.
            guard witness.sectorCount > 0 || !own.isEmpty else { continue }
            witness.checksum = own.reduce(0) { CRC32.of($1[..<Layout.atomicSize], after: $0) }
            note.witnesses.append(witness)
        }
        var bytes = note.bytes
        // It keeps the length for which its clusters were counted.
        if !overflow.isEmpty { bytes += [UInt8](zeros: planned.count - bytes.count) }
        try notebook.write(bytes, in: area, overflow: overflow)
    }

    /// Once the commit is durable, the overflow's clusters go back into use, so a note that needs none takes over.
    func writeSuccessor(to notebook: Notebook) throws(VolumeError) {
        guard !overflow.isEmpty, let note else { return }
        try notebook.write(CommitNote(freeCount: note.freeCount, statedFreeCount: note.statedFreeCount).bytes, in: area)
    }
}
