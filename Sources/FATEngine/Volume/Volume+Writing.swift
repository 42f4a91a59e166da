import FATSupport
import Glibc

// Writing and growing files. Clusters are reserved under the lock, filled without it, and only then counted
// in the size, so no commit can ever show bytes that were not written.
extension LiveVolume {
    /// Where on the device one write goes.
    private struct WritePlan {
        let node: Node
        let content: Content
        /// The part of the file that it covers.
        let range: Range<Int>
        /// The gap between the old end and the write.
        let zeros: [Range<Int>]
        let pieces: [Range<Int>]
        /// Zeros to follow, where nothing of the file is.
        let padding: Int
    }

    /// Writing this much of a cluster's unused end costs a stick less than starting another command for the next.
    private static let joinableSlack = 32 * kibibyte
    private static let zerosAtOnce = 4 * mebibyte

    /// Writes at `offset`, or at the end if that is nil. Writes less than all only at a limit of space or size.
    package func write(_ id: NodeID, _ bytes: UnsafeRawBufferPointer, at offset: Int?) throws(VolumeError) -> Int {
        try traced(.write, id) { () throws(VolumeError) in
            guard offset ?? 0 >= 0 else { throw VolumeError(EINVAL) }
            guard !bytes.isEmpty else { return 0 }
            let plan = try planning(id) { node, content throws(VolumeError) in
                let start = offset ?? node.metadata.size
                guard start < layout.largestFile else { throw tooLarge }
                let wanted = Range(start: start, count: min(bytes.count, layout.largestFile - start))
                return makePlan(try reserve(wanted, for: node, content, acceptingLess: true), of: node, content)
            }
            try perform(plan, bytes: bytes, touching: true)
            return plan.range.count
        }
    }

    /// Gives a file clusters for `size` bytes, in one run if there is one.
    ///
    /// With `keepingSize` they are only reserved, until the file is closed: FAT has no way to record that.
    package func allocate(_ id: NodeID, upTo size: Int, keepingSize: Bool) throws(VolumeError) {
        try traced(.allocate, id) { () throws(VolumeError) in try extend(id, to: size, keepingSize: keepingSize) }
    }

    func extend(_ id: NodeID, to size: Int, keepingSize: Bool) throws(VolumeError) {
        guard size <= layout.largestFile else { throw tooLarge }
        let plan = try planning(id) { node, content throws(VolumeError) in
            guard size > node.metadata.size else { return makePlan(0..<0, of: node, content) }
            _ = try reserve(size..<size, for: node, content, acceptingLess: false)
            // exFAT can say that the rest reads as zeros, and the program will probably overwrite it anyway.
            let defersZeros = layout.format == .exfat && options.writePolicy == .delayed && !options.isSynchronous
            if defersZeros, !keepingSize {
                tree.deferZeros(of: node, content)
                node.metadata.size = size
                tree.touch(node)
            }
            return makePlan(defersZeros || keepingSize ? 0..<0 : size..<size, of: node, content)
        }
        try perform(plan, touching: plan.range.upperBound > 0)
    }

    /// Puts off a file's zeros, if it owes any, since the program may yet fill or remove it. The lock is held.
    func expectZeros(of content: Content, after delay: Duration) {
        guard let old = content.zerosDue else { return }
        let due = Uptime.now + delay
        content.zerosDue = due
        if due < old || old <= .now { schedule.wake.wakeOne() }
    }

    /// The lock is held, but not all the while.
    func writeAllOwedZeros() throws(VolumeError) {
        for node in tree.owingZeros.values {
            while tree.owingZeros[node.id] === node { try writeSomeZeros(of: node) }
        }
    }

    /// Writes the next piece of the zeros that a file owes. The lock is held, but not all the while.
    func writeSomeZeros(of node: Node) throws(VolumeError) {
        guard let content = node.content else { return }
        tree.open(node, content)
        defer { tree.close(node, content) }
        try monitor.withoutLock { () throws(VolumeError) in
            let plan = try planning(node.id, isNewChange: false) { node, content throws(VolumeError) in
                let end = min(node.metadata.size, node.metadata.validSize + Self.zerosAtOnce)
                guard end > node.metadata.validSize, content.zerosDue != nil else {
                    tree.forgetZeros(of: node)
                    return makePlan(0..<0, of: node, content)
                }
                if content.shrunkInCommit > tree.commits.doneCount { throw Tree.awaitsCommit }
                return makePlan(end..<end, of: node, content)
            }
            try perform(plan, touching: false)
        }
    }

    private var tooLarge: VolumeError {
        VolumeError(
            EFBIG, "a file on \(layout.format.title) must be smaller than 4 GiB", remedy: "exFAT has no such limit.")
    }

    /// Takes the file's turn, which ``perform(_:bytes:touching:)`` gives up again.
    private func planning(
        _ id: NodeID, isNewChange: Bool = true, _ decide: (Node, Content) throws(VolumeError) -> WritePlan
    ) throws(VolumeError) -> WritePlan {
        monitor.lock()
        defer { monitor.unlock() }
        do {
            return try attempting { () throws(VolumeError) in
                let (node, content) = try awaitTurn(at: id)
                if let failure = tree.commits.failure { throw Self.loss(failure) }
                if isNewChange { try requireWritable() }
                let plan = try decide(node, content)
                if isNewChange { expectZeros(of: content, after: CommitSchedule.rest) }
                content.activity = .writing
                schedule.writersAtWork += 1
                return plan
            }
        } catch {
            try didChange()  // The file's record may have moved on the way.
            throw error
        }
    }

    /// Reserves the clusters for `range`, and returns the part of it that has them.
    private func reserve(
        _ range: Range<Int>, for node: Node, _ content: Content, acceptingLess: Bool
    ) throws(VolumeError) -> Range<Int> {
        guard range.upperBound > node.metadata.validSize else { return range }
        if content.shrunkInCommit > tree.commits.doneCount { throw Tree.awaitsCommit }
        guard range.lowerBound <= layout.heapSize else { throw Tree.full }
        try tree.prepareToResize(node)
        do {
            try tree.reserve(layout.clusters(holding: range.upperBound), for: content, inOnePiece: !acceptingLess)
            return range
        } catch {
            guard error == Tree.full else { throw error }
            let available = content.extents.clusterCount * layout.clusterSize
            if acceptingLess, available > range.lowerBound { return range.lowerBound..<available }
            tree.dropReservation(of: content, beyond: layout.clusters(holding: node.metadata.size))
            throw error
        }
    }

    private func makePlan(_ range: Range<Int>, of node: Node, _ content: Content) -> WritePlan {
        let valid = node.metadata.validSize
        var paddedEnd = range.upperBound
        if range.upperBound > valid {
            let clusterEnd = range.upperBound.roundedUp(to: layout.clusterSize)
            let startsCluster = clusterEnd - layout.clusterSize >= valid
            let joins =
                startsCluster && clusterEnd - range.upperBound <= Self.joinableSlack && options.writePolicy == .delayed
            paddedEnd = joins ? clusterEnd : range.upperBound.roundedUp(to: device.sectorSize)
        }
        let gap = min(valid, range.lowerBound)..<(range.isEmpty ? paddedEnd : range.lowerBound)
        return WritePlan(
            node: node, content: content, range: range, zeros: content.extents.locate(gap, in: layout),
            pieces: content.extents.locate(range, in: layout), padding: paddedEnd - range.upperBound)
    }

    private func perform(
        _ plan: WritePlan, bytes: UnsafeRawBufferPointer = .init(start: nil, count: 0), touching: Bool
    ) throws(VolumeError) {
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

        monitor.lock()
        defer { monitor.unlock() }
        plan.content.activity = .idle
        schedule.writersAtWork -= 1
        monitor.wakeAll()
        tree.commits.dataTicket = max(tree.commits.dataTicket, ticket)
        try committing { () throws(VolumeError) in
            if case .failure(let error) = outcome {
                // The commit that this brings about marks the volume dirty, and finds out whether data was lost.
                tree.noteChange(of: plan.node)
                throw VolumeError(error.errno == ENOSPC ? ENOSPC : EIO, error.context)
            }
            let (node, end) = (plan.node, plan.range.upperBound)
            if end > node.metadata.validSize {
                (node.metadata.validSize, node.metadata.size) = (end, max(node.metadata.size, end))
                plan.content.wasResized = true
                tree.noteChange(of: node)
            }
            if touching { tree.touch(node) }
        }
    }
}
