import CFATFuse
import FATEngine
import FATSupport
import Glibc

/// Requests that read or change what `stat` shows.
struct AttributeRequests {
    /// STATX_BASIC_STATS and STATX_BTIME.
    private static let statxFields: UInt32 = 0xFFF

    let volume: LiveVolume
    let view: KernelView
    let clashes: CaseClashes
    let durability: Durability
    let data: DataRequests

    func get(_ request: Request, _ inode: fuse_ino_t) throws(VolumeError) {
        try view.admit(request.thread, to: inode, for: .examine)
        reply(request, inode, try volume.status(of: view.node(inode)))
    }

    /// The reply to the request that Linux sends from 6.6 on if a program asks for the birth time.
    func withBirthTime(for request: RawRequest) throws(VolumeError) -> [UInt8] {
        try view.admit(request.thread, to: request.inode, for: .examine)
        let status = try volume.status(of: view.node(request.inode))
        // This is `fuse_statx_out`: how long it holds, and from byte 32 on a `fuse_statx`.
        var body = [UInt8](zeros: 288)
        func put<Value: BitwiseCopyable>(_ value: Value, at offset: Int) {
            body.withUnsafeMutableBytes { $0.storeBytes(of: value, toByteOffset: offset, as: Value.self) }
        }
        let file = view.attributes(of: status)
        put(UInt64(view.timeout(for: request.inode)), at: 0)
        put((Self.statxFields, UInt32(file.st_blksize)), at: 32)
        put((UInt32(file.st_nlink), file.st_uid, file.st_gid, UInt16(file.st_mode)), at: 48)
        put((UInt64(file.st_ino), Int64(file.st_size), Int64(file.st_blocks)), at: 64)
        for (index, time) in [file.st_atim, status.created.timespec, file.st_ctim, file.st_mtim].enumerated() {
            put((Int64(time.tv_sec), UInt32(time.tv_nsec)), at: 96 + 16 * index)
        }
        return body
    }

    /// Only `ftruncate` comes with a handle.
    func set(_ request: Request, _ inode: fuse_ino_t, to new: stat, fields: Int32, handle: Handle?)
        throws(VolumeError)
    {
        func sets(_ field: Int32) -> Bool { fields & field != 0 }
        func time(_ given: timespec, _ field: Int32, orNow nowField: Int32) -> Timestamp? {
            sets(nowField) ? .now : sets(field) ? Timestamp(seconds: given.tv_sec, nanoseconds: given.tv_nsec) : nil
        }

        let (node, permissions) = (view.node(inode), view.permissions)
        if sets(FUSE_SET_ATTR_SIZE), handle == nil {
            try clashes.admitOverwriting(
                of: node, as: view.admit(request.thread, toDataOf: inode), by: request.thread, truncating: true)
        } else {
            try view.admit(request.thread, to: inode, for: .act)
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
        var cut: Range<Int>?
        if sets(FUSE_SET_ATTR_SIZE) {
            let file = try volume.open(node, forWriting: true)
            defer { try? file.close(asWriter: true) }
            cut = try data.resize(inode, to: new.st_size)
        }
        data.answer(request, onceDropped: cut, of: node) { () throws(VolumeError) in
            let isChange = update.attributes != nil || update.modified != nil || update.accessed != nil
            let status = try isChange ? volume.update(node, with: update) : volume.status(of: node)
            view.didChangeAttributes(of: inode)
            if handle?.contains(.synchronous) == true { try volume.sync() }
            if handle == nil, !view.openFiles.awaitsFlush(node) { try durability.finishChange() }
            return { reply(request, inode, status) }
        }
    }

    private func reply(_ request: Request, _ inode: fuse_ino_t, _ status: FileStatus) {
        var attributes = view.attributes(of: status)
        fuse_reply_attr(request.pointer, &attributes, view.timeout(for: inode))
    }
}
