import FATSupport
import Glibc

/// Hears of changes in a host folder through inotify, which does not keep a mount busy.
final class FolderWatch: Sendable {
    private static let contentEvents = UInt32(IN_MODIFY | IN_MOVED_TO | IN_CREATE)
    private static let otherEvents = UInt32(IN_ATTRIB | IN_MOVED_FROM | IN_DELETE | IN_CLOSE_WRITE)
    private static let finalEvents = UInt32(IN_UNMOUNT | IN_IGNORED | IN_MOVE_SELF)
    private static let headerSize = MemoryLayout<inotify_event>.size

    private let queue: Descriptor
    private let stopped: WakeEvent

    init(path: String) throws(VolumeError) {
        stopped = try WakeEvent()
        queue = try Self.queue(on: path, for: Self.contentEvents | Self.otherEvents | UInt32(IN_MOVE_SELF | IN_ONLYDIR))
    }

    /// A new inotify queue with one watch.
    static func queue(on path: String, for events: UInt32) throws(VolumeError) -> Descriptor {
        let number = inotify_init1(O_CLOEXEC | O_NONBLOCK)
        guard number >= 0 else { throw .system("cannot watch", remedy: "Raise fs.inotify.max_user_instances.") }
        let queue = Descriptor(owning: number)
        guard inotify_add_watch(queue.number, path, events) >= 0 else { throw .system("cannot watch") }
        return queue
    }

    func hints() throws(VolumeError) -> AsyncStream<String?> {
        let (stream, continuation) = AsyncStream<String?>.makeStream()
        continuation.onTermination = { [stopped] _ in stopped.signal() }
        _ = try SystemThread(name: "swiftfat watch") { [self] in
            while stopped.wait(for: queue.number) != .signalled, drain(into: continuation) {}
            continuation.finish()
        }
        return stream
    }

    /// False once the folder or its volume has gone.
    private func drain(into hints: AsyncStream<String?>.Continuation) -> Bool {
        var buffer = [UInt8](zeros: 16 * kibibyte)
        let count = buffer.withUnsafeMutableBytes { read(queue.number, $0.baseAddress, $0.count) }
        var offset = 0
        while offset < count {
            let event = buffer.withUnsafeBytes { $0.loadUnaligned(fromByteOffset: offset, as: inotify_event.self) }
            let name = buffer[Range(start: offset + Self.headerSize, count: Int(event.len))].prefix { $0 != 0 }
            guard event.mask & Self.finalEvents == 0 else { return false }
            hints.yield(event.mask & Self.contentEvents == 0 ? nil : String(decoding: name, as: UTF8.self))
            offset += Self.headerSize + Int(event.len)
        }
        return true
    }
}
