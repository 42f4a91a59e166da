import Storage

// Turning changes into commits, and taking note when those are durable.
extension Tree {
    var hasUnsealedChanges: Bool { !changes.isEmpty || commits.dataTicket != commits.sealedDataTicket }

    /// So much is waiting that operations should let the device catch up.
    var isBacklogged: Bool { changes.weight > options.cacheSize / 4 || commits.waiting.count > 16 }

    /// Closes the current commit and queues it. Whatever happens from here on lands strictly after it.
    func seal() throws(VolumeError) {
        guard hasUnsealedChanges else { return }
        var builder = CommitBuilder(changes, of: self)
        let steps = try building { () throws(VolumeError) in try builder.build() }
        let ticket = commits.dataTicket == commits.sealedDataTicket ? nil : commits.dataTicket
        commits.append(
            Commit(
                steps: steps, dataTicket: ticket, released: changes.released,
                nodes: changes.nodes + changes.folders.map(\.node)))
        commits.sealedDataTicket = commits.dataTicket
        if changes.touchesDisk { dirtyFlag.isUnsettled = true }
        changes = Changes()
    }

    /// Seals, and then queues the free count and the clean flag. `force` stores the count of a clean volume too.
    func settle(force: Bool = false) throws(VolumeError) {
        try seal()
        guard dirtyFlag.isUnsettled || force else { return }
        try building { () throws(VolumeError) in
            if let allocator { try structures.header.store(allocator.summary) }
            let summary = structures.cache.takeBatch()
            if dirtyFlag.isOurs, dirtyFlag.isUnsettled {
                try structures.header.setState(dirtyFlag.damage == nil ? .clean : .dirtyElsewhere)
            }
            commits.append(Commit(steps: [(.summarize, summary), (.conclude, structures.cache.takeBatch())]))
        }
        dirtyFlag.isUnsettled = false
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
