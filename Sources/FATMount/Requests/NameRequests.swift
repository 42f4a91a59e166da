import CFATFuse
import FATEngine
import FATFormat
import FATSupport
import Glibc

/// Requests about names and folders. Like all that serve requests, each replies if it succeeds, and throws if not.
struct NameRequests {
    private static let (renameNoReplace, renameExchange): (UInt32, UInt32) = (1, 2)

    let volume: LiveVolume
    let view: KernelView
    let clashes: CaseClashes
    let durability: Durability

    /// A miss is never cached: the name may come into being under another spelling.
    func lookup(_ request: Request, _ name: UnsafePointer<CChar>!, in parent: fuse_ino_t) throws(VolumeError) {
        func miss() {
            view.staleNames.noteMiss(by: request.thread)
            request.fail(ENOENT)
        }
        let place: Place
        do { place = try Place(parent, name) } catch { return miss() }
        guard let entry = try volume.lookup(place.name, in: view.node(parent)) else { return miss() }
        clashes.noteFind(of: entry, at: place, by: request.thread)
        reply(request, with: entry, at: place)
    }

    func make(_ request: Request, at place: Place, mode: mode_t) throws(VolumeError) {
        guard mode & S_IFMT == S_IFREG || mode & S_IFMT == S_IFDIR else { throw VolumeError(EPERM) }
        let entry = try volume.create(place.name, in: view.node(place.parent), attributes: FileAttributes(mode: mode))
        didMake(entry, at: place, isExclusive: true, by: request.thread)
        try reply(request, withNew: entry, at: place)
    }

    func didMake(_ entry: FolderEntry, at place: Place, isExclusive: Bool, by thread: pid_t) {
        clashes.noteNew(entry, at: place, by: thread, isExclusive: isExclusive)
        view.didChangeAttributes(of: place.parent)
    }

    func makeLink(_ request: Request, at place: Place, to target: UnsafePointer<CChar>!) throws(VolumeError) {
        let bytes = [UInt8](UnsafeRawBufferPointer(start: target, count: strlen(target)))
        let entry = try volume.createLink(place.name, in: view.node(place.parent), to: bytes)
        didMake(entry, at: place, isExclusive: true, by: request.thread)
        try reply(request, withNew: entry, at: place)
    }

    /// The kernel is not asked to cache targets: this is the only request that a walk through a stale link sends.
    func readLink(_ request: Request, _ inode: fuse_ino_t) throws(VolumeError) {
        try view.admit(request.thread, to: inode, for: .follow, isByName: true)
        let target = try volume.readLink(view.node(inode)).target
        fuse_reply_readlink(request.pointer, target.map(CChar.init(truncatingIfNeeded:)) + [0])
    }

    func remove(_ request: Request, at place: Place, isFolder: Bool) throws(VolumeError) {
        try clashes.admitDisplacement(at: place, by: request.thread)
        var isAnswered = false
        let removal = Result { () throws(VolumeError) in
            try volume.remove(place.name, in: view.node(place.parent), isFolder: isFolder) { node, name in
                didRemove(node, storedAs: name, from: place)
                // The rest is done while the caller wakes.
                isAnswered = !durability.awaitsCommits
                if isAnswered { request.succeed() }
            }
        }
        guard !isAnswered else { return }
        try removal.get()
        try durability.finishChange()
        request.succeed()
    }

    func rename(_ request: Request, from old: Place, to new: Place, flags: UInt32) throws(VolumeError) {
        let (folder, newFolder) = (view.node(old.parent), view.node(new.parent))
        switch flags {
        case 0, Self.renameNoReplace:
            try clashes.admitDisplacement(at: new, by: request.thread, from: old)
            let done = try volume.rename(old.name, in: folder, to: new.name, in: newFolder, mayReplace: flags == 0)
            view.didMove((done.moved.status.id, old, done.oldName, new, done.moved.name))
            if let replaced = done.replaced { didRemove(replaced.status.id, storedAs: replaced.name, from: new) }
            clashes.noteMove(of: done.moved, from: old, to: new, by: request.thread)
        case Self.renameExchange:
            let (one, other) = try volume.exchange(old.name, in: folder, with: new.name, in: newFolder)
            view.didMove(
                (one.status.id, old, one.name, new, other.name), (other.status.id, new, other.name, old, one.name))
            for node in [one.status.id, other.status.id] {
                // With `showexec`, the mode goes by the name.
                view.cache.dropAttributes(of: node)
                clashes.forget(node)
            }
        // Refusing a flag with ENOSYS would turn off all of them.
        default: throw VolumeError(EINVAL)
        }
        try durability.finishChange()
        request.succeed()
    }

    /// An open folder needs nothing of the volume. It is only counted, so that no `fstat` of it is turned away.
    func openFolder(_ request: Request, _ inode: fuse_ino_t, _ file: fuse_file_info) throws(VolumeError) {
        try view.admit(request.thread, to: inode, for: .act, isByName: true)
        if Spellings.isAlias(inode) { clashes.noteListing(of: view.node(inode), by: request.thread) }
        _ = view.openFiles.open(view.node(inode), reads: false, writes: false, isAlias: false, by: request.thread)
        if fuse_reply_open(request.pointer, [file]) != 0 { view.openFiles.close(view.node(inode)) }
    }

    func releaseFolder(_ request: Request, _ inode: fuse_ino_t) {
        view.openFiles.close(view.node(inode))
        request.succeed()
    }

    /// Offsets 1 and 2 follow the dots. The rest are the volume's positions, moved up by two.
    func list(_ request: Request, _ inode: fuse_ino_t, room: Int, offset: Int, withAttributes: Bool) throws(VolumeError)
    {
        let folder = view.node(inode)
        // Below an alias, the kernel is to look up each name whenever it uses it.
        let isLookup = withAttributes && !Spellings.isAlias(inode)
        let buffer = UnsafeMutableBufferPointer<CChar>.allocate(capacity: room)
        defer { buffer.deallocate() }
        var used = 0
        func add(_ name: FileName, _ parameters: fuse_entry_param, next: Int) -> Bool {
            var parameters = parameters
            let place = buffer.baseAddress?.advanced(by: used)
            let size = name.withCString { name, _ in
                withAttributes
                    ? fuse_add_direntry_plus(request.pointer, place, room - used, name, &parameters, next)
                    : fuse_add_direntry(request.pointer, place, room - used, name, &parameters.attr, next)
            }
            guard size <= room - used else { return false }
            used += size
            return true
        }
        func bare(_ id: NodeID, type: mode_t) -> fuse_entry_param {
            var parameters = fuse_entry_param()
            (parameters.attr.st_ino, parameters.attr.st_mode) = (view.inodeNumbers[id], type)
            return parameters
        }

        if offset < 1 { _ = add(FileName("."), bare(folder, type: S_IFDIR), next: 1) }
        if offset < 2 {
            _ = add(FileName(".."), bare(try volume.status(of: folder).parent ?? folder, type: S_IFDIR), next: 2)
        }
        let dotsEnd = used
        func isHeld(_: FileStatus) -> Bool { isLookup }
        do throws(VolumeError) {
            try volume.list(folder, from: max(offset - 2, 0), holding: isHeld) { entry, next in
                let parameters =
                    isLookup
                    ? view.parameters(for: entry, at: Place(parent: inode, name: entry.name), as: .cached)
                    : bare(entry.status.id, type: view.permissions.mode(of: entry.status) & S_IFMT)
                return add(entry.name, parameters, next: next + 2)
            }
        } catch {
            // The next request meets the same error, after these entries have been delivered.
            if used == dotsEnd { throw error }
        }
        fuse_reply_buf(request.pointer, buffer.baseAddress, used)
    }

    private func didRemove(_ node: NodeID, storedAs name: FileName, from place: Place) {
        clashes.forget(node)
        view.didTake(node, storedAs: name, from: place)
    }

    private func reply(_ request: Request, withNew entry: FolderEntry, at place: Place) throws(VolumeError) {
        do { try durability.finishChange() } catch {
            volume.forget(entry.status.id)
            throw error
        }
        reply(request, with: entry, at: place)
    }

    private func reply(_ request: Request, with entry: FolderEntry, at place: Place) {
        let isCanonical = Spellings.isCanonical(place, storedAs: entry.name)
        var parameters = view.parameters(for: entry, at: place, foundBy: request, isCanonical: isCanonical)
        if fuse_reply_entry(request.pointer, &parameters) != 0 { view.forget(parameters.ino, count: 1) }
    }
}

extension FileAttributes {
    /// For a file or folder that is made with this mode.
    init(mode: mode_t) { self = mode & S_IFMT == S_IFDIR ? .folder : mode & S_IWUSR == 0 ? .readOnly : [] }
}
