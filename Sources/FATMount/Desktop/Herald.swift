import CFATLinux
import FATEngine
import FATSupport
import Glibc

/// A process that runs as a volume's owner, and shows each ``Trouble`` that it is told of on that user's desktop.
///
/// A session's bus admits only its own user. What the process is sent only chooses among fixed texts, each once.
package enum Herald {
    /// How long a desktop has to answer, in seconds.
    static let patience: Int32 = 5

    /// Tells `owner` that a device has been left unmounted. Call this before any thread is started.
    package static func announceRefusal(of device: String, to owner: uid_t) {
        let alerts = Alerts()
        alerts.connect(to: start(for: owner, place: device, source: device))
        alerts.raise(.notMounted)
        alerts.awaitDelivery()
    }

    /// Returns the socket for ``Alerts``, or nil if there is nobody to tell. The process ends when that is closed.
    static func start(for owner: uid_t, place: String, source: String) -> Descriptor? {
        guard let user = audience(for: owner) else { return nil }
        return try? ChildProcess.fork(withPorts: 1) { ports in
            ProcessFiles.closeOwn(but: [ports[0].socket])
            ProcessFiles.closeInherited()
            ProcessFiles.redirect(ProcessFiles.standardStreams, to: ProcessFiles.nothing)
            linux_name_thread("fat-herald")
            guard become(user) else { return }
            var untold = Set(Trouble.allCases)
            while let message = ports[0].receive() {
                guard let trouble = Trouble(rawValue: message[0]), untold.remove(trouble) != nil else { continue }
                show(Notice(of: trouble, place: place, source: source))
            }
        }.ports[0].socket
    }

    /// Files that are root's are the concern of the user who became root to mount them.
    private static func audience(for owner: uid_t) -> uid_t? {
        guard geteuid() == 0 else { return getuid() }
        let callers = ["SUDO_UID", "PKEXEC_UID"].compactMap { SystemFiles.variable($0).flatMap { uid_t($0) } }
        return ([owner] + callers).first { $0 != 0 }
    }

    private static func become(_ user: uid_t) -> Bool {
        if geteuid() == 0 {
            // Root's variables are not for the user to see, and would lead to root's bus.
            clearenv()
            guard linux_become(user, getpwuid(user)?.pointee.pw_gid ?? 65_534) == 0 else { return false }
        }
        setenv("XDG_RUNTIME_DIR", "/run/user/\(user)", 0)
        return linux_limit_privileges(0, 0) == 0
    }

    /// With no desktop this fails, and the log has said it all.
    private static func show(_ notice: Notice) {
        let service = "org.freedesktop.Notifications"
        let method = [service, "/org/freedesktop/Notifications", service, "Notify", "susssasa{sv}i"]
        let (replacedID, noActions, usualTimeout) = ("0", "0", "-1")
        let hints = ["1", "urgency", "y", notice.isCritical ? "2" : "1"]
        _ = try? ChildProcess.run(
            ["busctl", "--user", "--timeout=\(patience)", "--", "call"] + method
                + ["swiftfat", replacedID, "drive-removable-media", notice.summary, notice.body, noActions] + hints
                + [usualTimeout])
    }
}
