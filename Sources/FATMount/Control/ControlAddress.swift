import FATSupport
import Glibc

/// The name of the socket on which a driver listens: `swiftfat/DEVICE/RANDOM/PROCESS`.
///
/// It is in the abstract namespace, so it needs no folder and leaves nothing behind. The random part keeps others from
/// taking the name first. They can make one like it, so it counts only once ``connect(trusting:)`` has succeeded.
struct ControlAddress {
    let name: String

    static func new(for mount: ActiveMount, servedBy driver: ProcessState?) -> Self {
        let random = String(hex: UInt64.random(in: 0 ... .max), digits: 16)
        return Self(name: prefix(for: mount) + random + "/" + (driver?.identity ?? ""))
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
        guard let socket = try? Channel.socket(named: name, { Glibc.connect($0, $1, $2) }) else { return nil }
        return socket.peer == owner || socket.peer == 0 ? socket : nil
    }

    private static func prefix(for mount: ActiveMount) -> String { "swiftfat/\(mount.entry.device)/" }
}
