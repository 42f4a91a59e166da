import FATFormat
import FATSupport

/// Some clusters of a file or folder now lie elsewhere. The disk learns of it with one sector, once the copy is durable.
struct Relocation {
    let node: Node
    let storage: NodeStorage
    /// Which of its clusters, counted from its first.
    let positions: Range<Int>
    let old: [Run]
    let new: Run
    /// For a folder that gets another first cluster, the folders whose `..` names it.
    let children: [FolderSlots]

    /// A folder's copy goes through the sector cache.
    private static let largestOfFolder = 8 * mebibyte

    /// Takes the clusters from `start` on, or else any that lie side by side. Nothing else changes yet.
    init(of node: Node, _ positions: Range<Int>, to start: Cluster?, in tree: Tree) throws(Halt) {
        let (layout, format, storage) = (
            tree.layout, tree.structures.table.format, try tree.clusters.soundStorage(of: node)
        )
        try node.requireUnderstood()
        try tree.prepareToResize(node)
        guard !node.isChanged, !node.isFolder || !tree.changes.touchesDisk else { throw .wait(.seal) }
        guard !node.isRemoved, !storage.owesZeros, try !tree.clusters.isDisputed(node, storage) else {
            throw Halt(kind: .busy)
        }
        // The root's first cluster is named by the boot sector, and an entry that spans two sectors cannot be the switch.
        guard !positions.isEmpty, (0..<storage.storedClusterCount).clamped(to: positions) == positions,
            positions.lowerBound > 0 ? !format.canTear(storage.extents[positions.lowerBound - 1]) : node.id != .root,
            !node.isFolder || positions.count * layout.clusterSize <= max(Self.largestOfFolder, layout.clusterSize)
        else { throw Halt(kind: .invalidArgument, "those clusters cannot be moved as one") }
        (self.node, self.storage, self.positions, old) = (node, storage, positions, storage.extents.runs(in: positions))
        try tree.clusters.prepareToFree(old)
        children = node.isFolder ? try Self.readFolder(node, old, isStart: positions.lowerBound == 0, in: tree) : []
        new = try tree.clusters.take(positions.count, from: start) { !node.isFolder || !format.canTear($0) }
    }

    /// Sealing must not come upon a sector that cannot be read.
    private static func readFolder(_ folder: Node, _ runs: [Run], isStart: Bool, in tree: Tree) throws(Halt)
        -> [FolderSlots]
    {
        let (structures, index) = (tree.structures, try tree.folders.soundIndex(of: folder))
        for run in runs { try structures.cache.load(structures.layout.range(of: run)) }
        var children: [FolderSlots] = []
        try index.slots.forEachItem { _, item throws(Halt) in
            guard isStart, structures.records.dotCount > 0, case .record(let record) = item, record.metadata.isFolder,
                let first = structures.layout.cluster(numbered: record.metadata.firstCluster)
            else { return }
            let slots = structures.slots(in: Extents([Run(start: first, count: 1)]))
            if try slots.parentLink(to: 0) != nil { children.append(slots) }
        }
        return children
    }

    /// Has the tree go by the new clusters. Until the commit is sealed, the node's clusters and record must stay as they are.
    func apply(to tree: Tree) {
        let (before, after) = (0..<positions.lowerBound, positions.upperBound..<storage.extents.clusterCount)
        storage.extents = Extents(storage.extents.runs(in: before) + [new] + storage.extents.runs(in: after))
        if let index = storage.index {
            let slotsPerCluster = tree.layout.clusterSize / slotSize
            tree.nodes.keepIDs(
                in: positions.lowerBound * slotsPerCluster..<positions.upperBound * slotsPerCluster, of: node, index)
            tree.nodes.forgetFirstCluster(of: node)
            index.slots = tree.structures.slots(in: storage.extents)
            tree.changes.removedFolders.append((old, Layout.atomicSize))
        }
        tree.clusters.free(old)
        tree.changes.relocations[node.id] = self
        tree.changes.note(node)
    }
}
