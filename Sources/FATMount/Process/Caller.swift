import FATSupport
import Glibc

/// What /proc tells of a thread beyond what its requests do.
struct Caller {
    /// `PF_FORKNOEXEC`, among the flags in a process's `stat`.
    private static let hasOnlyForked = 0x40

    private let status: [[Substring]]

    init?(_ thread: pid_t) {
        guard let text = SystemFiles.text(at: "/proc/\(thread)/status") else { return nil }
        status = text.split(separator: "\n").map { $0.split(whereSeparator: \.isWhitespace) }
    }

    /// A request names only the first.
    var groups: [gid_t] { values(of: "Groups:").compactMap { gid_t($0) } }

    /// The process that started the program which it runs. rsync, for one, works in several.
    var program: pid_t? {
        var process = values(of: "Tgid:").first.flatMap { pid_t($0) }
        // The fields that follow the name are the state, the parent, and four others before the flags.
        while let id = process, let line = SystemFiles.text(at: "/proc/\(id)/stat"),
            let fields = line.split(separator: ")").last?.split(separator: " "), fields.count > 6,
            (Int(fields[6]) ?? 0) & Self.hasOnlyForked != 0, let parent = pid_t(fields[1]), parent > 1
        {
            process = parent
        }
        return process
    }

    private func values(of key: Substring) -> ArraySlice<Substring> {
        status.last { $0.first == key }?.dropFirst() ?? []
    }
}
