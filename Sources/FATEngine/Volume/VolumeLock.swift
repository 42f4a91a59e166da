import FATSupport

/// The one lock that guards a live volume. It is not held while the device works.
final class VolumeLock: @unchecked Sendable {
    let monitor = Monitor()
    var isClosed = false
    private let willWait: @Sendable () -> Void

    init(willWait: @escaping @Sendable () -> Void) { self.willWait = willWait }

    /// Gives up the lock, which the caller holds, while `body` runs.
    func whileDeviceWorks<Value, Failure>(_ body: () throws(Failure) -> Value) throws(Failure) -> Value {
        willWait()
        return try monitor.withoutLock(body)
    }

    /// Sleeps until another thread has changed something.
    func waitForOthers(until deadline: Uptime? = nil) {
        willWait()
        monitor.wait(until: deadline)
    }

    /// Reads into the sector cache. False if the device refuses.
    @discardableResult
    func fetch(_ miss: SectorCache.Miss, into cache: SectorCache) -> Bool { cache.fill(miss) { whileDeviceWorks($0) } }
}
