import FATSupport
import Glibc

/// Notices that a stick or card has been unmounted. The next one may well get the same path and device number.
struct UnmountWatch {
    private let queue: Descriptor

    /// Nil on other file systems, since a user has few inotify queues, and if none is left.
    init?(folder: String, on device: dev_t) {
        let type = MountTable().entry(of: device)?.type ?? ""
        guard ["fuse", "vfat", "exfat"].contains(where: type.hasPrefix),
            let queue = try? FolderWatch.queue(on: folder, for: UInt32(IN_DELETE_SELF))
        else { return nil }
        self.queue = queue
    }

    /// The queue is never read, so this stays true.
    var hasFired: Bool { queue.isReady() }
}
