import FATDisk
import FATSupport

/// Opens and closes files, and knows those that are still owed zeros. It is used with the lock held.
final class FileTable {
    /// A file that is still open gets its zeros once it has been left alone for this long.
    static let patience = Duration.milliseconds(800)
    /// A closed one gets them in time for the commit.
    private static let patienceOnceClosed = Committer.pause / 2

    let runner: OperationRunner
    let data: DataCache
    let options: VolumeOptions

    /// Files that have grown without their zeros, and when to write those. The program may yet fill or remove them.
    private var debts: [NodeID: (node: Node, due: Uptime)] = [:]
    private var tree: Tree { runner.tree }

    init(_ runner: OperationRunner, data: DataCache, options: VolumeOptions) {
        (self.runner, self.data, self.options) = (runner, data, options)
    }

    /// Nil unless it is open.
    subscript(id: NodeID) -> LiveFile? {
        guard let node = tree.nodes[id], let storage = node.storage, storage.isOpen else { return nil }
        return LiveFile(node: node, storage: storage, table: self)
    }

    func open(_ node: Node, _ storage: NodeStorage, forWriting: Bool = false) -> LiveFile {
        hold(node, storage, forWriting: forWriting)
        return LiveFile(node: node, storage: storage, table: self)
    }

    /// Opens a file for one who goes by its id.
    func hold(_ node: Node, _ storage: NodeStorage, forWriting: Bool) {
        // Whatever is written to it, it stays a file for those who hold it.
        if forWriting { (node.link, storage.writerCount) = (.file, storage.writerCount + 1) }
        storage.openCount += 1
        node.holders += 1
        node.anchors += 1
    }

    /// Takes the lock itself. `find` gives the node that has this id.
    @inline(__always)
    func close(_ id: NodeID, asWriter: Bool, find: () -> Node?) throws(VolumeError) {
        try runner.traced(.close, id) { () throws(VolumeError) in
            runner.lock.monitor.lock()
            defer { runner.lock.monitor.unlock() }
            guard !runner.lock.isClosed else { return }
            guard let node = find(), let storage = node.storage, storage.isOpen else {
                throw VolumeError(kind: .notOpen)
            }
            if storage.openCount == 1 { expectZeros(of: node, storage, after: Self.patienceOnceClosed) }
            release(node, storage)
            let hadWriters = storage.writerCount > 0
            if hadWriters { storage.writerCount = storage.isOpen ? storage.writerCount - (asWriter ? 1 : 0) : 0 }
            if storage.writerCount == 0 { storage.writtenEnd = 0 }
            if node.isRemoved || hadWriters && runner.committer.policy.gate != nil { try runner.committer.didChange() }
        }
    }

    private func release(_ node: Node, _ storage: NodeStorage) {
        storage.openCount -= 1
        if !storage.isOpen { tree.clusters.dropReservation(of: storage, pastSize: node.metadata.size) }
        node.anchors -= 1
        tree.release(node)
        if node.isRemoved { runner.lock.monitor.wakeAll() }
    }

    // MARK: Zeros

    /// Sets when a file gets its zeros, if it owes any.
    func expectZeros(of node: Node, _ storage: NodeStorage, after delay: Duration) {
        guard storage.owesZeros else { return }
        let due = Uptime.now + delay
        let old = debts.updateValue((node, due), forKey: node.id)?.due
        if old == nil { node.anchors += 1 }
        if old.map({ due < $0 }) ?? true { runner.committer.wake.wakeOne() }
    }

    func nextStep() -> Chore? {
        debts.values.min { $0.due < $1.due }.map { node, due in
            Chore(due: due) { () throws(VolumeError) in try self.writeSomeZeros(of: node) }
        }
    }

    func writeAllOwedZeros() throws(VolumeError) {
        for (node, _) in debts.values {
            while debts[node.id]?.node === node { try writeSomeZeros(of: node) }
        }
    }

    private func writeSomeZeros(of node: Node) throws(VolumeError) {
        guard let storage = node.storage, storage.owesZeros, node.metadata.validSize < node.metadata.size else {
            debts[node.id] = nil
            node.storage?.owesZeros = false
            node.anchors -= 1
            return tree.nodes.dropIfUnused(node)
        }
        let file = open(node, storage)
        storage.isGettingZeros = true
        defer {
            storage.isGettingZeros = false
            release(node, storage)
        }
        try runner.lock.monitor.withoutLock(file.writeSomeZeros)
    }
}
