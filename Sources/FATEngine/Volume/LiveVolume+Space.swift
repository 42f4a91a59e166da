import FATFormat
import FATSupport

// Free space.
extension LiveVolume {
    /// How many clusters are free, or will be once the next commit is done.
    package func freeClusterCount() throws(VolumeError) -> Int {
        try runner.traced(.space, .root) { () throws(VolumeError) in
            lock.monitor.withLock {
                guard let allocator = tree.clusters.allocator else { return 0 }
                // A look at one group is often enough to refute a stale hint.
                _ = try? runner.attempting { () throws(Halt) in try allocator.isFree(allocator.cursor) }
                return min(counter.freeCount() + tree.clusters.spareCount, layout.clusterCount)
            }
        }
    }

    /// How many runs of clusters a file has.
    package func pieceCount(of id: NodeID) throws(VolumeError) -> Int {
        try runner.reading { () throws(Halt) in
            let node = try tree.nodes.node(id)
            let storage = if let known = node.storage { known } else { try tree.clusters.readChain(of: node) }
            if let fault = storage.fault { throw .failure(fault) }
            return storage.extents.runs.count
        }
    }

    /// A hash of all that says which bytes are a file's. It lasts as long as the process.
    package func placement(of id: NodeID) throws(VolumeError) -> Int {
        try runner.reading { () throws(Halt) in
            let node = try tree.nodes.node(id)
            let storage = if let known = node.storage { known } else { try tree.clusters.readChain(of: node) }
            defer { tree.nodes.sleepIfCrowded(node) }
            return
                ([node.metadata.size, node.metadata.validSize]
                + storage.extents.runs.flatMap { [$0.lowerBound.index, $0.count] }).hashValue
        }
    }

    /// Discards the free stretches of at least `minimum` bytes within `range`. Returns how many bytes that was.
    package func trim(_ range: Range<Int>, minimum: Int) throws(VolumeError) -> Int {
        try sync()
        guard let allocator = tree.clusters.allocator else { return 0 }
        let heap = range.clamped(to: layout.heap)
        var start = Cluster(index: layout.clusters(holding: heap.lowerBound - layout.heapOffset))
        let end = Cluster(index: (heap.upperBound - layout.heapOffset) / layout.clusterSize)
        var total = 0
        while start < end {
            // The run is taken meanwhile, so that nothing is written there only to be discarded.
            let run = try runner.reading { () throws(Halt) -> Run in
                try runner.requireWritable()
                let run = (try allocator.firstFree(from: start, limit: .max) ?? end..<end).clamped(to: start..<end)
                if !run.isEmpty { try allocator.take(run) }
                tree.clusters.returningCount += run.count
                return run
            }
            guard !run.isEmpty else { break }
            defer {
                lock.monitor.withLock {
                    tree.clusters.didReturn([run])
                    lock.monitor.wakeAll()
                }
            }
            if run.count * layout.clusterSize >= minimum {
                options.willWait()
                try device.discard(layout.range(of: run))
                total += run.count * layout.clusterSize
            }
            start = run.upperBound
        }
        return total
    }
}
