import CFATFuse
import FATEngine
import FATFormat
import FATSupport
import Glibc

/// What the kernel has been told of names and inodes, and what it must be told when that stops being true.
final class KernelView: Sendable {
    /// Nothing changes but through us, so the kernel may keep what it knows for as long as it likes.
    private static let forever = 1e9

    let cache = KernelCache()
    let spellings = Spellings()
    let openFiles = OpenFiles()
    let inodeNumbers = InodeNumbers()
    let staleNames: StaleNames
    let permissions: Permissions
    private let volume: LiveVolume
    private let cachesRootNames: Bool

    init(of volume: LiveVolume, permissions: Permissions, check: PermissionCheck?, loop: RequestLoop) {
        (self.volume, self.permissions, cachesRootNames) = (volume, permissions, check?.isClosed != true)
        staleNames = StaleNames(kernelChecksPermissions: check == nil, willWait: loop.willWait)
    }

    func node(_ inode: fuse_ino_t) -> NodeID { spellings.node(inode) }

    func attributes(of status: FileStatus) -> stat {
        var attributes = stat()
        attributes.st_ino = inodeNumbers[status.id]
        attributes.st_mode = permissions.mode(of: status)
        // For a folder, one link tells `find` that we do not count subfolders.
        attributes.st_nlink = status.isRemoved ? 0 : 1
        (attributes.st_uid, attributes.st_gid) = (permissions.user, permissions.group)
        attributes.st_size = status.linkLength ?? status.size
        attributes.st_blocks = status.allocatedSize / 512
        // Programs size their transfers by this.
        attributes.st_blksize = .init(status.isFolder ? 32 * kibibyte : RequestLoop.largestTransfer)
        attributes.st_atim = status.accessed.timespec
        attributes.st_mtim = status.modified.timespec
        attributes.st_ctim = attributes.st_mtim
        return attributes
    }

    func timeout(for inode: fuse_ino_t) -> Double {
        Spellings.isAlias(inode) || staleNames.forbidsCaching(NodeID(rawValue: inode)) ? 0 : Self.forever
    }

    /// Describes a node that we hold on the kernel's behalf.
    func parameters(for entry: FolderEntry, at place: Place, as grant: StaleNames.Grant) -> fuse_entry_param {
        let inode =
            grant == .own
            ? entry.status.id.rawValue : spellings.inode(for: entry, at: place, isOwn: grant == .cached)
        let timeout = grant == .own ? 0 : timeout(for: inode)
        return fuse_entry_param(
            ino: inode, generation: 0, attr: attributes(of: entry.status), attr_timeout: timeout,
            entry_timeout: place.parent == NodeID.root.rawValue && !cachesRootNames ? 0 : timeout)
    }

    func parameters(for entry: FolderEntry, at place: Place, foundBy request: Request, isCanonical: Bool)
        -> fuse_entry_param
    {
        let grant = staleNames.noteLookup(
            of: entry.status, isCanonical: isCanonical,
            spelling: spellings.spelling(of: place, storedAs: entry.name), by: request.thread)
        return parameters(for: entry, at: place, as: grant)
    }

    func forget(_ inode: fuse_ino_t, count: UInt64) {
        // In this order, since the volume may give the id to a new node at once.
        let node = spellings.node(inode)
        spellings.forget(inode, count: count)
        volume.forget(node, count: Int(clamping: count))
    }

    /// Turns away a call that may have come by a stale name, so that the kernel looks again.
    ///
    /// A call such as `fstat` could not. So on a file that is open, only what is known to go by a name is turned away.
    /// Returns how the call has spelled its path.
    @discardableResult
    func admit(_ thread: pid_t, to inode: fuse_ino_t, for use: StaleNames.Use, isByName: Bool = false)
        throws(VolumeError) -> Spelling
    {
        let own = NodeID(rawValue: inode)
        let isStale = staleNames.turnsAway(
            thread, from: own, for: use, canRetry: { isByName || openFiles.handleCount(of: own) == 0 },
            isFolder: { spellings.isFolder(own) })
        if isStale { throw VolumeError(ESTALE) }
        return (use == .act ? staleNames.endCall(of: thread, on: own) : nil) ?? spellings.spelling(of: inode)
    }

    /// The same for a call that opens or truncates a file, which is to come again if it came by an alias.
    func admit(_ thread: pid_t, toDataOf inode: fuse_ino_t) throws(VolumeError) -> Spelling {
        if Spellings.isAlias(inode), staleNames.mayRetry(thread) { throw VolumeError(ESTALE) }
        return try admit(thread, to: inode, for: .act, isByName: true)
    }

    /// Any file's bytes may have changed on the card. Open files lose their pages now, and others as they are opened.
    func forgetPages() {
        openFiles.outdatePages()
        openFiles.filesWithPages.forEach(cache.dropAllPages)
    }

    /// After a change through an alias, the kernel's copy under the node's own id is out of date.
    func didChangeAttributes(of inode: fuse_ino_t) {
        if Spellings.isAlias(inode) { cache.dropAttributes(of: node(inode)) }
    }

    /// The kernel forgets the name that it has used. The stored one is now stale, if that is another.
    func didTake(_ node: NodeID, storedAs name: FileName, from place: Place) {
        if !Spellings.isCanonical(place, storedAs: name) {
            dropName(at: Place(parent: self.node(place.parent).rawValue, name: name), of: node)
        }
        didChangeAttributes(of: place.parent)
    }

    /// The kernel moves its own entries from the one name to the other. Any other that it has is now stale.
    func didMove(_ moves: (node: NodeID, from: Place, storedAs: FileName, to: Place, nowStoredAs: FileName)...) {
        // Such an entry may itself be stale, and then carries another node to the new name.
        let strays = moves.map { Set(staleNames.nodes(at: $0.from)) }
        for ((node, old, oldName, new, newName), strays) in zip(moves, strays) {
            let wasCached = Spellings.isCanonical(old, storedAs: oldName)
            spellings.noteMove(from: old, to: new.parent, of: wasCached ? strays.union([node]) : strays)
            for stray in strays { dropName(at: new, of: stray) }
            if wasCached, !Spellings.isCanonical(new, storedAs: newName) { dropName(at: new, of: node) }
            didTake(node, storedAs: oldName, from: old)
            didChangeAttributes(of: new.parent)
        }
    }

    private func dropName(at place: Place, of node: NodeID) {
        staleNames.add(place, of: node)
        cache.dropAttributes(of: node)
        cache.dropName(at: place) { self.staleNames.didDrop(place, of: node) }
    }
}
