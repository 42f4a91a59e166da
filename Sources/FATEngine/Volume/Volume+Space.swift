import FATSupport
import Glibc

// Free space.
extension LiveVolume {
    /// How many clusters are free, or will be once the next commit is done.
    package func freeClusterCount() throws(VolumeError) -> Int {
        try traced(.space, .root) { () throws(VolumeError) in
            monitor.lock()
            defer { monitor.unlock() }
            guard let allocator = tree.allocator else { return 0 }
            // A look at one group is often enough to refute a stale hint.
            _ = try? attempting { () throws(VolumeError) in try allocator.isFree(allocator.cursor) }
            if allocator.freeCount == nil || isCensusCheap {
                // What cannot be read is not counted, as it cannot be written either.
                try? takeCensus()
            }
            let free = allocator.freeCount ?? allocator.leastFreeCount
            return min(free + tree.releasingCount + tree.reclaimableCount, layout.clusterCount)
        }
    }

    /// Discards the free stretches of at least `minimum` bytes within `range`. Returns how many bytes that was.
    package func trim(_ range: Range<Int>, minimum: Int) throws(VolumeError) -> Int {
        try sync()
        guard let allocator = tree.allocator else { return 0 }
        let heap = range.clamped(to: Range(start: layout.heapOffset, count: layout.heapSize))
        var start = Cluster(index: layout.clusters(holding: heap.lowerBound - layout.heapOffset))
        let end = Cluster(index: (heap.upperBound - layout.heapOffset) / layout.clusterSize)
        var total = 0
        while start < end {
            // The run is taken meanwhile, so that nothing is written there only to be discarded.
            let run = try reading { () throws(VolumeError) -> Run in
                try requireWritable()
                let run = (try allocator.firstFree(from: start, limit: .max) ?? end..<end).clamped(to: start..<end)
                if !run.isEmpty { try allocator.take(run) }
                tree.trimmingCount += run.count
                return run
            }
            guard !run.isEmpty else { break }
            defer {
                monitor.withLock {
                    allocator.release(run)
                    tree.trimmingCount -= run.count
                    monitor.wakeAll()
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

    // MARK: Counting, with the lock held

    /// Whether reading the whole ledger takes so little time that it is not worth trusting a hint.
    var isCensusCheap: Bool {
        let ledgerSize = layout.format == .exfat ? layout.clusterCount / 8 : layout.tableSize
        let hasHint = tree.allocator?.freeCount != nil
        return ledgerSize <= (options.writePolicy == .immediate || !hasHint && layout.format != .exfat ? 32 : 1)
            * mebibyte
    }

    func takeCensus() throws(VolumeError) {
        var next: Cluster? = Cluster(index: 0)
        while let start = next { next = try countSome(from: start) }
    }

    /// One step of a census in the background. At the end, the stored count is corrected if it was wrong.
    func continueCensus() {
        guard let allocator = tree.allocator else { return }
        guard (try? countSome(from: Cluster(index: 0))) == nil else { return }
        schedule.owesCensus = false
        if allocator.isCounted { try? tree.settle(force: true) }
    }

    /// Reads a stretch of the ledger, around the cache and without the lock. Returns where the stretch ended.
    private func countSome(from start: Cluster) throws(VolumeError) -> Cluster? {
        guard let allocator = tree.allocator, let run = allocator.uncounted(from: start, byteLimit: mebibyte) else {
            return nil
        }
        let (ledger, device) = (allocator.ledger, tree.structures.cache.device)
        options.willWait()
        let usage = try monitor.withoutLock { () throws(VolumeError) in
            var bytes: [UInt8] = []
            for range in ledger.storage(of: run) { bytes += try device.bytes(in: range) }
            return ledger.usage(of: run, from: bytes)
        }
        allocator.noteUsage(usage, of: run)
        return run.upperBound
    }
}
