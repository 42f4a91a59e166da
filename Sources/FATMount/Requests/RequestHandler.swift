import CFATFuse
import FATEngine
import FATFormat
import FATSupport
import Glibc

/// One request of the kernel's, which gets exactly one reply. Any thread may send that.
struct Request: @unchecked Sendable {
    let pointer: fuse_req_t?

    var user: uid_t { fuse_req_ctx(pointer).pointee.uid }
    var thread: pid_t { fuse_req_ctx(pointer).pointee.pid }

    /// A request names only the caller's first group, so a stranger needs what both the group and others may do.
    func mayOpen(_ file: stat, flags: Int32) -> Bool {
        let access = flags & O_ACCMODE
        let needed: mode_t = (access != O_WRONLY ? 4 : 0) | (access != O_RDONLY || flags & O_TRUNC != 0 ? 2 : 0)
        let isMember = fuse_req_ctx(pointer).pointee.gid == file.st_gid
        let granted = user == file.st_uid ? file.st_mode >> 6 : file.st_mode >> 3 & (isMember ? 7 : file.st_mode)
        return user == 0 || granted & needed == needed
    }

    func succeed() { fuse_reply_err(pointer, 0) }
    func fail(_ code: Int32) { fuse_reply_err(pointer, code) }

    func reply(with bytes: UnsafeMutableRawBufferPointer, count: Int) {
        fuse_reply_buf(pointer, bytes.baseAddress?.assumingMemoryBound(to: CChar.self), count)
    }
}

/// Turns the kernel's requests into calls on a volume.
final class RequestHandler: @unchecked Sendable {
    /// Nothing changes but through us, so the kernel may keep what it knows for as long as it likes.
    private static let forever = 1e9

    let volume: LiveVolume
    let permissions: Permissions
    let commitsOnClose: Bool
    let loop: RequestLoop
    let broker: Broker
    let spellings = Spellings()
    let openFiles = OpenFiles()
    let inodeNumbers = InodeNumbers()
    /// Nil if the kernel checks permissions.
    let permissionCheck: PermissionCheck?
    let staleNames: StaleNames
    let clashes: CaseClashes
    let overtaken: OvertakenBytes
    let hints: OptionHints
    /// These are set once the session exists, before its first request.
    var kernel: KernelCache!
    var onDestroy: @Sendable () -> Void = {}
    /// `umount` will not wait for us. So a file is put on the device when it is closed, and any other change at once.
    var waitsForDevice = false
    var mayOfferContent = false

    init(volume: LiveVolume, options: MountOptions, loop: RequestLoop, broker: Broker, checksPermissions: Bool) {
        hints = OptionHints(log: options.volume.log)
        self.broker = broker
        self.volume = volume
        self.loop = loop
        staleNames = StaleNames(kernelChecksPermissions: !checksPermissions, willWait: loop.willWait)
        clashes = CaseClashes(broker: broker, log: options.volume.log)
        overtaken = OvertakenBytes(willWait: loop.willWait)
        permissions = options.permissions
        permissionCheck = checksPermissions ? PermissionCheck(options.permissions, broker: broker) : nil
        commitsOnClose = options.commitsOnClose
    }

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
            ? entry.status.id.rawValue : spellings.inode(for: entry, at: place, needsAlias: grant == .alias)
        let timeout = grant == .own ? 0 : timeout(for: inode)
        return fuse_entry_param(
            ino: inode, generation: 0, attr: attributes(of: entry.status), attr_timeout: timeout,
            entry_timeout: place.parent == NodeID.root.rawValue && permissionCheck?.isClosed == true ? 0 : timeout)
    }

    func forget(_ inode: fuse_ino_t, count: UInt64) {
        // In this order, since the volume may give the id to a new node at once.
        let node = spellings.node(inode)
        spellings.forget(inode, count: count)
        volume.forget(node, count: Int(clamping: count))
    }

    /// For a change that no `close` follows.
    func finishChange() throws(VolumeError) { if waitsForDevice { try volume.finishChange() } }

    /// After a change through an alias, the kernel's copy under the node's own id is out of date.
    func didChangeAttributes(of inode: fuse_ino_t) {
        if Spellings.isAlias(inode) { kernel.dropAttributes(of: spellings.node(inode)) }
    }
}

extension FileName {
    /// Nil if the bytes are not UTF-8.
    init?(_ text: UnsafePointer<CChar>?) {
        guard let text else { return nil }
        let bytes = UnsafeRawBufferPointer(start: text, count: strlen(text))
        self.init(utf8: bytes.assumingMemoryBound(to: UInt8.self))
    }

    /// Calls `body` with the name as a C string, and its length.
    func withCString<Value>(_ body: (UnsafePointer<CChar>?, Int) -> Value) -> Value {
        let bytes = utf8
        return withUnsafeTemporaryAllocation(byteCount: bytes.count + 1, alignment: 1) { text in
            bytes.withUnsafeBytes(text.copyMemory)
            text[bytes.count] = 0
            return body(text.baseAddress?.assumingMemoryBound(to: CChar.self), bytes.count)
        }
    }
}
