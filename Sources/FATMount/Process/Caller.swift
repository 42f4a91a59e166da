import FATSupport
import Glibc

/// What /proc tells of a thread beyond what its requests do.
struct Caller {
    /// These run one command for each of many files.
    private static let runners: Set = ["find", "xargs", "parallel", "fd", "fdfind"]

    private let status: String

    init?(_ thread: pid_t) {
        guard let text = SystemFiles.text(at: "/proc/\(thread)/status") else { return nil }
        status = text
    }

    /// A request names only the first.
    var groups: [gid_t] { values(of: "Groups:").compactMap { gid_t($0) } }

    /// rsync works in several processes, and `find -exec` starts one for each file. Each is still one job.
    var job: Job? {
        guard var leader = values(of: "Tgid:").first.flatMap({ pid_t($0) }) else { return nil }
        while let process = ProcessState(of: leader), process.parent > 1,
            process.hasOnlyForked || ProcessState(of: process.parent).map({ Self.runners.contains($0.name) }) == true
        {
            leader = process.parent
        }
        return Job(leader: leader, command: values(of: "Name:").first.flatMap { Job.Command(rawValue: String($0)) })
    }

    private func values(of key: Substring) -> ArraySlice<Substring> { SystemFiles.values(of: key, in: status) }
}
