import FATFormat

// Creating, removing and renaming.
extension Tree {
    /// The caller holds the node, and is shown it.
    @inline(__always)
    func create(
        _ given: FileName, in folder: Node, attributes: FileAttributes, then use: (Node, NodeStorage) -> Void
    ) throws(Halt) -> FolderEntry {
        let name = try halting(try mapping.validated(given))
        let index = try folders.soundIndex(of: folder)
        var placement = try draft(named: consume name, like: nil, in: folder, index)
        if index.isTaken(placement.nameKey) || mapping.mayChange(given), try find(given, in: index) != nil {
            throw Halt(kind: .alreadyExists)
        }
        let isFolder = attributes.contains(.folder)
        try findSlot(for: &placement, isFolder: isFolder, succeeding: nil)
        let storage = NodeStorage()
        if isFolder { try clusters.extendFolder(storage, to: 1) }

        let now = self.attributes.now()
        let metadata = Metadata(created: now, accessed: now, attributes: attributes)
        let node = nodes.makeNode(metadata, at: index.slots.offset(of: placement.slot))
        (node.storage, node.holders) = (storage, 1)
        place(node, placement)
        self.attributes.touch(node, at: now)
        self.attributes.touch(folder, at: now)
        if isFolder { didExtend(node, storage, folders.makeIndex(of: node, in: storage)) }
        use(node, storage)
        return entry(for: node, named: placement.record.name)
    }

    func remove(_ name: FileName, in folder: Node, isFolder: Bool, onceSure tell: (NodeID, FileName) -> Void)
        throws(Halt)
    {
        let child = try childToChange(named: name, in: folder)
        defer { nodes.dropIfUnused(child.node) }
        let removal = try prepareToRemove(child, expectingFolder: isFolder)
        tell(child.node.id, mapping.shown(child.record.name))
        if case .freesClusters = removal, let storage = child.node.storage {
            clusters.allocator?.spare(storage.extents.runs(in: 0..<storage.storedClusterCount))
        }
        remove(child, removal, isSuperseded: false)
        attributes.touch(folder)
    }

    func rename(
        _ name: FileName, in folder: Node, to newName: FileName, in newFolder: Node, mayReplace: Bool
    ) throws(Halt) -> Renaming {
        let (newIndex, source) = (try folders.soundIndex(of: newFolder), try childToChange(named: name, in: folder))
        defer { nodes.dropIfUnused(source.node) }
        let existing = try child(named: newName, in: newFolder)
        defer { if let existing { nodes.dropIfUnused(existing.node) } }

        let target = existing?.node === source.node ? nil : existing
        let storedName = if let target { target.record.name } else { try halting(try mapping.validated(newName)) }
        if target != nil, !mayReplace { throw Halt(kind: .alreadyExists) }
        if existing != nil, target == nil, storedName == source.record.name {
            return Renaming(oldName: mapping.shown(storedName), moved: entry(for: source), replaced: nil)
        }
        let movesFolder = source.node.isFolder && folder !== newFolder
        if movesFolder, newFolder.lineage.contains(where: { $0 === source.node }) {
            throw Halt(kind: .invalidArgument, "a folder cannot move into itself")
        }
        if movesFolder, records.dotCount > 0 { _ = try clusters.soundStorage(of: source.node) }
        var removal: Removal?
        if let target { removal = try prepareToRemove(target, expectingFolder: source.node.isFolder) }

        // Two folder moves that land together could form a loop. And a folder is replaced at once, so what
        // was moved out of it must be safe before then.
        if movesFolder && newFolder.lineage.contains(where: { changes.movedFolders[$0.id] != nil })
            || target?.node.storage?.index?.isChanged == true
        {
            throw .wait(.seal)
        }
        var departure = try departure(of: source)
        let placement =
            if let target {
                try placement(over: target, for: source.record)
            } else {
                try placement(
                    for: storedName, like: source.record, isFolder: source.node.isFolder, in: newFolder, newIndex,
                    succeeding: departure?.index === newIndex ? departure?.slots : nil)
            }

        departure?.replaces = placement.isStored || target?.node.isStored == true
        if let target, let removal { remove(target, removal, isSuperseded: true) }
        move(source, leaving: departure, to: placement)
        if movesFolder { changes.movedFolders[source.node.id] = source.node }
        attributes.touch(folder)
        attributes.touch(newFolder)
        let moved = entry(for: source.node, named: placement.record.name)
        return Renaming(oldName: mapping.shown(source.record.name), moved: moved, replaced: target.map(entry))
    }

    /// A file that no folder has, as if it had been removed while open. The disk knows nothing of it.
    func makeUnnamedFile() -> (Node, NodeStorage) {
        let now = attributes.now()
        let (node, storage) = (nodes.makeNode(Metadata(created: now, accessed: now), at: nil), NodeStorage())
        (node.storage, node.isRemoved) = (storage, true)
        attributes.touch(node, at: now)
        clusters.linger(node, storage)
        return (node, storage)
    }

    /// Gives an unnamed file a name.
    func link(_ node: Node, as given: FileName, in folder: Node, mayReplace: Bool) throws(Halt) {
        let (name, index) = (try halting(try mapping.validated(given)), try folders.soundIndex(of: folder))
        let placement: Placement
        if let target = try child(named: given, in: folder) {
            defer { nodes.dropIfUnused(target.node) }
            guard mayReplace else { throw Halt(kind: .alreadyExists) }
            let removal = try prepareToRemove(target, expectingFolder: false)
            let blank = try halting(try records.record(named: name, like: nil) { _ in false })
            placement = try self.placement(over: target, for: blank)
            remove(target, removal, isSuperseded: true)
        } else {
            placement = try self.placement(for: name, like: nil, isFolder: false, in: folder, index)
        }
        clusters.stopLingering(node)
        node.isRemoved = false
        place(node, placement)
        attributes.touch(folder)
    }

    // MARK: Where a record goes

    /// A new record, which has no slot yet.
    @inline(__always)
    private func draft(named name: consuming FileName, like original: Record?, in folder: Node, _ index: FolderIndex)
        throws(Halt) -> Placement
    {
        try halting(try records.spell(name, like: original?.bytes, into: &workspace) { index.isTaken($0) })
        let record = Record(name: name, metadata: original?.metadata ?? Metadata(), bytes: workspace)
        return Placement(record, at: 0, in: folder, index)
    }

    /// For a name that no record has now. The file's old record may lie in the same folder, in the slots `succeeding`.
    private func placement(
        for name: FileName, like original: Record?, isFolder: Bool, in folder: Node, _ index: FolderIndex,
        succeeding old: Range<Int>? = nil
    ) throws(Halt) -> Placement {
        var placement = try draft(named: name, like: original, in: folder, index)
        try findSlot(for: &placement, isFolder: isFolder, succeeding: old)
        return placement
    }

    private func findSlot(for placement: inout Placement, isFolder: Bool, succeeding old: Range<Int>?) throws(Halt) {
        let index = placement.index
        // If the disk still has the name, a cut must not leave it there twice.
        guard let slot = index.vacatedKeys[placement.nameKey] else {
            placement.slot = try slot(for: placement.record.slotCount, in: placement.folder, index, succeeding: old)
            return
        }
        let removed = try index.record(at: slot)
        guard index.vacancies[slot]?.isSuperseded == false, removed.name == placement.record.name, !isFolder,
            !removed.metadata.isFolder, let grafted = graft(placement.record, onto: removed, at: slot)
        else { throw .wait(.seal) }
        (placement.record, placement.slot, placement.isStored) = (grafted, slot, true)
    }

    /// For a file that takes another's name. Rewriting that record leaves no moment at which the name is missing.
    private func placement(over target: Child, for source: Record) throws(Halt) -> Placement {
        let (slot, folder, index) = (Int(target.node.slot), target.folder, target.index)
        // Its draft may lie over its own old record, which goes in another phase once the draft is not its own.
        if !target.node.isStored, changes.moves[target.node.id] != nil { throw .wait(.seal) }
        if let grafted = graft(source, onto: target.record, at: slot) {
            return Placement(grafted, at: slot, in: folder, index, isStored: target.node.isStored)
        }
        var placement = try draft(named: target.record.name, like: source, in: folder, index)
        placement.slot = try room(for: placement.record.slotCount, in: folder, index)
        return placement
    }

    private func graft(_ source: Record, onto target: Record, at slot: Int) -> Record? {
        records.isRewritable(at: slot, slotCount: target.slotCount) ? records.graft(source, onto: target) : nil
    }

    // MARK: Removal

    /// Which clusters go with a record.
    private enum Removal {
        /// Those of its data, and these.
        case freesClusters(extras: [Run])
        /// They may be another record's.
        case leavesClusters
    }

    /// Checks that a child may go, and finds its clusters.
    private func prepareToRemove(_ child: Child, expectingFolder: Bool) throws(Halt) -> Removal {
        guard child.node.isFolder == expectingFolder else {
            throw Halt(kind: expectingFolder ? .notAFolder : .isAFolder)
        }
        var allocations = records.extraAllocations(of: child.record)
        if expectingFolder {
            let index = try folders.soundIndex(of: child.node)
            guard index.recordCount == 0 else { throw Halt(kind: .notEmpty) }
            guard index.damagedRecordCount == 0 else { throw .failure(child.node.damage("it holds damaged records")) }
            allocations += index.strayAllocations
        }
        let storage = try clusters.soundStorage(of: child.node)
        if try clusters.isDisputed(child.node, storage) { return .leavesClusters }
        if residue != nil { try crossLinks.requireNone(in: storage) }
        var runs = try clusters.surplus(of: storage)
        for allocation in allocations {
            let chain = try structures.chain(of: allocation)
            guard chain.ending == .mark else {
                throw .failure(child.node.damage("another system's extra data is broken"))
            }
            runs += chain.extents.runs
        }
        try clusters.prepareToFree(storage.extents.runs)
        try clusters.prepareToFree(runs)
        return .freesClusters(extras: runs)
    }

    /// The disk forgets the node with the next commit.
    private func remove(_ child: Child, _ removal: Removal, isSuperseded: Bool) {
        let node = child.node
        unplace(child, isSuperseded: isSuperseded)
        nodes.forgetFirstCluster(of: node)
        node.isRemoved = true
        residue?.forget(node)
        guard case .freesClusters(let extras) = removal else { return clusters.abandon(node) }
        clusters.free(extras)
        guard let storage = node.storage else { return }
        if let index = storage.index, index.storedSlotCount > 0 {
            let byteCount = min(index.storedEnd + 1, index.storedSlotCount) * slotSize
            changes.removedFolders.append((storage.extents.runs(in: 0..<storage.storedClusterCount), byteCount))
        }
        clusters.didRemove(node, storage)
    }
}
