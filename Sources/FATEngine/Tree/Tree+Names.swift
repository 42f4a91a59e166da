import FATSupport
import Glibc

// Creating, removing and renaming.
extension Tree {
    /// A new record and the slot for it.
    private struct Placement {
        let record: Record
        let slot: Int
        /// The slot holds a stored record, which is rewritten in one sector write.
        let isStored: Bool
    }

    func create(_ name: FileName, in folder: Node, attributes: FileAttributes) throws(VolumeError) -> Child {
        let name = try name.validated()
        let index = try soundIndex(of: folder)
        guard try index.find(name) == nil else { throw VolumeError(EEXIST) }
        let isFolder = attributes.contains(.folder)
        let placement = try placement(for: name, like: nil, isFolder: isFolder, in: folder, index)
        let content = Content()
        if isFolder { try extendFolder(content) }

        let home = NodeTable.home(at: index.slots.offset(of: placement.slot))
        let node = nodes.makeNode(Metadata(attributes: attributes), home: home)
        node.content = content
        node.metadata.created = timekeeper.stamp(for: options.now())
        place(node, placement.record, at: placement.slot, in: folder, index, isStored: placement.isStored)
        touch(node)
        touch(folder)
        if isFolder {
            let ownIndex = FolderIndex(empty: FolderSlots(structures: structures, place: .clusters(content.extents)))
            if !records.foldersHaveSizes { ownIndex.occupy(0..<2) }
            content.index = ownIndex
            folders.add(node, ownIndex)
            folders.noteUse(of: ownIndex)
            didExtend(node, content, ownIndex)
        }
        return Child(node: node, record: placement.record)
    }

    func remove(_ name: FileName, in folder: Node, isFolder: Bool) throws(VolumeError) -> FolderEntry {
        let index = try soundIndex(of: folder)
        guard let child = try child(named: name, in: folder) else { throw VolumeError(ENOENT) }
        defer { dropIfUnused(child.node) }
        let extras = try prepareToRemove(child, expectingFolder: isFolder)
        unplace(child, from: folder, index, isSuperseded: false)
        didRemove(child.node, extras: extras)
        touch(folder)
        return entry(for: child)
    }

    func rename(
        _ name: FileName, in folder: Node, to newName: FileName, in newFolder: Node, mayReplace: Bool
    ) throws(VolumeError) -> Renaming {
        let (index, newIndex) = (try soundIndex(of: folder), try soundIndex(of: newFolder))
        guard let source = try child(named: name, in: folder) else { throw VolumeError(ENOENT) }
        // Held, as a commit that is sealed on the way may let go of it.
        source.node.holders += 1
        defer { release(source.node) }
        let existing = try child(named: newName, in: newFolder)
        existing?.node.holders += 1
        defer { if let existing { release(existing.node) } }

        let target = existing?.node === source.node ? nil : existing
        let storedName = if let target { target.record.name } else { try newName.validated() }
        if target != nil, !mayReplace { throw VolumeError(EEXIST) }
        if existing != nil, target == nil, storedName == source.record.name {
            return Renaming(oldName: storedName, moved: entry(for: source), replaced: nil)
        }
        let movesFolder = source.node.isFolder && folder !== newFolder
        if movesFolder, newFolder.lineage.contains(where: { $0 === source.node }) { throw VolumeError(EINVAL) }
        if movesFolder, !records.foldersHaveSizes { _ = try soundContent(of: source.node) }
        var extras: [Run] = []
        if let target { extras = try prepareToRemove(target, expectingFolder: source.node.isFolder) }

        // Two folder moves that land together could form a loop. And a folder is replaced at once, so what
        // was moved out of it must be safe before then.
        if movesFolder && newFolder.lineage.contains(where: { changes.movedFolders[$0.id] != nil })
            || target?.node.content?.index?.isChanged == true
        {
            try seal()
        }
        let placement =
            if let target {
                try placement(over: target, for: source.record, in: newFolder, newIndex)
            } else {
                try placement(
                    for: storedName, like: source.record, isFolder: source.node.isFolder, in: newFolder, newIndex)
            }

        unplace(source, from: folder, index, isSuperseded: true)
        if let target {
            unplace(target, from: newFolder, newIndex, isSuperseded: true)
            didRemove(target.node, extras: extras)
        }
        place(source.node, placement.record, at: placement.slot, in: newFolder, newIndex, isStored: placement.isStored)
        if movesFolder { changes.movedFolders[source.node.id] = source.node }
        touch(folder)
        touch(newFolder)
        return Renaming(
            oldName: source.record.name, moved: entry(for: Child(node: source.node, record: placement.record)),
            replaced: target.map(entry))
    }

    func entry(for child: Child) -> FolderEntry { FolderEntry(name: child.record.name, status: status(of: child.node)) }

    // MARK: Where a record goes

    /// For a name that no record has now.
    private func placement(
        for name: FileName, like original: Record?, isFolder: Bool, in folder: Node, _ index: FolderIndex
    ) throws(VolumeError) -> Placement {
        let record = try records.record(named: name, like: original, isTaken: index.isTaken)
        // If the disk still has the name, a cut must not leave it there twice.
        if !index.vacatedKeys.isEmpty, let slot = index.vacatedKeys[index.key(of: name)] {
            let old = try index.record(at: slot)
            if index.vacancies[slot]?.isSuperseded == false, old.name == name, !isFolder, !old.metadata.isFolder,
                let grafted = graft(record, onto: old, at: slot)
            {
                return Placement(record: grafted, slot: slot, isStored: true)
            }
            try seal()
        }
        return Placement(record: record, slot: try room(for: record.slotCount, in: folder, index), isStored: false)
    }

    /// For a file that takes another's name. Rewriting that record leaves no moment at which the name is missing.
    private func placement(
        over target: Child, for source: Record, in folder: Node, _ index: FolderIndex
    ) throws(VolumeError) -> Placement {
        let slot = Int(target.node.slot)
        if let grafted = graft(source, onto: target.record, at: slot) {
            return Placement(record: grafted, slot: slot, isStored: target.node.isStored)
        }
        let record = try records.record(named: target.record.name, like: source, isTaken: index.isTaken)
        return Placement(record: record, slot: try room(for: record.slotCount, in: folder, index), isStored: false)
    }

    private func graft(_ source: Record, onto target: Record, at slot: Int) -> Record? {
        records.isRewritable(at: slot, slotCount: target.slotCount) ? records.graft(source, onto: target) : nil
    }

    // MARK: Removal

    /// Checks that a child may go, and finds its clusters. Returns those that hold something other than its data.
    private func prepareToRemove(_ child: Child, expectingFolder: Bool) throws(VolumeError) -> [Run] {
        guard child.node.isFolder == expectingFolder else { throw VolumeError(expectingFolder ? ENOTDIR : EISDIR) }
        var allocations = records.extraAllocations(of: child.record)
        if expectingFolder {
            let index = try soundIndex(of: child.node)
            guard index.recordCount == 0 else { throw VolumeError(ENOTEMPTY) }
            guard index.damagedRecordCount == 0 else { throw damage("it holds damaged records", in: child.node) }
            allocations += index.strayAllocations
        }
        let content = try soundContent(of: child.node)
        var runs: [Run] = []
        for allocation in allocations {
            let chain = try structures.chain(of: allocation)
            guard chain.ending == .mark else { throw damage("another system's extra data is broken", in: child.node) }
            runs += chain.extents.runs
        }
        runs += try surplus(of: child.node)
        for run in content.extents.runs + runs { try allocator?.keepInMemory(run) }
        return runs
    }

    /// The disk forgets the node with the next commit. Whoever still holds a file can go on using its clusters.
    private func didRemove(_ node: Node, extras: [Run]) {
        folders.forget(node)
        forgetZeros(of: node)
        node.isRemoved = true
        free(extras)
        forgetSurplus(of: node)
        guard let content = node.content else { return }
        if let index = content.index, content.storedClusterCount > 0 {
            let byteCount = min((index.storedEnd + 1) * slotSize, content.storedClusterCount * layout.clusterSize)
            changes.removedFolders.append((content.extents.runs(in: 0..<content.storedClusterCount), byteCount))
        }
        disown(content, from: 0)
        if node.isFolder || node.holders == 0 { cut(content, to: 0) } else { lingering[node.id] = node }
    }
}
