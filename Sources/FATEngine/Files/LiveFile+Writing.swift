import FATSupport

// Writing and growing. Clusters are reserved under the lock, filled without it, and only then counted in the size,
// so no commit can ever show bytes that were not written.
extension LiveFile {
    /// Where on the device one write goes.
    private struct WritePlan {
        /// The part of the file that it covers.
        let range: Range<Int>
        /// The gap between the old end and the write.
        var zeros: [Range<Int>]
        let pieces: [Range<Int>]
        /// Zeros to follow, where nothing of the file is.
        let padding: Int
    }

    /// Writing this much of a cluster's unused end costs a stick less than starting another command for the next.
    private static let joinableSlack = 32 * kibibyte
    private static let zerosAtOnce = 4 * mebibyte

    /// Writes at `offset`, or at the end if that is nil. Writes less than all only at a limit of space or size.
    ///
    /// `willSucceed` may be called with the count before the bytes are copied, if that will not take long and only a
    /// failure that the volume remembers could stop it.
    package func write(_ bytes: UnsafeRawBufferPointer, at offset: Int?, willSucceed: (Int) -> Void = { _ in })
        throws(VolumeError) -> Int
    {
        try runner.traced(.write, node.id) { () throws(VolumeError) in
            guard offset ?? 0 >= 0 else { throw VolumeError(kind: .invalidArgument) }
            guard !bytes.isEmpty else { return 0 }
            let plan = try planning { () throws(Halt) in
                let start = offset ?? node.metadata.size
                guard start < layout.largestFile else { throw .failure(.tooLargeForFAT) }
                return try reserve(
                    Range(start: start, count: min(bytes.count, layout.largestFile - start)), acceptingLess: true)
            }
            if isSafe(plan) { willSucceed(plan.range.count) }
            try perform(plan, bytes: bytes, touching: true)
            return plan.range.count
        }
    }

    /// Writes all of `bytes`, or throws.
    package func writeAll(_ bytes: UnsafeRawBufferPointer, at offset: Int?) throws(VolumeError) {
        var done = 0
        while done < bytes.count {
            done += try write(bytes.part(from: done, count: bytes.count - done), at: offset.map { $0 + done })
        }
    }

    /// Gives the file clusters for `size` bytes, in one run if there is one.
    ///
    /// With `keepingSize` they are only reserved, until the file is closed: FAT has no way to record that.
    package func allocate(upTo size: Int, keepingSize: Bool) throws(VolumeError) {
        try runner.traced(.allocate, node.id) { () throws(VolumeError) in try extend(to: size, keepingSize: keepingSize)
        }
    }

    func extend(to size: Int, keepingSize: Bool) throws(VolumeError) {
        guard size <= layout.largestFile else { throw .tooLargeForFAT }
        let plan = try planning { () throws(Halt) in
            guard size > node.metadata.size else { return 0..<0 }
            _ = try reserve(size..<size, acceptingLess: false)
            guard !keepingSize else { return 0..<0 }
            // Where the rest can read as zeros without them, they wait, since the program will probably overwrite them.
            guard layout.hasValidSizes, !table.options.isSynchronous else {
                return size..<size
            }
            (node.metadata.size, storage.owesZeros) = (size, !node.isRemoved)
            tree.attributes.touch(node)
            return 0..<0
        }
        try perform(plan, touching: plan.range.upperBound > 0)
    }

    /// Writes the next piece of the zeros that the file owes.
    func writeSomeZeros() throws(VolumeError) {
        let plan = try planning(isNewChange: false) { () throws(Halt) in
            let end = min(node.metadata.size, node.metadata.validSize + Self.zerosAtOnce)
            guard storage.owesZeros, end > node.metadata.validSize else { return 0..<0 }
            try requireShrinkIsDurable()
            return end..<end
        }
        try perform(plan, touching: false)
    }

    /// Zeroes what a shortened file has left in its last cluster, once no cut can show that again.
    func wipeTail() throws(VolumeError) {
        var tail: [Range<Int>] = []
        var plan = try planning(isNewChange: false) { () throws(Halt) in
            try requireShrinkIsDurable()
            let size = node.metadata.size
            tail = storage.extents.locate(size..<size.roundedUp(to: layout.clusterSize), in: layout)
            return 0..<0
        }
        plan.zeros = tail
        try perform(plan, touching: false)
    }

    private func requireShrinkIsDurable() throws(Halt) {
        if storage.shrunkInCommit > runner.committer.queue.doneCount { throw .wait(.commit) }
    }

    /// Takes the file's turn, which ``perform(_:bytes:touching:)`` gives up again. `decide` says what is to be written.
    private func planning(isNewChange: Bool = true, _ decide: () throws(Halt) -> Range<Int>) throws(VolumeError)
        -> WritePlan
    {
        table.options.catchUpWithCard()
        runner.lock.monitor.lock()
        defer { runner.lock.monitor.unlock() }
        do {
            return try runner.attempting { () throws(Halt) in
                try requireTurn()
                try halting(try runner.committer.queue.requireNoFailure())
                if isNewChange { try runner.requireWritable() }
                let plan = makePlan(try decide())
                if isNewChange { table.expectZeros(of: node, storage, after: FileTable.patience) }
                storage.isBeingWritten = true
                runner.committer.beginWrite()
                return plan
            }
        } catch {
            try runner.committer.didChange()  // The file's record may have moved on the way.
            throw error
        }
    }

    /// Reserves the clusters for `range`, and returns the part of it that has them.
    private func reserve(_ range: Range<Int>, acceptingLess: Bool) throws(Halt) -> Range<Int> {
        guard range.upperBound > node.metadata.validSize else { return range }
        try requireShrinkIsDurable()
        guard range.lowerBound <= layout.heapSize else { throw Halt(kind: .noSpace, "the volume is full") }
        try tree.prepareToResize(node)
        do {
            try tree.clusters.reserve(
                layout.clusters(holding: range.upperBound), for: storage, inOnePiece: !acceptingLess)
        } catch {
            guard try error.failureUnlessWaiting().kind == .noSpace else { throw error }
            if !acceptingLess || storage.extents.clusterCount * layout.clusterSize <= range.lowerBound {
                tree.clusters.dropReservation(of: storage, pastSize: node.metadata.size)
                throw error
            }
        }
        try tree.clusters.requireChainable(node, storage)
        return range.clamped(to: 0..<storage.extents.clusterCount * layout.clusterSize)
    }

    /// A part of a sector might have to be read first, and that can fail without a trace.
    private func isSafe(_ plan: WritePlan) -> Bool {
        let (sectorSize, end) = (layout.sectorSize, plan.range.upperBound + plan.padding)
        return !table.options.isSynchronous && plan.zeros.isEmpty
            && plan.range.lowerBound % sectorSize == 0 && end % sectorSize == 0
            && table.data.hasRoom(for: plan.range.count)
    }

    private func makePlan(_ range: Range<Int>) -> WritePlan {
        let valid = node.metadata.validSize
        var paddedEnd = range.upperBound
        if range.upperBound > valid {
            let clusterEnd = range.upperBound.roundedUp(to: layout.clusterSize)
            let startsCluster = clusterEnd - layout.clusterSize >= valid
            let joins =
                startsCluster && clusterEnd - range.upperBound <= Self.joinableSlack
                && runner.committer.policy.padsClusters
            paddedEnd = joins ? clusterEnd : range.upperBound.roundedUp(to: tree.structures.cache.device.sectorSize)
        }
        let gap = min(valid, range.lowerBound)..<(range.isEmpty ? paddedEnd : range.lowerBound)
        return WritePlan(
            range: range, zeros: storage.extents.locate(gap, in: layout),
            pieces: storage.extents.locate(range, in: layout),
            padding: paddedEnd - range.upperBound)
    }

    private func perform(_ plan: WritePlan, bytes: UnsafeRawBufferPointer = .init(start: nil, count: 0), touching: Bool)
        throws(VolumeError)
    {
        let (data, committer) = (table.data, runner.committer)
        let outcome = Result { () throws(VolumeError) in
            for range in plan.zeros { try data.writeZeros(range) }
            var done = 0
            for piece in plan.pieces {
                let padding = done + piece.count == plan.range.count ? plan.padding : 0
                try data.write(bytes.part(from: done, count: piece.count), at: piece.lowerBound, padding: padding)
                done += piece.count
            }
        }
        let ticket = data.ticket

        runner.lock.monitor.lock()
        defer { runner.lock.monitor.unlock() }
        storage.isBeingWritten = false
        committer.endWrite(upTo: ticket)
        if case .failure(let error) = outcome {
            // A commit marks the volume dirty, and finds out whether data was lost before anything else is accepted.
            tree.changes.note(node)
            try? committer.commit()
            try committer.didChange()
            throw VolumeError(kind: error.asLoss.kind, error.context)
        }
        if case let end = plan.range.upperBound, end > node.metadata.validSize {
            (node.metadata.validSize, node.metadata.size) = (end, max(node.metadata.size, end))
            storage.wasResized = true
            tree.changes.note(node)
        }
        if !bytes.isEmpty { storage.writtenEnd = max(storage.writtenEnd, plan.range.upperBound) }
        if touching { tree.attributes.touch(node) }
        try committer.didChange()
    }
}
