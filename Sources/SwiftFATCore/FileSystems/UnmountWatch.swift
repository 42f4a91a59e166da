import FATSupport
import Glibc

/// Notices that a stick or card has been unmounted. The next one may well get the same path and device number.
struct UnmountWatch {
    private let queue: Descriptor

    /// Nil on other file systems, since a user has few inotify queues, and if none is left.
    init?(folder: String, on device: dev_t) {
        let type = MountTable().entries.last { $0.device == DeviceNumber(device) }?.type ?? ""
        guard ["fuse", "vfat", "exfat"].contains(where: type.hasPrefix) else { return nil }
        let number = inotify_init1(O_CLOEXEC | O_NONBLOCK)
        guard number >= 0 else { return nil }
        queue = Descriptor(owning: number)
        guard inotify_add_watch(number, folder, UInt32(IN_DELETE_SELF)) >= 0 else { return nil }
    }

    /// The queue is never read, so this stays true.
    var hasFired: Bool {
        var event = pollfd(fd: queue.number, events: Int16(POLLIN), revents: 0)
        return poll(&event, 1, 0) == 1
    }
}
