import FATSupport
import Glibc

/// Hears of changes in a host folder through inotify, which does not keep a mount busy.
enum FolderWatch {
    private static let contentEvents = UInt32(IN_MODIFY | IN_MOVED_TO | IN_CREATE)
    private static let otherEvents = UInt32(IN_ATTRIB | IN_MOVED_FROM | IN_DELETE | IN_CLOSE_WRITE)
    private static let finalEvents = UInt32(IN_UNMOUNT | IN_IGNORED | IN_MOVE_SELF)
    private static let headerSize = MemoryLayout<inotify_event>.size

    /// A queue that is ready for good once a stick or card has been unmounted. The next one may well get the same path
    /// and device number.
    ///
    /// Nil on other file systems, since a user has few inotify queues, and if none is left.
    static func unmounting(of folder: String, on device: dev_t) -> Descriptor? {
        let type = MountTable().entry(of: device)?.type ?? ""
        guard ["fuse", "vfat", "exfat"].contains(where: type.hasPrefix) else { return nil }
        return try? queue(on: folder, for: UInt32(IN_DELETE_SELF))
    }

    /// A new inotify queue with one watch.
    private static func queue(on path: String, for events: UInt32) throws(VolumeError) -> Descriptor {
        let number = inotify_init1(O_CLOEXEC | O_NONBLOCK)
        guard number >= 0 else { throw .system("cannot watch", remedy: "Raise fs.inotify.max_user_instances.") }
        let queue = Descriptor(owning: number)
        guard inotify_add_watch(queue.number, path, events) >= 0 else { throw .system("cannot watch") }
        return queue
    }

    static func hints(in folder: String) throws(VolumeError) -> AsyncStream<String?> {
        let stopped = try WakeEvent()
        let queue = try queue(on: folder, for: contentEvents | otherEvents | UInt32(IN_MOVE_SELF | IN_ONLYDIR))
        let (stream, continuation) = AsyncStream<String?>.makeStream()
        continuation.onTermination = { _ in stopped.signal() }
        _ = try SystemThread(name: "swiftfat watch") {
            while stopped.wait(for: queue.number) != .signalled, drain(queue, into: continuation) {}
            continuation.finish()
        }
        return stream
    }

    /// False once the folder or its volume has gone.
    private static func drain(_ queue: Descriptor, into hints: AsyncStream<String?>.Continuation) -> Bool {
        var buffer = [UInt8](zeros: 16 * kibibyte)
        let count = buffer.withUnsafeMutableBytes { read(queue.number, $0.baseAddress, $0.count) }
        var offset = 0
        while offset < count {
            let event = buffer.withUnsafeBytes { $0.loadUnaligned(fromByteOffset: offset, as: inotify_event.self) }
            let name = buffer[Range(start: offset + headerSize, count: Int(event.len))].prefix { $0 != 0 }
            guard event.mask & finalEvents == 0 else { return false }
            hints.yield(event.mask & contentEvents == 0 ? nil : String(decoding: name, as: UTF8.self))
            offset += headerSize + Int(event.len)
        }
        return true
    }
}
