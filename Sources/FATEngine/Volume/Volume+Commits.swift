import FATSupport
import Glibc

/// When the background thread has to act.
struct CommitSchedule {
    enum Chore {
        case writeCommits, commit, settle, census
        case zeros(Node)
    }

    /// A commit follows the last change after this long,
    static let pause = Duration.milliseconds(100)
    /// or the first one after this long, if the changes go on.
    static let interval = Duration.seconds(1)
    /// The volume is marked clean this long after the last change.
    static let rest = Duration.milliseconds(800)

    let wake = Condition()
    var thread: SystemThread?
    var firstUnsealedChange: Uptime?
    var lastChange = Uptime.now
    /// Writes that are copying data. While one waits for a slow device, that is no pause.
    var writersAtWork = 0
    var isWritingCommit = false
    /// How many commits have been followed by a flush.
    var flushedCount = 0
    /// The free count that we wrote rests on the volume's own hint, and is to be verified when there is time.
    var owesCensus = false
}

// Getting commits onto the device. Except for `sync`, these are called with the lock held.
extension LiveVolume {
    /// Returns once all that has been done so far would survive a power cut.
    package func sync() throws(VolumeError) {
        try traced(.sync, .root) { () throws(VolumeError) in
            monitor.lock()
            defer { monitor.unlock() }
            try writeAllOwedZeros()
            try commit()
            try flushIfOwed()
        }
    }

    /// Has the background thread commit now, and does not wait for it.
    package func hurry() {
        monitor.withLock {
            guard tree.hasUnsealedChanges else { return }
            schedule.firstUnsealedChange = .now + (.zero - CommitSchedule.interval)
            schedule.wake.wakeOne()
        }
    }

    private var owesFlush: Bool { schedule.flushedCount < tree.commits.doneCount }

    var isSettled: Bool {
        !tree.hasUnsealedChanges && tree.commits.waiting.isEmpty && !tree.dirtyFlag.isUnsettled && !owesFlush
            && schedule.writersAtWork == 0 && tree.owingZeros.isEmpty
    }

    /// Runs an operation and then applies the write policy. One that fails may still have grown a folder.
    func committing<Value>(_ operation: () throws(VolumeError) -> Value) throws(VolumeError) -> Value {
        let result = Result(catching: operation)
        try didChange()
        return try result.get()
    }

    func didChange() throws(VolumeError) {
        tree.hasOwnChanges = false
        guard tree.commits.failure == nil, tree.hasUnsealedChanges || !tree.commits.waiting.isEmpty else { return }
        schedule.lastChange = .now
        if options.writePolicy == .immediate { return try settle(flushing: false) }
        if options.isSynchronous { return try commit() }
        if schedule.firstUnsealedChange == nil || !tree.commits.waiting.isEmpty && !schedule.isWritingCommit {
            schedule.firstUnsealedChange = schedule.firstUnsealedChange ?? schedule.lastChange
            schedule.wake.wakeOne()
        }
    }

    func commit() throws(VolumeError) {
        for miss in tree.structures.cache.misses(in: tree.ledgerToBeEdited) { fetch(miss) }
        schedule.firstUnsealedChange = nil
        do { try tree.seal() } catch { throw tree.commits.failure.map(Self.loss) ?? error }
        try writeSealedCommits()
    }

    /// Commits, and marks the volume clean.
    func settle(flushing: Bool) throws(VolumeError) {
        if options.writePolicy == .delayed { try commit() }
        if tree.changes.touchesDisk || tree.dirtyFlag.isUnsettled, let allocator = tree.allocator, !allocator.isCounted
        {
            if isCensusCheap { try? takeCensus() }
            schedule.owesCensus = !allocator.isCounted && layout.infoOffset != nil
        }
        do { try tree.settle() } catch { throw tree.commits.failure.map(Self.loss) ?? error }
        try writeSealedCommits()
        if flushing { try flushIfOwed() }
    }

    private func writeSealedCommits() throws(VolumeError) {
        let goal = tree.commits.sealedCount
        while true {
            if let failure = tree.commits.failure { throw Self.loss(failure) }
            guard tree.commits.doneCount < goal else { return }
            if schedule.isWritingCommit { waitForOthers() } else { writeOldestCommit() }
        }
    }

    private func writeOldestCommit() {
        let commit = tree.commits.waiting[0]
        let flushes = options.writePolicy == .delayed || options.isSynchronous
        if flushes { options.willWait() }
        let wasFlushed = !owesFlush
        let writer = CommitWriter(device: device, layout: layout, data: data, notebook: tree.notebook)
        schedule.isWritingCommit = true
        do throws(VolumeError) {
            try monitor.withoutLock { () throws(VolumeError) in
                try writer.write(commit) { phase throws(VolumeError) in
                    if flushes { try options.barrier(device, phase) }
                }
                // Only a hint to the device, which need not take it.
                if options.discards { for run in commit.released { try? device.discard(layout.range(of: run)) } }
            }
            tree.finishCommit()
            if flushes { schedule.flushedCount = tree.commits.doneCount }
        } catch {
            fail(error)
            let count = monitor.withoutLock {
                (try? BadClusters.mark(among: device.failedWrites, on: device, layout: layout)) ?? 0
            }
            if count > 0 {
                options.log("Marked \(counted(count, "cluster")) as bad. Mount the volume again to go on without.")
            }
        }
        schedule.isWritingCommit = false
        // The background thread sleeps for good once all is settled, and has to learn that it no longer is.
        if wasFlushed || !owesFlush { schedule.wake.wakeOne() }
        monitor.wakeAll()
    }

    private func flushIfOwed() throws(VolumeError) {
        guard owesFlush else { return }
        let done = tree.commits.doneCount
        options.willWait()
        do throws(VolumeError) {
            try monitor.withoutLock { () throws(VolumeError) in try device.flush() }
            schedule.flushedCount = max(schedule.flushedCount, done)
        } catch {
            fail(error)
            throw Self.loss(error)
        }
    }

    func fail(_ error: VolumeError) {
        tree.fail(error)
        for record in recentOperations() { options.log("Before that: \(record)") }
    }

    // MARK: The background thread

    func commitInBackground() {
        monitor.lock()
        defer { monitor.unlock() }
        while !isClosed, tree.commits.failure == nil {
            guard let (due, chore) = nextChore() else {
                schedule.firstUnsealedChange = nil
                monitor.wait(for: schedule.wake)
                continue
            }
            guard Uptime.now >= due else {
                monitor.wait(for: schedule.wake, until: due)
                continue
            }
            // A write error is kept in the tree, from where it reaches the next caller. A read error may pass.
            do { try perform(chore) } catch {
                let retry = Uptime.now + CommitSchedule.interval
                while !isClosed, tree.commits.failure == nil, Uptime.now < retry {
                    monitor.wait(for: schedule.wake, until: retry)
                }
            }
        }
    }

    private func nextChore() -> (due: Uptime, chore: CommitSchedule.Chore)? {
        let now = Uptime.now
        let quietSince = schedule.writersAtWork > 0 ? now : schedule.lastChange
        var next: (due: Uptime, chore: CommitSchedule.Chore)?
        if !tree.commits.waiting.isEmpty {
            return (now, .writeCommits)
        } else if tree.hasUnsealedChanges {
            let latest = (schedule.firstUnsealedChange ?? now) + CommitSchedule.interval
            next = (min(quietSince + CommitSchedule.pause, latest), .commit)
        } else if tree.dirtyFlag.isUnsettled || owesFlush {
            schedule.firstUnsealedChange = nil
            next = (quietSince + CommitSchedule.rest, .settle)
        } else if schedule.owesCensus {
            next = (now, .census)
        }
        // Zeros can take minutes, so they go in pieces, and a commit that is due comes between.
        for node in tree.owingZeros.values {
            guard let due = node.content?.zerosDue, next.map({ $0.due > max(due, now) }) ?? true else { continue }
            next = (due, .zeros(node))
        }
        return next
    }

    private func perform(_ chore: CommitSchedule.Chore) throws(VolumeError) {
        switch chore {
        case .writeCommits: try writeSealedCommits()
        case .commit: try commit()
        case .zeros(let node): try writeSomeZeros(of: node)
        case .settle: try settle(flushing: true)
        case .census: continueCensus()
        }
    }
}
