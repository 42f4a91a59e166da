import FATSupport

/// Decides when commits go to the device, and sees them there. It is used with the lock held.
final class Committer {
    /// A commit follows the last change after this long,
    static let pause = Duration.milliseconds(100)
    /// or the first one after this long, if the changes go on.
    static let interval = Duration.seconds(1)

    /// A write that takes less is done sooner than another thread could be woken to stand in for its caller.
    private static let quickWrite = Duration.microseconds(250)
    /// After so many quick ones in a row, the next is taken to be quick too, unless it moves more than so many bytes.
    private static let (quickStreak, quickByteCount) = (16, 256 * kibibyte)

    let queue: CommitQueue
    let policy: CommitPolicy
    /// Wakes the background thread.
    let wake = Condition()
    /// Writes that are copying data. While one waits for a slow device, that is no pause.
    private(set) var writersAtWork = 0

    private let tree: Tree
    private let lock: VolumeLock
    private let counter: SpaceCounter
    private let tracer: Tracer
    private let writer: CommitWriter
    private let options: VolumeOptions
    private var firstUnsealedChange: Uptime?
    private var lastChange = Uptime.now
    private var isWriting = false
    /// When the background thread wakes by itself. Nil while it works, or sleeps for good.
    private var alarm: Uptime?
    /// So many writes in a row have been quick, as to an image in memory.
    private var quickCount = 0
    /// How many commits have been followed by a flush.
    private var flushedCount = 0

    init(
        _ queue: CommitQueue, of tree: Tree, writer: CommitWriter, counter: SpaceCounter, lock: VolumeLock,
        tracer: Tracer, options: VolumeOptions
    ) {
        (self.queue, self.tree, self.writer, self.counter) = (queue, tree, writer, counter)
        (self.lock, self.tracer, self.options, policy) = (lock, tracer, options, queue.policy)
    }

    private var owesFlush: Bool { flushedCount < queue.doneCount }

    private var isHeldBack: Bool { policy.gate?.holdsBack(tree.changes) == true }

    var isSettled: Bool { nextStep() == nil && writersAtWork == 0 && !isHeldBack }

    /// What the background thread has to do next, and when.
    func nextStep() -> Chore? {
        let now = Uptime.now
        let quietSince = writersAtWork > 0 ? now : lastChange
        if !queue.waiting.isEmpty { return Chore(due: now, work: writeSealedCommits) }
        if isHeldBack {
            firstUnsealedChange = nil
            return nil
        }
        if queue.hasUnsealedChanges {
            return Chore(due: min(quietSince + Self.pause, (firstUnsealedChange ?? now) + Self.interval), work: commit)
        }
        firstUnsealedChange = nil
        guard queue.isUnsettled || owesFlush else { return nil }
        return Chore(due: quietSince + policy.rest) { () throws(VolumeError) in try self.settle(flushing: true) }
    }

    /// Sees to it that whatever has changed is committed in time.
    func didChange() throws(VolumeError) {
        tree.changes.isUnasked = false
        guard queue.failure == nil, queue.hasUnsealedChanges || !queue.waiting.isEmpty else { return }
        lastChange = .now
        if isHeldBack {
            firstUnsealedChange = nil
            if options.isSynchronous { try sendAhead() }
            return
        }
        if options.isSynchronous { return try commit() }
        if !queue.waiting.isEmpty, !isWriting {
            wake.wakeOne()
        } else if firstUnsealedChange == nil {
            wakeWithinPause()
        }
        firstUnsealedChange = firstUnsealedChange ?? lastChange
    }

    /// For the background thread. While changes go on it keeps looking, which spares each the cost of waking it.
    func sleep(until due: Uptime?) {
        let soon = lastChange + Self.pause
        alarm = soon > .now ? min(due ?? soon, soon) : due
        lock.monitor.wait(for: wake, until: alarm)
        alarm = nil
    }

    private func wakeWithinPause() { if alarm.map({ $0 - .now > Self.pause }) ?? true { wake.wakeOne() } }

    /// A thread is about to copy data in, without the lock.
    func beginWrite() { writersAtWork += 1 }

    /// `ticket` is the data cache's, now that it has that data.
    func endWrite(upTo ticket: Int) {
        writersAtWork -= 1
        queue.dataTicket = max(queue.dataTicket, ticket)
        lock.monitor.wakeAll()
    }

    /// Has the background thread commit now.
    func hurry() {
        guard queue.hasUnsealedChanges else { return }
        firstUnsealedChange = .now + (.zero - Self.interval)
        wake.wakeOne()
    }

    /// As ``hurry()``. But if only a few clusters are to come back, doing it here is quicker than waking a thread.
    func releaseSoon() {
        guard queue.hasOnlyClustersToRelease,
            tree.changes.released.clusterCount * writer.layout.clusterSize <= Self.quickByteCount
        else { return hurry() }
        try? commit()  // A failure is kept in the queue.
    }

    func seal() throws(VolumeError) {
        let cache = tree.structures.cache
        for miss in cache.misses(in: CommitBuilder.ledgerToBeEdited(in: tree)) { lock.fetch(miss, into: cache) }
        firstUnsealedChange = nil
        do { try queue.seal() } catch {
            failIfDataIsLost()
            throw error
        }
    }

    /// A read may succeed next time, but file data that the device has refused is lost.
    private func failIfDataIsLost() {
        let ticket = queue.dataTicket
        try? store { () throws(VolumeError) in try writer.data.drain(upTo: ticket) }
    }

    func commit() throws(VolumeError) {
        try seal()
        try writeSealedCommits()
    }

    func sync() throws(VolumeError) {
        if isHeldBack { return try sendAhead() }
        if policy.syncSettles { return try settle(flushing: true) }
        try commit()
        try flushIfOwed()
    }

    func finishChange() throws(VolumeError) {
        try policy.changeSettles ? settle(flushing: false) : sync()
    }

    /// Lets the data that is finished through the gate, if there is one, without a commit. Throws if any data is lost.
    func sendAhead() throws(VolumeError) {
        if writer.data.hasFailed { failIfDataIsLost() }
        guard let gate = policy.gate else { return try queue.requireNoFailure() }
        try writeSealedCommits()
        let (ticket, places) = (queue.dataTicket, gate.places(of: tree.changes, areFinal: false))
        try store { () throws(VolumeError) in
            try writer.data.drain(upTo: ticket)
            try gate.send(places)
        }
    }

    /// Commits, and marks the volume clean.
    func settle(flushing: Bool) throws(VolumeError) {
        try commit()
        if tree.changes.touchesDisk || queue.isUnsettled { counter.prepareToStoreCount() }
        try queue.settle()
        try writeSealedCommits()
        if flushing { try flushIfOwed() }
    }

    func flushIfOwed() throws(VolumeError) {
        guard owesFlush else { return }
        let done = queue.doneCount
        // Commits that flush nothing say nothing of how long a flush takes.
        if policy.barriers.isEmpty { options.willWait() }
        try store(writer.device.flush)
        flushedCount = max(flushedCount, done)
    }

    /// Stops all writing for good. Returns the error for those whose changes that costs.
    @discardableResult
    func fail(_ error: VolumeError) -> VolumeError {
        guard queue.failure == nil else { return error.asLoss }
        queue.fail(error)
        for event in tracer.events { options.log("Before that: \(event.record(in: tree.nodes))") }
        return error.asLoss
    }

    /// Gives up the lock while `body` puts on the device what is lost if it fails.
    private func store(_ body: () throws(VolumeError) -> Void) throws(VolumeError) {
        do { try whileWriting(0, body) } catch { throw fail(error) }
    }

    /// As `whileDeviceWorks`, but nobody is told of a wait that will all but surely be quick.
    private func whileWriting(_ byteCount: Int, _ body: () throws(VolumeError) -> Void) throws(VolumeError) {
        if quickCount < Self.quickStreak || byteCount + writer.data.statistics.unwrittenBytes > Self.quickByteCount {
            options.willWait()
        }
        let start = Uptime.now
        defer { quickCount = .now - start < Self.quickWrite ? quickCount + 1 : 0 }
        try lock.monitor.withoutLock(body)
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
        // Before the first, mending or an earlier mount may have erased a note.
        let followsFlush = wasFlushed && queue.doneCount > 0
        var isFlushed = wasFlushed
        isWriting = true
        do throws(VolumeError) {
            try whileWriting(commit.byteCount + commit.released.clusterCount * writer.layout.clusterSize) {
                () throws(VolumeError) in
                try writer.write(commit, isFlushed: followsFlush) { phase throws(VolumeError) in
                    isFlushed = policy.barriers.contains(phase)
                    if isFlushed { try options.barrier(device, phase) }
                }
                for range in commit.released.lazy.map(writer.layout.range) {
                    if options.wipes { try device.writeZeros(range) }
                    // Only a hint to the device, which need not take it.
                    if options.discards { try? device.discard(range) }
                }
            }
            queue.finishFirst()
            if isFlushed { flushedCount = queue.doneCount }
        } catch {
            fail(error)
            let suspects = policy.keepsWrites ? writer.meter.failedWrites : []
            let count = lock.whileDeviceWorks {
                try? BadClusters.mark(among: suspects, on: device, layout: writer.layout)
            }
            if let count, count > 0 {
                options.log("Marked \(counted(count, "cluster")) as bad. The next mount goes around them.")
            }
        }
        isWriting = false
        // The background thread sleeps for good once all is settled, and has to learn that it no longer is.
        if wasFlushed || !owesFlush { wakeWithinPause() }
        lock.monitor.wakeAll()
    }
}

/// Work for the background thread. It runs with the lock held.
struct Chore {
    let due: Uptime
    let work: () throws(VolumeError) -> Void
}
