import Glibc

/// A lock, and a way to wait under it for another thread's change.
@usableFromInline
package final class Monitor: @unchecked Sendable {
    @usableFromInline let mutex = UnsafeMutablePointer<pthread_mutex_t>.allocate(capacity: 1)
    private let change = Condition()

    package init() { pthread_mutex_init(mutex, nil) }

    deinit {
        pthread_mutex_destroy(mutex)
        mutex.deallocate()
    }

    @inlinable package func lock() { pthread_mutex_lock(mutex) }
    package func tryLock() -> Bool { pthread_mutex_trylock(mutex) == 0 }
    @inlinable package func unlock() { pthread_mutex_unlock(mutex) }

    @inlinable
    package func withLock<Value, Failure>(_ body: () throws(Failure) -> Value) throws(Failure) -> Value {
        lock()
        defer { unlock() }
        return try body()
    }

    /// Gives up the lock, which the caller holds, while `body` runs.
    @inlinable
    package func withoutLock<Value, Failure>(_ body: () throws(Failure) -> Value) throws(Failure) -> Value {
        unlock()
        defer { lock() }
        return try body()
    }

    /// Sleeps without the lock until it is woken or `deadline` passes. It may return early, so test in a loop.
    package func wait(for condition: Condition? = nil, until deadline: Uptime? = nil) {
        let variable = (condition ?? change).variable
        if var time = deadline?.timespec {
            pthread_cond_timedwait(variable, mutex, &time)
        } else {
            pthread_cond_wait(variable, mutex)
        }
    }

    /// Wakes every thread that waits without a condition of its own.
    package func wakeAll() { change.wakeAll() }
}

/// A separate queue of waiters on a ``Monitor``, for threads that most changes do not concern.
package final class Condition: @unchecked Sendable {
    fileprivate let variable = UnsafeMutablePointer<pthread_cond_t>.allocate(capacity: 1)

    package init() {
        var attributes = pthread_condattr_t()
        pthread_condattr_init(&attributes)
        pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC)
        pthread_cond_init(variable, &attributes)
        pthread_condattr_destroy(&attributes)
    }

    deinit {
        pthread_cond_destroy(variable)
        variable.deallocate()
    }

    package func wakeOne() { pthread_cond_signal(variable) }
    package func wakeAll() { pthread_cond_broadcast(variable) }
}
