import Glibc

/// A descriptor that somebody else owns, and that is read or written from where it stands: a pipe will do.
package struct Stream: Sendable {
    private let number: Int32

    package init(_ number: Int32) { self.number = number }

    /// Fills `buffer` unless the end comes first, and returns how many bytes there were.
    package func read(into buffer: UnsafeMutableRawBufferPointer) throws(VolumeError) -> Int {
        var done = 0
        while done < buffer.count {
            let count = try step(POLLIN) { Glibc.read(number, buffer.baseAddress! + done, buffer.count - done) }
            guard count > 0 else { break }
            done += count
        }
        return done
    }

    package func write(_ bytes: UnsafeRawBufferPointer) throws(VolumeError) {
        var done = 0
        while done < bytes.count {
            done += try step(POLLOUT) { Glibc.write(number, bytes.baseAddress! + done, bytes.count - done) }
        }
    }

    /// Returns once a read or a write would not wait.
    package func wait(for events: Int32) {
        var event = pollfd(fd: number, events: Int16(events), revents: 0)
        poll(&event, 1, -1)
    }

    /// Whoever made a pipe may have made it one that does not wait.
    private func step(_ events: Int32, _ call: () -> Int) throws(VolumeError) -> Int {
        while true {
            if case let count = retryingInterrupts(call), count >= 0 { return count }
            guard errno == EAGAIN else { throw VolumeError(errno) }
            wait(for: events)
        }
    }
}
