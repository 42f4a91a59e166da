import FATFormat
import FATSupport

// Giving records their slots.
extension Tree {
    /// A new record and the slot for it.
    struct Placement {
        var record: Record
        var slot: Int
        let folder: Node
        let index: FolderIndex
        let nameKey: Int
        /// The slot holds a stored record, which is rewritten in one sector write.
        var isStored: Bool

        @inline(__always)
        init(_ record: consuming Record, at slot: Int, in folder: Node, _ index: FolderIndex, isStored: Bool = false) {
            nameKey = index.key(of: record.name)
            self.record = record
            (self.slot, self.folder, self.index, self.isStored) = (slot, folder, index, isStored)
        }
    }

    /// Finds free slots. If the file's old record is in the slots `succeeding`, they are in its sector if that has room.
    func slot(for count: Int, in folder: Node, _ index: FolderIndex, succeeding old: Range<Int>?) throws(Halt) -> Int {
        guard let old, !isUndersized(folder, index), let near = index.start(of: count, succeeding: old) else {
            return try room(for: count, in: folder, index)
        }
        try index.slots.load(near..<near + count + 1)
        return near
    }

    /// Finds `count` free slots, growing the folder if need be.
    func room(for count: Int, in folder: Node, _ index: FolderIndex) throws(Halt) -> Int {
        let gap = try index.spared?.gap(of: count, in: index, mayGrow: mayGrow) ?? index.gap(of: count)
        // A sector that cannot be read must fail this operation, and not the commit that others share.
        if gap.lowerBound < index.storedSlotCount {
            try index.slots.load(gap.lowerBound..<min(gap.upperBound + 1, index.storedSlotCount))
        }
        do throws(Halt) {
            while gap.upperBound > index.used.count {
                guard let extents = index.slots.extents else {
                    throw .failure(.fullRoot(of: layout.format, slotCount: index.slots.count))
                }
                guard gap.upperBound * slotSize <= layout.largestFolder else {
                    throw Halt(kind: .noSpace, "the folder holds as many names as \(layout.format.title) allows")
                }
                let storage = try clusters.soundStorage(of: folder)
                try prepareToResize(folder)
                try clusters.extendFolder(storage, to: extents.clusterCount + 1)
                try clusters.requireChainable(folder, storage)
                didExtend(folder, storage, index)
            }
            if isUndersized(folder, index) {
                try prepareToResize(folder)
                let size = index.slots.count * slotSize
                (folder.metadata.size, folder.metadata.validSize) = (size, size)
                changes.note(folder)
            }
        } catch {
            let failure = try error.failureUnlessWaiting()
            guard failure.kind == .noSpace else { throw error }
            // The slots of removed records come free with the next commit.
            guard index.vacancies.isEmpty else { throw .wait(.commit) }
            // A program is only told that there is no space, which `df` contradicts.
            if index.slots.extents == nil { damage.logOnce(failure.description) }
            throw error
        }
        return gap.lowerBound
    }

    /// Some writers do not round a folder's size up to its last cluster, and other readers stop at the size.
    private func isUndersized(_ folder: Node, _ index: FolderIndex) -> Bool {
        clusters.hasSize(folder) && min(folder.metadata.size, folder.metadata.validSize) < index.used.count * slotSize
    }

    /// Whether a folder can have another cluster, for these slots, that no new file is likely to miss.
    private func mayGrow(for slots: Range<Int>) throws(Halt) -> Bool {
        guard slots.upperBound * slotSize <= layout.largestFolder, let allocator = clusters.allocator else {
            return false
        }
        _ = try allocator.isFree(allocator.cursor)
        return allocator.freeCount ?? allocator.leastFreeCount >= 256
    }

    func didExtend(_ folder: Node, _ storage: NodeStorage, _ index: FolderIndex) {
        index.grow(to: storage.extents)
        storage.wasResized = true
        changes.newFolderBytes += layout.clusterSize
        if records.foldersHaveSizes {
            folder.metadata.size = storage.extents.clusterCount * layout.clusterSize
            folder.metadata.validSize = folder.metadata.size
        }
        changes.note(folder)
        changes.note(index, of: folder)
    }

    /// Gives a node its record in a folder.
    func place(_ node: Node, _ placement: borrowing Placement) {
        let (slot, folder, index) = (placement.slot, placement.folder, placement.index)
        if placement.isStored { index.reoccupy(placement.record, at: slot) }
        index.insert(placement.record, at: slot, nameKey: placement.nameKey)
        index.drafts.add(placement.record.borrowedBytes, saying: placement.record.metadata, at: slot)
        nodes.attach(node, at: slot, in: folder, offset: index.slots.offset(of: slot))
        (node.isStored, node.hasProgramName) = (placement.isStored, placement.record.name.isProgramName)
        folders.noteNewRecord()
        changes.note(node)
        changes.note(index, of: folder)
    }

    /// Takes a node's record out of its folder.
    func unplace(_ child: Child, isSuperseded: Bool) {
        let node = child.node
        child.index.remove(child.record, at: Int(node.slot), isStored: node.isStored, isSuperseded: isSuperseded)
        changes.note(child.index, of: child.folder)
        changes.removedRecordCount += 1
        residue?.note(Range(start: Int(node.slot), count: child.record.slotCount), of: child.folder)
        nodes.detach(node)
    }

    /// Ends a chain that is too long. Moves a record whose size and checksum lie in different sectors, since no cut
    /// may come between those.
    func prepareToResize(_ node: Node) throws(Halt) {
        // Moving one may grow its folder, whose own record may have to move first. So start from the top.
        let awkward = node.lineage.prefix {
            $0.parent != nil && !self.records.isRewritable(at: Int($0.slot), slotCount: 3)
        }
        for node in Array(awkward).reversed() {
            guard let folder = node.parent else { continue }
            let index = try folders.soundIndex(of: folder)
            try realign(Child(node: node, record: try index.record(at: Int(node.slot)), folder: folder, index: index))
        }
        // The two records of a folder must lead to the same files.
        if node.isFolder, changes.moves[node.id] != nil { throw .wait(.seal) }
        try clusters.dropSurplus(of: node)
    }

    /// Moves a record to where one sector write can change it.
    func realign(_ child: Child) throws(Halt) {
        let departure = try departure(of: child)
        let slot = try slot(for: child.record.slotCount, in: child.folder, child.index, succeeding: departure?.slots)
        move(child, leaving: departure, to: Placement(child.record, at: slot, in: child.folder, child.index))
    }

    /// What a child leaves on the disk if it moves, or nil if the disk has no record of it. This changes nothing.
    func departure(of child: Child) throws(Halt) -> Move? {
        if let earlier = changes.moves[child.node.id] { return earlier }
        let slot = Int(child.node.slot)
        guard child.node.isStored, !child.index.drafts.has(slot) else { return nil }
        // The two records of a folder must lead to the same files.
        if child.node.isFolder, child.node.storage?.wasResized == true { throw .wait(.seal) }
        let runs = try structures.wholeChain(of: child.record.metadata)?.runs ?? []
        return Move(node: child.node, index: child.index, slot: slot, record: child.record, runs: runs)
    }

    /// Gives a child another record. This is the only way in which one moves.
    func move(_ child: Child, leaving departure: Move?, to placement: Placement) {
        changes.moves[child.node.id] = departure
        unplace(child, isSuperseded: true)
        if let departure, departure.index === placement.index {
            let slots = Range(start: placement.slot, count: placement.record.slotCount)
            placement.index.inherit(departure.slots.clamped(to: slots))
        }
        place(child.node, placement)
    }

    // MARK: The label

    func label() throws(Halt) -> String? {
        try folders.index(of: nodes.root).label.flatMap { $0.name.units.isEmpty ? nil : $0.name.description }
    }

    func setLabel(_ label: String) throws(Halt) {
        let index = try folders.soundIndex(of: nodes.root)
        let bytes = try halting(try records.labelSlot(label, made: attributes.now()))
        guard index.label != nil || !label.isEmpty || !layout.bootLabelPlaces.isEmpty else { return }
        if let old = index.label?.slot, index.looseSlots[old] == nil,
            try !records.allocations(ofOther: index.slots.bytes(of: old..<old + 1)).isEmpty
        {
            throw .damaged("the old label has clusters, which a new one would lose")
        }
        for place in layout.bootLabelPlaces { try structures.cache.load(place) }
        let slot = if let old = index.label { old.slot } else { try room(for: 1, in: nodes.root, index) }
        let name = if case .label(let stored) = records.item(bytes) { stored } else { FileName(units: []) }
        index.occupy(slot..<slot + 1)
        (index.looseSlots[slot], index.label, changes.label) = (bytes, (slot, name), bytes)
        changes.note(index, of: nodes.root)
    }
}

extension VolumeError {
    fileprivate static func fullRoot(of format: VolumeFormat, slotCount: Int) -> Self {
        Self(
            kind: .noSpace,
            "the root folder of this \(format.title) volume is full: it has \(slotCount) entries, and a long name takes several",
            remedy: "Put the files into a folder, or format the volume as FAT32 or with more root entries.")
    }
}
