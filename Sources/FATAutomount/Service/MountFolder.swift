import FATLink
import FATSupport
import Glibc
import SwiftFATCore

/// A folder that was made only to be mounted on, and is reserved for as long as this object lives.
///
/// The folder is its own record: it has the mode `d--------T`, which is of no use to anyone else. One `mkdir` makes
/// both, so no power cut can leave a folder that we take for a user's, or the reverse. The mode also keeps programs
/// from filling the bare folder once the volume has gone.
final class MountFolder {
    private static let mark = S_IFDIR | S_ISVTX
    private static let patience = Duration.seconds(10)

    let path: String
    private let lock: Descriptor

    /// Makes a folder in `root`, under the first of `names` that is free or was left behind by us.
    static func make(in root: String, names: [String]) throws(VolumeError) -> MountFolder {
        try concerning(root) { () throws(VolumeError) in _ = try makeHostFolders(root, mode: 0o755) }
        guard let root = SystemFiles.realPath(of: root) else { throw .system("cannot use \(root.printable)") }
        for path in names.map({ "\(root)/\($0)" }) {
            awaitDeparture(from: path)
            remove(path)
            while mkdir(path, mark) == 0 {
                if let folder = MountFolder(reserving: path) { return folder }
                // Another process may have taken it for a leftover. If it is still there, it could not be marked.
                guard rmdir(path) != 0 else {
                    throw VolumeError(
                        ENOTSUP, "\(root.printable) does not keep the modes of folders",
                        remedy: "Choose another root in \(Configuration.standardPath).")
                }
            }
            guard errno == EEXIST else { throw .system("cannot make \(path.printable)") }
        }
        throw VolumeError(EEXIST, "every name for it in \(root.printable) is taken")
    }

    /// Removes a folder if it is ours, empty, and neither mounted on nor reserved.
    static func remove(_ path: String) {
        // Looking at a mount point would ask its driver, which may be slow or gone.
        guard MountTable().entry(on: path) == nil, let folder = MountFolder(reserving: path, waits: false) else {
            return
        }
        withExtendedLifetime(folder) { _ = rmdir(path) }
    }

    /// Removes all that a crash or a power cut has left in `root`.
    static func sweep(_ root: String) {
        guard let root = SystemFiles.realPath(of: root) else { return }
        for name in SystemFiles.names(in: root) { remove("\(root)/\(name)") }
    }

    private init?(reserving path: String, waits: Bool = true) {
        guard let folder = try? Descriptor(path: path, flags: O_RDONLY | O_DIRECTORY | O_NOFOLLOW),
            let status = try? folder.status(), status.st_mode & ~S_ISGID == Self.mark, status.st_uid == geteuid(),
            retryingInterrupts({ flock(folder.number, LOCK_EX | (waits ? 0 : LOCK_NB)) }) == 0,
            SystemFiles.status(of: path).map(FileIdentity.init) == FileIdentity(status)
        else { return nil }
        (self.path, lock) = (path, folder)
    }

    /// A stick that is put straight back may get another node, and be here before its old mount has gone.
    private static func awaitDeparture(from path: String) {
        let deadline = Uptime.now + patience
        while let old = MountTable().entry(on: path), old.isOurs, Uptime.now < deadline {
            guard SystemFiles.status(of: LinkPort.path(in: old.source) ?? old.source) == nil else { return }
            usleep(100_000)
        }
    }
}
