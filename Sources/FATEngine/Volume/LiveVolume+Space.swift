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
        let heap = range.clamped(to: layout.heap)
        var start = Cluster(index: layout.clusters(holding: heap.lowerBound - layout.heapOffset))
        let end = Cluster(index: (heap.upperBound - layout.heapOffset) / layout.clusterSize)
        var total = 0
        while let run = try takeFreeRun(from: start, before: end, limit: .max) {
            defer { giveBack(run) }
            if run.count * layout.clusterSize >= minimum {
                options.willWait()
                try device.discard(layout.range(of: run))
                total += run.count * layout.clusterSize
            }
            start = run.upperBound
        }
        return total
    }

    /// Writes so much of the free space anew with its own bytes, from where the next file would go. That changes
    /// nothing, but pushes earlier writes out of the device's cache. What fails is passed over.
    package func rewriteFreeSpace(_ byteCount: Int) throws(VolumeError) {
        try sync()
        guard let cursor = lock.monitor.withLock({ tree.clusters.allocator?.cursor }) else { return }
        var left = byteCount
        for (var start, end) in [(cursor, Cluster(index: layout.clusterCount)), (Cluster(index: 0), cursor)] {
            while left > 0,
                let run = try takeFreeRun(from: start, before: end, limit: layout.clusters(holding: mebibyte))
            {
                defer { giveBack(run) }
                layout.range(of: run).forEachPiece(of: mebibyte) { piece in
                    try? device.write(device.bytes(in: piece), at: piece.lowerBound)
                }
                (start, left) = (run.upperBound, left - run.count * layout.clusterSize)
            }
        }
    }

    /// Nothing else is written there until it is given back.
    private func takeFreeRun(from start: Cluster, before end: Cluster, limit: Int) throws(VolumeError) -> Run? {
        guard start < end, let allocator = tree.clusters.allocator else { return nil }
        return try runner.reading { () throws(Halt) in
            try runner.requireWritable()
            guard let run = try allocator.firstFree(from: start, limit: limit)?.clamped(to: start..<end), !run.isEmpty
            else { return nil }
            try allocator.take(run)
            tree.clusters.returningCount += run.count
            return run
        }
    }

    private func giveBack(_ run: Run) {
        lock.monitor.withLock {
            tree.clusters.didReturn([run])
            lock.monitor.wakeAll()
        }
    }
}
