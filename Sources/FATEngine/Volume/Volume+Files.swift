import FATSupport
import Glibc

// Opening, reading and shrinking files. Everything but `open` needs the file to be open.
extension LiveVolume {
    /// Holds the file and keeps its clusters at hand, until ``close(_:)``.
    package func open(_ id: NodeID, forWriting: Bool = false) throws(VolumeError) {
        try traced(.open, id) { () throws(VolumeError) in
            try reading { () throws(VolumeError) in
                let node = try tree.node(id)
                guard !node.isFolder else { throw VolumeError(EISDIR) }
                if forWriting {
                    try requireWritable()
                    try node.requireUnderstood()
                }
                let content = try forWriting ? tree.soundContent(of: node) : tree.content(of: node)
                guard !content.isReclaimed else { throw VolumeError(ESTALE) }
                tree.open(node, content)
            }
        }
    }

    package func close(_ id: NodeID) throws(VolumeError) {
        try traced(.close, id) { () throws(VolumeError) in
            monitor.lock()
            defer { monitor.unlock() }
            guard !isClosed else { return }
            let (node, content) = try openFile(id)
            if content.openCount == 1 { expectZeros(of: content, after: CommitSchedule.pause / 2) }
            tree.close(node, content)
            guard node.isRemoved else { return }
            monitor.wakeAll()
            try didChange()
        }
    }

    func openFile(_ id: NodeID) throws(VolumeError) -> (Node, Content) {
        let node = try tree.node(id)
        guard let content = node.content, content.openCount > 0 else { throw VolumeError(EBADF) }
        return (node, content)
    }

    /// Returns how many bytes were read, which is fewer than asked for only at the end of the file.
    package func read(_ id: NodeID, into buffer: UnsafeMutableRawBufferPointer, at offset: Int) throws(VolumeError)
        -> Int
    {
        try traced(.read, id) { () throws(VolumeError) in
            guard offset >= 0 else { throw VolumeError(EINVAL) }
            let (content, count, pieces, fence) = try reading { () throws(VolumeError) in
                let (node, content) = try openFile(id)
                while content.activity == .shrinking { waitForOthers() }
                let count = min(buffer.count, max(node.metadata.size - offset, 0))
                if count > 0, offset + count > content.extents.clusterCount * layout.clusterSize {
                    try tree.rereadChain(of: node)
                }
                let mapped = content.extents.clusterCount * layout.clusterSize
                guard count == 0 || offset + count <= mapped else {
                    throw tree.damage("its chain of clusters ends at byte \(mapped)", in: node)
                }
                content.readerCount += 1
                let stored = Range(start: offset, count: count).clamped(to: 0..<node.metadata.validSize)
                // What follows a small file is often wanted next. After a large one, it would only hold things up.
                let end = min(node.metadata.validSize, mapped)
                let fence = end > 4 * mebibyte ? content.extents.locate(end - 1, in: layout) + 1 : nil
                return (content, count, content.extents.locate(stored, in: layout), fence)
            }
            defer {
                monitor.withLock {
                    content.readerCount -= 1
                    if content.activity == .shrinking { monitor.wakeAll() }
                }
            }
            var done = 0
            for piece in pieces {
                try data.read(into: buffer.part(from: done, count: piece.count), at: piece.lowerBound, fence: fence)
                done += piece.count
            }
            buffer.part(from: done, count: count - done).clear()
            return count
        }
    }

    /// Cuts a file short, or extends it with zeros.
    package func resize(_ id: NodeID, to size: Int) throws(VolumeError) {
        try traced(.resize, id) { () throws(VolumeError) in
            guard size >= 0 else { throw VolumeError(EINVAL) }
            if try !shrink(id, to: size) { try extend(id, to: size, keepingSize: false) }
        }
    }

    /// False if the file is smaller than that.
    private func shrink(_ id: NodeID, to size: Int) throws(VolumeError) -> Bool {
        try changing { () throws(VolumeError) in
            let (node, content) = try awaitTurn(at: id)
            guard size <= node.metadata.size else { return false }
            if size < node.metadata.size || content.lacksEndMark { try tree.prepareToResize(node) }
            for run in content.extents.runs { try tree.allocator?.keepInMemory(run) }
            // A reader may be copying from the clusters that are about to be given away.
            content.activity = .shrinking
            while content.readerCount > 0 { waitForOthers() }
            content.activity = .idle
            monitor.wakeAll()

            if size < node.metadata.size {
                if size > 0, size < content.storedSize, !node.isRemoved {
                    content.shrunkInCommit = tree.commits.sealedCount + 1
                }
                (node.metadata.size, node.metadata.validSize) = (size, min(node.metadata.validSize, size))
                (content.storedSize, content.wasResized) = (min(content.storedSize, size), true)
            }
            tree.cut(content, to: layout.clusters(holding: size))
            tree.touch(node)
            return true
        }
    }

    /// Waits, within an operation, until no other thread is changing the file's data.
    func awaitTurn(at id: NodeID) throws(VolumeError) -> (Node, Content) {
        let (node, content) = try openFile(id)
        while content.activity != .idle { waitForOthers() }
        guard !isClosed else { throw VolumeError(EBADF, "the volume has been closed") }
        return (node, try tree.soundContent(of: node))
    }
}
