import CFATFuse
import FATEngine
import FATSupport
import Glibc

/// Checks permissions in the kernel's place, on a mount where others than the owner may set times.
///
/// The kernel's own check refuses that before we hear of it, and can only be turned off as a whole.
struct PermissionCheck {
    private static let (read, write, search): (mode_t, mode_t, mode_t) = (4, 2, 1)
    /// The flag with which `execve` opens a file.
    private static let opensToExecute: Int32 = 0x20
    /// FATTR_FH, which only `ftruncate` sets.
    private static let hasHandle: Int32 = 1 << 6

    let permissions: Permissions
    let broker: Broker

    /// Whether some may not enter the folders. The names in the root are then not cached, so every path is checked.
    var isClosed: Bool { permissions.folderMask & 0o111 != 0 }

    /// False if the kernel is to do the checking. Ask before privileges are given up.
    static func isNeeded(for options: MountOptions) -> Bool {
        timeSetters(options.permissions) != 0 && !options.volume.isReadOnly
            && (geteuid() == 0 || options.kernelOptions.contains("allow_other")) && !areGroupsHidden
    }

    private static func timeSetters(_ permissions: Permissions) -> mode_t {
        // The kernel asks nobody before it watches a folder, so one that others may not list stays in its care.
        let usual = permissions.folderMask & 0o005 == 0 ? ~permissions.folderMask : 0
        return (permissions.timeSetters ?? usual) & 0o022
    }

    private static var areGroupsHidden: Bool {
        MountTable().entry(on: "/proc")?.options.contains { $0.hasPrefix("hidepid=") } ?? true
    }

    func check(_ request: RawRequest, status: (UInt64) throws(VolumeError) -> FileStatus) throws(VolumeError) {
        func mode(_ inode: UInt64) throws(VolumeError) -> mode_t { permissions.mode(of: try status(inode)) }
        func require(_ needed: mode_t, of inode: UInt64) throws(VolumeError) {
            if request.user == 0, needed != Self.search { return }
            guard grants(try mode(inode), needed, to: request) else { throw VolumeError(EACCES) }
        }
        switch request.opcode {
        case .lookup:
            guard grants(S_IFDIR | 0o777 & ~permissions.folderMask, Self.search, to: request) else {
                throw VolumeError(EACCES)
            }
        case .create, .mknod, .mkdir, .symlink, .unlink, .rmdir:
            try require(Self.write | Self.search, of: request.inode)
        case .rename, .renameWithFlags:
            for folder in [request.inode, request[0, as: UInt64.self]] {
                try require(Self.write | Self.search, of: folder)
            }
        case .openFolder:
            try require(Self.read, of: request.inode)
        case .open:
            let flags = request[0, as: Int32.self]
            let reading = flags & O_ACCMODE == O_WRONLY ? 0 : flags & Self.opensToExecute == 0 ? Self.read : Self.search
            let writing = flags & O_ACCMODE != O_RDONLY || flags & O_TRUNC != 0 ? Self.write : 0
            try require(reading | writing, of: request.inode)
        case .access:
            guard grants(try mode(request.inode), request[0, as: mode_t.self] & 7, to: request) else {
                throw VolumeError(EACCES)
            }
        case .setAttributes where request.user != 0:
            try checkChange(request, mayWrite: grants(try mode(request.inode), Self.write, to: request))
        default: break
        }
    }

    private func checkChange(_ request: RawRequest, mayWrite: Bool) throws(VolumeError) {
        let (fields, isOwner) = (request[0, as: Int32.self], request.user == permissions.user)
        func sets(_ field: Int32) -> Bool { fields & field != 0 }

        if sets(FUSE_SET_ATTR_SIZE), !sets(Self.hasHandle), !mayWrite { throw VolumeError(EACCES) }
        if sets(FUSE_SET_ATTR_UID), request[76, as: uid_t.self] != permissions.user { throw VolumeError(EPERM) }
        guard !isOwner else { return }
        if sets(FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID) { throw VolumeError(EPERM) }
        if sets(FUSE_SET_ATTR_MODE) {
            // rsync sets the mode of each file that it makes. As with vfat's `quiet`, that succeeds and does nothing.
            guard mayWrite, !permissions.isStrict else { throw VolumeError(EPERM) }
            request[0, as: Int32.self] = fields & ~FUSE_SET_ATTR_MODE
        }
        guard sets(FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME), !sets(FUSE_SET_ATTR_SIZE),
            !grants(Self.timeSetters(permissions), Self.write, to: request)
        else { return }
        guard sets(FUSE_SET_ATTR_ATIME_NOW), sets(FUSE_SET_ATTR_MTIME_NOW) else { throw VolumeError(EPERM) }
        guard mayWrite else { throw VolumeError(EACCES) }
    }

    private func grants(_ mode: mode_t, _ needed: mode_t, to request: RawRequest) -> Bool {
        if request.user == 0 { return needed & Self.search == 0 || mode & S_IFMT == S_IFDIR || mode & 0o111 != 0 }
        if request.user == permissions.user { return mode >> 6 & needed == needed }
        let (toGroup, toOthers) = (mode >> 3 & needed == needed, mode & needed == needed)
        guard toGroup != toOthers else { return toGroup }
        return request.group == permissions.group || broker.isMember(request.thread) ? toGroup : toOthers
    }
}
