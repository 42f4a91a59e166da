import FATEngine
import FATSupport
import Glibc

extension RequestHandler {
    /// STATX_BASIC_STATS and STATX_BTIME.
    private static let statxFields: UInt32 = 0xFFF

    /// Answers the request that Linux sends from 6.6 on if a program asks for the birth time.
    func getAttributesWithBirthTime(_ request: RawRequest) {
        if turnsAway(request.thread, from: request.inode, for: .examine, isByName: false) {
            return request.reply(code: ESTALE)
        }
        let status: FileStatus
        do { status = try volume.status(of: spellings.node(request.inode)) } catch {
            return request.reply(code: error.errno)
        }

        // This is `fuse_statx_out`: how long it holds, and from byte 32 on a `fuse_statx`.
        var body = [UInt8](zeros: 288)
        func put<Value: BitwiseCopyable>(_ value: Value, at offset: Int) {
            body.withUnsafeMutableBytes { $0.storeBytes(of: value, toByteOffset: offset, as: Value.self) }
        }
        let file = attributes(of: status)
        put(UInt64(timeout(for: request.inode)), at: 0)
        put((Self.statxFields, UInt32(file.st_blksize)), at: 32)
        put((UInt32(file.st_nlink), file.st_uid, file.st_gid, UInt16(file.st_mode)), at: 48)
        put((UInt64(file.st_ino), Int64(file.st_size), Int64(file.st_blocks)), at: 64)
        for (index, time) in [file.st_atim, status.created.timespec, file.st_ctim, file.st_mtim].enumerated() {
            put((Int64(time.tv_sec), UInt32(time.tv_nsec)), at: 96 + 16 * index)
        }
        request.reply(body)
    }
}
