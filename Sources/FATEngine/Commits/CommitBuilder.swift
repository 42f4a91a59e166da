import FATSupport

/// Works out which sectors a set of changes alters, and in which phase each may do so.
struct CommitBuilder {
    /// Clusters that a node has gained.
    private struct Growth {
        let gained: [Run]
        /// The clusters that need entries in the FAT.
        let chained: [Run]
        /// The old last cluster, if it has to lead to the new ones.
        let tail: Cluster?
        /// Without a size, the link itself makes the new clusters visible.
        let linkPhase: Phase
        let isFolder: Bool
    }

    /// Slots to be written into a folder.
    private struct SlotWrite {
        let slots: FolderSlots
        let start: Int
        let bytes: ArraySlice<UInt8>
    }

    private let tree: Tree
    private let changes: Changes
    private let structures: Structures
    private let records: any RecordFormat
    private var growths: [Growth] = []
    private var shortenedTails: [Cluster] = []
    /// For each changed folder, how many of its slots the disk knows. Those beyond are invisible until published.
    private var storedSlotCounts: [NodeID: Int] = [:]
    /// Into new clusters, into the slots around a record's decisive ones, and into those.
    private var freshWrites: [SlotWrite] = []
    private var hiddenWrites: [SlotWrite] = []
    private var visibleWrites: [SlotWrite] = []

    init(_ changes: Changes, of tree: Tree) {
        self.tree = tree
        self.changes = changes
        structures = tree.structures
        records = tree.records
    }

    /// Edits the sector cache phase by phase, and leaves the tree describing the disk as it will be.
    mutating func build() throws(VolumeError) -> Commit {
        for (folder, index) in changes.folders where !folder.isRemoved {
            storedSlotCounts[folder.id] = tree.storedSlotCount(of: folder, index)
        }
        let liveNodes = changes.nodes.filter { !$0.isRemoved }
        for node in liveNodes { planClusters(of: node) }
        for (folder, index) in liveFolders { planSlots(of: folder, index) }
        for node in liveNodes where !node.isStored { planNewRecord(of: node) }

        var commit = Commit(released: changes.released, nodes: changes.nodes + changes.folders.map(\.node))
        var noteTaker = NoteTaker(structures)
        func step(_ phase: Phase, _ edit: () throws(VolumeError) -> Void) throws(VolumeError) {
            try edit()
            noteTaker.noteEdits(in: phase)
            commit.steps.append((phase, structures.cache.takeBatch()))
        }
        try step(.announce, announce)
        try step(.warn) { () throws(VolumeError) in if raisesFlags { try structures.header.setTableFlag(isDirty: true) }
        }
        try step(.prepare, prepare)
        try step(.link) { () throws(VolumeError) in try link(in: .link) }
        try step(.publish) { () throws(VolumeError) in try publish(liveNodes) }
        try step(.withdraw, withdraw)
        try step(.release, release)

        for node in changes.nodes { (node.isChanged, node.isStored) = (false, true) }
        for (_, index) in changes.folders { index.didCommit() }
        guard changes.touchesDisk else { return commit }

        for growth in growths where growth.isFolder {
            try noteTaker.noteFolder(growth.gained, byteCount: Layout.atomicSize)
        }
        for (runs, byteCount) in changes.removedFolders { try noteTaker.noteFolder(runs, byteCount: byteCount) }
        let note = noteTaker.finish(
            taken: growths.flatMap(\.gained), freed: changes.freed, areas: tree.noteAreas, allocator: tree.allocator)
        commit.note = note
        commit.released += note.overflow
        return commit
    }

    private var raisesFlags: Bool {
        changes.touchesDisk && !tree.dirtyFlag.isUnsettled && tree.dirtyFlag.atRest != .unknown
    }

    private var liveFolders: some Sequence<(node: Node, index: FolderIndex)> {
        changes.folders.lazy.filter { !$0.node.isRemoved }
    }

    // MARK: Planning

    private mutating func planClusters(of node: Node) {
        guard let content = node.content, content.wasResized else { return }
        let extents = content.extents
        let stored = content.storedClusterCount
        // Clusters beyond the size belong to a write that is still under way.
        let needed = node.isFolder ? extents.clusterCount : tree.layout.clusters(holding: node.storableSize)
        let wasContiguous = stored > 0 && node.metadata.isContiguous
        let isContiguous =
            tree.layout.format == .exfat && node !== tree.root && needed > 0 && (stored == 0 || wasContiguous)
            && extents.runs[0].count >= needed
        if needed > stored {
            let gained = extents.runs(in: stored..<needed)
            let hasSize = !node.isFolder || records.foldersHaveSizes && node !== tree.root
            growths.append(
                Growth(
                    gained: gained, chained: isContiguous ? [] : wasContiguous ? extents.runs(in: 0..<needed) : gained,
                    tail: stored > 0 && !wasContiguous ? extents[stored - 1] : nil,
                    linkPhase: hasSize ? .link : .publish, isFolder: node.isFolder))
        } else if content.needsEndMark, !isContiguous {
            shortenedTails.append(extents[needed - 1])
        }
        node.metadata.firstCluster = needed > 0 ? extents[0].number : 0
        node.metadata.isContiguous = isContiguous
        (content.storedClusterCount, content.storedSize) = (needed, node.storableSize)
        (content.wasResized, content.needsEndMark) = (false, false)
    }

    /// The slots of a folder that belong to no record: dots, labels, and gaps that must not read as its end.
    private mutating func planSlots(of folder: Node, _ index: FolderIndex) {
        var loose = index.looseSlots
        if let fat = records as? FATRecordFormat, storedSlotCounts[folder.id] == 0 {
            loose[0] = fat.dotSlots(of: folder.metadata, parent: dotDotCluster(of: folder))
        }
        let filler = [records.unusedMark(replacing: 0)] + [UInt8](zeros: slotSize - 1)
        var next = index.storedEnd
        while let slot = index.used.first(false, in: next..<index.end) {
            loose[slot] = filler
            next = slot + 1
        }
        for (slot, bytes) in loose { plan(bytes[...], at: slot, in: folder, index, isDecisive: true) }
    }

    private mutating func planNewRecord(of node: Node) {
        let start = Int(node.slot)
        guard let folder = node.parent, let index = folder.content?.index, var bytes = index.drafts[start]?.bytes else {
            preconditionFailure("a node that is not stored has no draft")
        }
        records.store(node.storableMetadata, in: &bytes)
        let slots = Range(start: start, count: bytes.count / slotSize)
        let decisive = index.slots.decisiveSlots(of: slots)
        slots.forEachPiece(of: slotsPerAtom) { piece in
            let part = bytes[Range(start: (piece.lowerBound - start) * slotSize, count: piece.count * slotSize)]
            plan(part, at: piece.lowerBound, in: folder, index, isDecisive: piece == decisive)
        }
    }

    private mutating func plan(
        _ bytes: ArraySlice<UInt8>, at slot: Int, in folder: Node, _ index: FolderIndex, isDecisive: Bool
    ) {
        let write = SlotWrite(slots: index.slots, start: slot, bytes: bytes)
        if slot >= storedSlotCounts[folder.id, default: 0] {
            freshWrites.append(write)
        } else if isDecisive {
            visibleWrites.append(write)
        } else {
            hiddenWrites.append(write)
        }
    }

    private func dotDotCluster(of folder: Node) -> UInt32 {
        folder.parent.map { $0 === tree.root ? 0 : $0.metadata.firstCluster } ?? 0
    }

    // MARK: Phases

    private func announce() throws(VolumeError) {
        if raisesFlags { try structures.header.setBootFlag(tree.dirtyFlag.whileUnsettled) }
        for (folder, index) in liveFolders {
            let storedCount = storedSlotCounts[folder.id, default: 0]
            // What lies past an end mark would come to light as the mark moves on.
            if index.end > index.storedEnd {
                try index.slots.blank((index.storedEnd..<index.end + 1).clamped(to: 0..<storedCount))
            }
            for range in index.slots.ranges(of: storedCount..<index.slots.count) {
                try structures.cache.writeZeros(range)
            }
        }
        for write in freshWrites { try write.slots.write(write.bytes, at: write.start) }
    }

    private func prepare() throws(VolumeError) {
        for growth in growths {
            for run in growth.gained { try tree.allocator?.markUsedOnDisk(run) }
            try structures.table.writeChain(growth.chained)
        }
        for write in hiddenWrites { try write.slots.write(write.bytes, at: write.start) }
        for (_, index) in changes.folders {
            for (slot, vacancy) in index.vacancies where vacancy.isSuperseded {
                try rewriteRecord(at: slot, in: index.slots) { $0.attributes.insert(.superseded) }
            }
        }
    }

    private func link(in phase: Phase) throws(VolumeError) {
        let table = structures.table
        for growth in growths {
            guard let tail = growth.tail, let next = growth.gained.first?.lowerBound else { continue }
            if growth.linkPhase == phase {
                try table.link(tail, to: next)
            } else if phase == .link, table.canTear(tail) {
                try table.set(tail, to: table.halfLink(from: tail, to: next))
            }
        }
    }

    private func publish(_ nodes: [Node]) throws(VolumeError) {
        try link(in: .publish)
        for write in visibleWrites { try write.slots.write(write.bytes, at: write.start) }
        for node in nodes where node.isStored {
            guard let folder = node.parent else { continue }
            let slots = try tree.slots(of: folder)
            if var bytes = folder.content?.index?.drafts[Int(node.slot)]?.bytes {
                records.store(node.storableMetadata, in: &bytes)
                try slots.rewrite(bytes, at: Int(node.slot))
            } else {
                try rewriteRecord(at: Int(node.slot), in: slots) { $0 = node.storableMetadata }
            }
        }
        if let label = changes.bootLabel { try structures.header.storeLabel(label) }
    }

    private func withdraw() throws(VolumeError) {
        for (_, index) in liveFolders {
            for vacancy in index.vacancies.values {
                try index.slots.erase(index.slots.decisiveSlots(of: vacancy.slots))
            }
        }
        for tail in shortenedTails { try structures.table.endChain(at: tail) }
        guard let fat = records as? FATRecordFormat else { return }
        for folder in changes.movedFolders.values where !folder.isRemoved && storedSlotCounts[folder.id] != 0 {
            let slots = try tree.slots(of: folder)
            guard let slot = try slots.parentSlot() else { continue }
            var dotDot = try slots.bytes(of: slot..<slot + 1)
            fat.setParent(dotDotCluster(of: folder), in: &dotDot)
            try slots.write(dotDot, at: slot)
        }
    }

    private func release() throws(VolumeError) {
        for (_, index) in liveFolders {
            for vacancy in index.vacancies.values {
                let decisive = index.slots.decisiveSlots(of: vacancy.slots)
                try index.slots.erase(vacancy.slots.lowerBound..<decisive.lowerBound)
                try index.slots.erase(decisive.upperBound..<vacancy.slots.upperBound)
            }
        }
        for run in changes.freed { try tree.allocator?.markFreeOnDisk(run) }
    }

    private func rewriteRecord(at slot: Int, in slots: FolderSlots, _ change: (inout Metadata) -> Void)
        throws(VolumeError)
    {
        guard case .record(var record) = try slots.item(at: slot) else {
            throw .damaged("a folder has changed on the device while it was mounted")
        }
        change(&record.metadata)
        records.store(record.metadata, in: &record.bytes)
        try slots.rewrite(record.bytes, at: slot)
    }
}
