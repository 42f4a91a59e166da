import FATSupport
import Glibc

/// The name of the socket on which a driver listens: `swiftfat/DEVICE/MOMENT.RANDOM/PROCESS`.
///
/// It is in the abstract namespace, so it needs no folder and leaves nothing behind. The random part keeps others from
/// taking the name first. They can make one like it, so it counts only once the socket's owner has been checked.
struct ControlAddress {
    /// A mount that takes longer may itself be waiting for a dead driver, which the command is to abort.
    private static let longestMountMilliseconds: Int32 = 30_000

    let name: String

    /// A command trusts the socket for the user who called this, so that must be root or the mount's owner.
    ///
    /// The caller is the driver's broker, and so its child.
    static func listener(for mount: ActiveMount) throws(VolumeError) -> Descriptor {
        try listener(under: prefix(for: mount))
    }

    /// A mount shows before it has an address, which needs its device number. Commands wait while this socket is open.
    static func announceMount(on folder: String) throws(VolumeError) -> Descriptor {
        try listener(under: prefix(forMountingOn: folder))
    }

    /// The mount's address, and a connection to it. Nil if it has none that root or its owner has made.
    static func connect(to mount: ActiveMount) -> (address: Self, socket: Descriptor)? {
        for announcement in all(under: prefix(forMountingOn: mount.mountPoint)) {
            _ = announcement.connect(trusting: mount.owner)?.isReady(withinMilliseconds: longestMountMilliseconds)
        }
        // The kernel gives a device number out again at once, while its last driver may still be listening.
        for address in all(under: prefix(for: mount)).sorted(by: { $0.name > $1.name }) {
            if let socket = address.connect(trusting: mount.owner) { return (address, socket) }
        }
        return nil
    }

    /// Its driver is dead, although the socket is still there and takes connections.
    var isDeserted: Bool { name.split(separator: "/").last.flatMap(ProcessState.init(identity:))?.isZombie == true }

    private static func listener(under prefix: String) throws(VolumeError) -> Descriptor {
        let numbers = [UInt64(Uptime.now.nanoseconds), .random(in: 0 ... .max)].map { String(hex: $0, digits: 16) }
        let name = prefix + numbers.joined(separator: ".") + "/" + (ProcessState(of: getppid())?.identity ?? "")
        return try Self(name: name).socket(isBlocking: true) { bind($0, $1, $2) == 0 ? listen($0, SOMAXCONN) : -1 }
    }

    private static func all(under prefix: String) -> [Self] {
        let words = (SystemFiles.text(at: "/proc/net/unix") ?? "").split { $0 == " " || $0 == "\n" }
        let start = "@" + prefix
        return Set(words.filter { $0.hasPrefix(start) }).map { Self(name: String($0.dropFirst())) }
    }

    /// Nil unless it was root or this user who made the socket. It never waits: a stranger's might take no connection.
    private func connect(trusting owner: uid_t) -> Descriptor? {
        guard let socket = try? socket(isBlocking: false, { Glibc.connect($0, $1, $2) }) else { return nil }
        return socket.peer == owner || socket.peer == 0 ? socket : nil
    }

    /// Makes a socket, and passes it with this address to `bind` or `connect`.
    private func socket(isBlocking: Bool, _ attach: (Int32, UnsafePointer<sockaddr>?, socklen_t) -> Int32)
        throws(VolumeError) -> Descriptor
    {
        let socket = try Descriptor.unixSocket(isBlocking: isBlocking)
        let result = try socket.call(attach, with: "\0" + name)
        guard result == 0 else { throw .system("cannot set up the channel for `status` and `unmount`") }
        return socket
    }

    private static func prefix(for mount: ActiveMount) -> String { "swiftfat/\(mount.entry.device)/" }

    private static func prefix(forMountingOn folder: String) -> String {
        "swiftfat/mounting/\(CRC32.of(Array(folder.utf8)))/"
    }
}
