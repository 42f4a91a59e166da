import FATSupport
import Glibc
import Synchronization

/// Where a driver's messages go: to standard error while it has one, and from then on to the system log.
package enum Log {
    private static let detached = Atomic(false)
    /// Said before detaching, and owed to the system log too.
    private static let early = Locked<[String]>([])

    /// Passes messages on for a process that cannot reach the system log itself.
    private static let relay = Locked<(@Sendable (String, _ isAlarm: Bool) -> Void)?>(nil)

    /// Whether messages go to the system log by now.
    package static var isDetached: Bool { detached.load(ordering: .relaxed) }

    /// Something that the user should know.
    package static func notice(_ message: String) { say(message, isAlarm: false) }

    package static func notice(_ error: VolumeError) { notice(error.forCommands.description) }

    /// Something that the user must not miss.
    static func alarm(_ message: String) { say(message, isAlarm: true) }

    private static func say(_ message: String, isAlarm: Bool) {
        guard !isDetached else { return toSystemLog(message, isAlarm: isAlarm) }
        early.withLock { if $0.count < 64 { $0.append(message) } }
        let line = "swiftfat: \(message.printable)\n"
        _ = write(STDERR_FILENO, line, line.utf8.count)
    }

    /// A record of normal events, which would only be noise on a terminal. systemd's journal gets it too.
    package static func record(_ message: String) {
        if isDetached || getenv("JOURNAL_STREAM") != nil { toSystemLog(message) }
    }

    /// From now on, everything goes to the system log.
    package static func detach() {
        detached.store(true, ordering: .relaxed)
        for message in early.withLock({ $0 }) { toSystemLog(message) }
    }

    /// Has the system log reached through `relay`.
    static func send(through relay: @escaping @Sendable (String, _ isAlarm: Bool) -> Void) {
        self.relay.withLock { $0 = relay }
    }

    static func toSystemLog(_ message: String, isAlarm: Bool = false) {
        if let relay = relay.withLock({ $0 }) { return relay(message, isAlarm) }
        let identity: StaticString = "swiftfat"
        openlog(UnsafeRawPointer(identity.utf8Start).assumingMemoryBound(to: CChar.self), LOG_PID, LOG_DAEMON)
        message.printable.withCString { text in
            withVaList([text]) { vsyslog(isAlarm ? LOG_CRIT : LOG_NOTICE, "%s", $0) }
        }
    }
}
