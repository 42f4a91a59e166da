import CFATFuse
import CFATLinux
import FATEngine
import FATFormat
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
        let (file, cut) = try openExisting(inode, given, as: spelling, by: request.thread)
        data.answer(request, onceDropped: cut, of: view.node(inode)) { () throws(VolumeError) in
            { [file] in
                if withUnsafePointer(to: file, { fuse_reply_open(request.pointer, $0) }) != 0 {
                    try? close(inode, file)
                }
            }
        }
    }

    /// Another spelling of the folder may have made the file since the kernel looked.
    func create(_ request: Request, at place: Place, mode: mode_t, _ given: fuse_file_info) throws(VolumeError) {
        let (folder, thread, isExclusive) = (view.node(place.parent), request.thread, given.flags & O_EXCL != 0)
        while true {
            let entry: FolderEntry
            do {
                entry = try volume.createAndOpen(
                    place.name, in: folder, attributes: FileAttributes(mode: mode),
                    forWriting: given.flags & O_ACCMODE != O_RDONLY)
            } catch {
                guard error.errno == EEXIST, !isExclusive else { throw error }
                // The kernel then looks again, and opens that file. But it does so only once.
                if view.staleNames.mayRetry(thread) { throw VolumeError(ESTALE) }
                guard let found = try volume.lookup(place.name, in: folder) else { continue }
                return try open(request, found, insteadOfCreatingAt: place, given)
            }
            names.didMake(entry, at: place, isExclusive: isExclusive, by: thread)
            view.staleNames.endCall(of: thread, on: entry.status.id)
            let parameters =
                Spellings.isCanonical(place, storedAs: entry.name)
                ? view.parameters(for: entry, at: place, foundBy: request, isCanonical: true)
                : view.parameters(for: entry, at: place, as: .own)
            return try reply(request, creating: parameters, handle(for: parameters.ino, given, by: thread))
        }
    }

    private func open(
        _ request: Request, _ entry: FolderEntry, insteadOfCreatingAt place: Place, _ given: fuse_file_info
    ) throws(VolumeError) {
        let node = entry.status.id
        let file: fuse_file_info
        do throws(VolumeError) {
            // The kernel checks nothing of a file that it takes for new.
            guard !entry.status.isFolder else { throw VolumeError(EISDIR) }
            guard request.mayOpen(view.attributes(of: entry.status), flags: given.flags) else {
                throw VolumeError(EACCES)
            }
            view.staleNames.endCall(of: request.thread, on: node)
            let spelling = view.spellings.spelling(of: place, storedAs: entry.name)
            // The kernel has the file's own id, and so cuts its pages itself.
            file = try openExisting(node.rawValue, given, as: spelling, by: request.thread).file
        } catch {
            volume.forget(node)
            throw error
        }
        let current = FolderEntry(name: entry.name, status: (try? volume.status(of: node)) ?? entry.status)
        try reply(request, creating: view.parameters(for: current, at: place, as: .own), file)
    }

    /// Closes the file and lets go of it, unless the kernel gets it.
    private func reply(_ request: Request, creating parameters: fuse_entry_param, _ file: fuse_file_info)
        throws(VolumeError)
    {
        var (parameters, file, isDelivered) = (parameters, file, false)
        defer {
            if !isDelivered {
                try? close(parameters.ino, file)
                view.forget(parameters.ino, count: 1)
            }
        }
        if file.flags & O_ACCMODE == O_RDONLY { try durability.finishChange() }
        isDelivered = fuse_reply_create(request.pointer, &parameters, &file) == 0
    }

    /// Also truncates the file if that is asked for. `cut` is as for ``DataRequests/resize(_:to:)``.
    private func openExisting(_ inode: fuse_ino_t, _ given: fuse_file_info, as spelling: Spelling, by thread: pid_t)
        throws(VolumeError) -> (file: fuse_file_info, cut: Range<Int>?)
    {
        let (node, access, truncates) = (view.node(inode), given.flags & O_ACCMODE, given.flags & O_TRUNC != 0)
        if truncates || given.flags & (O_ACCMODE | O_APPEND) == O_WRONLY {
            try clashes.admitOverwriting(of: node, as: spelling, by: thread, truncating: truncates)
        }
        let opened = try volume.open(node, forWriting: access != O_RDONLY)
        let file = handle(for: inode, given, by: thread)
        guard truncates else {
            if Handle(rawValue: file.fh).isDisjoint(with: [.writes, .direct]), given.flags & linux_o_direct == 0,
                view.openFiles.handleCount(of: node) == 1
            {
                data.offerContent(of: opened)
            }
            return (file, nil)
        }
        do {
            let cut = try data.resize(inode, to: 0)
            if access == O_RDONLY { try durability.finishChange() }
            return (file, cut)
        } catch {
            try? close(inode, file)
            throw error
        }
    }

    /// Tells the kernel how to use a file that the volume has opened.
    private func handle(for inode: fuse_ino_t, _ given: fuse_file_info, by thread: pid_t) -> fuse_file_info {
        var file = given
        let (node, access, openFiles) = (view.node(inode), file.flags & O_ACCMODE, view.openFiles)
        let (handle, continuesBurst) = openFiles.open(
            node, reads: access != O_WRONLY, writes: access != O_RDONLY, isAlias: Spellings.isAlias(inode), by: thread)
        if !handle.contains(.direct) { readerWatch?.noteOpening() }
        file.fh = handle.union(file.flags & O_DSYNC != 0 ? .synchronous : []).rawValue
        file.direct_io = handle.contains(.direct) ? 1 : 0
        file.keep_cache = handle.contains(.direct) || !openFiles.mayKeepPages(of: node) ? 0 : 1
        // On a stick under fuseblk, a flush request only lets `close` report a failed device. Each write does that too,
        // so in a burst of small files it could add nothing.
        if !handle.contains(.writes) || continuesBurst && !durability.waitsForDevice && volume.board == nil {
            cfuse_skip_flush(&file)
        }
        return file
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
