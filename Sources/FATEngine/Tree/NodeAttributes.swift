import FATFormat
import FATSupport

/// Shows and changes what a record says besides its name and clusters.
final class NodeAttributes {
    private let layout: Layout
    private let records: any RecordFormat
    private let changes: Changes
    private let clock: @Sendable () -> Timestamp
    private let storesLinks: Bool
    private var timekeeper: Timekeeper

    init(_ structures: Structures, changes: Changes, options: VolumeOptions) {
        (layout, records, self.changes, clock) = (structures.layout, structures.records, changes, options.now)
        timekeeper = Timekeeper(zone: options.zone, format: layout.format)
        storesLinks = options.storesLinks
    }

    func now() -> Stamp { timekeeper.stamp(for: clock()) }

    func status(of node: Node) -> FileStatus {
        // A size that is not stored would take a walk along the chain, and must not seem to change when we take it.
        let isSizeless = node.isFolder && (node.id == .root || !records.foldersHaveSizes)
        var status = status(
            of: node.metadata, as: node.id, in: node.parent?.id,
            size: isSizeless ? layout.clusterSize : node.metadata.size,
            hasProgramName: node.hasProgramName)
        status.allocatedSize = max(status.allocatedSize, (node.storage?.extents.clusterCount ?? 0) * layout.clusterSize)
        (status.isRemoved, status.linkLength) = (node.isRemoved, node.link.length)
        status.mayBeLink =
            storesLinks && node.link == .unknown && !node.isFolder && status.size == SymbolicLink.fileSize
        return status
    }

    /// As far as the record tells.
    func status(of metadata: Metadata, as id: NodeID, in parent: NodeID?, size: Int, hasProgramName: Bool) -> FileStatus
    {
        FileStatus(
            id: id, parent: parent, size: size,
            allocatedSize: min(layout.clusters(holding: size), layout.clusterCount) * layout.clusterSize,
            firstCluster: metadata.firstCluster, attributes: metadata.attributes.intersection([.settable, .folder]),
            created: timekeeper.time(of: metadata.created), modified: timekeeper.time(of: metadata.modified),
            accessed: timekeeper.time(of: metadata.accessed), hasProgramName: hasProgramName)
    }

    /// Records that the node's content has changed just now.
    func touch(_ node: Node, at time: Stamp? = nil) {
        let before = node.metadata.modified
        node.metadata.modified = time ?? now()
        if !node.isFolder { node.metadata.attributes.insert(.archive) }
        records.roundTimes(of: &node.metadata)
        // Many changes to a folder fall into one tick of its clock.
        if !node.isFolder || node.metadata.modified != before { changes.note(node) }
    }

    func update(_ node: Node, with update: FileUpdate) {
        if let time = update.created { node.metadata.created = timekeeper.stamp(for: time) }
        if let time = update.modified { node.metadata.modified = timekeeper.stamp(for: time) }
        if let time = update.accessed { node.metadata.accessed = timekeeper.stamp(for: time) }
        records.roundTimes(of: &node.metadata)
        guard node.id != .root else { return }
        if let attributes = update.attributes {
            node.metadata.attributes.subtract(.settable)
            node.metadata.attributes.formUnion(attributes.intersection(.settable))
        }
        changes.note(node)
    }
}
