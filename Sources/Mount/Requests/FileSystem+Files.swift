import CFuse
import Engine
import Glibc
import Storage

// Requests about open files.
extension FileSystem {
    private static let allocateKeepSize: Int32 = 1

    func open(_ request: Request, _ inode: fuse_ino_t, _ file: fuse_file_info) throws(VolumeError) {
        try requireFreshName(of: inode, isOpening: true)
        var file = file
        try open(inode, &file)
        if file.flags & O_TRUNC != 0 {
            do throws(VolumeError) { try resize(inode, to: 0) } catch {
                try? close(inode)
                throw error
            }
        }
        if fuse_reply_open(request.pointer, &file) != 0 { try? close(inode) }
    }

    func create(
        _ request: Request, _ name: FileName?, in parent: fuse_ino_t, mode: mode_t, _ file: fuse_file_info
    ) throws(VolumeError) {
        var file = file
        var parameters: fuse_entry_param
        do {
            parameters = try make(name, in: parent, mode: mode)
        } catch {
            // Another spelling of the folder got there first. This makes the kernel look again, and open that file.
            throw error.errno == EEXIST && file.flags & O_EXCL == 0 ? VolumeError(ESTALE) : error
        }
        do { try open(parameters.ino, &file) } catch {
            forget(parameters.ino, count: 1)
            throw error
        }
        if fuse_reply_create(request.pointer, &parameters, &file) != 0 {
            try? close(parameters.ino)
            forget(parameters.ino, count: 1)
        }
    }

    private func open(_ inode: fuse_ino_t, _ file: inout fuse_file_info) throws(VolumeError) {
        let node = spellings.node(inode)
        let access = file.flags & O_ACCMODE
        try volume.open(node, forWriting: access != O_RDONLY)
        let (handle, isInBurst) = openFiles.open(
            node, reads: access != O_WRONLY, writes: access != O_RDONLY, isAlias: Spellings.isAlias(inode))
        file.fh = handle.rawValue
        file.direct_io = handle.contains(.direct) ? 1 : 0
        file.keep_cache = handle.contains(.direct) ? 0 : 1
        // A flush request only lets `close` report a failed device. In a burst of small files each is closed
        // before its data has left, and it is the next one that hears of the failure.
        file.noflush = !handle.contains(.writes) || isInBurst ? 1 : 0
    }

    func release(_ request: Request, _ inode: fuse_ino_t, _ file: fuse_file_info) throws(VolumeError) {
        try close(inode)
        if commitsOnClose, Handle(rawValue: file.fh).contains(.writes) { volume.hurry() }
        request.succeed()
    }

    private func close(_ inode: fuse_ino_t) throws(VolumeError) {
        let node = spellings.node(inode)
        openFiles.close(node)
        try volume.close(node)
    }

    func flush(_ request: Request, _ file: fuse_file_info) throws(VolumeError) {
        if Handle(rawValue: file.fh).contains(.writes) { try volume.requireNoFailure() }
        request.succeed()
    }

    func sync(_ request: Request) throws(VolumeError) {
        try volume.sync()
        request.succeed()
    }

    func read(_ request: Request, _ inode: fuse_ino_t, count: Int, at offset: Int) throws(VolumeError) {
        try withScratch(count) { buffer throws(VolumeError) in
            request.reply(with: buffer, count: try volume.read(spellings.node(inode), into: buffer, at: offset))
        }
    }

    func write(
        _ request: Request, _ inode: fuse_ino_t, _ bytes: UnsafeRawBufferPointer, at offset: Int, _ file: fuse_file_info
    ) throws(VolumeError) {
        let node = spellings.node(inode)
        let isDirect = Handle(rawValue: file.fh).contains(.direct)
        // Another spelling may have moved the end since the kernel last heard.
        let appends = file.flags & O_APPEND != 0 && file.writepage == 0 && (isDirect || openFiles.hasUsedAlias(node))
        func dropOvertakenPages() {
            guard Spellings.isAlias(inode) || isDirect && openFiles.mayHavePages(node) else { return }
            loop.willWait()
            kernel.dropPages(of: node, from: offset, count: appends ? nil : bytes.count)
        }
        // Dropping a page that is dirty through a mapping writes it back, which must not come after this write.
        dropOvertakenPages()
        let count = try volume.write(node, bytes, at: appends ? nil : offset)
        dropOvertakenPages()
        fuse_reply_write(request.pointer, count)
        if appends, !isDirect {
            // The kernel has cached the bytes where it thought that the end was, and held those pages until now.
            loop.willWait()
            kernel.dropPages(of: node, from: offset, count: nil)
        }
    }

    func allocate(_ request: Request, _ inode: fuse_ino_t, mode: Int32, upTo end: Int) throws(VolumeError) {
        guard mode & ~Self.allocateKeepSize == 0 else { throw VolumeError(EOPNOTSUPP) }
        try volume.allocate(spellings.node(inode), upTo: end, keepingSize: mode != 0)
        didChangeAttributes(of: inode)
        request.succeed()
    }

    /// The file must be open.
    func resize(_ inode: fuse_ino_t, to size: Int) throws(VolumeError) {
        let node = spellings.node(inode)
        func dropPages() {
            guard Spellings.isAlias(inode) else { return }
            loop.willWait()
            kernel.dropPages(of: node, from: 0, count: nil)
        }
        dropPages()
        try volume.resize(node, to: size)
        dropPages()
    }
}
