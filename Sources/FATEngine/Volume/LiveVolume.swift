import FATDisk
import FATFormat
import FATSupport

/// A volume in use. Every method may be called from any thread, and blocks until it is done.
///
/// An id that ``lookup(_:in:)`` or ``create(_:in:attributes:)`` returns is held, and stays valid until it is given
/// to ``forget(_:count:)``. The root needs no holding.
package final class LiveVolume: @unchecked Sendable {
    package let layout: Layout
    /// Why the volume is read-only although writing was asked for.
    package let readOnlyReason: VolumeError?
    /// The volume was marked dirty when it was opened.
    package let wasDirty: Bool
    /// Nil for an ordinary stick. Only its ``CommitPolicy`` counts in here.
    package let board: Board?
    package let tracer = Tracer()

    let options: VolumeOptions
    let device: MeteredDevice
    let lock: VolumeLock
    let runner: OperationRunner
    // The lock guards these.
    let tree: Tree
    let counter: SpaceCounter
    let committer: Committer
    let files: FileTable
    private var threads: [SystemThread] = []

    /// Takes over structures that need no more mending. `device` is the real one, on which file data lies.
    package init(
        _ structures: Structures, on device: MeteredDevice, notebook: Notebook, options requested: VolumeOptions,
        policy: CommitPolicy, board: Board?, obstacle: VolumeError?, wasDirty: Bool
    ) {
        var options = requested
        options.isReadOnly = requested.isReadOnly || obstacle != nil
        if !policy.keepsWrites || options.discards || options.wipes { options.sparesDeleted = false }
        (self.options, self.device, self.wasDirty, layout) = (options, device, wasDirty, structures.layout)
        (readOnlyReason, self.board) = (requested.isReadOnly ? nil : obstacle, board)

        let state = (try? structures.header.state()) ?? .unknown
        let data = DataCache(
            device: policy.gate?.intake ?? device, byteLimit: options.cacheSize / 2, willWait: options.willWait,
            landmarks: { [layout] in layout.likelyWitnesses(in: $0) })
        options.card?.whenResuming { [weak data] in data?.forgetWhatWasRead() }
        lock = VolumeLock(willWait: options.willWait)
        tree = Tree(structures, options: options, isClean: state == .clean)
        counter = SpaceCounter(tree, lock: lock, policy: policy)
        committer = Committer(
            CommitQueue(tree, notebook: notebook, policy: policy, state: state, cacheSize: options.cacheSize),
            of: tree,
            writer: CommitWriter(
                meter: device, gate: policy.gate,
                device: policy.gate?.device ?? options.card?.sums.watching(device) ?? device, layout: layout,
                data: data,
                notebook: notebook),
            counter: counter, lock: lock, tracer: tracer, options: options)
        runner = OperationRunner(
            tree, committer: committer, lock: lock, tracer: tracer, stopsAtDamage: options.stopsAtDamage,
            refusal: options.isReadOnly
                ? readOnlyReason ?? VolumeError(kind: .readOnly, "the volume is read-only") : nil)
        files = FileTable(runner, data: data, options: options)
    }

    /// Starts the threads that commit, write behind and read ahead. Without them, changes wait for ``sync()``.
    /// They keep the volume alive until ``close()``.
    package func startBackgroundWork() throws(VolumeError) {
        try files.data.startPumps()
        if options.card != nil { try start("sums") { self.completeSums() } }
        guard !options.isReadOnly, options.commitsByTheClock else { return }
        try start("commit") { self.lock.monitor.withLock(self.doChores) }
    }

    private func start(_ name: String, _ work: @escaping @Sendable () -> Void) throws(VolumeError) {
        let thread = try SystemThread(name: name, work)
        lock.monitor.withLock { threads.append(thread) }
    }

    /// Returns once all that has been done so far would survive a power cut.
    ///
    /// While a file is open for writing, a board that takes firmware gets only the sectors that are finished.
    package func sync() throws(VolumeError) {
        try runner.traced(.sync, .root) { () throws(VolumeError) in
            lock.monitor.lock()
            defer { lock.monitor.unlock() }
            try files.writeAllOwedZeros()
            try committer.sync()
        }
    }

    /// Makes all file data durable, even that of files with no name, and has the next read of any ask the device.
    package func forgetData() throws(VolumeError) {
        try files.data.empty()
        guard !options.isReadOnly else { return }
        do { try device.flush() } catch { throw lock.monitor.withLock { committer.fail(error) } }
    }

    /// For a program that closes a descriptor, and will not hear of what happens later: throws if its data is lost.
    ///
    /// A board that takes firmware is sent the finished sectors first. The file may still have other descriptors.
    package func confirmWrites() throws(VolumeError) { try lock.monitor.withLock(committer.sendAhead) }

    /// For a mount whose end nobody waits for: returns once all that has been done so far needs us no longer.
    package func finishChange() throws(VolumeError) {
        lock.monitor.lock()
        defer { lock.monitor.unlock() }
        try files.writeAllOwedZeros()
        try committer.finishChange()
        try wipeResidue()
    }

    /// All that has been done so far is durable once `done` has reached what is `due` now.
    package var commitNumbers: (due: Int, done: Int) {
        lock.monitor.withLock {
            (committer.queue.sealedCount + (committer.queue.hasUnsealedChanges ? 1 : 0), committer.queue.doneCount)
        }
    }

    /// The paths whose latest changes were accepted, and did not reach a device that has failed.
    package var lostFiles: [String] { lock.monitor.withLock { committer.queue.lostFiles } }

    /// Has the background thread commit now, and does not wait for it.
    package func hurry() { lock.monitor.withLock(committer.hurry) }

    /// Puts everything on the device and marks the volume clean. Throws if anything was lost, now or earlier.
    package func close() throws(VolumeError) {
        defer { files.data.stopPumps() }
        lock.monitor.lock()
        defer { lock.monitor.unlock() }
        let zeros = Result(catching: files.writeAllOwedZeros)
        lock.isClosed = true
        while committer.writersAtWork > 0 { lock.monitor.wait() }
        committer.wake.wakeOne()
        lock.monitor.wakeAll()
        while let thread = threads.popLast() { lock.monitor.withoutLock(thread.join) }
        if options.wipes { tree.clusters.forgetAllRemoved() }
        // There is no later try, so now even a read error loses changes.
        do { try committer.settle(flushing: true) } catch { throw committer.fail(error) }
        try wipeResidue()
        if tree.residue != nil, device.bytesWritten > 0 { try device.flush() }
        try zeros.get()
    }

    /// Does nothing while changes are under way.
    private func wipeResidue() throws(VolumeError) {
        guard let residue = tree.residue, !residue.isEmpty else { return }
        if !options.trustsHost { try committer.flushIfOwed() }
        let queue = committer.queue
        guard !queue.hasUnsealedChanges, queue.waiting.isEmpty, !queue.isUnsettled else { return }
        do { try residue.wipe(through: tree.structures) } catch { throw committer.fail(error) }
    }

    package var fileRules: FileRules {
        lock.monitor.withLock {
            FileRules(
                upcase: tree.records.upcase, largestFile: layout.largestFile, mapping: options.mapping,
                hasShortNames: layout.hasShortNames)
        }
    }

    package var isSynchronous: Bool { options.isSynchronous }
    package var isReadOnly: Bool { lock.monitor.withLock { runner.refusal != nil } }

    package var activity: VolumeActivity {
        let cache = files.data.statistics
        return lock.monitor.withLock {
            let pendingRecords = (tree.changes.nodes.count + tree.changes.folders.count) * 4 * slotSize
            let gate = committer.policy.gate
            let held = committer.isSettled ? 0 : gate?.heldByteCount ?? 0
            return VolumeActivity(
                unwrittenBytes: cache.unwrittenBytes + held + committer.queue.byteCount + pendingRecords,
                cachedBytes: cache.cachedBytes + tree.structures.cache.byteCount, bytesRead: device.bytesRead,
                bytesWritten: device.bytesWritten, isSettled: committer.isSettled && files.nextStep() == nil,
                isReadOnly: runner.refusal != nil, failure: committer.queue.failure?.context, board: board,
                hasBoardLeft: board.map { _ in gate?.hasLeft == true })
        }
    }

    // MARK: The background thread

    private func doChores() {
        var notBefore = Uptime.now
        while !lock.isClosed, committer.queue.failure == nil {
            let chore = nextChore()
            guard let chore, .now >= max(chore.due, notBefore) else {
                committer.sleep(until: chore.map { max($0.due, notBefore) })
                continue
            }
            // A write error is kept in the queue, from where it reaches the next caller. A read error may pass.
            do { try chore.work() } catch { notBefore = .now + Committer.interval }
        }
    }

    /// Zeros can take minutes, so they go in pieces, and a commit that is due comes between.
    private func nextChore() -> Chore? {
        var next = committer.nextStep()
        if next == nil, tree.residue?.isEmpty == false, committer.isSettled {
            next = Chore(due: .now, work: wipeResidue)
        }
        if next == nil, counter.owesCensus {
            next = Chore(due: .now) { [self] () throws(VolumeError) in
                if counter.continueCensus() { try committer.queue.settle(force: true) }
            }
        }
        guard let zeros = files.nextStep(), next.map({ $0.due > max(zeros.due, .now) }) ?? true else { return next }
        return zeros
    }
}
