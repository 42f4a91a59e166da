import CFATLinux
import FATConfinement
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
        guard let person = Credentials.person(behind: owner) else { return nil }
        return try? ChildProcess.fork(withPorts: 1) { ports in
            ProcessFiles.closeOwn(but: [ports[0].socket])
            ProcessFiles.closeInherited()
            ProcessFiles.redirect(ProcessFiles.standardStreams, to: ProcessFiles.nothing)
            linux_name_thread("fat-herald")
            // Root's variables are not for the user to see, and would lead to root's bus.
            if geteuid() == 0 { clearenv() }
            guard (try? person.assume()) != nil else { return }
            setenv("XDG_RUNTIME_DIR", "/run/user/\(getuid())", 0)
            var untold = Set(Trouble.allCases)
            while let message = ports[0].receive() {
                guard let trouble = Trouble(rawValue: message[0]), untold.remove(trouble) != nil else { continue }
                show(Notice(of: trouble, place: place, source: source))
            }
        }.ports[0].socket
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
