import FATFormat
import FATSupport

/// An open file. Its state lies in its storage, which all who have opened it share, so each must close it only once.
///
/// Every method may be called from any thread.
package struct LiveFile: @unchecked Sendable {
    let node: Node
    let storage: NodeStorage
    let table: FileTable

    package var id: NodeID { node.id }
    var runner: OperationRunner { table.runner }
    var tree: Tree { runner.tree }
    var layout: Layout { tree.layout }

    /// Without `asWriter`, the file counts as open for writing until its last close.
    package func close(asWriter: Bool = false) throws(VolumeError) { try table.close(id, asWriter: asWriter) { node } }

    /// Cuts the file short, or extends it with zeros.
    package func resize(to size: Int) throws(VolumeError) {
        try runner.traced(.resize, node.id) { () throws(VolumeError) in
            guard size >= 0 else { throw VolumeError(kind: .invalidArgument) }
            guard let lostCount = try shrink(to: size) else { return try extend(to: size, keepingSize: false) }
            if table.options.wipes, lostCount > 0, size % layout.clusterSize > 0 { try wipeTail() }
        }
    }

    /// Returns how many bytes were cut off, or nil if the file is smaller than that.
    private func shrink(to size: Int) throws(VolumeError) -> Int? {
        // New readers wait from here on. Those that are at work must still be waited for.
        let monitor = runner.lock.monitor
        monitor.withLock { storage.shrinkerCount += 1 }
        defer {
            monitor.withLock {
                storage.shrinkerCount -= 1
                monitor.wakeAll()
            }
        }
        return try runner.changing { () throws(Halt) in
            try requireTurn()
            guard case let lostCount = node.metadata.size - size, lostCount >= 0 else { return nil }
            guard storage.readerCount == 0 else { throw .wait(.otherThread) }
            if lostCount > 0, try tree.clusters.isDisputed(node, storage) {
                throw .failure(node.damage("it shares its clusters with another file"))
            }
            if lostCount > 0, table.options.wipes { try tree.crossLinks.requireNone(in: storage) }
            if lostCount > 0 || storage.lacksEndMark { try tree.prepareToResize(node) }
            try tree.clusters.prepareToFree(storage.extents.runs)
            if lostCount > 0 {
                if size > 0, size < storage.storedSize, !node.isRemoved {
                    storage.shrunkInCommit = runner.committer.queue.sealedCount + 1
                }
                (node.metadata.size, node.metadata.validSize) = (size, min(node.metadata.validSize, size))
                (storage.storedSize, storage.wasResized) = (min(storage.storedSize, size), true)
            }
            tree.clusters.cut(storage, to: layout.clusters(holding: size))
            tree.attributes.touch(node)
            return lostCount
        }
    }

    func requireOpen() throws(Halt) {
        guard storage.isOpen else { throw Halt(kind: .notOpen) }
    }

    /// Waits until no other thread is changing the file's data.
    func requireTurn() throws(Halt) {
        try requireOpen()
        guard !storage.isBeingWritten else { throw .wait(.otherThread) }
        _ = try tree.clusters.soundStorage(of: node)
    }
}
