import CFATFuse
import FATEngine
import FATSupport

/// Tells the kernel when something that it has cached was changed behind its back. No drop waits for it.
final class KernelCache: @unchecked Sendable {
    private var session: OpaquePointer?
    /// Apart, since dropping a name needs a lock that a request may hold until pages have been dropped.
    private let (pageErrands, nameErrands) = (Errands(), Errands())
    private let awaitingDrop = Locked<Set<NodeID>>([])

    func start(on session: OpaquePointer?) throws(VolumeError) {
        self.session = session
        try pageErrands.start(threads: 3, named: "drop-pages")
        try nameErrands.start(threads: 1, named: "drop-names")
    }

    /// Call this while requests are still served. A process cannot end while one of its threads waits in the kernel.
    func stop() {
        nameErrands.stop()
        pageErrands.stop()
    }

    func dropAttributes(of node: NodeID) { fuse_lowlevel_notify_inval_inode(session, node.rawValue, -1, 0) }

    /// Puts the whole of a file into its pages. This waits for any of them that is locked.
    func store(_ content: UnsafeRawBufferPointer, in node: NodeID) {
        var vector = fuse_bufvec()
        (vector.count, vector.buf.size, vector.buf.mem) = (
            1, content.count, UnsafeMutableRawPointer(mutating: content.baseAddress)
        )
        fuse_lowlevel_notify_store(session, node.rawValue, 0, &vector, fuse_buf_copy_flags(0))
    }

    /// The kernel first finishes reading those pages, and writes back the dirty ones. A nil count means all the rest.
    func dropPages(of node: NodeID, from offset: Int, count: Int?, then finish: @escaping @Sendable () -> Void) {
        pageErrands.add {
            fuse_lowlevel_notify_inval_inode(self.session, node.rawValue, offset, count ?? 0)
            finish()
        }
    }

    /// For when no caller is kept waiting, so that nothing else limits how many of these pile up.
    func dropAllPages(of node: NodeID) {
        guard awaitingDrop.withLock({ $0.insert(node).inserted }) else { return }
        pageErrands.add {
            self.awaitingDrop.withLock { _ = $0.remove(node) }
            fuse_lowlevel_notify_inval_inode(self.session, node.rawValue, 0, 0)
        }
    }

    /// The kernel takes a name back only once no request has its folder locked.
    func dropName(at place: Place, then finish: @escaping @Sendable () -> Void) {
        nameErrands.add {
            place.name.withCString { _ = fuse_lowlevel_notify_inval_entry(self.session, place.parent, $0, $1) }
            finish()
        }
    }
}
