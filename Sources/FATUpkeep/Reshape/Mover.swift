import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// Moves clusters of files and folders: it copies them to free ones, switches to those with one sector, and frees the old.
///
/// Many moves share a commit, as long as a cut may land any of their switches without the others.
final class Mover: StructuresUser {
    /// A holding's clusters from `position` on are to be those of `run`.
    struct Piece {
        let position: Int
        let run: Run

        var positions: Range<Int> { Range(start: position, count: run.count) }

        func part(_ positions: Range<Int>) -> Self {
            let start = run.lowerBound.advanced(by: positions.lowerBound - position)
            return Self(position: positions.lowerBound, run: Run(start: start, count: positions.count))
        }

        /// Where in their holding some `parts` of its run are.
        func positions(of parts: [Run]) -> [Range<Int>] {
            parts.map { $0.indexes.shifted(by: position - run.lowerBound.index) }
        }

        /// A piece for each of `runs`, which follow each other in their holding from `start` on.
        static func row(_ runs: [Run], from start: Int = 0) -> [Self] {
            runs.reduce(into: []) { $0.append(Self(position: $0.last?.positions.upperBound ?? start, run: $1)) }
        }
    }

    private struct Batch {
        let edits: PhasedEdits
        var note = CommitNote()
        var members: Set<Int> = []
        /// Folders in which a record or `..` changes. A copy made in the same commit would miss that.
        var editedFolders: Set<Int> = []
        var pieceCount = 0
        var weight = 0
    }

    /// Every byte that moves vouches for its cluster, so this is the most that mending has to read.
    private static let largestWeight = 64 * mebibyte
    /// Folders are copied in memory.
    private static let weightOfFolders = 8
    private static let noteBytesPerPiece = 200

    let holdings: Holdings
    private(set) var movedBytes = 0
    private var freedRuns: [Run] = []
    private let wipes: Bool
    private let watcher: Watcher
    private var committer: DirectCommitter
    private var batch: Batch
    /// As of the last commit.
    private var storedFreeCount: Int
    private let copier: RunCopier

    var structures: Structures { holdings.structures }

    /// If it `wipes`, what has been moved is zeroed in its old place.
    init(_ holdings: Holdings, wipes: Bool, watcher: Watcher) {
        (self.holdings, self.wipes, self.watcher) = (holdings, wipes, watcher)
        copier = RunCopier(holdings, watcher: watcher)
        committer = DirectCommitter(holdings.structures, rootSlotCount: holdings.rootSlotCount)
        (batch, storedFreeCount) = (Batch(edits: PhasedEdits(holdings.structures)), holdings.space.freeCount)
    }

    /// The pieces are in order, and their runs are free. No link that leads to one has an entry that can tear.
    func move(_ id: Int, _ pieces: [Piece]) throws(Halt) {
        holdings.space.take(pieces.map(\.run))
        // On FAT12, the cut between two parts could fall on such an entry.
        guard !table.format.hasTearingEntries else { return try moveAtOnce(id, pieces) }
        var (part, weight) = ([Piece](), 0)
        let mostClusters = max(Self.largestWeight / self.weight(of: 1, in: id), 1)
        for piece in pieces {
            for span in piece.positions.pieces(of: mostClusters) {
                // Mending goes by the layout that it has found, so the boot sector must be the only switch.
                let isFull = id == Holdings.root || part.count >= mostPieces || weight + span.count > mostClusters
                if isFull, !part.isEmpty {
                    try moveAtOnce(id, part)
                    (part, weight) = ([], 0)
                }
                part.append(piece.part(span))
                weight += span.count
            }
        }
        try moveAtOnce(id, part)
    }

    /// Gives a folder new clusters with other content. `content` gets the old slots, as they are once nothing is pending.
    func replace(_ folder: Int, with content: (FolderSlots) throws(Halt) -> [UInt8]) throws(Halt) {
        let old = holdings[folder].runs
        try makeWay(for: folder, pieceCount: old.count, weight: weight(of: old.clusterCount, in: folder))
        var bytes = try content(holdings.slots(of: folder))
        let count = max(layout.clusters(holding: bytes.count), 1)
        if holdings.space.freeCount < count { try commit() }
        guard let runs = holdings.space.take(count) else {
            throw .failure(Self.noRoom(for: count, toCopy: folder, of: holdings))
        }
        bytes += [UInt8](zeros: count * layout.clusterSize - bytes.count)
        try store(bytes, in: runs, of: folder, isStart: true)
        for run in old { witness(try cache.bytes(in: layout.range(of: run)), in: [run]) }
        try redirect(folder, to: Extents(runs), segments: nil, taken: runs, freed: old)
    }

    static func noRoom(for count: Int, toCopy folder: Int, of holdings: Holdings) -> VolumeError {
        let remedy = "It takes \(String(byteCount: count * holdings.layout.clusterSize)) of free space."
        return VolumeError(kind: .noSpace, "there is no room for a copy of the folder", remedy: remedy)
            .about(holdings.path(of: folder).printable)
    }

    /// Commits all that is pending, and then what `change` adds to a commit of its own.
    func commit(_ change: (PhasedEdits, inout CommitNote) throws(Halt) -> Void) throws(Halt) {
        try commit()
        try change(batch.edits, &batch.note)
        batch.pieceCount = 1
        try commit()
    }

    func commit() throws(Halt) {
        guard batch.pieceCount > 0 else { return }
        var (note, edits) = (batch.note, batch.edits)
        batch = Batch(edits: PhasedEdits(structures))
        (note.taken, note.freed) = (note.taken.merged(), note.freed.merged())
        note.witnesses += try copier.finish()
        edits.free(note.freed)
        storedFreeCount += note.freed.clusterCount - note.taken.clusterCount
        (note.freeCount, note.statedFreeCount) = (storedFreeCount, header.summary()?.freeCount)
        try committer.commit(edits, note: note, borrow: holdings.space.find)
        holdings.space.release(note.freed)
        freedRuns += note.freed
        for run in note.freed where wipes { try halting(try cache.device.writeZeros(layout.range(of: run))) }
    }

    /// What commits have freed since this was last called.
    func takeFreedRuns() -> [Run] { exchange(&freedRuns, with: []) }

    /// Marks the volume clean. Moves that have not been committed are dropped, and no more may follow them.
    func settle() throws(Halt) { try committer.settle(freeCount: storedFreeCount) }

    /// Leaves the volume clean, also if `work` is stopped.
    func settling(_ work: (Mover) throws(Halt) -> Void) throws(Halt) {
        do { try work(self) } catch {
            try? settle()
            throw error
        }
        try settle()
    }

    /// Call this when the boot sector, the root or the system files have changed.
    func reload() throws(Halt) {
        try settle()
        holdings.structures = try structures.reloaded()
        committer = DirectCommitter(structures, rootSlotCount: holdings.rootSlotCount)
        batch = Batch(edits: PhasedEdits(structures))
    }

    private var mostPieces: Int {
        let overflow = min(holdings.space.freeCount, NotePages.mostOverflowRuns) * layout.clusterSize
        return min(max(max(committer.noteRoom, overflow) / Self.noteBytesPerPiece, 1), 4096)
    }

    private func weight(of count: Int, in id: Int) -> Int {
        count * layout.clusterSize * (holdings[id].isFolder ? Self.weightOfFolders : 1)
    }

    /// Commits what is pending, unless a change to `id` can join it.
    private func makeWay(for id: Int, pieceCount: Int, weight: Int) throws(Halt) {
        let holding = holdings[id]
        if id == Holdings.root || batch.members.contains(id) || batch.members.contains(holding.parent)
            || batch.editedFolders.contains(id) || holding.children.contains(where: batch.members.contains)
            || batch.pieceCount + pieceCount > mostPieces || batch.weight + weight > Self.largestWeight
        {
            try commit()
        }
    }

    private func moveAtOnce(_ id: Int, _ pieces: [Piece]) throws(Halt) {
        guard !pieces.isEmpty else { return }
        let (old, taken) = (Extents(holdings[id].runs), pieces.map(\.run))
        let freed = pieces.flatMap { old.runs(in: $0.positions) }
        try makeWay(for: id, pieceCount: freed.count, weight: weight(of: taken.clusterCount, in: id))
        var (new, segments) = (Extents(), [Range<Int>]())
        for piece in pieces {
            for run in old.runs(in: new.clusterCount..<piece.position) + [piece.run] { new.append(run) }
            let start = segments.last?.upperBound == piece.position ? segments.removeLast().lowerBound : piece.position
            segments.append(start..<piece.positions.upperBound)
            try copy(old.runs(in: piece.positions), to: piece, of: id)
        }
        for run in old.runs(in: new.clusterCount..<old.clusterCount) { new.append(run) }
        try redirect(id, to: new, segments: segments, taken: taken, freed: freed)
    }

    private func copy(_ source: [Run], to piece: Piece, of id: Int) throws(Halt) {
        guard holdings[id].isFolder else {
            movedBytes += piece.run.count * layout.clusterSize
            return try copier.copy(source, to: piece.run.lowerBound, of: id)
        }
        let bytes = try cache.bytes(in: source.map(layout.range))
        witness(bytes, in: source)
        try store(bytes, in: [piece.run], of: id, isStart: piece.position == 0)
    }

    private func store(_ content: [UInt8], in runs: [Run], of folder: Int, isStart: Bool) throws(Halt) {
        var bytes = content
        if isStart, folder != Holdings.root, records.dotCount > 0 {
            var metadata = try holdings.record(of: folder).metadata
            metadata.firstCluster = runs[0].lowerBound.number
            bytes.put(records.dots(of: metadata, parent: 0).prefix(slotSize), at: 0)
        }
        try cache.write(bytes, over: runs.map(layout.range))
        witness(bytes, in: runs)
        movedBytes += bytes.count
        try halting(try watcher.advance(bytes.count) { holdings.path(of: folder) })
    }

    /// If another system changes one copy after a cut, mending must not go on with the other.
    private func witness(_ bytes: [UInt8], in runs: [Run]) {
        for (place, part) in bytes.spread(over: runs.flatMap { layout.range(of: $0).pieces(of: mebibyte) }) {
            copier.witness(place, checksum: CRC32.of(part))
        }
    }

    /// Plans the switch to `new`. `segments` are the stretches of positions that change, or nil if all is new.
    private func redirect(_ id: Int, to new: Extents, segments: [Range<Int>]?, taken: [Run], freed: [Run]) throws(Halt)
    {
        let (holding, edits) = (holdings[id], batch.edits)
        let isContiguous = layout.allowsUnchainedRuns && id != Holdings.root && new.runs.count == 1
        let hasNewStart = new.first != holding.runs[0].lowerBound
        if let segments, !isContiguous, !holding.isContiguous {
            for segment in segments { edits.reroute(segment, of: new) }
        } else {
            edits.take(taken, chaining: isContiguous ? [] : new.runs)
        }
        if id == Holdings.root, hasNewStart {
            var outline = try structures.outline()
            outline.rootCluster = new.first
            try structures.plan(switchTo: outline, in: edits)
        } else if id != Holdings.root, hasNewStart || isContiguous || holding.isContiguous {
            let size =
                holding.isFolder && records.foldersHaveSizes ? new.clusterCount * layout.clusterSize : nil
            edits.change(at: holding.slot, in: holdings.slots(of: holding.parent)) {
                ($0.metadata.firstCluster, $0.metadata.isContiguous) = (new[0].number, isContiguous)
                if let size { ($0.metadata.size, $0.metadata.validSize) = (size, size) }
            }
            batch.editedFolders.insert(holding.parent)
        }
        if hasNewStart, id != Holdings.root, records.dotCount > 0 {
            for child in holding.children where holdings[child].isFolder {
                edits.setParent(new[0].number, in: holdings.slots(of: child))
                batch.editedFolders.insert(child)
            }
        }
        (holdings[id].runs, holdings[id].isContiguous) = (new.runs, isContiguous)
        batch.members.insert(id)
        batch.note.taken += taken
        batch.note.freed += freed
        batch.pieceCount += max(taken.count, freed.count)
        batch.weight += weight(of: taken.clusterCount, in: id)
        guard id == Holdings.root else { return }
        try commit()
        try reload()
    }
}
