import FATEngine
import FATFormat
import FATSupport
import Glibc

/// Makes up the owners and modes that FAT does not store.
struct Permissions {
    var user = getuid()
    var group = getgid()
    var folderMask = Self.processMask
    /// Nil stands for the process's mask, with nothing executable.
    var fileMask: mode_t?
    /// Only .EXE, .COM and .BAT files are executable.
    var showsPrograms = false
    /// The read-only attribute also counts on folders. Windows uses it there for something else.
    var protectsFolders = false
    /// An owner or a mode that cannot be stored is refused, not ignored.
    var isStrict = false
    /// `allow_utime`: the write bits of those who may set times besides the owner. Nil leaves it to the folders' mask.
    var timeSetters: mode_t?

    private static let processMask: mode_t = {
        let mask = umask(0)
        umask(mask)
        return mask
    }()

    /// The most that a folder's mode grants, and a file's. Whoever may read a program can run a copy of it.
    var widestModes: [mode_t] { [0o777 & ~folderMask, 0o666 & ~(fileMask ?? Self.processMask)] }

    func mode(of status: FileStatus) -> mode_t {
        if status.isLink { return S_IFLNK | 0o777 }
        return (status.isFolder ? S_IFDIR : S_IFREG)
            | bits(of: status, isReadOnly: status.attributes.contains(.readOnly))
    }

    /// The attributes after a `chmod`, which can change only whether the file is writable.
    func attributes(of status: FileStatus, afterChangeTo mode: mode_t) throws(VolumeError) -> FileAttributes {
        let isReadOnly = mode & S_IWUSR == 0
        if isStrict, bits(of: status, isReadOnly: isReadOnly) != mode & 0o7777 { throw VolumeError(EPERM) }
        // If the mask hides the write bit anyway, its absence says nothing.
        guard !status.isFolder || protectsFolders, bits(of: status, isReadOnly: false) & S_IWUSR != 0 else {
            return status.attributes
        }
        return isReadOnly ? status.attributes.union(.readOnly) : status.attributes.subtracting(.readOnly)
    }

    private func bits(of status: FileStatus, isReadOnly: Bool) -> mode_t {
        var mask = status.isFolder ? folderMask : fileMask ?? Self.processMask
        if !status.isFolder, showsPrograms ? !status.hasProgramName : fileMask == nil { mask |= 0o111 }
        if isReadOnly, !status.isFolder || protectsFolders { mask |= 0o222 }
        return 0o777 & ~mask
    }
}
