import FATFormat

/// A volume's files and folders as they are now, which is ahead of the disk. All its state lies in its parts.
///
/// Operations change only memory. Sealing later turns the difference into a commit, so work that is undone before
/// then never reaches the device.
///
/// The tree has no lock, and does not wait. An operation that ends in a ``Halt/wait(_:)`` is run again, so each
/// one does all that can fail before it changes anything that users can see.
final class Tree {
    /// A record together with its node, and the folder in which it was found.
    struct Child {
        let node: Node
        let record: Record
        let folder: Node
        let index: FolderIndex
    }

    let structures: Structures
    let layout: Layout
    let records: any RecordFormat
    let changes = Changes()
    let damage: DamageLog
    let attributes: NodeAttributes
    let nodes: NodeTable
    let clusters: ClusterStore
    let folders: FolderStore
    let mapping: NameMapping
    let crossLinks: CrossLinks
    /// Nil unless the volume is wiped.
    let residue: Residue?
    /// The slots of the last new record, whose room serves the next.
    var workspace: [UInt8] = []

    /// A dirty volume's stored free count means nothing.
    init(_ structures: Structures, options: VolumeOptions, isClean: Bool) {
        (self.structures, layout, records) = (structures, structures.layout, structures.records)
        mapping = options.mapping
        damage = DamageLog(options)
        attributes = NodeAttributes(structures, changes: changes, options: options)
        // The root has no record, so it has no times either.
        let (now, first) = (attributes.now(), structures.layout.rootCluster?.number ?? 0)
        let root = Node(
            id: .root,
            metadata: Metadata(firstCluster: first, created: now, modified: now, accessed: now, attributes: .folder))
        nodes = NodeTable(
            root: root, volumeSize: structures.layout.volumeSize, awakeLimit: options.awakeNodeLimit,
            awayLimit: options.awayNodeLimit)
        var hint = structures.header.summary()
        if !isClean { hint?.freeCount = nil }
        clusters = ClusterStore(structures, hint: hint, changes: changes, damage: damage, options: options)
        folders = FolderStore(
            structures, nodes: nodes, clusters: clusters, changes: changes, damage: damage, options: options)
        crossLinks = CrossLinks(in: structures)
        residue = options.wipes ? Residue(nodes: nodes, folders: folders) : nil
        nodes.readRecord = { [unowned folders] folder, slot throws(Halt) in
            let slots = try folders.slots(of: folder)
            return (try slots.record(at: slot), slots)
        }
    }

    @inline(__always)
    func child(named name: FileName, in folder: Node) throws(Halt) -> Child? {
        var index = try folders.index(of: folder)
        guard name.units.count <= FileName.longest else { throw .failure(.nameTooLong()) }
        var isFresh = false
        while true {
            if let (slot, record) = try find(name, in: index) {
                let node = nodes.node(for: record, at: slot, in: folder, index.slots)
                return Child(node: node, record: record, folder: folder, index: index)
            }
            guard let fault = index.fault else { return nil }
            guard !isFresh else { throw .failure(fault) }
            (index, isFresh) = (try folders.freshIndex(of: folder), true)
        }
    }

    /// Another system may have stored a name as it is, which we would map.
    @inline(__always)
    func find(_ name: FileName, in index: FolderIndex) throws(Halt) -> (slot: Int, record: Record)? {
        if mapping.mayChange(name), case let stored = mapping.stored(name), stored != name,
            let found = try index.find(stored)
        {
            return found
        }
        return try index.find(name)
    }

    /// Throws unless it is there, in a folder that may be changed.
    func childToChange(named name: FileName, in folder: Node) throws(Halt) -> Child {
        _ = try folders.soundIndex(of: folder)
        guard let child = try child(named: name, in: folder) else { throw Halt(kind: .notFound) }
        return child
    }

    func entry(for child: Child) -> FolderEntry { entry(for: child.node, named: child.record.name) }

    func entry(for node: Node, named stored: FileName) -> FolderEntry {
        FolderEntry(name: mapping.shown(stored), status: attributes.status(of: node))
    }

    /// Returns whether the record's entry was accepted. It is then held, if it `isHeld`.
    func offer(
        _ record: Record, at slot: Int, in folder: Node, _ slots: FolderSlots, holding isHeld: (FileStatus) -> Bool,
        to accept: (FolderEntry) -> Bool
    ) -> Bool {
        guard let id = nodes.idAtRest(of: record, at: slot, in: folder, slots) else {
            let node = nodes.node(for: record, at: slot, in: folder, slots)
            defer { nodes.dropIfUnused(node) }
            guard case let entry = entry(for: node, named: record.name), accept(entry) else { return false }
            if isHeld(entry.status) { node.holders += 1 }
            return true
        }
        let status = attributes.status(
            of: record.metadata, as: id, in: folder.id, size: record.metadata.size,
            hasProgramName: record.name.isProgramName)
        guard accept(FolderEntry(name: mapping.shown(record.name), status: status)) else { return false }
        if isHeld(status), !nodes.holdAtRest(id, at: slot, in: folder) {
            nodes.node(for: record, at: slot, in: folder, slots).holders += 1
        }
        return true
    }

    /// Lets go of a node that was held `count` times.
    func release(_ node: Node, count: Int = 1) {
        node.holders -= min(count, node.holders)
        // Nobody relies on its type any more, and it may have been given a link's bytes.
        if node.holders == 0, node.link == .file { node.link = .unknown }
        if node.holders == 0, node.isRemoved { clusters.didForget(node) }
        nodes.dropIfUnused(node)
    }
}
