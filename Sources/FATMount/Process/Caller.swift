import FATSupport
import Glibc

/// What /proc tells of a thread beyond what its requests do.
struct Caller {
    /// `PF_FORKNOEXEC`, among the flags in a process's `stat`.
    private static let onlyForkedFlag = 0x40
    /// These run one command for each of many files.
    private static let runners: Set = ["find", "xargs", "parallel", "fd", "fdfind"]

    private let status: [[Substring]]

    init?(_ thread: pid_t) {
        guard let text = SystemFiles.text(at: "/proc/\(thread)/status") else { return nil }
        status = text.split(separator: "\n").map { $0.split(whereSeparator: \.isWhitespace) }
    }

    /// A request names only the first.
    var groups: [gid_t] { values(of: "Groups:").compactMap { gid_t($0) } }

    /// rsync works in several processes, and `find -exec` starts one for each file. Each is still one job.
    var job: Job? {
        guard var leader = values(of: "Tgid:").first.flatMap({ pid_t($0) }) else { return nil }
        while let (_, parent, hasOnlyForked) = Self.lineage(of: leader), parent > 1,
            hasOnlyForked || Self.lineage(of: parent).map({ Self.runners.contains($0.name) }) == true
        {
            leader = parent
        }
        return Job(leader: leader, command: values(of: "Name:").first.flatMap { Job.Command(rawValue: String($0)) })
    }

    private static func lineage(of process: pid_t) -> (name: String, parent: pid_t, hasOnlyForked: Bool)? {
        // The fields that follow the name are the state, the parent, and four others before the flags.
        guard let line = SystemFiles.text(at: "/proc/\(process)/stat"), let end = line.lastIndex(of: ")"),
            case let fields = line[end...].dropFirst().split(separator: " "), fields.count > 6,
            let parent = pid_t(fields[1]), let flags = Int(fields[6])
        else { return nil }
        return (String(line[..<end].drop { $0 != "(" }.dropFirst()), parent, flags & onlyForkedFlag != 0)
    }

    private func values(of key: Substring) -> ArraySlice<Substring> {
        status.last { $0.first == key }?.dropFirst() ?? []
    }
}
