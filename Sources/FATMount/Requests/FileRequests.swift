import CFATFuse
import CFATLinux
import FATEngine
import FATSupport
import Glibc

/// Requests that open, close and sync files.
struct FileRequests {
    let volume: LiveVolume
    let view: KernelView
    let clashes: CaseClashes
    let durability: Durability
    let names: NameRequests
    let data: DataRequests
    let readerWatch: ReaderWatch?

    func open(_ request: Request, _ inode: fuse_ino_t, _ given: fuse_file_info) throws(VolumeError) {
        let spelling = try view.admit(request.thread, toDataOf: inode)
        let (file, cut) = try handle(for: inode, given, as: spelling, by: request.thread)
        data.answer(request, onceDropped: cut, of: view.node(inode)) { () throws(VolumeError) in
            { [file] in
                if withUnsafePointer(to: file, { fuse_reply_open(request.pointer, $0) }) != 0 {
                    try? close(inode, file)
                }
            }
        }
    }

    func create(_ request: Request, at place: Place, mode: mode_t, _ given: fuse_file_info) throws(VolumeError) {
        let (entry, isNew) = try makeOrFind(request, at: place, mode: mode, flags: given.flags)
        view.staleNames.endCall(of: request.thread, on: entry.status.id)
        var parameters =
            isNew && Spellings.isCanonical(place, storedAs: entry.name)
            ? view.parameters(for: entry, at: place, foundBy: request, isCanonical: true)
            : view.parameters(for: entry, at: place, as: .own)
        var (file, isDelivered) = (given, false)
        defer { if !isDelivered { view.forget(parameters.ino, count: 1) } }
        if isNew { file.flags &= ~O_TRUNC }
        if file.flags & O_ACCMODE == O_RDONLY { try durability.finishChange() }
        let spelling = isNew ? nil : view.spellings.spelling(of: place, storedAs: entry.name)
        // The kernel has the file's own id, and so cuts its pages itself.
        file = try handle(for: parameters.ino, file, as: spelling, by: request.thread).file
        if !isNew, let status = try? volume.status(of: entry.status.id) {
            parameters.attr = view.attributes(of: status)
        }
        isDelivered = fuse_reply_create(request.pointer, &parameters, &file) == 0
        if !isDelivered { try? close(parameters.ino, file) }
    }

    /// Another spelling of the folder may have made the file since the kernel looked.
    private func makeOrFind(_ request: Request, at place: Place, mode: mode_t, flags: Int32) throws(VolumeError) -> (
        FolderEntry, isNew: Bool
    ) {
        let isExclusive = flags & O_EXCL != 0
        while true {
            do {
                return (try names.make(at: place, mode: mode, isExclusive: isExclusive, by: request.thread), true)
            } catch {
                guard error.errno == EEXIST, !isExclusive else { throw error }
            }
            // The kernel then looks again, and opens that file. But it does so only once.
            if view.staleNames.mayRetry(request.thread) { throw VolumeError(ESTALE) }
            guard let entry = try volume.lookup(place.name, in: view.node(place.parent)) else { continue }
            // The kernel checks nothing of a file that it takes for new.
            guard !entry.status.isFolder, request.mayOpen(view.attributes(of: entry.status), flags: flags) else {
                volume.forget(entry.status.id)
                throw VolumeError(entry.status.isFolder ? EISDIR : EACCES)
            }
            return (entry, false)
        }
    }

    /// Opens the file, and truncates it if that is asked for. A new one has no `spelling` to check.
    /// `cut` is as for ``DataRequests/resize(_:to:)``.
    private func handle(for inode: fuse_ino_t, _ given: fuse_file_info, as spelling: Spelling?, by thread: pid_t)
        throws(VolumeError) -> (file: fuse_file_info, cut: Range<Int>?)
    {
        var file = given
        let (node, access, openFiles) = (view.node(inode), file.flags & O_ACCMODE, view.openFiles)
        if let spelling, file.flags & O_TRUNC != 0 || file.flags & (O_ACCMODE | O_APPEND) == O_WRONLY {
            try clashes.admitOverwriting(of: node, as: spelling, by: thread, truncating: file.flags & O_TRUNC != 0)
        }
        let opened = try volume.open(node, forWriting: access != O_RDONLY)
        let handle = openFiles.open(
            node, reads: access != O_WRONLY, writes: access != O_RDONLY, isAlias: Spellings.isAlias(inode))
        if !handle.contains(.direct) { readerWatch?.noteOpening() }
        if handle.isEmpty, file.flags & (linux_o_direct | O_TRUNC) == 0, openFiles.handleCount(of: node) == 1 {
            data.offerContent(of: opened)
        }
        file.fh = handle.union(file.flags & O_DSYNC != 0 ? .synchronous : []).rawValue
        file.direct_io = handle.contains(.direct) ? 1 : 0
        file.keep_cache = handle.contains(.direct) || !openFiles.mayKeepPages(of: node) ? 0 : 1
        // On a stick under fuseblk, a flush request only lets `close` report a failed device. Each write does that too,
        // so in a burst of small files it could add nothing.
        if !handle.contains(.writes)
            || !durability.waitsForDevice && volume.board == nil && openFiles.continuesBurst(of: thread)
        {
            cfuse_skip_flush(&file)
        }
        guard file.flags & O_TRUNC != 0 else { return (file, nil) }
        do {
            let cut = try data.resize(inode, to: 0)
            if access == O_RDONLY { try durability.finishChange() }
            return (file, cut)
        } catch {
            try? close(inode, file)
            throw error
        }
    }

    func release(_ request: Request, _ inode: fuse_ino_t, _ file: fuse_file_info) throws(VolumeError) {
        if !Handle(rawValue: file.fh).contains(.direct) { view.openFiles.noteRefreshed(view.node(inode)) }
        try close(inode, file)
        request.succeed()
    }

    private func close(_ inode: fuse_ino_t, _ file: fuse_file_info) throws(VolumeError) {
        let (node, writes) = (view.node(inode), Handle(rawValue: file.fh).contains(.writes))
        view.openFiles.close(node, asWriter: writes)
        try volume.close(node, asWriter: writes)
        if writes { clashes.noteWriting() }
        if writes, durability.commitsOnClose { volume.hurry() }
    }

    func flush(_ request: Request, _ inode: fuse_ino_t, _ file: fuse_file_info) throws(VolumeError) {
        if Handle(rawValue: file.fh).contains(.writes) {
            view.openFiles.noteFlush(of: view.node(inode))
            try durability.finishWriting()
        }
        request.succeed()
    }

    func sync(_ request: Request) throws(VolumeError) {
        try volume.sync()
        request.succeed()
    }
}
