import FATDisk
import FATSupport

// Reading. The places are found under the lock, and read without it.
extension LiveFile {
    private struct ReadPlan {
        /// Whatever the pieces leave of this reads as zeros.
        let count: Int
        let pieces: [Range<Int>]
        /// Reading ahead ends here.
        let fence: Int?
    }

    /// Returns how many bytes were read, which is fewer than asked for only at the end of the file.
    /// From a `device`, on which the volume lies, there is no cache, no reading ahead and no second try.
    package func read(into buffer: UnsafeMutableRawBufferPointer, at offset: Int, from device: (any BlockDevice)? = nil)
        throws(VolumeError) -> Int
    {
        try reading(buffer.count, at: offset) { plan throws(VolumeError) in
            if device != nil { try? table.data.drain(upTo: table.data.ticket) }
            try copy(plan, into: buffer, from: device)
        }
    }

    /// Shows `use` the same bytes in a few pieces, without copying them if they lie side by side.
    package func lend(_ count: Int, at offset: Int, to use: ([UnsafeRawBufferPointer]) -> Void) throws(VolumeError) {
        _ = try reading(count, at: offset) { plan throws(VolumeError) in
            if plan.pieces.count == 1, plan.pieces[0].count == plan.count,
                try table.data.lend(plan.pieces[0], fence: plan.fence, to: use)
            {
                return
            }
            let buffer = AlignedBuffer(count: plan.count)
            defer { withExtendedLifetime(buffer) {} }
            try copy(plan, into: buffer.bytes)
            use([UnsafeRawBufferPointer(buffer.bytes)])
        }
    }

    /// Where on the device these bytes start. Nil unless they have been written, and lie side by side.
    package func place(of count: Int, at offset: Int) throws(VolumeError) -> Int? {
        var start: Int?
        _ = try reading(count, at: offset) { plan in
            if let piece = plan.pieces.first, piece.count == plan.count { start = piece.lowerBound }
        }
        return start
    }

    /// The file's size, but only the first time while it is held: a cache above will have its content from then on.
    package func sizeIfNewToReaders() -> Int? {
        runner.lock.monitor.withLock {
            defer { node.hasBeenOffered = true }
            return node.hasBeenOffered ? nil : node.metadata.size
        }
    }

    private func reading(_ count: Int, at offset: Int, _ body: (ReadPlan) throws(VolumeError) -> Void)
        throws(VolumeError) -> Int
    {
        try runner.traced(.read, node.id) { () throws(VolumeError) in
            guard offset >= 0 else { throw VolumeError(kind: .invalidArgument) }
            table.options.catchUpWithCard()
            let plan = try runner.reading { () throws(Halt) in try beginReading(count, at: offset) }
            defer {
                runner.lock.monitor.withLock {
                    storage.readerCount -= 1
                    if storage.shrinkerCount > 0 { runner.lock.monitor.wakeAll() }
                }
            }
            try body(plan)
            return plan.count
        }
    }

    private func copy(
        _ plan: ReadPlan, into buffer: UnsafeMutableRawBufferPointer, from device: (any BlockDevice)? = nil
    ) throws(VolumeError) {
        var done = 0
        for piece in plan.pieces {
            let part = buffer.part(from: done, count: piece.count)
            if let device {
                try device.fill(part, startingAt: piece.lowerBound)
            } else {
                try table.data.read(into: part, at: piece.lowerBound, fence: plan.fence)
            }
            done += piece.count
        }
        buffer.part(from: done, count: plan.count - done).clear()
    }

    private func beginReading(_ wanted: Int, at offset: Int) throws(Halt) -> ReadPlan {
        try requireOpen()
        guard storage.shrinkerCount == 0 else { throw .wait(.otherThread) }
        let count = min(wanted, max(node.metadata.size - offset, 0))
        var mapped: Int { storage.extents.clusterCount * layout.clusterSize }
        if count > 0, offset + count > mapped {
            try tree.clusters.completeChain(of: node, storage)
            guard offset + count <= mapped else {
                throw .failure(node.damage("its chain of clusters ends at byte \(mapped)"))
            }
        }
        storage.readerCount += 1
        let stored = Range(start: offset, count: count).clamped(to: 0..<node.metadata.validSize)
        // What follows a small file is often wanted next. After a large one, it would only hold things up.
        let end = min(node.metadata.validSize, mapped)
        let fence = end > 4 * mebibyte ? storage.extents.locate(end - 1, in: layout) + 1 : nil
        return ReadPlan(count: count, pieces: storage.extents.locate(stored, in: layout), fence: fence)
    }
}
