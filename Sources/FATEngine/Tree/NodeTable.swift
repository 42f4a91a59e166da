import FATFormat

/// The nodes in memory, by id and by place.
///
/// A node's id comes from where on the device its record lies, its "home", so that it is the same when the node
/// has been dropped and is looked up again. A node whose id says something else, as after a rename, is kept.
final class NodeTable {
    private struct Place: Hashable {
        let folder: NodeID
        let slot: Int32
    }

    /// Past this many, an unused node that is away from home is dropped, and later gets another id.
    private let awayLimit: Int

    let root: Node
    private var nodes: [NodeID: Node]
    private var away: [Place: Node] = [:]
    private var folderByCluster: [UInt32: NodeID] = [:]
    private var nextSpareID: UInt64
    private let awakeLimit: Int
    private var dormant = DormantFiles()
    /// Reads the record at a slot of a folder, and returns the folder's slots too.
    var readRecord: (Node, _ slot: Int) throws(Halt) -> (Record, FolderSlots) = { _, _ throws(Halt) in
        throw .failure(.stale)
    }

    /// Past `awakeLimit` nodes, files that are merely held become ``DormantFiles``.
    init(root: Node, volumeSize: Int, awakeLimit: Int, awayLimit: Int) {
        (self.root, nodes, self.awakeLimit, self.awayLimit) = (root, [root.id: root], awakeLimit, awayLimit)
        nextSpareID = Self.home(at: volumeSize).rawValue
    }

    deinit {
        // Releasing a line of thousands of nested folders from its far end would overflow the stack.
        for node in nodes.values { node.parent = nil }
    }

    private static func home(at offset: Int) -> NodeID { NodeID(rawValue: UInt64(offset / slotSize + 2)) }

    private static func place(of id: NodeID) -> UInt64 { id.rawValue &- 2 }

    /// Nil for a dormant file.
    subscript(id: NodeID) -> Node? { nodes[id] }

    func node(_ id: NodeID) throws(Halt) -> Node {
        if let node = nodes[id] { return node }
        guard let (folder, slot, _) = dormant[Self.place(of: id)] else { throw .failure(.stale) }
        let (record, slots) = try readRecord(folder, slot)
        return node(for: record, at: slot, in: folder, slots)
    }

    /// The node of a record. Unless the caller holds or changes it, it passes it to ``dropIfUnused(_:)`` afterwards.
    func node(for record: Record, at slot: Int, in folder: Node, _ slots: FolderSlots) -> Node {
        let offset = slots.offset(of: slot)
        let home = Self.home(at: offset)
        if let node = nodes[home], node.parent === folder, node.slot == slot { return node }
        if !away.isEmpty, let node = away[Place(folder: folder.id, slot: Int32(slot))] { return node }
        var holders = 0
        if let file = dormant[Self.place(of: home)], file.folder === folder, file.slot == slot {
            holders = file.holders
            dormant.release(Self.place(of: home), count: holders)
        }
        let node = makeNode(record.metadata, at: offset)
        (node.holders, node.hasProgramName) = (holders, record.name.isProgramName)
        node.isForeign = slots.structures.records.hasUnknownPart(record)
        attach(node, at: slot, in: folder, offset: offset)
        return node
    }

    /// Lets go of a dormant file that was held `count` times.
    func releaseDormant(_ id: NodeID, count: Int) {
        if let folder = dormant.release(Self.place(of: id), count: count) { dropIfUnused(folder) }
    }

    /// The id of a file that has no node, and needs none to be listed. Nil for anything else.
    func idAtRest(of record: Record, at slot: Int, in folder: Node, _ slots: FolderSlots) -> NodeID? {
        guard Self.canRest(record.metadata), case let home = Self.home(at: slots.offset(of: slot)), nodes[home] == nil,
            away.isEmpty || away[Place(folder: folder.id, slot: Int32(slot))] == nil,
            dormant[Self.place(of: home)].map({ $0.folder === folder && $0.slot == slot }) ?? true
        else { return nil }
        return home
    }

    /// Holds such a file once more. False if that takes a node after all.
    func holdAtRest(_ id: NodeID, at slot: Int, in folder: Node) -> Bool {
        dormant.hold(Self.place(of: id), count: 1, at: slot, in: folder)
    }

    /// Whether a file is a link is not in its record.
    private static func canRest(_ metadata: Metadata) -> Bool {
        !metadata.isFolder && metadata.size != SymbolicLink.fileSize
    }

    /// For a file that is held. Whoever needs it again asks for it by its id.
    func sleepIfCrowded(_ node: Node) {
        guard nodes.count > awakeLimit, node.anchors == 0, Self.canRest(node.metadata), node.isStored,
            nodes[node.id] === node,
            let folder = node.parent, away.isEmpty || away[Place(folder: folder.id, slot: node.slot)] == nil,
            dormant.hold(Self.place(of: node.id), count: node.holders, at: Int(node.slot), in: folder)
        else { return }
        nodes[node.id] = nil
        folder.anchors -= 1
    }

    /// `offset` is nil for a file that has no record yet.
    func makeNode(_ metadata: Metadata, at offset: Int?) -> Node {
        var id = offset.map(Self.home) ?? root.id
        if nodes[id] != nil || dormant[Self.place(of: id)] != nil {
            nextSpareID += 1
            id = NodeID(rawValue: nextSpareID)
        }
        let node = Node(id: id, metadata: metadata)
        nodes[id] = node
        return node
    }

    func attach(_ node: Node, at slot: Int, in folder: Node, offset: Int) {
        (node.parent, node.slot) = (folder, Int32(slot))
        folder.anchors += 1
        if node.id != Self.home(at: offset) { away[Place(folder: folder.id, slot: node.slot)] = node }
    }

    /// Takes a node out of its folder, and returns that folder, which may now be unused.
    @discardableResult
    func detach(_ node: Node) -> Node? {
        guard let folder = node.parent else { return nil }
        if !away.isEmpty { away[Place(folder: folder.id, slot: node.slot)] = nil }
        node.parent = nil
        folder.anchors -= 1
        return folder
    }

    func dropIfUnused(_ node: Node) {
        var next: Node? = node
        while let node = next, node.anchors == 0 {
            if !node.isFolder, !node.isRemoved { node.storage = nil }
            guard node.holders == 0 else { return sleepIfCrowded(node) }
            guard node !== root, !isKeptForItsID(node) else { return }
            forgetFirstCluster(of: node)
            if nodes[node.id] === node { nodes[node.id] = nil }
            next = detach(node)
        }
    }

    private func isKeptForItsID(_ node: Node) -> Bool {
        guard let folder = node.parent, !away.isEmpty, away.count <= awayLimit else { return false }
        return away[Place(folder: folder.id, slot: node.slot)] != nil
    }

    /// False if another folder starts at the same cluster. Following both could make the tree endless.
    func claimFirstCluster(of folder: Node) -> Bool {
        let cluster = folder.metadata.firstCluster
        guard cluster != 0 else { return true }
        if folderByCluster[cluster] == nil { folderByCluster[cluster] = folder.id }
        return folderByCluster[cluster] == folder.id
    }

    func forgetFirstCluster(of node: Node) {
        let cluster = node.metadata.firstCluster
        if node.isFolder, folderByCluster[cluster] == node.id { folderByCluster[cluster] = nil }
    }
}
