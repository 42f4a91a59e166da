/// The nodes in memory, by id and by place.
///
/// A node's id comes from where on the device its record lies, its "home", so that it is the same when the node
/// has been dropped and is looked up again. A node whose id says something else, as after a rename, is kept.
struct NodeTable {
    private struct Place: Hashable {
        let folder: NodeID
        let slot: Int32
    }

    /// Past this many, an unused node that is away from home is dropped, and later gets another id.
    private static let awayLimit = 65_536

    private var nodes: [NodeID: Node]
    private var away: [Place: Node] = [:]
    private var nextSpareID: UInt64

    init(root: Node, volumeSize: Int) {
        nodes = [root.id: root]
        nextSpareID = Self.home(at: volumeSize).rawValue
    }

    static func home(at offset: Int) -> NodeID { NodeID(rawValue: UInt64(offset / slotSize + 2)) }

    var all: some Collection<Node> { nodes.values }

    subscript(id: NodeID) -> Node? { nodes[id] }

    func node(at slot: Int, in folder: Node, home: NodeID) -> Node? {
        if let node = nodes[home], node.parent === folder, node.slot == slot { return node }
        return away.isEmpty ? nil : away[Place(folder: folder.id, slot: Int32(slot))]
    }

    mutating func makeNode(_ metadata: Metadata, home: NodeID) -> Node {
        var id = home
        if nodes[home] != nil {
            nextSpareID += 1
            id = NodeID(rawValue: nextSpareID)
        }
        let node = Node(id: id, metadata: metadata)
        nodes[id] = node
        return node
    }

    mutating func attach(_ node: Node, at slot: Int, in folder: Node, home: NodeID) {
        node.parent = folder
        node.slot = Int32(slot)
        folder.anchors += 1
        if node.id != home { away[Place(folder: folder.id, slot: node.slot)] = node }
    }

    /// Takes a node out of its folder, and returns that folder, which may now be unused.
    @discardableResult
    mutating func detach(_ node: Node) -> Node? {
        guard let folder = node.parent else { return nil }
        if !away.isEmpty { away[Place(folder: folder.id, slot: node.slot)] = nil }
        node.parent = nil
        folder.anchors -= 1
        return folder
    }

    func mayDrop(_ node: Node) -> Bool {
        guard node.holders == 0, node.anchors == 0, node.id != .root else { return false }
        guard let folder = node.parent, !away.isEmpty, away.count <= Self.awayLimit else { return true }
        return away[Place(folder: folder.id, slot: node.slot)] == nil
    }

    mutating func drop(_ node: Node) -> Node? {
        if nodes[node.id] === node { nodes[node.id] = nil }
        return detach(node)
    }
}
