import FATDisk
import FATSupport
import Glibc

/// A FAT or exFAT volume in use. Every method may be called from any thread, and blocks until it is done.
///
/// One lock guards the ``Tree``. It is not held while the device works: file data moves outside it, commits are
/// written from snapshots, and an operation that misses the cache lets go, fetches, and starts over.
///
/// An id that ``lookup(_:in:)`` or ``create(_:in:attributes:)`` returns is held, and stays valid until it is given
/// to ``forget(_:count:)``. The root needs no holding.
package final class LiveVolume: @unchecked Sendable {
    /// After this many misses an operation waits under the lock, as the cache may be too small for it.
    private static let missLimit = 24
    /// The kernel tells of a close after the program has gone on, so a removed file's space may be this late.
    private static let closeDelay = Duration.milliseconds(100)

    package let layout: Layout
    /// Why the volume is read-only although writing was asked for.
    package let readOnlyReason: String?
    /// The volume was marked dirty when it was opened.
    package let wasDirty: Bool
    package let tracer = Tracer()
    let options: VolumeOptions
    let device: MeteredDevice
    let data: DataCache
    let monitor = Monitor()

    // The monitor guards these.
    let tree: Tree
    var schedule = CommitSchedule()
    var isClosed = false

    /// Opens a volume, and mends what an interrupted commit left. Opening a clean volume writes nothing.
    package init(device: any BlockDevice, options: VolumeOptions = VolumeOptions()) throws(VolumeError) {
        let opening = try VolumeOpening(device: device, options: options)
        self.options = opening.options
        self.device = opening.device
        layout = opening.tree.layout
        tree = opening.tree
        readOnlyReason = opening.readOnlyReason
        wasDirty = opening.wasDirty
        data = DataCache(device: opening.device, byteLimit: options.cacheSize / 2, willWait: options.willWait)
    }

    /// Starts the threads that commit, write behind and read ahead. Without them, changes wait for ``sync()``.
    /// They keep the volume alive until ``close()``.
    package func startBackgroundWork() throws(VolumeError) {
        try data.startPumps()
        guard !options.isReadOnly else { return }
        let thread = try SystemThread(name: "commit") { self.commitInBackground() }
        monitor.withLock { schedule.thread = thread }
    }

    /// Puts everything on the device and marks the volume clean. Throws if anything was lost, now or earlier.
    package func close() throws(VolumeError) {
        defer { data.stopPumps() }
        let zeros = Result { () throws(VolumeError) in
            try monitor.withLock { () throws(VolumeError) in try writeAllOwedZeros() }
        }
        let thread = monitor.withLock {
            isClosed = true
            while schedule.writersAtWork > 0 { monitor.wait() }
            schedule.wake.wakeOne()
            return schedule.thread.take()
        }
        thread?.join()
        try monitor.withLock { () throws(VolumeError) in
            do throws(VolumeError) { try settle(flushing: true) } catch {
                // There is no later try, so now even a read error loses changes.
                if tree.commits.failure == nil { fail(error) }
                throw Self.loss(error)
            }
        }
        try zeros.get()
    }

    package var isReadOnly: Bool { monitor.withLock { refusal != nil } }

    package var activity: VolumeActivity {
        let cache = data.statistics
        return monitor.withLock {
            let pendingRecords = (tree.changes.nodes.count + tree.changes.folders.count) * 4 * slotSize
            return VolumeActivity(
                unwrittenBytes: cache.unwrittenBytes + tree.commits.byteCount + pendingRecords,
                cachedBytes: cache.cachedBytes + tree.structures.cache.byteCount, bytesRead: device.bytesRead,
                bytesWritten: device.bytesWritten, isSettled: isSettled, isReadOnly: refusal != nil,
                failure: tree.commits.failure?.context)
        }
    }

    /// Throws if the device has failed, so that changes which were accepted are lost.
    package func requireNoFailure() throws(VolumeError) {
        if let failure = monitor.withLock({ tree.commits.failure }) { throw Self.loss(failure) }
    }

    static func loss(_ failure: VolumeError) -> VolumeError {
        VolumeError(failure.errno == ENOSPC ? ENOSPC : EIO, failure.context, remedy: "The latest changes are lost.")
    }

    // MARK: Running operations

    private var refusal: VolumeError? {
        if let failure = tree.commits.failure {
            return VolumeError(EROFS, "the volume is read-only: \(failure.context)")
        }
        if options.stopsAtDamage, let damage = tree.dirtyFlag.damage {
            return VolumeError(EROFS, "the volume is read-only: \(damage.context)", remedy: damage.remedy)
        }
        return options.isReadOnly ? VolumeError(EROFS, readOnlyReason ?? "the volume is read-only") : nil
    }

    /// Runs an operation that changes nothing.
    func reading<Value>(_ operation: () throws(VolumeError) -> Value) throws(VolumeError) -> Value {
        monitor.lock()
        defer { monitor.unlock() }
        defer { if tree.hasOwnChanges { try? didChange() } }
        return try attempting(operation)
    }

    /// Runs an operation that changes the tree, and sees to its commit.
    func changing<Value>(_ operation: () throws(VolumeError) -> Value) throws(VolumeError) -> Value {
        monitor.lock()
        defer { monitor.unlock() }
        return try committing { () throws(VolumeError) in
            try attempting { () throws(VolumeError) in
                try requireWritable()
                return try operation()
            }
        }
    }

    func requireWritable() throws(VolumeError) {
        if let refusal { throw refusal }
        if tree.isBacklogged { throw Tree.awaitsCommit }
    }

    /// Runs an operation under the lock, which the caller holds, until it gets by without waiting.
    func attempting<Value>(_ operation: () throws(VolumeError) -> Value) throws(VolumeError) -> Value {
        let cache = tree.structures.cache
        var misses = 0
        var patience: Uptime?
        while true {
            guard !isClosed else { throw VolumeError(EBADF, "the volume has been closed") }
            for folder in tree.folders.trim() { tree.dropIfUnused(folder) }
            cache.defersMisses = misses < Self.missLimit
            do {
                defer { cache.defersMisses = false }
                return try operation()
            } catch {
                if error == Tree.awaitsCommit {
                    try commit()
                    if tree.trimmingCount > 0 { waitForOthers() }
                } else if error == SectorCache.wouldWait, let miss = cache.miss {
                    misses = fetch(miss) ? misses + 1 : Self.missLimit
                } else if error == Tree.full, !tree.lingering.isEmpty {
                    patience = patience ?? .now + Self.closeDelay
                    guard let patience, .now < patience else { throw error }
                    options.willWait()
                    monitor.wait(until: patience)
                } else {
                    throw error
                }
            }
        }
    }

    /// Reads into the sector cache without the lock, which the caller holds. False if the device refuses.
    @discardableResult
    func fetch(_ miss: SectorCache.Miss) -> Bool {
        let cache = tree.structures.cache
        options.willWait()
        guard let bytes = monitor.withoutLock({ try? cache.device.bytes(in: miss.range) }) else { return false }
        cache.fill(miss, with: bytes)
        return true
    }

    /// Waits under the lock for another thread's operation, from within one of our own.
    func waitForOthers() {
        let deferred = tree.structures.cache.defersMisses
        tree.structures.cache.defersMisses = false
        options.willWait()
        monitor.wait()
        tree.structures.cache.defersMisses = deferred
    }
}
