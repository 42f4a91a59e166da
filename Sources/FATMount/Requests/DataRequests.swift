import CFATFuse
import FATEngine
import FATSupport
import Glibc

/// Requests that read or change a file's data.
final class DataRequests: @unchecked Sendable {
    private static let largestOffer = 128 * kibibyte
    private static let allocateKeepSize: Int32 = 1

    /// Set when the kernel has given its version, before any other request.
    var mayOfferContent = false
    private let volume: LiveVolume
    private let view: KernelView
    private let durability: Durability
    private let loop: RequestLoop
    private let overtaken: OvertakenBytes

    init(view: KernelView, durability: Durability, loop: RequestLoop) {
        (volume, self.view, self.durability, self.loop) = (durability.volume, view, durability, loop)
        overtaken = OvertakenBytes(willWait: loop.willWait)
    }

    func read(_ request: Request, _ inode: fuse_ino_t, count: Int, at offset: Int) throws(VolumeError) {
        try volume.file(view.node(inode)).lend(count, at: offset) { pieces in
            let vectors = pieces.map {
                iovec(iov_base: UnsafeMutableRawPointer(mutating: $0.baseAddress), iov_len: $0.count)
            }
            fuse_reply_iov(request.pointer, vectors, Int32(vectors.count))
        }
    }

    /// Gives the kernel a small file along with its first opening. That spares it a read, and the `getattr` which
    /// follows because a read makes it distrust the access time.
    ///
    /// Storing waits for each page's lock. Nobody has one while this is the file's only handle and our only request,
    /// and then nobody can change the file either.
    func offerContent(of file: LiveFile) {
        guard mayOfferContent, let size = file.sizeIfNewToReaders(), (1...Self.largestOffer).contains(size),
            loop.isAlone
        else { return }
        try? file.lend(size, at: 0) { pieces in
            guard loop.isAlone, pieces.count == 1, pieces[0].count == size else { return }
            view.cache.store(pieces[0], in: file.id)
        }
    }

    func write(
        _ request: Request, _ inode: fuse_ino_t, _ bytes: UnsafeRawBufferPointer, at offset: Int, _ file: fuse_file_info
    ) throws(VolumeError) {
        let node = view.node(inode)
        guard file.writepage == 0 else { return try writeBack(request, node, bytes, at: offset) }
        let isDirect = Handle(rawValue: file.fh).contains(.direct)
        // A handle on an alias may have moved the end since the kernel last heard.
        let appends = file.flags & O_APPEND != 0 && view.openFiles.hasServedAlias
        // Only after a write through its cache does the kernel send an fsync. O_SYNC includes this flag, and the
        // kernel also sets it for RWF_DSYNC and RWF_SYNC.
        let needsSync = isDirect && file.flags & O_DSYNC != 0
        var overtakesPages: Bool { Spellings.isAlias(inode) || isDirect && view.openFiles.mayHavePages(node) }
        var isAnswered = false
        let change = Result { () throws(VolumeError) in
            try overtaken.inTurn(at: node) { () throws(VolumeError) in
                let start = appends ? try volume.status(of: node).size : offset
                let count = try volume.file(node).write(bytes, at: appends ? nil : offset) { count in
                    // The program can get on while we copy, as long as its next request waits for us.
                    isAnswered = start == offset && !needsSync && !overtakesPages && loop.keepLead()
                    if isAnswered { fuse_reply_write(request.pointer, count) }
                }
                let (written, overtakes) = (Range(start: start, count: count), !isAnswered && overtakesPages)
                if overtakes { overtaken.add(written, of: node) }
                return (written, overtakes ? written : nil)
            }
        }
        guard !isAnswered else { return }
        let (written, stale) = try change.get()
        answer(request, onceDropped: stale, of: node) { () throws(VolumeError) in
            if needsSync { try volume.sync() }
            return { fuse_reply_write(request.pointer, written.count) }
        }
        // The kernel has cached the bytes where it thought that the end was, and held those pages until now.
        if !isDirect, written.lowerBound != offset { view.cache.dropAllPages(of: node) }
    }

    /// Stores pages that were changed through a mapping.
    private func writeBack(_ request: Request, _ node: NodeID, _ bytes: UnsafeRawBufferPointer, at offset: Int)
        throws(VolumeError)
    {
        try overtaken.inTurn(at: node) { () throws(VolumeError) in
            for part in overtaken.remainder(of: Range(start: offset, count: bytes.count), in: node) {
                let source = bytes.part(from: part.lowerBound - offset, count: part.count)
                // The kernel would take a short write for a whole one.
                guard try volume.file(node).write(source, at: part.lowerBound) == part.count else {
                    throw VolumeError(ENOSPC)
                }
            }
        }
        // A mapping may outlive its descriptor.
        if !view.openFiles.awaitsFlush(node) { try durability.finishChange() }
        fuse_reply_write(request.pointer, bytes.count)
    }

    func allocate(_ request: Request, _ inode: fuse_ino_t, mode: Int32, upTo end: Int, _ file: fuse_file_info)
        throws(VolumeError)
    {
        guard mode & ~Self.allocateKeepSize == 0 else { throw VolumeError(EOPNOTSUPP) }
        try volume.file(view.node(inode)).allocate(upTo: end, keepingSize: mode != 0)
        view.didChangeAttributes(of: inode)
        if Handle(rawValue: file.fh).contains(.synchronous) { try volume.sync() }
        request.succeed()
    }

    /// Resizes an open file. Returns what must be dropped from the kernel's pages, if it does not see to that itself.
    func resize(_ inode: fuse_ino_t, to size: Int) throws(VolumeError) -> Range<Int>? {
        let node = view.node(inode)
        return try overtaken.inTurn(at: node) { () throws(VolumeError) in
            try volume.file(node).resize(to: size)
            guard Spellings.isAlias(inode) else { return nil }
            overtaken.add(size..<Int.max, of: node)
            return size..<Int.max
        }
    }

    /// Runs `rest` now. Sends the reply that it returns, or its error, once the kernel has no pages of `range`.
    func answer(
        _ request: Request, onceDropped range: Range<Int>?, of node: NodeID,
        _ rest: () throws(VolumeError) -> @Sendable () -> Void
    ) {
        let reply: @Sendable () -> Void
        do { reply = try rest() } catch { reply = { request.fail(error.errno) } }
        guard let range else { return reply() }
        view.cache.dropPages(of: node, from: range.lowerBound, count: range.upperBound == .max ? nil : range.count) {
            self.overtaken.remove(range, of: node)
            reply()
        }
    }
}
