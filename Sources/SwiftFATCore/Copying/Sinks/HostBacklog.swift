import CFATLinux
import FATSupport
import Glibc

/// The files and folders of this machine that a copy has written and not yet flushed.
final class HostBacklog {
    /// Up to so many are flushed one by one. A flush of their whole file system also waits for what others wrote.
    private static let few = 16

    private var files: [dev_t: [(folder: Descriptor, name: [CChar])]] = [:]
    private var folders: Set<Int32> = []
    /// The kernel does not tell such a driver of a flush of its whole file system.
    private lazy var fuseMounts = Set(MountTable().entries.filter { $0.type.hasPrefix("fuse") }.map(\.device))

    var draftNames = DraftNames()

    /// Without a `file`, it is the folder itself that has changed.
    func note(_ folder: Descriptor, on device: dev_t, file: [CChar]? = nil) {
        guard file != nil || folders.insert(folder.number).inserted else { return }
        files[device, default: []].append((folder, file ?? Array(".".utf8CString)))
    }

    func flush() throws(VolumeError) {
        defer { (files, folders) = ([:], []) }
        for (device, files) in files {
            let isWholesale = files.count > Self.few && !fuseMounts.contains(DeviceNumber(device))
            for (folder, name) in files {
                guard let file = try? Descriptor(name: name, in: folder.number, flags: O_RDONLY) else {
                    // A draft may have been given up. Otherwise it is one that we may write, but not read.
                    if errno != ENOENT { sync() }
                    continue
                }
                defer { withExtendedLifetime(file) {} }
                // Some file systems have no way to flush a folder.
                guard (isWholesale ? linux_sync_file_system(file.number) : fsync(file.number)) == 0 || errno == EINVAL
                else {
                    throw VolumeError(kind: .inputOutput, "cannot put the copies on their disk: \(VolumeError(errno))")
                }
                if isWholesale { break }
            }
        }
    }
}
