import FATFormat
import FATSupport

/// Runs operations on the tree under the lock, and again after each wait, until they get by without one.
///
/// What takes an operation is inlined, so that its names and its result are not copied from one wrapper to the next.
final class OperationRunner: @unchecked Sendable {
    /// After this many misses an operation reads under the lock, as the cache may be too small for it.
    private static let missLimit = 24
    /// The kernel tells of a close after the program has gone on, so a removed file's space may be this late.
    private static let closeDelay = Duration.milliseconds(100)

    let tree: Tree
    let committer: Committer
    let lock: VolumeLock
    private let tracer: Tracer
    private let cache: SectorCache
    private let stopsAtDamage: Bool
    private let standingRefusal: VolumeError?

    /// `refusal` is set if the volume is read-only from the start.
    init(
        _ tree: Tree, committer: Committer, lock: VolumeLock, tracer: Tracer, stopsAtDamage: Bool, refusal: VolumeError?
    ) {
        (self.tree, self.committer, self.lock, self.tracer) = (tree, committer, lock, tracer)
        (cache, self.stopsAtDamage, standingRefusal) = (tree.structures.cache, stopsAtDamage, refusal)
    }

    /// Why no change is accepted.
    var refusal: VolumeError? {
        if let failure = committer.queue.failure {
            return VolumeError(kind: .readOnly, "the volume is read-only: \(failure.context)")
        }
        guard stopsAtDamage, let damage = tree.damage.first else { return standingRefusal }
        return VolumeError(kind: .readOnly, "the volume is read-only: \(damage.context)").advising(.copyOffAndRepair)
    }

    func requireNoRefusal() throws(Halt) { if let refusal { throw .failure(refusal) } }

    /// Also waits until the device is not too far behind.
    func requireWritable() throws(Halt) {
        try requireNoRefusal()
        if try committer.queue.isBacklogged() { throw .wait(.commit) }
    }

    /// Runs an operation that changes nothing.
    @inline(__always)
    func reading<Value>(_ operation: () throws(Halt) -> Value) throws(VolumeError) -> Value {
        lock.monitor.lock()
        defer { lock.monitor.unlock() }
        defer { if tree.changes.isUnasked { try? committer.didChange() } }
        return try attempting(operation)
    }

    /// Runs an operation that changes the tree, and sees to its commit. One that fails may still have grown a folder.
    @inline(__always)
    func changing<Value>(_ operation: () throws(Halt) -> Value) throws(VolumeError) -> Value {
        lock.monitor.lock()
        defer { lock.monitor.unlock() }
        let value: Value
        do throws(VolumeError) {
            value = try attempting { () throws(Halt) in
                try requireWritable()
                return try operation()
            }
        } catch {
            try committer.didChange()
            throw error
        }
        try committer.didChange()
        return value
    }

    /// The same for an operation that nothing may join in its commit. That is sealed before the lock is given up.
    func changingAlone<Value>(_ operation: () throws(Halt) -> Value) throws(VolumeError) -> Value {
        try changing { () throws(Halt) in
            let value = try operation()
            do throws(VolumeError) {
                try cache.withMisses(.read) { () throws(VolumeError) in try committer.queue.seal() }
            } catch {
                // It cannot be left for a later try.
                throw .failure(committer.fail(error))
            }
            return value
        }
    }

    /// For a caller that holds the lock. It is given up only between two attempts.
    @inline(__always)
    func attempting<Value>(_ operation: () throws(Halt) -> Value) throws(VolumeError) -> Value {
        var (misses, patience): (Int, Uptime?) = (0, nil)
        while true {
            guard !lock.isClosed else { throw VolumeError(kind: .notOpen, "the volume has been closed") }
            tree.folders.trim()
            do { return try cache.withMisses(misses < Self.missLimit ? .halt : .read, operation) } catch {
                try outlast(error, misses: &misses, patience: &patience)
            }
        }
    }

    /// Returns once another attempt is worth it.
    private func outlast(_ halt: Halt, misses: inout Int, patience: inout Uptime?) throws(VolumeError) {
        switch halt {
        case .wait(.sectors(let miss)): misses = lock.fetch(miss, into: cache) ? misses + 1 : Self.missLimit
        case .wait(.seal): try committer.seal()
        case .wait(.otherThread): lock.waitForOthers()
        case .wait(.commit):
            if committer.queue.hasUnsealedChanges || !committer.queue.waiting.isEmpty { return try committer.commit() }
            // With nothing to commit, it is a discard that holds the space.
            try committer.queue.requireNoFailure()
            lock.waitForOthers()
        case .failure(let failure):
            guard failure.kind == .noSpace, tree.clusters.hasRemovedOpenFiles else { throw failure }
            patience = patience ?? .now + Self.closeDelay
            guard let patience, .now < patience else { throw failure }
            lock.waitForOthers(until: patience)
        }
    }

    /// Times `body`, which is called without the lock, for the tracer.
    @inline(__always)
    func traced<Value>(
        _ operation: Tracer.Operation, _ node: NodeID, _ name: @autoclosure () -> FileName? = nil,
        code: (Value) -> Int32 = { _ in 0 }, _ body: () throws(VolumeError) -> Value
    ) throws(VolumeError) -> Value {
        let start = Uptime.now
        var errno: Int32 = 0
        defer {
            let call = Tracer.Call(operation: operation, node: node, duration: .now - start, errno: errno)
            if tracer.note(call, name: name) { tell(Tracer.Event(call: call, name: name())) }
        }
        do {
            let value = try body()
            errno = code(value)
            return value
        } catch {
            errno = error.errno
            throw error
        }
    }

    private func tell(_ event: Tracer.Event) { tracer.tell(lock.monitor.withLock { event.record(in: tree.nodes) }) }

    @inline(__always)
    func reading<Value>(
        as kind: Tracer.Operation, _ node: NodeID, _ operation: () throws(Halt) -> Value
    ) throws(VolumeError) -> Value {
        try traced(kind, node) { () throws(VolumeError) in try reading(operation) }
    }

    @inline(__always)
    func changing<Value>(
        as kind: Tracer.Operation, _ node: NodeID, _ name: @autoclosure () -> FileName? = nil,
        _ operation: () throws(Halt) -> Value
    ) throws(VolumeError) -> Value {
        try traced(kind, node, name()) { () throws(VolumeError) in try changing(operation) }
    }
}
