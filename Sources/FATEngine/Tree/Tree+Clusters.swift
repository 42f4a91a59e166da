import FATSupport
import Glibc

// Which clusters a node has, and giving it more or fewer.
extension Tree {
    static let full = VolumeError(ENOSPC, "the volume is full")

    /// Reads a node's chain, once. If the first FAT breaks off, another copy may know the rest.
    func content(of node: Node) throws(VolumeError) -> Content {
        if let content = node.content { return content }
        if node.isRemoved { throw VolumeError(ENOENT) }
        var allocation = structures.allocation(of: node.metadata)
        if node === root { allocation.size = layout.largestFolder }
        let isSized = !node.isFolder || records.foldersHaveSizes && node !== root
        func isWhole(_ chain: ClusterTable.Chain) -> Bool {
            isSized ? chain.extents.clusterCount == layout.clusters(holding: allocation.size) : chain.ending == .mark
        }

        var best = try structures.readableChain(of: allocation)
        var fault = best.failure
        if fault == nil, !isWhole(best) {
            fault = damage("its chain of clusters is broken", in: node)
            for copy in layout.tableOffsets.indices.dropFirst() where !isWhole(best) {
                let spare = try structures.readableChain(of: allocation, copy: copy)
                if isWhole(spare) { best = spare }
            }
        }
        var reader = ClusterTable.Reader(structures.table)
        if fault == nil, best.ending == .beyondLimit, let last = best.extents.last, layout.format != .exfat,
            try reader.entry(of: last) == .free
        {
            fault = damage("its last cluster is marked free", in: node)
        }
        if let fault, fault.isDamage { noteDamage(fault) }
        let content = Content(extents: best.extents, size: node.metadata.size, fault: fault)
        if fault == nil, best.ending == .beyondLimit {
            content.lacksEndMark = true
            content.surplusStart = try structures.surplusStart(of: allocation, after: best.extents)
        }
        node.content = content
        return content
    }

    /// Tries again for the rest of a file's chain, if it was the device that ended it.
    func rereadChain(of node: Node) throws(VolumeError) {
        guard let old = node.content, old.fault?.isDamage == false, !node.isFolder else { return }
        node.content = nil
        defer { node.content = old }
        let new = try content(of: node)
        if let fault = new.fault, !fault.isDamage { throw fault }
        (old.extents, old.storedClusterCount, old.fault) = (new.extents, new.storedClusterCount, new.fault)
        (old.lacksEndMark, old.surplusStart) = (new.lacksEndMark, new.surplusStart)
    }

    /// The content of a node that is about to gain or lose clusters.
    func soundContent(of node: Node) throws(VolumeError) -> Content {
        try rereadChain(of: node)
        let content = try content(of: node)
        if let fault = content.fault { throw fault }
        return content
    }

    /// The clusters by which another system left a chain longer than its size, as far as they are no other file's.
    func surplus(of node: Node) throws(VolumeError) -> [Run] {
        guard let start = try soundContent(of: node).surplusStart else { return [] }
        if surplusChains == nil { surplusChains = try structures.surplusChains() }
        return surplusChains?[start] ?? []
    }

    /// Notes that the surplus is being freed, so that no other chain that leads there frees it again.
    func forgetSurplus(of node: Node) {
        if let start = node.content?.surplusStart.take() { surplusChains?[start] = nil }
    }

    /// Has the next commit end a chain where its size does.
    func dropSurplus(of node: Node) throws(VolumeError) {
        let content = try soundContent(of: node)
        guard content.lacksEndMark, !node.isRemoved else { return }
        let runs = try surplus(of: node)
        for run in runs { try allocator?.keepInMemory(run) }
        free(runs)
        forgetSurplus(of: node)
        (content.lacksEndMark, content.wasResized, content.needsEndMark) = (false, true, content.storedClusterCount > 0)
        noteChange(of: node)
    }

    /// Gives up clusters that are on the disk, and are no node's content.
    func free(_ runs: [Run]) {
        changes.freed += runs
        changes.release(runs)
    }

    /// Reserves clusters until there are `count`. If the volume runs out, those that were found stay reserved.
    func reserve(_ count: Int, for content: Content, inOnePiece: Bool = false) throws(VolumeError) {
        guard let allocator, content.extents.clusterCount < count else { return }
        if inOnePiece,
            let run = try allocator.takeContiguous(count - content.extents.clusterCount, after: content.extents.last)
        {
            content.extents.append(run)
        }
        while content.extents.clusterCount < count {
            let held = content.extents.clusterCount
            // A file that has grown this far is likely to grow as far again.
            let isStreaming = content.index == nil && held * layout.clusterSize >= 128 * kibibyte
            let room = isStreaming ? min(max(2 * held * layout.clusterSize, 8 * mebibyte), 256 * mebibyte) : 0
            guard
                let run = try allocator.take(
                    upTo: count - held, after: content.extents.last, elbowRoom: room / layout.clusterSize)
            else { throw lackOfSpace() }
            content.extents.append(run)
        }
    }

    /// Adds one cluster to a folder.
    ///
    /// A FAT folder has no size to tell where it ends, so no cut may leave its last entry half written. It never
    /// gets a cluster whose entry can tear. If it has one, the next is chosen so that half a link still ends it.
    func extendFolder(_ content: Content) throws(VolumeError) {
        guard layout.format == .fat12 else { return try reserve(content.extents.clusterCount + 1, for: content) }
        let table = structures.table
        let tornTail = content.extents.last.flatMap { table.canTear($0) ? $0 : nil }
        let run = try allocator?.takeOne { next in
            !table.canTear(next)
                && tornTail.map { table.meaning(of: table.halfLink(from: $0, to: next)) == .end } ?? true
        }
        guard let run else { throw lackOfSpace() }
        content.extents.append(run)
    }

    /// Space that is on its way back is waited for. A removed file that is not open has only a forget to come.
    private func lackOfSpace() -> VolumeError {
        for node in lingering.values {
            guard let content = node.content, content.openCount == 0 else { continue }
            cut(content, to: 0)
            content.isReclaimed = true
            lingering[node.id] = nil
        }
        return releasingCount > 0 ? Self.awaitsCommit : Self.full
    }

    /// How many clusters belong to removed files that nobody has open.
    var reclaimableCount: Int {
        lingering.values.reduce(0) { $0 + ($1.content.map { $0.openCount == 0 ? $0.extents.clusterCount : 0 } ?? 0) }
    }

    func deferZeros(of node: Node, _ content: Content) {
        guard !node.isRemoved, owingZeros.updateValue(node, forKey: node.id) == nil else { return }
        node.anchors += 1
        content.zerosDue = .now
    }

    func forgetZeros(of node: Node) {
        guard owingZeros.removeValue(forKey: node.id) != nil else { return }
        node.anchors -= 1
        node.content?.zerosDue = nil
    }

    /// How many clusters become available once everything so far is on the device.
    var releasingCount: Int { changes.releasedCount + commits.releasedCount + trimmingCount }

    /// Gives up all but the first `count` clusters.
    func cut(_ content: Content, to count: Int) {
        guard count < content.extents.clusterCount else { return }
        disown(content, from: count)
        changes.release(content.extents.runs(in: count..<content.extents.clusterCount))
        content.extents.truncate(to: count)
    }

    /// Has the next commit free the clusters from `position` on, while they stay reserved in memory.
    func disown(_ content: Content, from position: Int) {
        guard position < content.storedClusterCount else { return }
        changes.freed += content.extents.runs(in: position..<content.storedClusterCount)
        content.storedClusterCount = position
        content.needsEndMark = position > 0
    }

    /// Gives back clusters that were reserved and never written, which needs no commit.
    func dropReservation(of content: Content, beyond count: Int) {
        guard count < content.extents.clusterCount else { return }
        for run in content.extents.runs(in: count..<content.extents.clusterCount).reversed() { allocator?.release(run) }
        content.extents.truncate(to: count)
    }

    /// Logs damage, and stops further changes unless the options say to go on.
    func noteDamage(_ error: VolumeError) {
        guard dirtyFlag.damage == nil else { return }
        dirtyFlag.damage = error
        options.log(error.description)
    }
}
