import Glibc
import Storage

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

        var best: ClusterTable.Chain?
        var failure: VolumeError?
        var isSound = false
        for copy in layout.tableOffsets.indices where !(best.map(isWhole) ?? false) {
            do {
                let chain = try structures.chain(of: allocation, copy: copy)
                isSound = copy == 0 && isWhole(chain)
                if best == nil || isWhole(chain) { best = chain }
            } catch {
                guard error != SectorCache.wouldWait else { throw error }
                failure = error
            }
        }
        guard let best else { throw failure ?? VolumeError(EIO) }
        let content = Content(extents: best.extents, size: node.metadata.size, isBroken: !isSound)
        if !isSound { noteDamage(damage("its chain of clusters is broken", in: node)) }
        node.content = content
        return content
    }

    /// The content of a node that is about to gain or lose clusters.
    func soundContent(of node: Node) throws(VolumeError) -> Content {
        let content = try content(of: node)
        guard !content.isBroken else { throw damage("its chain of clusters is broken", in: node) }
        return content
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
            else { throw lackOfSpace }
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
        guard let run else { throw lackOfSpace }
        content.extents.append(run)
    }

    private var lackOfSpace: VolumeError { releasingCount > 0 ? Self.awaitsCommit : Self.full }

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
