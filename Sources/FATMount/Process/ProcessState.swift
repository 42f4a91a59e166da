import FATSupport
import Glibc

/// What a process's `stat` in /proc says at one moment.
struct ProcessState {
    private static let forkedWithoutExecFlag = 0x40

    let name: String
    let parent: pid_t
    let hasOnlyForked: Bool
    /// Its first thread has ended. Another may be stuck in the kernel, and keep all of its descriptors open.
    let isZombie: Bool
    /// `ID.START`: with the moment of its start, which no process that gets the same id will share.
    let identity: String

    init?(of id: pid_t) {
        // The fields that follow the name are the state, the parent, and four others before the flags.
        guard let line = SystemFiles.text(at: "/proc/\(id)/stat"), let end = line.lastIndex(of: ")"),
            case let fields = line[end...].dropFirst().split(separator: " "), fields.count > 19,
            let parent = pid_t(fields[1]), let flags = Int(fields[6])
        else { return nil }
        (name, self.parent) = (String(line[..<end].drop { $0 != "(" }.dropFirst()), parent)
        (hasOnlyForked, isZombie) = (flags & Self.forkedWithoutExecFlag != 0, fields[0] == "Z")
        identity = "\(id).\(fields[19])"
    }

    /// Nil if the process with that ``identity`` has gone.
    init?(identity: Substring) {
        guard let state = pid_t(identity.prefix { $0 != "." }).flatMap(Self.init(of:)), state.identity == identity
        else { return nil }
        self = state
    }
}
