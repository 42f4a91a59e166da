import FATSupport
import Glibc

/// The name of the socket on which a driver listens: `swiftfat/DEVICE/RANDOM/PROCESS`.
///
/// It is in the abstract namespace, so it needs no folder and leaves nothing behind. The random part keeps others from
/// taking the name first. They can make one like it, so it counts only once ``connect(trusting:)`` has succeeded.
struct ControlAddress {
    let name: String

    /// A command trusts the socket for the user who called this, so that must be root or the mount's owner.
    ///
    /// The caller is the driver's broker, and so its child.
    static func listener(for mount: ActiveMount) throws(VolumeError) -> Descriptor {
        let random = String(hex: UInt64.random(in: 0 ... .max), digits: 16)
        let address = Self(name: prefix(for: mount) + random + "/" + (ProcessState(of: getppid())?.identity ?? ""))
        return try address.socket { bind($0, $1, $2) == 0 ? listen($0, 16) : -1 }
    }

    static func all(for mount: ActiveMount) -> [Self] {
        let words = (SystemFiles.text(at: "/proc/net/unix") ?? "").split { $0 == " " || $0 == "\n" }
        let start = "@" + prefix(for: mount)
        return Set(words.filter { $0.hasPrefix(start) }).map { Self(name: String($0.dropFirst())) }
    }

    /// Its driver is dead, although the socket is still there and takes connections.
    var isDeserted: Bool { name.split(separator: "/").last.flatMap(ProcessState.init(identity:))?.isZombie == true }

    /// Nil unless it was root or this user who made the socket.
    func connect(trusting owner: uid_t) -> Descriptor? {
        guard let socket = try? socket({ Glibc.connect($0, $1, $2) }) else { return nil }
        return socket.peer == owner || socket.peer == 0 ? socket : nil
    }

    /// Makes a socket, and passes it with this address to `bind` or `connect`.
    private func socket(_ attach: (Int32, UnsafePointer<sockaddr>?, socklen_t) -> Int32) throws(VolumeError)
        -> Descriptor
    {
        let socket = try Descriptor.unixSocket(isBlocking: true)
        let result = try socket.call(attach, with: "\0" + name)
        guard result == 0 else { throw .system("cannot set up the channel for `status` and `unmount`") }
        return socket
    }

    private static func prefix(for mount: ActiveMount) -> String { "swiftfat/\(mount.entry.device)/" }
}
