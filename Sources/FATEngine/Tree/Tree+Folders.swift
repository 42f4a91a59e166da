import FATDisk
import FATSupport
import Glibc

// Finding records, and finding room for new ones.
extension Tree {
    /// A record together with its node.
    struct Child {
        let node: Node
        let record: Record
    }

    func index(of folder: Node) throws(VolumeError) -> FolderIndex {
        guard folder.isFolder else { throw VolumeError(ENOTDIR) }
        guard !folder.isRemoved else { throw VolumeError(ENOENT) }
        let index = if let index = folder.content?.index { index } else { try readIndex(of: folder) }
        folders.noteUse(of: index)
        return index
    }

    /// The index of a folder, read again if the device now gives something that it would not before.
    func freshIndex(of folder: Node) throws(VolumeError) -> FolderIndex {
        let index = try index(of: folder)
        guard let fault = index.fault, !fault.isDamage, let old = folder.content else { return index }
        var hasRecovered = old.fault?.isDamage == false
        for slot in Set([index.unreadableSlots.first, index.unreadableSlots.last].compactMap(\.self)) {
            if (try? index.slots.item(at: slot)) != nil { hasRecovered = true }
        }
        guard hasRecovered else { return index }
        folder.content = nil
        do throws(VolumeError) {
            let fresh = try readSlots(of: folder)
            folder.content?.index = fresh
        } catch {
            folder.content = old
            throw error
        }
        return try self.index(of: folder)
    }

    /// The index of a folder that is about to change.
    func soundIndex(of folder: Node) throws(VolumeError) -> FolderIndex {
        let index = try freshIndex(of: folder)
        if let fault = index.fault { throw fault }
        try folder.requireUnderstood()
        _ = try soundContent(of: folder)
        return index
    }

    private func readIndex(of folder: Node) throws(VolumeError) -> FolderIndex {
        guard folders.claimFirstCluster(of: folder) else {
            let error = damage("it shares its clusters with another folder", in: folder)
            noteDamage(error)
            throw error
        }
        let index = try readSlots(of: folder)
        if index.damagedRecordCount > 0 {
            options.log(damage("\(index.damagedRecordCount) damaged records are not shown", in: folder).description)
        }
        let leftovers = try leftoverRecords(in: index)
        folder.content?.index = index
        folders.add(folder, index)
        for (slot, record) in leftovers { index.remove(record, at: slot, isStored: true, isSuperseded: false) }
        if !leftovers.isEmpty, !options.isReadOnly, index.fault == nil {
            noteChange(in: folder, index)
            hasOwnChanges = true
        }
        return index
    }

    /// The old records that cut renames have left, on a volume from which another system has removed every other trace.
    ///
    /// Deleting one would free the clusters of the file that lives on under its new record.
    private func leftoverRecords(in index: FolderIndex) throws(VolumeError) -> [(slot: Int, record: Record)] {
        var marked: [UInt32: (slot: Int, record: Record)] = [:]
        for slot in index.markedSlots {
            let record = try index.record(at: slot)
            if record.metadata.firstCluster != 0 { marked[record.metadata.firstCluster] = (slot, record) }
        }
        guard !marked.isEmpty else { return [] }
        var leftovers: [(slot: Int, record: Record)] = []
        do {
            try structures.forEachRecord { _, record in
                guard !record.metadata.attributes.contains(.superseded) else { return }
                if let twin = marked.removeValue(forKey: record.metadata.firstCluster) { leftovers.append(twin) }
            }
            // The file may have been deleted under its new name.
            for (number, twin) in marked {
                guard let first = layout.cluster(numbered: number) else { continue }
                if try structures.ledger?.isUsed(first, in: structures.cache) == false { leftovers.append(twin) }
            }
        } catch {
            guard error != SectorCache.wouldWait else { throw error }
            noteDamage(.damaged("a rename was cut, and its other record cannot be looked for: \(error.context)"))
        }
        return leftovers
    }

    private func readSlots(of folder: Node) throws(VolumeError) -> FolderIndex {
        let slots: FolderSlots
        if folder === root, case .region(let range) = layout.root {
            folder.content = folder.content ?? Content()
            slots = FolderSlots(structures: structures, place: .region(range))
        } else {
            slots = FolderSlots(structures: structures, place: .clusters(try content(of: folder).extents))
        }
        try fetchStart(of: slots)
        let index = try FolderIndex(reading: slots)
        if index.end == slots.count { index.fault = index.fault ?? folder.content?.fault }
        return index
    }

    /// Meets the cache's misses in a cheap pass, so that the parsing does not have to start over for each.
    private func fetchStart(of slots: FolderSlots) throws(VolumeError) {
        let step = min(layout.clusterSize, 4096) / slotSize
        for slot in stride(from: step - 1, to: min(slots.count, options.cacheSize / 8 / slotSize), by: step) {
            do {
                if try slots.bytes(of: slot..<slot + 1)[0] == 0 { return }
            } catch {
                if error == SectorCache.wouldWait { throw error } else { return }
            }
        }
    }

    func child(named name: FileName, in folder: Node) throws(VolumeError) -> Child? {
        var index = try index(of: folder)
        guard name.withoutTrailingDots.units.count <= FileName.longest else { throw VolumeError(ENAMETOOLONG) }
        var found = try index.find(name)
        if found == nil, index.fault != nil {
            index = try freshIndex(of: folder)
            found = try index.find(name)
        }
        if found == nil, name.units.last == FileName.dot { found = try index.find(name.withoutTrailingDots) }
        if found == nil, let fault = index.fault { throw fault }
        return found.map { Child(node: node(for: $0.record, at: $0.slot, in: folder, index), record: $0.record) }
    }

    /// Finds `count` free slots, growing the folder if need be.
    func room(for count: Int, in folder: Node, _ index: FolderIndex) throws(VolumeError) -> Int {
        let gap = index.gap(of: count)
        // A sector that cannot be read must fail this operation, and not the commit that others share.
        try index.slots.load((gap.lowerBound..<gap.upperBound + 1).clamped(to: 0..<storedSlotCount(of: folder, index)))
        do throws(VolumeError) {
            while gap.upperBound > index.used.count {
                guard case .clusters = index.slots.place, gap.upperBound * slotSize <= layout.largestFolder else {
                    throw VolumeError(ENOSPC, "the folder holds as many names as \(layout.format.title) allows")
                }
                let content = try soundContent(of: folder)
                try prepareToResize(folder)
                try extendFolder(content)
                didExtend(folder, content, index)
            }
        } catch {
            // The slots of removed records come free with the next commit.
            throw error.errno == ENOSPC && !index.vacancies.isEmpty ? Self.awaitsCommit : error
        }
        return gap.lowerBound
    }

    func didExtend(_ folder: Node, _ content: Content, _ index: FolderIndex) {
        index.grow(to: content.extents)
        content.wasResized = true
        changes.newFolderBytes += layout.clusterSize
        if records.foldersHaveSizes {
            folder.metadata.size = content.extents.clusterCount * layout.clusterSize
            folder.metadata.validSize = folder.metadata.size
        }
        noteChange(of: folder)
        noteChange(in: folder, index)
    }

    func noteChange(in folder: Node, _ index: FolderIndex) {
        guard !index.isChanged else { return }
        index.isChanged = true
        folder.anchors += 1
        changes.folders.append((folder, index))
    }

    /// Gives a node its record in a folder. `isStored` says that the slots hold an older record to be rewritten.
    func place(_ node: Node, _ record: Record, at slot: Int, in folder: Node, _ index: FolderIndex, isStored: Bool) {
        if isStored { index.reoccupy(record, at: slot) }
        index.insert(record, at: slot)
        index.drafts[slot] = record
        nodes.attach(node, at: slot, in: folder, home: NodeTable.home(at: index.slots.offset(of: slot)))
        node.isStored = isStored
        node.hasProgramName = record.name.isProgramName
        folders.noteNewRecord()
        noteChange(of: node)
        noteChange(in: folder, index)
    }

    /// Takes a node's record out of its folder.
    func unplace(_ child: Child, from folder: Node, _ index: FolderIndex, isSuperseded: Bool) {
        index.remove(child.record, at: Int(child.node.slot), isStored: child.node.isStored, isSuperseded: isSuperseded)
        noteChange(in: folder, index)
        nodes.detach(child.node)
    }

    /// Ends a chain that is too long. Moves a record whose size and checksum lie in different sectors, since no cut
    /// may come between those.
    func prepareToResize(_ node: Node) throws(VolumeError) {
        // Moving one may grow its folder, whose own record may have to move first. So start from the top.
        let awkward = node.lineage.prefix { node in
            node.parent != nil && records.foldersHaveSizes && !records.isRewritable(at: Int(node.slot), slotCount: 3)
        }
        for node in Array(awkward).reversed() {
            guard let folder = node.parent else { continue }
            let index = try soundIndex(of: folder)
            let record = try index.record(at: Int(node.slot))
            let slot = try room(for: record.slotCount, in: folder, index)
            unplace(Child(node: node, record: record), from: folder, index, isSuperseded: true)
            place(node, record, at: slot, in: folder, index, isStored: false)
        }
        try dropSurplus(of: node)
    }

    // MARK: The label

    func label() throws(VolumeError) -> String? {
        try index(of: root).label.flatMap { $0.name.units.isEmpty ? nil : $0.name.description }
    }

    func setLabel(_ label: String) throws(VolumeError) {
        let index = try soundIndex(of: root)
        var bytes = try records.labelSlot(label)
        if let old = index.label, index.looseSlots[old.slot] == nil, let fat = records as? FATRecordFormat,
            fat.metadata(try index.slots.bytes(of: old.slot..<old.slot + 1)).firstCluster != 0
        {
            throw .damaged("the old label has clusters, which a new one would lose")
        }
        guard index.label != nil || !label.isEmpty || layout.format != .exfat else { return }
        let slot = if let old = index.label { old.slot } else { try room(for: 1, in: root, index) }
        var name = FileName(units: [])
        if case .label(let stored) = records.item(bytes) { name = stored }
        if layout.format != .exfat {
            changes.bootLabel = .some(label.isEmpty ? nil : Array(bytes.prefix(ShortName.length)))
            if label.isEmpty { bytes[0] = FATRecordFormat.deleted }
        }
        index.occupy(slot..<slot + 1)
        index.looseSlots[slot] = bytes
        index.label = (slot, name)
        noteChange(in: root, index)
    }
}
