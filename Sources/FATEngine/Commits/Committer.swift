import FATSupport

/// Decides when commits go to the device, and sees them there. It is used with the lock held.
final class Committer {
    /// A commit follows the last change after this long,
    static let pause = Duration.milliseconds(100)
    /// or the first one after this long, if the changes go on.
    static let interval = Duration.seconds(1)
    /// The volume is marked clean this long after the last change.
    static let rest = Duration.milliseconds(800)

    let queue: CommitQueue
    /// Wakes the background thread.
    let wake = Condition()
    /// Writes that are copying data. While one waits for a slow device, that is no pause.
    var writersAtWork = 0

    private let tree: Tree
    private let lock: VolumeLock
    private let counter: SpaceCounter
    private let tracer: Tracer
    private let writer: CommitWriter
    private let options: VolumeOptions
    /// A board restarts or leaves soon after a write, so the volume is marked clean with the last commit.
    private let isBoard: Bool
    private var firstUnsealedChange: Uptime?
    private var lastChange = Uptime.now
    private var isWriting = false
    /// How many commits have been followed by a flush.
    private var flushedCount = 0

    init(
        _ queue: CommitQueue, of tree: Tree, writer: CommitWriter, counter: SpaceCounter, lock: VolumeLock,
        tracer: Tracer, options: VolumeOptions, isBoard: Bool
    ) {
        (self.queue, self.tree, self.writer, self.counter) = (queue, tree, writer, counter)
        (self.lock, self.tracer, self.options, self.isBoard) = (lock, tracer, options, isBoard)
    }

    private var owesFlush: Bool { flushedCount < queue.doneCount }

    private var awaitsClose: Bool { queue.flasher?.awaitsClose == true }

    var isSettled: Bool { nextStep() == nil && writersAtWork == 0 && !awaitsClose }

    /// What the background thread has to do next, and when.
    func nextStep() -> Chore? {
        let now = Uptime.now
        let quietSince = writersAtWork > 0 ? now : lastChange
        if !queue.waiting.isEmpty { return Chore(due: now, work: writeSealedCommits) }
        if awaitsClose {
            firstUnsealedChange = nil
            return nil
        }
        if queue.hasUnsealedChanges {
            return Chore(due: min(quietSince + Self.pause, (firstUnsealedChange ?? now) + Self.interval), work: commit)
        }
        firstUnsealedChange = nil
        guard queue.isUnsettled || owesFlush else { return nil }
        let rest = isBoard ? Self.pause : Self.rest
        return Chore(due: quietSince + rest) { () throws(VolumeError) in try self.settle(flushing: true) }
    }

    /// Applies the write policy to whatever has changed.
    func didChange() throws(VolumeError) {
        tree.changes.isUnasked = false
        guard queue.failure == nil, queue.hasUnsealedChanges || !queue.waiting.isEmpty else { return }
        lastChange = .now
        if awaitsClose {
            firstUnsealedChange = nil
            if options.isSynchronous { try sendAhead() }
            return
        }
        if options.writePolicy == .immediate { return try settle(flushing: false) }
        if options.isSynchronous { return try commit() }
        if firstUnsealedChange == nil || !queue.waiting.isEmpty && !isWriting {
            firstUnsealedChange = firstUnsealedChange ?? lastChange
            wake.wakeOne()
        }
    }

    /// Has the background thread commit now.
    func hurry() {
        guard queue.hasUnsealedChanges else { return }
        firstUnsealedChange = .now + (.zero - Self.interval)
        wake.wakeOne()
    }

    func seal() throws(VolumeError) {
        let cache = tree.structures.cache
        for miss in cache.misses(in: CommitBuilder(tree).ledgerToBeEdited) { lock.fetch(miss, into: cache) }
        firstUnsealedChange = nil
        do { try queue.seal() } catch {
            failIfDataIsLost()
            throw error
        }
    }

    /// A read may succeed next time, but file data that the device has refused is lost.
    private func failIfDataIsLost() {
        let ticket = queue.dataTicket
        do { try lock.whileDeviceWorks { () throws(VolumeError) in try writer.data.drain(upTo: ticket) } } catch {
            fail(error)
        }
    }

    func commit() throws(VolumeError) {
        try seal()
        try writeSealedCommits()
    }

    func sync() throws(VolumeError) {
        if awaitsClose { return try sendAhead() }
        if isBoard { return try settle(flushing: true) }
        try commit()
        try flushIfOwed()
    }

    /// An image is left clean too, since it may be copied the moment that it is unmounted.
    func finishChange() throws(VolumeError) {
        try options.writePolicy == .immediate ? settle(flushing: false) : sync()
    }

    /// Gives a board that takes firmware the data that is finished, without a commit. Throws if any data is lost.
    func sendAhead() throws(VolumeError) {
        if writer.data.hasFailed { failIfDataIsLost() }
        guard let flasher = queue.flasher else { return try queue.requireNoFailure() }
        try writeSealedCommits()
        let (ticket, places) = (queue.dataTicket, flasher.finishedParts)
        do throws(VolumeError) {
            try lock.whileDeviceWorks { () throws(VolumeError) in
                try writer.data.drain(upTo: ticket)
                try flasher.device.send(places)
            }
        } catch {
            fail(error)
            throw error.asLoss
        }
    }

    /// Commits, and marks the volume clean.
    func settle(flushing: Bool) throws(VolumeError) {
        if options.writePolicy == .delayed { try commit() }
        if tree.changes.touchesDisk || queue.isUnsettled { counter.prepareToStoreCount() }
        try queue.settle()
        try writeSealedCommits()
        if flushing { try flushIfOwed() }
    }

    func flushIfOwed() throws(VolumeError) {
        guard owesFlush else { return }
        let done = queue.doneCount
        do throws(VolumeError) {
            try lock.whileDeviceWorks(writer.device.flush)
            flushedCount = max(flushedCount, done)
        } catch {
            fail(error)
            throw error.asLoss
        }
    }

    func fail(_ error: VolumeError) {
        guard queue.failure == nil else { return }
        queue.fail(error)
        for event in tracer.events { options.log("Before that: \(event.record(in: tree.nodes))") }
    }

    private func writeSealedCommits() throws(VolumeError) {
        let goal = queue.sealedCount
        while true {
            try queue.requireNoFailure()
            guard queue.doneCount < goal else { return }
            if isWriting { lock.waitForOthers() } else { writeOldestCommit() }
        }
    }

    private func writeOldestCommit() {
        let (commit, device, wasFlushed) = (queue.waiting[0], writer.device, !owesFlush)
        let flushes = options.writePolicy == .delayed || options.isSynchronous || !options.trustsHost
        if flushes { options.willWait() }
        isWriting = true
        do throws(VolumeError) {
            try lock.monitor.withoutLock { () throws(VolumeError) in
                try writer.write(commit) { phase throws(VolumeError) in
                    if flushes { try options.barrier(device, phase) }
                }
                // Only a hint to the device, which need not take it.
                if options.discards { for run in commit.released { try? device.discard(writer.layout.range(of: run)) } }
            }
            queue.finishFirst()
            if flushes { flushedCount = queue.doneCount }
        } catch {
            fail(error)
            // Trying the clusters again would hand a board zeros for firmware.
            let suspects = writer.flashing == nil ? writer.meter.failedWrites : []
            let count = lock.whileDeviceWorks {
                try? BadClusters.mark(among: suspects, on: device, layout: writer.layout)
            }
            if let count, count > 0 {
                options.log("Marked \(counted(count, "cluster")) as bad. The next mount goes around them.")
            }
        }
        isWriting = false
        // The background thread sleeps for good once all is settled, and has to learn that it no longer is.
        if wasFlushed || !owesFlush { wake.wakeOne() }
        lock.monitor.wakeAll()
    }
}

/// Work for the background thread. It runs with the lock held.
struct Chore {
    let due: Uptime
    let work: () throws(VolumeError) -> Void
}
