import Glibc

/// A moment on the clock that never jumps.
@usableFromInline
package struct Uptime: Comparable, Sendable {
    @usableFromInline package let nanoseconds: Int

    @inlinable init(nanoseconds: Int) { self.nanoseconds = nanoseconds }

    @inlinable
    package static var now: Self {
        var time = Glibc.timespec()
        clock_gettime(CLOCK_MONOTONIC, &time)
        return Self(nanoseconds: time.tv_sec &* 1_000_000_000 &+ time.tv_nsec)
    }

    var timespec: timespec { .init(tv_sec: nanoseconds / 1_000_000_000, tv_nsec: nanoseconds % 1_000_000_000) }

    @inlinable
    package static func < (left: Self, right: Self) -> Bool { left.nanoseconds < right.nanoseconds }
    @inlinable
    package static func - (later: Self, earlier: Self) -> Duration {
        .nanoseconds(later.nanoseconds - earlier.nanoseconds)
    }

    package static func + (start: Self, span: Duration) -> Self {
        let (seconds, attoseconds) = span.components
        return Self(nanoseconds: start.nanoseconds + Int(seconds) * 1_000_000_000 + Int(attoseconds / 1_000_000_000))
    }
}
