import FATFormat

/// What has happened to the tree since the last commit was sealed.
final class Changes {
    /// Nodes whose record or chain differs from the disk. They are anchored until their commit is done.
    private(set) var nodes: [Node] = []
    /// Folders that gained or lost records. So are they.
    private(set) var folders: [(node: Node, index: FolderIndex)] = []
    var moves: [NodeID: Move] = [:]
    /// Those folders, and any other nodes that the commit needs.
    private var otherAnchored: [Node] = []
    /// Folders that have a new parent.
    var movedFolders: [NodeID: Node] = [:]
    /// Folders that go, with how many of their bytes held anything.
    var removedFolders: [(runs: [Run], byteCount: Int)] = []
    /// Clusters to mark as free on the disk.
    var freed: [Run] = []
    /// The files' chains among them.
    var freedChains: [(last: Cluster, length: Int)] = []
    /// Clusters that may be used again once the commit is durable.
    var released: [Run] = []
    var newFolderBytes = 0
    var removedRecordCount = 0
    /// The slot of a new label.
    var label: [UInt8]?
    /// Two names that trade their files. Their commit holds nothing else.
    var exchange: Exchange?
    /// Merely reading a folder has turned up a leftover record, and no commit is due yet to remove it.
    var isUnasked = false

    var anchoredNodes: [Node] { nodes + otherAnchored }
    var touchesDisk: Bool { !nodes.isEmpty || !folders.isEmpty || !freed.isEmpty }
    var isEmpty: Bool { !touchesDisk && released.isEmpty }

    /// Roughly how much memory the changes and their commit take.
    var weight: Int { (nodes.count + folders.count + moves.count) * 512 + released.count * 128 + 2 * newFolderBytes }
    /// What removed records take besides. They add hardly anything to the note.
    var removalWeight: Int { removedRecordCount * 512 }

    func note(_ node: Node) {
        guard !node.isChanged, !node.isRemoved else { return }
        node.isChanged = true
        node.anchors += 1
        nodes.append(node)
    }

    func anchor(_ node: Node) {
        node.anchors += 1
        otherAnchored.append(node)
    }

    func note(_ index: FolderIndex, of folder: Node) {
        guard !index.isChanged else { return }
        index.isChanged = true
        anchor(folder)
        folders.append((folder, index))
    }

    /// A sealed commit has them all, so the tree now describes the disk as it will be. Returns the anchored nodes.
    func didSeal() -> [Node] {
        for node in nodes { (node.isChanged, node.isStored) = (false, true) }
        for (folder, index) in folders { index.didCommit(isRemoved: folder.isRemoved) }
        var anchored = Swift.exchange(&nodes, with: [])
        anchored += otherAnchored
        otherAnchored.removeAll(keepingCapacity: true)
        folders.removeAll(keepingCapacity: true)
        (freed, freedChains, released, newFolderBytes, removedRecordCount, label) = ([], [], [], 0, 0, nil)
        (moves, movedFolders, removedFolders, exchange) = ([:], [:], [], nil)
        return anchored
    }
}
