import FATFormat
import FATSupport

/// Writes down what a commit does while it is being built, and finds a place for that.
struct NoteTaker {
    /// A file's witness may cost a read, so a commit has no more than this many.
    private static let mostFileWitnesses = 256

    private let structures: Structures
    private var note = CommitNote()
    private var folderClusters = ClusterSet()

    init(_ structures: Structures) { self.structures = structures }

    /// Takes in the edits that the cache holds for `phase`.
    mutating func noteEdits(in phase: Phase) {
        guard (Phase.prepare.rawValue...Phase.release.rawValue).contains(phase.rawValue) else { return }
        structures.cache.forEachChange(of: Layout.atomicSize) { offset, old, new in
            note.addEdit(
                at: offset, from: old, to: new, phase: phase.rawValue - Phase.prepare.rawValue,
                layout: structures.layout)
        }
    }

    /// Has the first `byteCount` bytes of clusters that a folder gains or loses vouch for them.
    mutating func noteFolder(_ runs: [Run], byteCount: Int) throws(Halt) {
        var rest = byteCount
        for run in runs {
            folderClusters.insert(run)
            let range = structures.layout.range(of: run).prefix(rest)
            guard !range.isEmpty else { continue }
            var checksum: UInt32 = 0
            try range.forEachPiece(of: mebibyte) { piece throws(Halt) in
                checksum = CRC32.of(try structures.cache.bytes(in: piece)[...], after: checksum)
            }
            note.witnesses.append(.init(cluster: run.lowerBound, byteCount: range.count, checksum: checksum))
            rest -= range.count
        }
    }

    /// `areas` are those that the notebook can use for this commit.
    consuming func finish(
        taken: [Run], moves: [NotedMove], changes: Changes, areas: [Range<Int>], clusters: ClusterStore
    )
        -> PendingNote
    {
        (note.taken, note.freed, note.moves) = (taken.merged(), changes.freed.merged(), moves)
        note.freeCount = clusters.allocator?.summary.freeCount
        note.statedFreeCount = structures.header.summary()?.freeCount
        let movedFiles = moves.lazy.filter { [structures] in
            $0.original(in: structures.records)?.metadata.isFolder == false
        }
        let unread =
            fileWitnesses(in: note.taken) + fileWitnesses(in: note.freed, chains: changes.freedChains)
            + movedFiles.compactMap(\.runs.first?.lowerBound).prefix(Self.mostFileWitnesses)
        note.witnesses += unread.map { CommitNote.Witness(cluster: $0) }

        let area = areas.first { $0.count >= Notebook.ampleSize } ?? areas.max { $0.count < $1.count }
        var pending = PendingNote(note: note, unreadCount: unread.count, area: area)
        let size = note.bytes.count
        if size > NotePages.largestNote || !note.isWithinBounds {
            pending.note = nil
        } else if let area, size > NotePages.capacity(ofAreaSize: area.count) {
            // A commit that writes data may take a deleted file's clusters, as that data would.
            let overflow = try? clusters.allocator?.borrow(
                structures.layout.clusters(holding: size), inAtMost: NotePages.mostOverflowRuns,
                mayTakeSpared: !taken.isEmpty)
            if let overflow { pending.overflow = overflow } else { pending.note = nil }
        }
        return pending
    }

    /// Another system could leave a sector of the ledger just as we would, so each gets a witness: its first file cluster.
    ///
    /// A sector of the FAT in which many of `chains` end, with various lengths, is its own witness.
    private func fileWitnesses(in runs: [Run], chains: [(last: Cluster, length: Int)] = []) -> [Cluster] {
        guard let ledger = structures.ledger else { return [] }
        let distinctive = Dictionary(grouping: ledger.bitmap == nil ? chains : []) {
            ledger.endOfSector(holding: $0.last)
        }
        .filter { $0.value.count >= 16 && Set($0.value.map(\.length)).count >= 3 }
        var (clusters, next) = ([Cluster](), Cluster(index: 0))
        for run in runs {
            var cluster = max(run.lowerBound, next)
            while cluster < run.upperBound {
                if folderClusters.contains(cluster) {
                    cluster = cluster.advanced(by: 1)
                } else {
                    next = ledger.endOfSector(holding: cluster)
                    if distinctive[next] == nil { clusters.append(cluster) }
                    cluster = next
                }
            }
        }
        let step = max(clusters.count.units(of: Self.mostFileWitnesses), 1)
        return stride(from: 0, to: clusters.count, by: step).map { clusters[$0] }
    }
}

/// A note that has its place, and lacks only the checksums of file data, which may not be written yet.
struct PendingNote {
    /// Nil if there is no room for it. The notebook then says only that a commit has begun.
    var note: CommitNote?
    /// This many of its witnesses, the last ones, have yet to be read.
    let unreadCount: Int
    let area: Range<Int>?
    var overflow: [Run] = []

    func unreadSectors(in layout: Layout) -> [Int] {
        (note?.witnesses.suffix(unreadCount) ?? []).map { layout.offset(of: $0.cluster) }
    }

    /// `sectors` has the content of each of ``unreadSectors(in:)`` that could be read.
    func write(to notebook: Notebook, sectors: [[UInt8]?]) throws(VolumeError) {
        guard var note else { return try notebook.write([], in: area) }
        let unread = note.witnesses.suffix(unreadCount)
        note.witnesses.removeLast(unreadCount)
        for case (let witness, let sector?) in zip(unread, sectors) {
            note.witnesses.append(.init(cluster: witness.cluster, checksum: CRC32.of(sector[..<Layout.atomicSize])))
        }
        var bytes = note.bytes
        // It keeps the length for which its clusters were counted.
        if !overflow.isEmpty, let planned = self.note?.bytes.count { bytes += [UInt8](zeros: planned - bytes.count) }
        try notebook.write(bytes, in: area, overflow: overflow)
    }

    /// Once the commit is durable, the overflow's clusters go back into use, so a note that needs none takes over.
    func writeSuccessor(to notebook: Notebook) throws(VolumeError) {
        guard let note, !overflow.isEmpty else { return }
        try notebook.write(CommitNote(freeCount: note.freeCount, statedFreeCount: note.statedFreeCount).bytes, in: area)
    }
}
