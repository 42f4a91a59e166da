import CFATLinux
import Glibc

/// An open file descriptor, closed when the last reference goes.
package final class Descriptor: Sendable {
    package let number: Int32

    package init(owning number: Int32) { self.number = number }

    /// A confined command gets from its ``Porter`` what it may not open itself.
    package convenience init(path: String, flags: Int32, mode: mode_t = 0o666) throws(VolumeError) {
        var number = retryingInterrupts { open(path, flags | O_CLOEXEC, mode) }
        if number < 0, let fetched = try? Porter.afterRefusal?.fetch(.open, path, flags: flags) {
            number = fetched.duplicate()
        }
        guard number >= 0 else { throw .system("cannot open \(path.printable)") }
        self.init(owning: number)
    }

    /// Opens a name within a folder. The error is bare, for the caller to say what it concerns.
    package convenience init(
        name: UnsafePointer<CChar>, in folder: Int32 = AT_FDCWD, flags: Int32, mode: mode_t = 0o666
    )
        throws(VolumeError)
    {
        let number = retryingInterrupts { openat(folder, name, flags | O_CLOEXEC, mode) }
        guard number >= 0 else { throw VolumeError(errno) }
        self.init(owning: number)
    }

    deinit { close(number) }

    /// Another number for the same opening, which the caller is to close.
    func duplicate() -> Int32 { withExtendedLifetime(self) { fcntl(number, F_DUPFD_CLOEXEC, 0) } }

    package func status() throws(VolumeError) -> stat {
        var status = stat()
        guard fstat(number, &status) == 0 else { throw .system("cannot examine the file") }
        return status
    }

    /// Closes the file now, whoever still refers to this. The number stays taken, so that it leads to no other file.
    package func revoke() {
        let standIn = Descriptor(owning: eventfd(0, Int32(EFD_CLOEXEC)))
        withExtendedLifetime(standIn) { _ = dup2(standIn.number, number) }
    }

    /// Whether a read would return at once, now or after waiting so long.
    package func isReady(withinMilliseconds limit: Int32 = 0) -> Bool {
        var event = pollfd(fd: number, events: Int16(POLLIN), revents: 0)
        return retryingInterrupts { poll(&event, 1, limit) } > 0
    }

    /// Fills all of `buffer`. An early end is an error: a device that has been pulled out reads as empty.
    package func read(into buffer: UnsafeMutableRawBufferPointer, at offset: Int) throws(VolumeError) {
        try transfer("read", buffer.count, at: offset) {
            pread(number, buffer.baseAddress?.advanced(by: $0), buffer.count - $0, offset + $0)
        }
    }

    /// Reads on from where it stands, so it may be a pipe. Gives fewer bytes only at the end, and nil for a failure.
    package func nextBytes(upTo limit: Int = .max) -> [UInt8]? {
        var (bytes, chunk) = ([UInt8](), [UInt8](zeros: 4096))
        while bytes.count < limit {
            let count = retryingInterrupts { Glibc.read(number, &chunk, min(limit - bytes.count, 4096)) }
            guard count > 0 else { return count == 0 ? bytes : nil }
            bytes += chunk[..<count]
        }
        return bytes
    }

    package func write(_ buffer: UnsafeRawBufferPointer, at offset: Int) throws(VolumeError) {
        try transfer("write", buffer.count, at: offset) {
            pwrite(number, buffer.baseAddress?.advanced(by: $0), buffer.count - $0, offset + $0)
        }
    }

    package func flush() throws(VolumeError) {
        guard retryingInterrupts({ fdatasync(number) }) == 0 else { throw .system("cannot flush the device") }
    }

    /// Drops the file's pages from the kernel's cache, all but those that have yet to be written.
    package func forgetCache() { posix_fadvise(number, 0, 0, POSIX_FADV_DONTNEED) }

    private func transfer(_ verb: String, _ count: Int, at offset: Int, step: (Int) -> Int) throws(VolumeError) {
        var done = 0
        while done < count {
            let moved = retryingInterrupts { step(done) }
            guard moved >= 0 else { throw .system("cannot \(verb) at byte \(offset + done)") }
            guard moved > 0 else { throw VolumeError(EIO, "cannot \(verb) at byte \(offset + done): nothing is there") }
            done += moved
        }
    }
}

/// Repeats a system call for as long as a signal interrupts it.
@inlinable
package func retryingInterrupts<Value: SignedInteger>(_ call: () -> Value) -> Value {
    while true {
        let result = call()
        if result != -1 || errno != EINTR { return result }
    }
}
