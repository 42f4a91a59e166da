import CFATFuse
import FATEngine
import FATFormat
import FATSupport
import Glibc

// Requests about attributes, and about the volume as a whole.
extension RequestHandler {
    /// The ioctls of the kernel's own FAT drivers, and those for trimming and labels.
    private enum Control: UInt32 {
        case getAttributes = 0x8004_7210
        case setAttributes = 0x4004_7211
        case getSerial = 0x8004_7213
        case trim = 0xC018_5879
        case getLabel = 0x8100_9431
        case setLabel = 0x4100_9432
    }

    private static let labelRoom = 256

    func getAttributes(_ request: Request, _ inode: fuse_ino_t) throws(VolumeError) {
        try requireFreshName(of: inode, for: request, to: .examine)
        reply(request, inode, try volume.status(of: spellings.node(inode)))
    }

    /// Turns away a call that may have come by a stale name, so that the kernel looks again.
    ///
    /// A call such as `fstat` could not. So on a file that is open, only what is known to go by a name is turned away.
    func requireFreshName(of inode: fuse_ino_t, for request: Request, to use: StaleNames.Use, isByName: Bool = false)
        throws(VolumeError)
    {
        if turnsAway(request.thread, from: inode, for: use, isByName: isByName) { throw VolumeError(ESTALE) }
    }

    func turnsAway(_ thread: pid_t, from inode: fuse_ino_t, for use: StaleNames.Use, isByName: Bool) -> Bool {
        let node = NodeID(rawValue: inode)
        return staleNames.turnsAway(
            thread, from: node, for: use, canRetry: { isByName || !openFiles.isOpen(node) },
            isFolder: { spellings.isFolder(node) })
    }

    /// Admits a call that opens or truncates a file by name, and has it come again if it came by an alias.
    func admitToData(of inode: fuse_ino_t, _ request: Request, truncating: Bool) throws(VolumeError) {
        try requireFreshName(of: inode, for: request, to: .act, isByName: true)
        if Spellings.isAlias(inode), staleNames.mayRetry(request.thread) { throw VolumeError(ESTALE) }
        let node = spellings.node(inode)
        let spelling = staleNames.endCall(of: request.thread, on: node) ?? spellings.spelling(of: inode)
        if truncating { try admitTruncation(of: node, as: spelling, request) }
    }

    func admitTruncation(of node: NodeID, as spelling: Spelling, _ request: Request) throws(VolumeError) {
        try clashes.require(node, isNoCopyOf: request.thread, unlessSpelled: spelling, name: nil)
        clashes.noteChange(of: node, as: spelling, by: request.thread, .written)
    }

    /// Only `ftruncate` comes with a handle.
    func setAttributes(_ request: Request, _ inode: fuse_ino_t, to new: stat, fields: Int32, handle: Handle?)
        throws(VolumeError)
    {
        func sets(_ field: Int32) -> Bool { fields & field != 0 }
        func time(_ given: timespec, _ field: Int32, orNow nowField: Int32) -> Timestamp? {
            sets(nowField) ? .now : sets(field) ? Timestamp(seconds: given.tv_sec, nanoseconds: given.tv_nsec) : nil
        }

        let node = spellings.node(inode)
        if sets(FUSE_SET_ATTR_SIZE), handle == nil {
            try admitToData(of: inode, request, truncating: true)
        } else {
            try requireFreshName(of: inode, for: request, to: .act)
            staleNames.endCall(of: request.thread, on: node)
        }
        if sets(FUSE_SET_ATTR_MTIME), !sets(FUSE_SET_ATTR_MTIME_NOW) {
            clashes.noteGivenTime(of: node, by: request.thread)
        }
        let changesOwner =
            sets(FUSE_SET_ATTR_UID) && new.st_uid != permissions.user
            || sets(FUSE_SET_ATTR_GID) && new.st_gid != permissions.group
        if changesOwner, permissions.isStrict { throw VolumeError(EPERM) }
        var update = FileUpdate(
            modified: time(new.st_mtim, FUSE_SET_ATTR_MTIME, orNow: FUSE_SET_ATTR_MTIME_NOW),
            accessed: time(new.st_atim, FUSE_SET_ATTR_ATIME, orNow: FUSE_SET_ATTR_ATIME_NOW))
        if sets(FUSE_SET_ATTR_MODE) {
            let status = try volume.status(of: node)
            let attributes = try permissions.attributes(of: status, afterChangeTo: new.st_mode)
            if attributes != status.attributes { update.attributes = attributes }
        }
        func finish() throws(VolumeError) -> @Sendable () -> Void {
            let isChange = update.attributes != nil || update.modified != nil || update.accessed != nil
            let status = try isChange ? volume.update(node, with: update) : volume.status(of: node)
            didChangeAttributes(of: inode)
            if handle?.contains(.synchronous) == true { try volume.sync() }
            if waitsForDevice, handle == nil, !openFiles.awaitsFlush(node) { try finishChange() }
            return { self.reply(request, inode, status) }
        }
        guard sets(FUSE_SET_ATTR_SIZE) else { return try finish()() }
        let file = try volume.open(node, forWriting: true)
        var isOpen = true
        defer { if isOpen { try? file.close(asWriter: true) } }
        try resize(inode, to: new.st_size) { () throws(VolumeError) in
            isOpen = false
            try file.close(asWriter: true)
            return try finish()
        }
    }

    private func reply(_ request: Request, _ inode: fuse_ino_t, _ status: FileStatus) {
        var attributes = attributes(of: status)
        fuse_reply_attr(request.pointer, &attributes, timeout(for: inode))
    }

    func describeVolume(_ request: Request) throws(VolumeError) {
        var space = statvfs()
        space.f_bsize = UInt(volume.layout.clusterSize)
        space.f_frsize = space.f_bsize
        space.f_blocks = UInt(volume.layout.clusterCount)
        space.f_bfree = UInt(try volume.freeClusterCount())
        space.f_bavail = space.f_bfree
        // In bytes, of which a UTF-16 unit takes up to three.
        space.f_namemax = UInt(3 * FileName.longest)
        fuse_reply_statfs(request.pointer, &space)
    }

    /// The kernel checks no permissions for these.
    func control(_ request: Request, _ inode: fuse_ino_t, command: UInt32, input: UnsafeRawBufferPointer)
        throws(VolumeError)
    {
        func reply(_ value: some BitwiseCopyable) {
            withUnsafeBytes(of: value) { _ = fuse_reply_ioctl(request.pointer, 0, $0.baseAddress, $0.count) }
        }
        let node = spellings.node(inode)
        switch Control(rawValue: command) {
        case .getAttributes:
            reply(UInt32(try volume.status(of: node).attributes.rawValue))
        case .getSerial:
            reply(volume.layout.serial ?? 0)
        case .setAttributes where input.count >= 4:
            try requireRightToChange(request)
            let bits = UInt16(truncatingIfNeeded: input.loadUnaligned(as: UInt32.self))
            guard node != .root || FileAttributes(rawValue: bits).isDisjoint(with: .settable) else {
                throw VolumeError(EINVAL)
            }
            try volume.update(node, with: FileUpdate(attributes: FileAttributes(rawValue: bits)))
            kernel.dropAttributes(of: node)
            try finishChange()
            fuse_reply_ioctl(request.pointer, 0, nil, 0)
        case .trim where input.count >= 24:
            try requireRightToChange(request)
            let (start, length, minimum) = input.loadUnaligned(as: (UInt64, UInt64, UInt64).self)
            guard start < volume.layout.heap.upperBound, length >= volume.layout.clusterSize else {
                throw VolumeError(EINVAL)
            }
            let first = Int(clamping: start)
            let range = Range(start: first, count: min(Int(clamping: length), .max - first))
            reply((start, UInt64(try volume.trim(range, minimum: Int(clamping: minimum))), minimum))
        case .getLabel:
            let text = Array((try volume.label() ?? "").utf8)
            fuse_reply_ioctl(request.pointer, 0, text + [UInt8](zeros: Self.labelRoom - text.count), Self.labelRoom)
        case .setLabel:
            try requireRightToChange(request)
            guard let label = String(validating: input.prefix { $0 != 0 }, as: UTF8.self) else {
                throw VolumeError(EINVAL)
            }
            try volume.setLabel(label)
            try finishChange()
            fuse_reply_ioctl(request.pointer, 0, nil, 0)
        default:
            throw VolumeError(ENOTTY)
        }
    }

    /// The kernel passes an ioctl on even after a remount has made the mount read-only.
    private func requireRightToChange(_ request: Request) throws(VolumeError) {
        guard request.user == 0 || request.user == permissions.user else { throw VolumeError(EPERM) }
        loop.willWait()
        if broker.isReadOnly { throw VolumeError(EROFS) }
    }
}
