import CFATFuse
import CFATLinux
import FATEngine
import FATFormat
import FATSupport
import Glibc

// Requests that open, close and sync files.
extension RequestHandler {
    func open(_ request: Request, _ inode: fuse_ino_t, _ file: fuse_file_info) throws(VolumeError) {
        try admitToData(of: inode, request, truncating: file.flags & O_TRUNC != 0)
        try open(inode, file, for: request, truncating: file.flags & O_TRUNC != 0) { file in
            withUnsafePointer(to: file) { fuse_reply_open(request.pointer, $0) == 0 }
        }
    }

    func create(
        _ request: Request, _ name: FileName?, in parent: fuse_ino_t, mode: mode_t, _ file: fuse_file_info
    ) throws(VolumeError) {
        guard let name else { throw VolumeError(EINVAL) }
        let place = Place(parent: parent, name: name)
        let (entry, isNew) = try makeOrFind(request, at: place, mode: mode, flags: file.flags)
        staleNames.endCall(of: request.thread, on: entry.status.id)
        let mayBeCached = isNew && Spellings.isCanonical(place, storedAs: entry.name)
        let parameters =
            mayBeCached
            ? parameters(for: entry, at: place, foundBy: request) : parameters(for: entry, at: place, as: .own)
        do {
            let truncates = !isNew && file.flags & O_TRUNC != 0
            if truncates {
                try admitTruncation(
                    of: entry.status.id, as: spellings.spelling(of: place, storedAs: entry.name), request)
            }
            if file.flags & O_ACCMODE == O_RDONLY { try finishChange() }
            try open(parameters.ino, file, for: request, truncating: truncates) { file in
                var (parameters, file) = (parameters, file)
                if !isNew, let status = try? self.volume.status(of: self.spellings.node(parameters.ino)) {
                    parameters.attr = self.attributes(of: status)
                }
                return fuse_reply_create(request.pointer, &parameters, &file) == 0
            } ifWithdrawn: {
                self.forget(parameters.ino, count: 1)
            }
        } catch {
            forget(parameters.ino, count: 1)
            throw error
        }
    }

    /// Another spelling of the folder may have made the file since the kernel looked.
    private func makeOrFind(_ request: Request, at place: Place, mode: mode_t, flags: Int32) throws(VolumeError) -> (
        FolderEntry, isNew: Bool
    ) {
        while true {
            do { return (try make(at: place, mode: mode, isExclusive: flags & O_EXCL != 0, for: request), true) } catch
            {
                guard error.errno == EEXIST, flags & O_EXCL == 0 else { throw error }
                // The kernel then looks again, and opens that file. But it does so only once.
                if staleNames.mayRetry(request.thread) { throw VolumeError(ESTALE) }
                guard let entry = try volume.lookup(place.name, in: spellings.node(place.parent)) else { continue }
                // The kernel checks nothing of a file that it takes for new.
                guard !entry.status.isFolder, request.mayOpen(attributes(of: entry.status), flags: flags) else {
                    volume.forget(entry.status.id)
                    throw VolumeError(entry.status.isFolder ? EISDIR : EACCES)
                }
                return (entry, false)
            }
        }
    }

    /// `reply` returns false if the kernel has withdrawn the request.
    private func open(
        _ inode: fuse_ino_t, _ given: fuse_file_info, for request: Request, truncating: Bool,
        reply: @escaping @Sendable (fuse_file_info) -> Bool, ifWithdrawn: @escaping @Sendable () -> Void = {}
    ) throws(VolumeError) {
        let file = try handle(for: inode, given, thread: request.thread)
        let writes = Handle(rawValue: file.fh).contains(.writes)
        let finish: @Sendable () -> Void = {
            guard !reply(file) else { return }
            try? self.close(inode, asWriter: writes)
            ifWithdrawn()
        }
        guard truncating else { return finish() }
        do {
            try resize(inode, to: 0) { () throws(VolumeError) in
                if !writes { try finishChange() }
                return finish
            }
        } catch {
            try? close(inode, asWriter: writes)
            throw error
        }
    }

    private func handle(for inode: fuse_ino_t, _ given: fuse_file_info, thread: pid_t) throws(VolumeError)
        -> fuse_file_info
    {
        var file = given
        let node = spellings.node(inode)
        let access = file.flags & O_ACCMODE
        let opened = try volume.open(node, forWriting: access != O_RDONLY)
        let handle = openFiles.open(
            node, reads: access != O_WRONLY, writes: access != O_RDONLY, isAlias: Spellings.isAlias(inode))
        if handle.isEmpty, file.flags & (linux_o_direct | O_TRUNC) == 0, openFiles.handleCount(of: node) == 1 {
            offerContent(of: opened)
        }
        file.fh = handle.union(file.flags & O_DSYNC != 0 ? .synchronous : []).rawValue
        file.direct_io = handle.contains(.direct) ? 1 : 0
        file.keep_cache = handle.contains(.direct) ? 0 : 1
        // On a stick under fuseblk, a flush request only lets `close` report a failed device. Each write does that too,
        // so in a burst of small files it could add nothing.
        if !handle.contains(.writes) || !waitsForDevice && volume.board == nil && openFiles.continuesBurst(of: thread) {
            cfuse_skip_flush(&file)
        }
        return file
    }

    func release(_ request: Request, _ inode: fuse_ino_t, _ file: fuse_file_info) throws(VolumeError) {
        let writes = Handle(rawValue: file.fh).contains(.writes)
        try close(inode, asWriter: writes)
        if writes { clashes.noteWriting() }
        if commitsOnClose, writes { volume.hurry() }
        request.succeed()
    }

    private func close(_ inode: fuse_ino_t, asWriter: Bool) throws(VolumeError) {
        let node = spellings.node(inode)
        openFiles.close(node, asWriter: asWriter)
        try volume.file(node).close(asWriter: asWriter)
    }

    func flush(_ request: Request, _ inode: fuse_ino_t, _ file: fuse_file_info) throws(VolumeError) {
        if Handle(rawValue: file.fh).contains(.writes) {
            openFiles.noteFlush(of: spellings.node(inode))
            try waitsForDevice ? volume.finishChange() : volume.confirmWrites()
        }
        request.succeed()
    }

    func sync(_ request: Request) throws(VolumeError) {
        try volume.sync()
        request.succeed()
    }
}
