import CFuse
import Engine
import Storage
import Synchronization

/// Tells the kernel when something that it has cached was changed under another spelling.
final class KernelCache: @unchecked Sendable {
    private struct StaleName {
        let parent: fuse_ino_t
        let name: FileName
        let node: NodeID
    }

    /// A call that found a node by its stale name may still be on its way to us after the name has been dropped.
    private static let grace = Duration.seconds(1)

    private let session: OpaquePointer
    private let monitor = Monitor()
    private var queue: [StaleName] = []
    private var thread: SystemThread?
    /// Nodes that the kernel can still reach by a name that they no longer have.
    private var suspects: Set<NodeID> = []
    private let hasSuspects = Atomic(false)

    init(session: OpaquePointer) { self.session = session }

    func dropAttributes(of node: NodeID) { fuse_lowlevel_notify_inval_inode(session, node.rawValue, -1, 0) }

    /// This waits for the file's pages, so another thread must be serving requests. A count of nil means all the rest.
    func dropPages(of node: NodeID, from offset: Int, count: Int?) {
        fuse_lowlevel_notify_inval_inode(session, node.rawValue, offset, count ?? 0)
    }

    /// The kernel takes a name back only once the request that changed it is over, so another thread has to ask.
    /// Until then, any use of the node has to fetch its attributes, and can be turned away: see ``isSuspect(_:)``.
    func dropName(_ name: FileName, in parent: fuse_ino_t, of node: NodeID) {
        monitor.withLock {
            queue.append(StaleName(parent: parent, name: name, node: node))
            suspects.insert(node)
            hasSuspects.store(true, ordering: .relaxed)
            if thread == nil { thread = try? SystemThread(name: "invalidate") { self.dropNames() } }
            monitor.wakeAll()
        }
        dropAttributes(of: node)
    }

    func clearSuspicion(of node: NodeID) {
        if hasSuspects.load(ordering: .relaxed) { monitor.withLock { _ = suspects.remove(node) } }
    }

    /// True if the node may have been reached by a stale name. `ESTALE` then makes the kernel look again.
    func isSuspect(_ node: NodeID) -> Bool {
        hasSuspects.load(ordering: .relaxed) && monitor.withLock { suspects.contains(node) }
    }

    /// The kernel has a true name for the node. That ends the suspicion, unless it may still have a stale one too.
    func noteLookup(of node: NodeID) {
        guard hasSuspects.load(ordering: .relaxed) else { return }
        monitor.withLock { if !queue.contains(where: { $0.node == node }) { suspects.remove(node) } }
    }

    /// The wait has a limit, since the request that waits may hold a lock that the kernel needs for this.
    func awaitDroppedNames() {
        let due = Uptime.now + Self.grace
        monitor.withLock { while !queue.isEmpty, Uptime.now < due { monitor.wait(until: due) } }
    }

    private func dropNames() {
        monitor.lock()
        while true {
            let due = Uptime.now + Self.grace
            while queue.isEmpty, Uptime.now < due { monitor.wait(until: due) }
            if queue.isEmpty {
                suspects = []
                hasSuspects.store(false, ordering: .relaxed)
            }
            while queue.isEmpty { monitor.wait() }
            let stale = queue[0]
            monitor.withoutLock {
                stale.name.withCString { _ = fuse_lowlevel_notify_inval_entry(session, stale.parent, $0, $1) }
            }
            queue.removeFirst()
            monitor.wakeAll()
        }
    }
}
