import FATFormat
import FATSupport

/// Turns the tree's changes into a commit.
struct CommitBuilder {
    private let tree: Tree
    private let changes: Changes
    private let structures: Structures
    private let edits: PhasedEdits
    private var taken: [Run] = []
    private var newFolderRuns: [[Run]] = []

    init(_ tree: Tree) {
        (self.tree, changes, structures) = (tree, tree.changes, tree.structures)
        edits = PhasedEdits(structures)
    }

    /// The parts of the FAT and the bitmap that building is going to edit, so that they can be read beforehand.
    static func ledgerToBeEdited(in tree: Tree) -> [Range<Int>] {
        let (changes, structures) = (tree.changes, tree.structures)
        // Only a volume with a bitmap has runs without a chain.
        let hasBitmap = structures.layout.allowsUnchainedRuns
        var (marked, chained) = hasBitmap ? (changes.freed, []) : ([], changes.freed)
        for node in changes.nodes where !node.isRemoved {
            guard let storage = node.storage, storage.wasResized else { continue }
            let isNewlyChained = node.metadata.isContiguous && storage.extents.runs.count > 1
            let first = isNewlyChained ? 0 : max(storage.storedClusterCount - 1, 0)
            for run in storage.extents.runs(in: first..<storage.extents.clusterCount) {
                if hasBitmap { marked.append(run) }
                if !hasBitmap || storage.extents.runs.count > 1 { chained.append(run) }
            }
        }
        var ranges: [Range<Int>] = []
        for run in chained.merged() { ranges += structures.table.storage(of: run) }
        for run in marked.merged() { ranges += structures.ledger?.storage(of: run) ?? [] }
        return ranges
    }

    /// Reads all that building needs. If this fails, nothing has changed, and it can be tried again.
    func load() throws(Halt) {
        try structures.header.load()
        for range in Self.ledgerToBeEdited(in: tree) { try structures.cache.load(range) }
        try tree.clusters.prepareToFree(changes.freed)
        for (runs, byteCount) in changes.removedFolders {
            for range in NoteTaker.witnessRanges(ofFolder: runs, byteCount: byteCount, in: structures.layout) {
                try structures.cache.load(range)
            }
        }
        for (folder, index) in changes.folders {
            for vacancy in index.vacancies.values where vacancy.isErased(from: folder) {
                try index.slots.load(vacancy.slots)
            }
            for slots in index.drafts.slots where slots.lowerBound < index.storedSlotCount {
                try index.slots.load(slots.lowerBound..<min(slots.upperBound + 1, index.storedSlotCount))
            }
        }
        for node in changes.nodes where node.isStored {
            if let folder = node.parent { _ = try tree.folders.slots(of: folder).item(at: Int(node.slot)) }
        }
        for folder in movedFolders { _ = try tree.folders.slots(of: folder).parentLink(to: 0) }
    }

    /// Edits the sector cache phase by phase. `flag` is what the dirty flags are to say, unless they say it already.
    /// Without `noteAreas`, no note is taken. With `mayBeQuiet`, it has neither if no cut would leave anything to mend.
    consuming func build(raising flag: VolumeHeader.State?, noteAreas: [Range<Int>]?, mayBeQuiet: Bool) throws(Halt)
        -> Commit
    {
        let header = structures.header
        for node in changes.nodes where !node.isRemoved { planClusters(of: node) }
        let moves = try MovePlanner(changes: changes, edits: edits, hasNote: noteAreas?.isEmpty == false).plan()
        for (folder, index) in changes.folders { try planSlots(of: folder, index) }
        edits.reserve(changes.folders.reduce(0) { $0 + $1.index.drafts.byteCount })
        for node in changes.nodes where !node.isRemoved { try planRecord(of: node) }
        for folder in movedFolders {
            // In an exchange it changes while both read-only records are there, which lead mending to it if there is no note.
            let phase = changes.exchange == nil ? Phase.withdraw : .publish
            edits.setParent(parentCluster(of: folder), in: try tree.folders.slots(of: folder), phase: phase)
        }
        if let exchange = changes.exchange { edits.exchange(exchange) }
        if let label = changes.label {
            edits.add(in: .publish) { () throws(Halt) in try header.storeLabel(from: label) }
        }
        edits.free(changes.freed.merged())
        tree.clusters.allocator?.noteTakenOnDisk(taken.clusterCount - changes.freed.clusterCount)

        let commit = Commit()
        commit.released = changes.released
        commit.isQuiet = mayBeQuiet && edits.leavesNothingToMend
        if let flag, !commit.isQuiet { edits.raiseFlags(to: flag) }
        guard changes.touchesDisk, !commit.isQuiet, let noteAreas else {
            commit.steps = try edits.seal(performing: edits.perform)
            return commit
        }
        var noteTaker = NoteTaker(structures)
        commit.steps = try noteTaker.seal(edits)
        for runs in newFolderRuns { try noteTaker.noteFolder(runs, byteCount: Layout.atomicSize) }
        for (runs, byteCount) in changes.removedFolders { try noteTaker.noteFolder(runs, byteCount: byteCount) }
        let note = noteTaker.finish(
            taken: taken, moves: moves, changes: changes, areas: noteAreas, clusters: tree.clusters)
        tree.clusters.returningCount += note.overflow.clusterCount
        commit.note = note
        if !note.overflow.isEmpty { commit.released += note.overflow }
        return commit
    }

    /// Those whose `..` is on the disk.
    private var movedFolders: [Node] {
        guard !changes.movedFolders.isEmpty, structures.records.dotCount > 0 else { return [] }
        return changes.movedFolders.values.filter { !$0.isRemoved && $0.storage?.index?.storedSlotCount != 0 }
    }

    private func parentCluster(of folder: Node) -> UInt32 {
        folder.parent.map { $0.id == .root ? 0 : $0.metadata.firstCluster } ?? 0
    }

    private mutating func planClusters(of node: Node) {
        guard let storage = node.storage, storage.wasResized else { return }
        let (extents, stored) = (storage.extents, storage.storedClusterCount)
        // Clusters beyond the size belong to a write that is still under way.
        let needed = structures.layout.clusters(
            holding: node.isFolder ? (storage.index?.slots.count ?? 0) * slotSize : node.storableSize)
        let wasContiguous = stored > 0 && node.metadata.isContiguous
        let isContiguous =
            structures.layout.allowsUnchainedRuns && node.id != .root && needed > 0 && (stored == 0 || wasContiguous)
            && extents.runs[0].count >= needed
        if needed > stored {
            let gained = extents.runs(in: stored..<needed)
            edits.take(gained, chaining: isContiguous ? [] : wasContiguous ? extents.runs(in: 0..<needed) : gained)
            if stored > 0, !wasContiguous {
                edits.link(extents[stored - 1], to: extents[stored], isSized: tree.clusters.hasSize(node))
            }
            taken += gained
            if node.isFolder { newFolderRuns.append(gained) }
        } else if storage.needsEndMark, !isContiguous {
            edits.endChain(at: extents[needed - 1])
        }
        (node.metadata.firstCluster, node.metadata.isContiguous) = (needed > 0 ? extents[0].number : 0, isContiguous)
        (storage.storedClusterCount, storage.storedSize) = (needed, node.storableSize)
        (storage.wasResized, storage.needsEndMark) = (false, false)
    }

    /// The records that go, and the slots that belong to no record: dots, labels, and gaps that must not read as the end.
    private func planSlots(of folder: Node, _ index: FolderIndex) throws(Halt) {
        let (slots, stored, records) = (index.slots, index.storedSlotCount, structures.records)
        for (slot, vacancy) in index.vacancies where vacancy.isErased(from: folder) {
            edits.remove(
                vacancy.slots, from: slots, phase: vacancy.phase, supersededAt: vacancy.isSuperseded ? slot.number : nil
            )
        }
        guard !folder.isRemoved else { return }
        // What lies past an end mark would come to light as the mark moves on.
        let exposed = index.end > index.storedEnd ? (index.storedEnd..<index.end + 1).clamped(to: 0..<stored) : 0..<0
        if try !slots.isBlank(exposed) { edits.add(in: .announce) { () throws(Halt) in try slots.blank(exposed) } }
        if stored < slots.count {
            edits.add(in: .announce) { [structures] () throws(Halt) in
                for range in slots.ranges(of: stored..<slots.count) { try structures.cache.writeZeros(range) }
            }
        }
        var loose = index.looseSlots
        if stored == 0 { loose[0] = records.dots(of: folder.metadata, parent: parentCluster(of: folder)) }
        var next = index.storedEnd
        while let slot = index.used.first(false, in: next..<index.end) {
            (loose[slot], next) = (records.filler, slot + 1)
        }
        for (slot, bytes) in loose where !bytes.isEmpty { edits.insert(bytes[...], at: slot, in: slots, fresh: stored) }
    }

    private func planRecord(of node: Node) throws(Halt) {
        guard let folder = node.parent else { return }
        let (slot, metadata, index) = (Int(node.slot), node.storableMetadata, folder.storage?.index)
        if node.isStored {
            var draft = index?.drafts.record(at: slot, as: structures.records)
            draft?.metadata = metadata
            let slots = try tree.folders.slots(of: folder)
            guard let draft else { return edits.change(at: slot, in: slots) { $0.metadata = metadata } }
            return edits.change(at: slot, in: slots) { $0 = draft }
        }
        guard let index, let bytes = index.drafts.store(metadata, at: slot, as: structures.records) else {
            preconditionFailure("a node that is not stored has no draft")
        }
        edits.insert(bytes, at: slot, in: index.slots, fresh: index.storedSlotCount)
    }
}
