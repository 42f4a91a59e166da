import FATConfinement
import FATSupport
import Glibc

/// A unit of systemd's that holds the processes of one mount, and nothing else.
///
/// Before a suspend, systemd freezes all sessions, and Linux then waits for every `fuseblk` mount to sync. So root's
/// driver must not stay in the session of the user who ran `sudo`. Nor should it end with udisks.
enum SystemScope {
    private static let patience = Duration.seconds(5)

    private static var groups: String { SystemFiles.text(at: "/proc/self/cgroup") ?? "" }

    /// Moves this process if it needs that. Any other service that mounts keeps its driver, and may be watching it.
    static func enter(forMountOf source: String, isForDesktop: Bool) throws(VolumeError) {
        // In a namespace, we may be no root to systemd, and have another id than it knows us by.
        guard geteuid() == 0, SystemFiles.text(at: "/proc/1/comm") == "systemd",
            SystemFiles.status(of: "/proc/1")?.st_uid == 0,
            let id = SystemFiles.realPath(of: "/proc/self")?.split(separator: "/").last,
            isForDesktop || groups.contains(":/user.slice/")
        else { return }

        let unit = "swiftfat-\(id).scope"
        let properties = [
            ["PIDs", "au", "1", "\(id)"], ["Slice", "s", "system.slice"],
            ["Description", "s", "Driver of \(source.printable)"], ["CollectMode", "s", "inactive-or-failed"],
            // At shutdown the driver ends with its mount, which outlasts the programs that use it.
            ["DefaultDependencies", "b", "false"],
            // Enough to empty a full cache onto a very slow card.
            ["TimeoutStopUSec", "t", "300000000"],
        ]
        let manager = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"]
        let call = ["StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", "\(properties.count)"]
        let (status, output) = try ChildProcess.run(
            ["busctl", "--", "call"] + manager + call + properties.joined() + ["0"])
        guard status == 0 else { throw VolumeError(EIO, output.printable) }

        // The call only queues a job, and a process that was forked before it ran would stay behind.
        let deadline = Uptime.now + patience
        while !groups.contains("/" + unit) {
            guard Uptime.now < deadline else { throw VolumeError(ETIMEDOUT, "systemd has not started \(unit)") }
            usleep(2000)
        }
    }
}
