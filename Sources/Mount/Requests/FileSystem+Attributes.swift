import CFuse
import Engine
import Glibc
import Storage

// Requests about attributes, and about the volume as a whole.
extension FileSystem {
    /// The ioctls of the kernel's own FAT drivers, and FITRIM.
    private enum Control: UInt32 {
        case getAttributes = 0x8004_7210
        case setAttributes = 0x4004_7211
        case getSerial = 0x8004_7213
        case trim = 0xC018_5879
    }

    func getAttributes(_ request: Request, _ inode: fuse_ino_t) throws(VolumeError) {
        try requireFreshName(of: inode)
        reply(request, inode, try volume.status(of: spellings.node(inode)))
    }

    /// A file that is open needs no name, and `fstat` could not look again. Opening always goes by a name.
    func requireFreshName(of inode: fuse_ino_t, isOpening: Bool = false) throws(VolumeError) {
        let node = NodeID(rawValue: inode)
        guard kernel.isSuspect(node) else { return }
        loop.willWait()
        kernel.awaitDroppedNames()
        guard isOpening || !openFiles.isOpen(node) else { return }
        kernel.clearSuspicion(of: node)
        throw VolumeError(ESTALE)
    }

    func setAttributes(_ request: Request, _ inode: fuse_ino_t, to new: stat, fields: Int32) throws(VolumeError) {
        func sets(_ field: Int32) -> Bool { fields & field != 0 }
        func time(_ given: timespec, _ field: Int32, orNow nowField: Int32) -> Timestamp? {
            sets(nowField) ? .now : sets(field) ? Timestamp(seconds: given.tv_sec, nanoseconds: given.tv_nsec) : nil
        }

        try requireFreshName(of: inode)
        let node = spellings.node(inode)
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
        if sets(FUSE_SET_ATTR_SIZE) {
            try volume.open(node, forWriting: true)
            let outcome = Result { () throws(VolumeError) in try resize(inode, to: new.st_size) }
            try volume.close(node)
            try outcome.get()
        }
        let isChange = update.attributes != nil || update.modified != nil || update.accessed != nil
        let status = try isChange ? volume.update(node, with: update) : volume.status(of: node)
        didChangeAttributes(of: inode)
        reply(request, inode, status)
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
            guard request.user == 0 || request.user == permissions.user else { throw VolumeError(EPERM) }
            let bits = UInt16(truncatingIfNeeded: input.loadUnaligned(as: UInt32.self))
            guard node != .root || FileAttributes(rawValue: bits).isDisjoint(with: .settable) else {
                throw VolumeError(EINVAL)
            }
            try volume.update(node, with: FileUpdate(attributes: FileAttributes(rawValue: bits)))
            kernel.dropAttributes(of: node)
            fuse_reply_ioctl(request.pointer, 0, nil, 0)
        case .trim where input.count >= 24:
            guard request.user == 0 || request.user == permissions.user else { throw VolumeError(EPERM) }
            let (start, length, minimum) = input.loadUnaligned(as: (UInt64, UInt64, UInt64).self)
            let first = Int(clamping: start)
            let range = Range(start: first, count: min(Int(clamping: length), .max - first))
            reply((start, UInt64(try volume.trim(range, minimum: Int(clamping: minimum))), minimum))
        default:
            throw VolumeError(ENOTTY)
        }
    }
}
