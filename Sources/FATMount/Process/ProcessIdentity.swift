import FATSupport
import Glibc

/// One process, by its id and the moment of its start, which no process that gets the same id will share.
struct ProcessIdentity: CustomStringConvertible {
    private let id: pid_t
    private let start: Substring

    init?(of id: pid_t) {
        guard let start = Self.facts(of: id)?.start else { return nil }
        (self.id, self.start) = (id, start)
    }

    /// Reads a ``description``.
    init?(parsing text: Substring) {
        guard case let parts = text.split(separator: "."), parts.count == 2, let id = pid_t(parts[0]) else {
            return nil
        }
        (self.id, start) = (id, parts[1])
    }

    var description: String { "\(id).\(start)" }

    /// Its first thread has ended. Another may be stuck in the kernel, and keep all of its descriptors open.
    var isZombie: Bool { Self.facts(of: id).map { $0.start == start && $0.state == "Z" } ?? false }

    private static func facts(of id: pid_t) -> (state: Substring, start: Substring)? {
        guard let line = SystemFiles.text(at: "/proc/\(id)/stat"), let end = line.lastIndex(of: ")"),
            case let fields = line[end...].dropFirst().split(separator: " "), fields.count > 19
        else { return nil }
        return (fields[0], fields[19])
    }
}
