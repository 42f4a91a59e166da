import CFATFuse
import FATEngine
import FATFormat
import FATSupport
import Glibc

// Requests about names and folders. A handler replies if it succeeds, and throws if it does not.
extension RequestHandler {
    private static let renameNoReplace: UInt32 = 1

    /// A miss is never cached: the name may come into being under another spelling.
    func lookup(_ request: Request, _ name: FileName?, in parent: fuse_ino_t) throws(VolumeError) {
        guard let name, let entry = try volume.lookup(name, in: spellings.node(parent)) else {
            staleNames.noteMiss(by: request.thread)
            return request.fail(ENOENT)
        }
        reply(request, parameters(for: entry, at: Place(parent: parent, name: name), foundBy: request))
    }

    func make(_ request: Request, _ name: FileName?, in parent: fuse_ino_t, mode: mode_t) throws(VolumeError) {
        guard mode & S_IFMT == S_IFREG || mode & S_IFMT == S_IFDIR else { throw VolumeError(EPERM) }
        guard let name else { throw VolumeError(EINVAL) }
        let place = Place(parent: parent, name: name)
        try reply(request, withNew: make(at: place, mode: mode, isExclusive: true, for: request), at: place)
    }

    func make(at place: Place, mode: mode_t, isExclusive: Bool, for request: Request) throws(VolumeError) -> FolderEntry
    {
        let isFolder = mode & S_IFMT == S_IFDIR
        // A copier takes the second of two such folders for one that was there before, and would mix their files.
        // EEXIST would only make it try other names.
        for folder in isExclusive && !isFolder ? spellings.aliases(downTo: place.parent) : [] {
            try clashes.require(
                folder.node, isNoCopyOf: request.thread, unlessSpelled: folder.spelling, name: folder.name,
                code: ENOTUNIQ)
        }
        let attributes: FileAttributes = isFolder ? .folder : mode & S_IWUSR == 0 ? .readOnly : []
        let entry = try volume.create(place.name, in: spellings.node(place.parent), attributes: attributes)
        noteArrival(of: entry, at: place, by: request, isCopy: isExclusive)
        didChangeAttributes(of: place.parent)
        return entry
    }

    func noteArrival(of entry: FolderEntry, at place: Place, by request: Request, isCopy: Bool) {
        let spelling = spellings.spelling(of: place, storedAs: entry.name)
        clashes.noteArrival(of: entry.status.id, as: spelling, by: request.thread, isCopy ? .copied : .written)
    }

    func reply(_ request: Request, withNew entry: FolderEntry, at place: Place) throws(VolumeError) {
        do { try finishChange() } catch {
            volume.forget(entry.status.id)
            throw error
        }
        reply(request, parameters(for: entry, at: place, foundBy: request))
    }

    func parameters(for entry: FolderEntry, at place: Place, foundBy request: Request) -> fuse_entry_param {
        let grant = staleNames.noteLookup(
            of: entry.status, isCanonical: Spellings.isCanonical(place, storedAs: entry.name),
            spelling: spellings.spelling(of: place, storedAs: entry.name), by: request.thread)
        return parameters(for: entry, at: place, as: grant)
    }

    /// Keeps a copier from removing or replacing what it has just brought. A file may take its own name from `source`.
    private func requireNoClash(at place: Place, for request: Request, source: Place? = nil) throws(VolumeError) {
        func entry(at place: Place) throws(VolumeError) -> FolderEntry? {
            let entry = try volume.lookup(place.name, in: spellings.node(place.parent))
            if let entry { volume.forget(entry.status.id) }
            return entry
        }
        guard spellings.hasVariety, let target = try entry(at: place), !target.status.isFolder else { return }
        if let source, try entry(at: source)?.status.id == target.status.id { return }
        try clashes.require(
            target.status.id, isNoCopyOf: request.thread,
            unlessSpelled: spellings.spelling(of: place, storedAs: target.name), name: place.name,
            least: source == nil ? .copied : .renamed)
    }

    func dropName(_ name: FileName, in parent: fuse_ino_t, of node: NodeID) {
        let place = Place(parent: parent, name: name)
        staleNames.add(place, of: node)
        kernel.dropAttributes(of: node)
        kernel.dropName(at: place) { self.staleNames.didDrop(place, of: node) }
    }

    func reply(_ request: Request, _ parameters: fuse_entry_param) {
        var parameters = parameters
        if fuse_reply_entry(request.pointer, &parameters) != 0 { forget(parameters.ino, count: 1) }
    }

    func remove(_ request: Request, _ name: FileName?, in parent: fuse_ino_t, isFolder: Bool) throws(VolumeError) {
        guard let name else { throw VolumeError(ENOENT) }
        let folder = spellings.node(parent)
        try requireNoClash(at: Place(parent: parent, name: name), for: request)
        let entry = try volume.remove(name, in: folder, isFolder: isFolder)
        clashes.forget(entry.status.id)
        if !Spellings.isCanonical(Place(parent: parent, name: name), storedAs: entry.name) {
            dropName(entry.name, in: folder.rawValue, of: entry.status.id)
        }
        didChangeAttributes(of: parent)
        try finishChange()
        request.succeed()
    }

    func rename(
        _ request: Request, _ name: FileName?, in parent: fuse_ino_t, to newName: FileName?, in newParent: fuse_ino_t,
        flags: UInt32
    ) throws(VolumeError) {
        if flags == Self.renameExchange, let name, let newName {
            return try exchange(
                request, Place(parent: parent, name: name), with: Place(parent: newParent, name: newName))
        }
        // Refusing a flag with ENOSYS would turn off all of them.
        guard let name, let newName, flags & ~Self.renameNoReplace == 0 else { throw VolumeError(EINVAL) }
        let (folder, newFolder) = (spellings.node(parent), spellings.node(newParent))
        let (old, new) = (Place(parent: parent, name: name), Place(parent: newParent, name: newName))
        try requireNoClash(at: new, for: request, source: old)
        let done = try volume.rename(name, in: folder, to: newName, in: newFolder, mayReplace: flags == 0)
        if let replaced = done.replaced { clashes.forget(replaced.status.id) }
        // A program that changes only the case of a name knows that both are one.
        let isRespelling =
            spellings.hasVariety && folder == newFolder && "\(name)".uppercased() == "\(newName)".uppercased()
        if isRespelling || done.moved.status.isFolder {
            clashes.forget(done.moved.status.id)
        } else {
            let spelling = spellings.spelling(of: new, storedAs: done.moved.name)
            clashes.noteChange(of: done.moved.status.id, as: spelling, by: request.thread, .renamed)
        }

        // The kernel moves its own entry from the one name to the other. Any other that it has is now stale.
        let (moved, wasCached) = (done.moved, Spellings.isCanonical(old, storedAs: done.oldName))
        // That entry may itself be stale, and then carries another node to the new name.
        let strays = Set(staleNames.nodes(at: old))
        spellings.noteMove(from: old, to: newParent, of: strays + (wasCached ? [moved.status.id] : []))
        for stray in strays { dropName(newName, in: newParent, of: stray) }
        if !wasCached { dropName(done.oldName, in: folder.rawValue, of: moved.status.id) }
        if !Spellings.isCanonical(new, storedAs: moved.name) {
            if wasCached { dropName(newName, in: newParent, of: moved.status.id) }
            if let replaced = done.replaced { dropName(replaced.name, in: newFolder.rawValue, of: replaced.status.id) }
        }
        didChangeAttributes(of: parent)
        didChangeAttributes(of: newParent)
        try finishChange()
        request.succeed()
    }

    /// An open folder needs nothing of the volume. It is only counted, for ``requireFreshName(of:for:to:isByName:)``.
    func openFolder(_ request: Request, _ inode: fuse_ino_t, _ file: fuse_file_info) throws(VolumeError) {
        try requireFreshName(of: inode, for: request, to: .act, isByName: true)
        staleNames.endCall(of: request.thread, on: spellings.node(inode))
        var file = file
        _ = openFiles.open(spellings.node(inode), reads: true, writes: false, isAlias: false)
        if fuse_reply_open(request.pointer, &file) != 0 { openFiles.close(spellings.node(inode)) }
    }

    func releaseFolder(_ request: Request, _ inode: fuse_ino_t) {
        openFiles.close(spellings.node(inode))
        request.succeed()
    }

    /// Offsets 1 and 2 follow the dots. The rest are the volume's positions, moved up by two.
    func list(_ request: Request, _ inode: fuse_ino_t, room: Int, offset: Int, withAttributes: Bool) throws(VolumeError)
    {
        let folder = spellings.node(inode)
        // Below an alias, the kernel is to look up each name whenever it uses it.
        let isLookup = withAttributes && !Spellings.isAlias(inode)
        let buffer = UnsafeMutableRawBufferPointer.allocate(byteCount: room, alignment: 16)
        defer { buffer.deallocate() }
        var used = 0
        func add(_ name: FileName, _ parameters: fuse_entry_param, next: Int) -> Bool {
            var parameters = parameters
            let place = buffer.baseAddress?.assumingMemoryBound(to: CChar.self).advanced(by: used)
            let size = name.withCString { name, _ in
                withAttributes
                    ? fuse_add_direntry_plus(request.pointer, place, room - used, name, &parameters, next)
                    : fuse_add_direntry(request.pointer, place, room - used, name, &parameters.attr, next)
            }
            guard size <= room - used else { return false }
            used += size
            return true
        }
        func bare(_ id: NodeID, isFolder: Bool, isLink: Bool = false) -> fuse_entry_param {
            var parameters = fuse_entry_param()
            (parameters.attr.st_ino, parameters.attr.st_mode) = (inodeNumbers[id], isFolder ? S_IFDIR : S_IFREG)
            if isLink { parameters.attr.st_mode = S_IFLNK }
            return parameters
        }

        if offset < 1 { _ = add(FileName("."), bare(folder, isFolder: true), next: 1) }
        if offset < 2 {
            _ = add(FileName(".."), bare(try volume.status(of: folder).parent ?? folder, isFolder: true), next: 2)
        }
        let dotsEnd = used
        do throws(VolumeError) {
            try volume.list(folder, from: max(offset - 2, 0), holding: isLookup) { entry, next in
                let parameters =
                    isLookup
                    ? parameters(for: entry, at: Place(parent: inode, name: entry.name), as: .bySpelling)
                    : bare(entry.status.id, isFolder: entry.status.isFolder, isLink: entry.status.isLink)
                return add(entry.name, parameters, next: next + 2)
            }
        } catch {
            // The next request meets the same error, after these entries have been delivered.
            if used == dotsEnd { throw error }
        }
        request.reply(with: buffer, count: used)
    }
}
