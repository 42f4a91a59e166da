import FATSupport
import Glibc

/// A volume's files and folders as they are now, which is ahead of the disk.
///
/// Operations change only memory. ``seal()`` later turns the difference into a commit, so work that is undone
/// before then never reaches the device.
///
/// The tree has no lock, and does not wait. ``LiveVolume`` runs an operation again after ``SectorCache/wouldWait`` or
/// ``awaitsCommit``, so each one does all that can fail before it changes anything that users can see.
final class Tree {
    /// Thrown by an operation that can go ahead once everything so far is on the device.
    static let awaitsCommit = VolumeError(EAGAIN, "waiting for a commit")

    let structures: Structures
    let layout: Layout
    let records: any RecordFormat
    let options: VolumeOptions
    let root: Node
    let notebook: Notebook
    /// Nil if the volume's ledger cannot be found, which makes it read-only.
    let allocator: Allocator?
    var nodes: NodeTable
    var timekeeper: Timekeeper
    var folders: FolderCache
    var changes = Changes()
    var commits: CommitQueue
    var dirtyFlag: DirtyFlag
    /// Free clusters that are out of reach while the device discards them.
    var trimmingCount = 0
    /// Removed files that somebody still holds, and that have clusters.
    var lingering: [NodeID: Node] = [:]
    /// Files that have grown, and whose zeros are yet to be written.
    var owingZeros: [NodeID: Node] = [:]
    /// The parts of chains that lie past their files' sizes, once one of those files has had to change.
    var surplusChains: [Cluster: [Run]]?
    /// Reading a folder has turned up a leftover record, which a commit is to remove.
    var hasOwnChanges = false

    init(structures: Structures, notebook: Notebook, options: VolumeOptions, state: VolumeHeader.State) {
        self.notebook = notebook
        self.structures = structures
        self.options = options
        layout = structures.layout
        records = structures.records
        timekeeper = Timekeeper(zone: options.zone, format: layout.format)
        folders = FolderCache(cacheSize: options.cacheSize)
        commits = CommitQueue()
        dirtyFlag = DirtyFlag(atRest: state == .interruptedHere ? .dirtyElsewhere : state)

        var summary = structures.header.summary()
        if state != .clean { summary?.freeCount = nil }
        allocator = structures.ledger.map { Allocator(structures: structures, ledger: $0, hint: summary) }

        // The root has no record, so it has no times either.
        let now = timekeeper.stamp(for: options.now())
        root = Node(id: .root, metadata: Metadata(created: now, modified: now, accessed: now, attributes: .folder))
        if case .chain(let first) = layout.root { root.metadata.firstCluster = first.number }
        nodes = NodeTable(root: root, volumeSize: layout.volumeSize)
    }

    deinit {
        // Releasing a line of thousands of nested folders from its far end would overflow the stack.
        for node in nodes.all { node.parent = nil }
    }

    // MARK: Nodes

    func node(_ id: NodeID) throws(VolumeError) -> Node {
        guard let node = nodes[id] else { throw VolumeError(ESTALE) }
        return node
    }

    /// The node of a record. Unless the caller holds or changes it, it passes it to ``dropIfUnused(_:)`` afterwards.
    func node(for record: Record, at slot: Int, in folder: Node, _ index: FolderIndex) -> Node {
        let home = NodeTable.home(at: index.slots.offset(of: slot))
        if let node = nodes.node(at: slot, in: folder, home: home) { return node }
        let node = nodes.makeNode(record.metadata, home: home)
        node.hasProgramName = record.name.isProgramName
        node.isForeign = records.hasUnknownPart(record)
        nodes.attach(node, at: slot, in: folder, home: home)
        return node
    }

    func release(_ node: Node, count: Int = 1) {
        node.holders -= min(count, node.holders)
        if node.holders == 0, node.isRemoved, let content = node.content {
            cut(content, to: 0)
            lingering[node.id] = nil
        }
        dropIfUnused(node)
    }

    func open(_ node: Node, _ content: Content) {
        content.openCount += 1
        node.holders += 1
    }

    func close(_ node: Node, _ content: Content) {
        content.openCount -= 1
        if content.openCount == 0 { dropReservation(of: content, beyond: layout.clusters(holding: node.metadata.size)) }
        release(node)
    }

    func dropIfUnused(_ node: Node) {
        var next: Node? = node
        while let node = next {
            if !node.isFolder, !node.isRemoved, node.anchors == 0, node.content?.openCount == 0 { node.content = nil }
            guard nodes.mayDrop(node) else { return }
            folders.forget(node)
            next = nodes.drop(node)
        }
    }

    func status(of node: Node) -> FileStatus {
        let metadata = node.metadata
        // A FAT folder's size would take a walk along its chain, and must not seem to change when we take it.
        let size = node.isFolder && (node === root || !records.foldersHaveSizes) ? layout.clusterSize : metadata.size
        let clusters = max(
            min(layout.clusters(holding: size), layout.clusterCount), node.content?.extents.clusterCount ?? 0)
        return FileStatus(
            id: node.id, parent: node.parent?.id, size: size, allocatedSize: clusters * layout.clusterSize,
            attributes: metadata.attributes.intersection([.settable, .folder]),
            created: timekeeper.time(of: metadata.created), modified: timekeeper.time(of: metadata.modified),
            accessed: timekeeper.time(of: metadata.accessed), isRemoved: node.isRemoved,
            hasProgramName: node.hasProgramName)
    }

    /// For messages. Whatever is not at hand without the device is left out.
    func path(of node: Node) -> String {
        if node.isRemoved { return "(a deleted file)" }
        let deferred = structures.cache.defersMisses
        structures.cache.defersMisses = true
        defer { structures.cache.defersMisses = deferred }
        var path = ""
        for (depth, node) in node.lineage.enumerated() {
            guard let parent = node.parent else { break }
            guard depth < 64, let record = try? parent.content?.index?.record(at: Int(node.slot)) else {
                return "…" + path
            }
            path = "/\(record.name)" + path
        }
        return path.isEmpty ? "/" : path
    }

    func damage(_ finding: String, in node: Node) -> VolumeError { .damaged(finding).about(path(of: node).printable) }

    // MARK: Changing

    func noteChange(of node: Node) {
        guard !node.isChanged, !node.isRemoved else { return }
        node.isChanged = true
        node.anchors += 1
        changes.nodes.append(node)
    }

    /// Records that the node's content has changed just now.
    func touch(_ node: Node) {
        let now = timekeeper.stamp(for: options.now())
        (node.metadata.modified, node.metadata.accessed) = (now, now)
        if !node.isFolder { node.metadata.attributes.insert(.archive) }
        records.roundTimes(of: &node.metadata)
        noteChange(of: node)
    }

    func update(_ node: Node, with update: FileUpdate) {
        if let time = update.created { node.metadata.created = timekeeper.stamp(for: time) }
        if let time = update.modified { node.metadata.modified = timekeeper.stamp(for: time) }
        if let time = update.accessed { node.metadata.accessed = timekeeper.stamp(for: time) }
        if let attributes = update.attributes, node !== root {
            node.metadata.attributes.subtract(.settable)
            node.metadata.attributes.formUnion(attributes.intersection(.settable))
        }
        records.roundTimes(of: &node.metadata)
        if node !== root { noteChange(of: node) }
    }
}
