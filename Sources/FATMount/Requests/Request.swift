import CFATFuse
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
}

/// A name in a folder, both as the kernel knows them.
struct Place: Hashable {
    let parent: fuse_ino_t
    let name: FileName
}

extension Place {
    /// Throws if the bytes are not UTF-8.
    init(_ parent: fuse_ino_t, _ text: UnsafePointer<CChar>!) throws(VolumeError) {
        let bytes = UnsafeRawBufferPointer(start: text, count: strlen(text))
        self.init(parent: parent, name: try FileName(utf8: bytes.assumingMemoryBound(to: UInt8.self)))
    }
}

extension FileName {
    /// Calls `body` with the name as a C string, and its length.
    func withCString<Value>(_ body: (UnsafePointer<CChar>?, Int) -> Value) -> Value {
        withUTF8 { body(UnsafeRawPointer($0.baseAddress)?.assumingMemoryBound(to: CChar.self), $0.count) }
    }
}
