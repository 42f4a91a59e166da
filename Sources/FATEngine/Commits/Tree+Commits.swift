import FATSupport

// Turning changes into commits, and taking note when those are durable.
extension Tree {
    var hasUnsealedChanges: Bool { !changes.isEmpty || commits.dataTicket != commits.sealedDataTicket }

    /// So much is waiting that operations should let the device catch up.
    var isBacklogged: Bool { changes.weight > options.cacheSize / 4 || commits.waiting.count > 16 || outgrowsNote }

    /// On a volume with hardly a free cluster, a commit is kept so small that its note needs none.
    private var outgrowsNote: Bool {
        guard let free = allocator?.freeCount, changes.weight > free * layout.clusterSize else { return false }
        return changes.weight > 2 * (noteAreas.map(\.count).max() ?? .max / 2)
    }

    /// Where the next note may go. The root folder may have grown into one of the places.
    var noteAreas: [Range<Int>] {
        guard case .region(let region) = layout.root, let end = root.content?.index?.end else { return notebook.areas }
        let inUse = (region.lowerBound + (end + 1) * slotSize).roundedUp(to: structures.cache.device.sectorSize)
        return notebook.areas.map { $0.overlaps(region) ? $0.clamped(to: inUse ..< .max) : $0 }.filter { !$0.isEmpty }
    }

    /// Closes the current commit and queues it. Whatever happens from here on lands strictly after it.
    ///
    /// If the device will not give a sector that this needs, nothing has changed, and it can be tried again.
    func seal() throws(VolumeError) {
        guard hasUnsealedChanges else { return }
        if let failure = commits.failure { throw failure }
        try loadForSealing()
        var builder = CommitBuilder(changes, of: self)
        var commit = try building { () throws(VolumeError) in try builder.build() }
        commit.dataTicket = commits.dataTicket == commits.sealedDataTicket ? nil : commits.dataTicket
        commits.append(commit)
        commits.sealedDataTicket = commits.dataTicket
        if changes.touchesDisk { dirtyFlag.isUnsettled = true }
        changes = Changes()
    }

    /// Seals, and then queues the free count and the clean flags. `force` stores the count of a clean volume too.
    func settle(force: Bool = false) throws(VolumeError) {
        try seal()
        guard dirtyFlag.isUnsettled || force else { return }
        let (header, state) = (structures.header, dirtyFlag.isUnsettled ? dirtyFlag.onceSettled : .unknown)
        try header.load()
        try building { () throws(VolumeError) in
            if let allocator { try header.store(allocator.summary) }
            if state == .clean { try header.setTableFlag(isDirty: false) }
            // exFAT has its count and its only flag in one sector, which is written whole.
            let summary = layout.format == .exfat ? [] : [(Phase.summarize, structures.cache.takeBatch())]
            if state != .unknown, dirtyFlag.atRest == .clean { try header.setBootFlag(state) }
            commits.append(Commit(steps: summary + [(.conclude, structures.cache.takeBatch())]))
        }
        dirtyFlag.isUnsettled = false
    }

    private func loadForSealing() throws(VolumeError) {
        try structures.header.load()
        for range in ledgerToBeEdited { try structures.cache.load(range) }
        for run in changes.freed { try allocator?.keepInMemory(run) }
        for (runs, byteCount) in changes.removedFolders {
            for range in Extents(runs).locate(0..<byteCount, in: layout) { try structures.cache.load(range) }
        }
        for (folder, index) in changes.folders {
            let stored = 0..<(folder.isRemoved ? index.slots.count : storedSlotCount(of: folder, index))
            for vacancy in index.vacancies.values { try index.slots.load(vacancy.slots) }
            for (slot, draft) in index.drafts {
                try index.slots.load(Range(start: slot, count: draft.slotCount + 1).clamped(to: stored))
            }
        }
        for node in changes.nodes where node.isStored {
            if let folder = node.parent { _ = try slots(of: folder).item(at: Int(node.slot)) }
        }
        for folder in changes.movedFolders.values where !folder.isRemoved && !records.foldersHaveSizes {
            _ = try slots(of: folder).parentSlot()
        }
    }

    /// How many of a folder's slots the disk knows. Those beyond are invisible until they are published.
    func storedSlotCount(of folder: Node, _ index: FolderIndex) -> Int {
        let fresh = folder.content.map { $0.extents.clusterCount - $0.storedClusterCount } ?? 0
        return index.slots.count - fresh * layout.clusterSize / slotSize
    }

    /// The parts of the FAT and the bitmap that sealing is going to edit, so that they can be read beforehand.
    var ledgerToBeEdited: [Range<Int>] {
        var runs = changes.freed
        var chained = layout.format == .exfat ? [] : runs
        for node in changes.nodes where !node.isRemoved {
            guard let content = node.content, content.wasResized else { continue }
            let isNewlyChained = node.metadata.isContiguous && content.extents.runs.count > 1
            let first = isNewlyChained ? 0 : max(content.storedClusterCount - 1, 0)
            let gained = content.extents.runs(in: first..<content.extents.clusterCount)
            runs += gained
            if layout.format != .exfat || content.extents.runs.count > 1 { chained += gained }
        }
        let tables = layout.tableOffsets.flatMap { base in
            chained.map(structures.table.span).map { Range(start: base + $0.lowerBound, count: $0.count) }
        }
        return tables + ((allocator?.ledger as? AllocationBitmap).map { runs.flatMap($0.storage) } ?? [])
    }

    /// Notes that the oldest commit is durable.
    func finishCommit() {
        let commit = commits.finishFirst()
        for (_, batch) in commit.steps { structures.cache.retire(batch) }
        for run in commit.released { allocator?.release(run) }
        for node in commit.nodes {
            node.anchors -= 1
            dropIfUnused(node)
        }
    }

    /// A folder's slots, which unlike its index are cheap to get.
    func slots(of folder: Node) throws(VolumeError) -> FolderSlots {
        if let index = folder.content?.index { return index.slots }
        return FolderSlots(structures: structures, place: .clusters(try content(of: folder).extents))
    }

    /// A commit that is half built cannot be started over, so it waits for the rare sector that is not cached.
    private func building<Value>(_ build: () throws(VolumeError) -> Value) throws(VolumeError) -> Value {
        if let failure = commits.failure { throw failure }
        let deferred = structures.cache.defersMisses
        structures.cache.defersMisses = false
        defer { structures.cache.defersMisses = deferred }
        do {
            return try build()
        } catch {
            fail(error)
            throw error
        }
    }

    /// Stops all writing for good, and says what has not reached the device.
    func fail(_ error: VolumeError) {
        guard commits.failure == nil else { return }
        commits.failure = error
        var seen: Set<NodeID> = []
        let lost = (commits.waiting.flatMap(\.nodes) + changes.nodes + changes.folders.map(\.node))
            .filter { !$0.isRemoved && seen.insert($0.id).inserted }
        let listed = lost.prefix(20).map { path(of: $0).printable }.joined(separator: ", ")
        options.log("\(error.context). The volume is now read-only.")
        if !lost.isEmpty {
            options.log(
                "The latest changes to these are lost: \(listed)\(lost.count > 20 ? " and \(lost.count - 20) more" : "")"
            )
        }
    }
}
