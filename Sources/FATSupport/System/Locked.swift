/// A value behind a lock. Unlike the standard `Mutex`, this is one that ThreadSanitizer understands.
@usableFromInline
package final class Locked<Value>: @unchecked Sendable {
    @usableFromInline let monitor = Monitor()
    @usableFromInline var value: Value

    package init(_ value: Value) { self.value = value }

    @inlinable
    package func withLock<Result, Failure>(_ body: (inout Value) throws(Failure) -> Result) throws(Failure) -> Result {
        monitor.lock()
        defer { monitor.unlock() }
        return try body(&value)
    }

    package func withLockIfAvailable<Result>(_ body: (inout Value) -> Result) -> Result? {
        guard monitor.tryLock() else { return nil }
        defer { monitor.unlock() }
        return body(&value)
    }
}
