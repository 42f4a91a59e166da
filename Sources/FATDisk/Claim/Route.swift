import FATSupport

/// One way to reach a volume's bytes: through a partition, its disk, a loop device, or the image behind that.
struct Route {
    /// Nil for a device that has no node in /dev.
    let path: String?
    let node: BlockNode?
    let range: Range<Int>
    /// A disk counts as busy while any of its partitions is, so the partition on the way speaks for it.
    var answersForItself = true

    /// Every other route to the same bytes.
    var alternatives: [Route] {
        var outermost = self
        while let container = outermost.container { outermost = container }
        return outermost.withInnerRoutes.filter { node == nil ? $0.node != nil : $0.node != node }
    }

    private var container: Route? {
        guard let node else { return nil }
        if let disk = node.disk {
            return Route(path: disk.path, node: disk, range: range.shifted(by: node.range.lowerBound))
        }
        guard let backing = node.backing, let status = SystemFiles.status(of: backing.path) else { return nil }
        return Route(path: backing.path, node: BlockNode(status), range: range.shifted(by: backing.offset))
    }

    private var withInnerRoutes: [Route] {
        let partitions = (node?.partitions ?? []).compactMap { route(through: $0, at: $0.range.lowerBound) }
        let loops = (path.map(BlockNode.loops) ?? []).compactMap { route(through: $0, at: $0.backing?.offset ?? 0) }
        var own = self
        own.answersForItself = !partitions.contains { $0.path != nil && $0.range.count == range.count }
        return [own] + (partitions + loops).flatMap(\.withInnerRoutes)
    }

    private func route(through inner: BlockNode, at offset: Int) -> Route? {
        let part = range.shifted(by: -offset).clamped(to: 0..<inner.range.count)
        return part.isEmpty ? nil : Route(path: inner.path, node: inner, range: part)
    }
}

extension Route {
    init(toAllOf path: String, node: BlockNode?) {
        self.init(path: path, node: node, range: 0..<(node?.range.count ?? 1 << 60))
    }

    /// The mounts of these bytes, by this route or another.
    var allMounts: [MountTable.Entry] {
        let table = MountTable()
        return ([self] + alternatives).flatMap { $0.mounts(in: table) }
    }

    /// Who has locked these bytes against us. `locks` are those of this route's file.
    func lockHolder(_ locks: RangeLocks, exclusively: Bool) -> Holder? {
        guard let obstacle = locks.obstacle(to: range, exclusively: exclusively) else { return nil }
        guard locks.obstacle(to: RangeLocks.Sign.mounted.byte(at: obstacle.lowerBound)) != nil else { return .program }

        // Bind mounts show one file system several times.
        var seen: Set<DeviceNumber> = []
        let mounts = mounts(in: MountTable()).filter { $0.isOurs && seen.insert($0.device).inserted }
        let drivers = locks.count(in: RangeLocks.Sign.mounted.bytes(for: RangeLocks.anyVolume))
        return mounts.count >= max(drivers, 1) ? .mount(candidates: mounts.map(\.mountPoint)) : .driverWithoutMount
    }

    /// Who uses these bytes without taking our locks, or with locks that we may not look at.
    func otherHolder(exclusively: Bool, seesLocks: Bool, table: MountTable) -> Holder? {
        let mounts = mounts(in: table)
        if let mount = mounts.first(where: { !($0.isOurs && seesLocks) && (exclusively || !$0.isReadOnly) }) {
            return .mount(candidates: [mount.mountPoint])
        }
        // A mount that we can live with may be what holds the device.
        guard let node, let path, answersForItself, !mounts.contains(where: { $0.device == node.number }),
            Claim.isHeldExclusively(device: path), !DeviceHold.isOurs(node)
        else { return nil }
        return .system(device: path)
    }

    func mounts(in table: MountTable) -> [MountTable.Entry] {
        table.entries.filter { $0.source == path || $0.device == node?.number }
    }
}
