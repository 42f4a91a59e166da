import FATSupport
import Glibc

/// An open file of a ``HostFolder``.
final class HostFile: OpenFile {
    private let descriptor: Locked<Descriptor?>
    /// Held for each write, since an append changes the flags of the descriptor meanwhile.
    private let writing = Monitor()
    private let path: String

    init(_ descriptor: Descriptor, path: String) {
        self.descriptor = Locked(descriptor)
        self.path = path
    }

    deinit {
        // Closing can wait for a file system's driver.
        if let file = descriptor.withLock({ $0.take() }) { BlockingPool.shared.submit { _ = file } }
    }

    func size() async throws(VolumeError) -> Int {
        try await perform { file throws(VolumeError) in try file.status().st_size }
    }

    func read(_ range: Range<Int>) async throws(VolumeError) -> [UInt8] {
        try await perform { file throws(VolumeError) in
            try [UInt8](reading: range, ofFileOfSize: file.status().st_size) { buffer, offset throws(VolumeError) in
                let count = retryingInterrupts { pread(file.number, buffer.baseAddress, buffer.count, offset) }
                guard count >= 0 else { throw VolumeError(errno) }
                return count
            }
        }
    }

    func write(_ bytes: [UInt8], at offset: Int) async throws(VolumeError) { try await store(bytes, at: offset) }

    func append(_ bytes: [UInt8]) async throws(VolumeError) { try await store(bytes, at: nil) }

    private func store(_ bytes: [UInt8], at offset: Int?) async throws(VolumeError) {
        try await perform { [writing] file throws(VolumeError) in
            writing.lock()
            defer { writing.unlock() }
            // With this flag, Linux ignores the offset.
            guard fcntl(file.number, F_SETFL, offset == nil ? O_APPEND : 0) == 0 else { throw VolumeError(errno) }
            try bytes.span.withUnsafeBytes { bytes throws(VolumeError) in try file.write(bytes, at: offset ?? 0) }
        }
    }

    func resize(to size: Int) async throws(VolumeError) {
        try await perform { file throws(VolumeError) in
            if retryingInterrupts({ ftruncate(file.number, size) }) != 0 { throw VolumeError(errno) }
        }
    }

    func sync() async throws(VolumeError) { try await perform { file throws(VolumeError) in try file.syncAll() } }

    func close() async throws(VolumeError) {
        try await blocking { [self] () throws(VolumeError) in
            guard let file = descriptor.withLock({ $0.take() }) else { return }
            defer { withExtendedLifetime(file) {} }
            // Closing a copy reports a failed write, and leaves the descriptor to reads that are under way.
            let copy = fcntl(file.number, F_DUPFD_CLOEXEC, 0)
            if copy >= 0, Glibc.close(copy) != 0 { throw VolumeError(errno).about(path.printable) }
        }
    }

    private func perform<Value: Sendable>(_ body: @escaping @Sendable (Descriptor) throws(VolumeError) -> Value)
        async throws(VolumeError) -> Value
    {
        try await blocking { [self] () throws(VolumeError) in
            try concerning(path) { () throws(VolumeError) in
                guard let file = descriptor.withLock({ $0 }) else {
                    throw VolumeError(EBADF, "the file has been closed")
                }
                defer { withExtendedLifetime(file) {} }
                return try body(file)
            }
        }
    }
}

extension Descriptor {
    func syncAll() throws(VolumeError) {
        defer { withExtendedLifetime(self) {} }
        if retryingInterrupts({ fsync(number) }) != 0 { throw VolumeError(errno) }
    }
}
