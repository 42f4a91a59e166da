import CFATFuse
import FATEngine
import FATSupport
import Glibc

// Requests that read or change a file's data.
extension RequestHandler {
    private static let largestOffer = 128 * kibibyte
    private static let allocateKeepSize: Int32 = 1

    func read(_ request: Request, _ inode: fuse_ino_t, count: Int, at offset: Int) throws(VolumeError) {
        try volume.file(spellings.node(inode)).lend(count, at: offset) { pieces in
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
            kernel.store(pieces[0], in: file.id)
        }
    }

    func write(
        _ request: Request, _ inode: fuse_ino_t, _ bytes: UnsafeRawBufferPointer, at offset: Int, _ file: fuse_file_info
    ) throws(VolumeError) {
        let node = spellings.node(inode)
        guard file.writepage == 0 else { return try writeBack(request, node, bytes, at: offset) }
        let isDirect = Handle(rawValue: file.fh).contains(.direct)
        // A handle on an alias may have moved the end since the kernel last heard.
        let appends = file.flags & O_APPEND != 0 && openFiles.hasServedAlias
        // Only after a write through its cache does the kernel send an fsync. O_SYNC includes this flag, and the
        // kernel also sets it for RWF_DSYNC and RWF_SYNC.
        let needsSync = isDirect && file.flags & O_DSYNC != 0
        var overtakesPages: Bool { Spellings.isAlias(inode) || isDirect && openFiles.mayHavePages(node) }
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
                return (written, overtakes)
            }
        }
        guard !isAnswered else { return }
        let (written, overtakes) = try change.get()
        let outcome = Result { () throws(VolumeError) in if needsSync { try volume.sync() } }
        let reply: @Sendable () -> Void = {
            switch outcome {
            case .success: fuse_reply_write(request.pointer, written.count)
            case .failure(let error): request.fail(error.errno)
            }
        }
        if overtakes { dropPages(of: node, overtakenIn: written, then: reply) } else { reply() }
        // The kernel has cached the bytes where it thought that the end was, and held those pages until now.
        if !isDirect, written.lowerBound != offset { kernel.dropAllPages(of: node) }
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
        if waitsForDevice, !openFiles.awaitsFlush(node) { try finishChange() }
        fuse_reply_write(request.pointer, bytes.count)
    }

    func allocate(_ request: Request, _ inode: fuse_ino_t, mode: Int32, upTo end: Int, _ file: fuse_file_info)
        throws(VolumeError)
    {
        guard mode & ~Self.allocateKeepSize == 0 else { throw VolumeError(EOPNOTSUPP) }
        try volume.file(spellings.node(inode)).allocate(upTo: end, keepingSize: mode != 0)
        didChangeAttributes(of: inode)
        if Handle(rawValue: file.fh).contains(.synchronous) { try volume.sync() }
        request.succeed()
    }

    /// Resizes an open file, runs `rest`, and sees to it that the reply which that returns is sent, unless it throws.
    func resize(_ inode: fuse_ino_t, to size: Int, then rest: () throws(VolumeError) -> @Sendable () -> Void)
        throws(VolumeError)
    {
        let node = spellings.node(inode)
        guard Spellings.isAlias(inode) else {
            try volume.file(node).resize(to: size)
            return try rest()()
        }
        let cut = try overtaken.inTurn(at: node) { () throws(VolumeError) in
            try volume.file(node).resize(to: size)
            overtaken.add(size..<Int.max, of: node)
            return size..<Int.max
        }
        do {
            dropPages(of: node, overtakenIn: cut, then: try rest())
        } catch {
            dropPages(of: node, overtakenIn: cut) {}
            throw error
        }
    }

    private func dropPages(of node: NodeID, overtakenIn range: Range<Int>, then reply: @escaping @Sendable () -> Void) {
        let count = range.upperBound == .max ? nil : range.count
        kernel.dropPages(of: node, from: range.lowerBound, count: count) {
            self.overtaken.remove(range, of: node)
            reply()
        }
    }
}
