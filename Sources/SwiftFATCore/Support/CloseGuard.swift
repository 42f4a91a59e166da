import FATSupport
import Glibc

/// Lets many use a thing at once, and lets one close it once they have left.
final class CloseGuard: @unchecked Sendable {
    private let monitor = Monitor()
    private let name: String
    private var userCount = 0
    private var isOpen = true
    private var closing: Result<Void, VolumeError>?

    init(guarding name: String) { self.name = name }

    var isClosed: Bool { monitor.withLock { !isOpen } }

    func use<Value>(_ body: () throws(VolumeError) -> Value) throws(VolumeError) -> Value {
        try monitor.withLock { () throws(VolumeError) in
            guard isOpen else { throw VolumeError(EBADF, "the \(name) has been closed") }
            userCount += 1
        }
        defer {
            monitor.withLock {
                userCount -= 1
                if !isOpen { monitor.wakeAll() }
            }
        }
        return try body()
    }

    /// Only the first call runs `finish`. Every call waits for it, and gets its outcome.
    func close(_ finish: () throws(VolumeError) -> Void) throws(VolumeError) {
        monitor.lock()
        defer { monitor.unlock() }
        if isOpen {
            isOpen = false
            while userCount > 0 { monitor.wait() }
            closing = monitor.withoutLock { Result(catching: finish) }
            monitor.wakeAll()
        }
        while closing == nil { monitor.wait() }
        try closing?.get()
    }
}
