import FATDisk
import FATSupport
import Glibc
import Testing

/// A device that stores nothing and answers at once, but moves the calling thread's clock on as a real one would.
private final class ModelledDevice: BlockDevice {
    struct Pace: Sendable {
        var latency: Duration
        var bytesPerSecond: Int

        static let stick = Self(latency: .milliseconds(1), bytesPerSecond: 40_000_000)

        func time(for count: Int) -> Duration { latency + .seconds(1) * count / bytesPerSecond }
    }

    let (size, sectorSize, isReadOnly) = (64 * mebibyte, 512, false)
    let pace: Locked<Pace>
    let writeSizes = Locked<[Int]>([])
    private let start = Uptime.now
    private let timeSpent = Locked<[pthread_t: Duration]>([:])

    init(_ pace: Pace) { self.pace = Locked(pace) }

    func read(into buffer: inout MutableRawSpan, at offset: Int) {}
    func flush() {}

    func write(_ bytes: RawSpan, at offset: Int) {
        let count = bytes.byteCount
        let time = pace.withLock { $0.time(for: count) }
        timeSpent.withLock { $0[pthread_self(), default: .zero] += time }
        writeSizes.withLock { $0.append(count) }
    }

    func withCache(_ body: (DataCache) throws -> Void) throws {
        let cache = DataCache(
            device: self, byteLimit: 16 * mebibyte,
            now: { self.start + self.timeSpent.withLock { $0[pthread_self(), default: .zero] } })
        try cache.startPumps()
        defer { cache.stopPumps() }
        try body(cache)
        try cache.drain(upTo: cache.ticket)
    }
}

extension DataCache {
    /// Writes `count` bytes at each offset, and returns the most that was ever left waiting.
    @discardableResult
    fileprivate func write(_ count: Int, atEachOf offsets: some Sequence<Int>) throws -> Int {
        try offsets.reduce(0) { most, offset in
            try write(UnsafeRawBufferPointer(start: nil, count: 0), at: offset, padding: count)
            return max(most, statistics.unwrittenBytes)
        }
    }
}

@Suite struct BacklogTests {
    @Test(arguments: [11_000, 100_000, 1_000_000], [4096, 1_000_000])
    func `A slow device never has more than 0.4 s of a stream waiting`(speed: Int, count: Int) throws {
        let device = ModelledDevice(.init(latency: .milliseconds(1), bytesPerSecond: speed))
        try device.withCache { cache in
            let most = try cache.write(count, atEachOf: stride(from: 0, to: 2 * mebibyte, by: count))
            // The limit is four times the first write, if that is more.
            #expect(most <= max(speed * 2 / 5, 8 * kibibyte + 512))
        }
        #expect(device.writeSizes.withLock { $0.max() ?? 0 } <= max(speed * 2 / 5, 8 * kibibyte + 512))
    }

    @Test func `Scattered writes are bounded by their number, also after a fast stream`() throws {
        let pace = ModelledDevice.Pace(latency: .milliseconds(10), bytesPerSecond: 40_000_000)
        try ModelledDevice(pace).withCache { cache in
            try cache.write(mebibyte, atEachOf: stride(from: 0, to: 8 * mebibyte, by: mebibyte))
            try cache.drain(upTo: cache.ticket)
            let most = try cache.write(512, atEachOf: stride(from: 0, to: 4 * mebibyte, by: 8192))
            #expect(pace.time(for: 512) * (most / 512) < .milliseconds(450))
        }
    }

    @Test func `No write is said to be quick if it alone would pass the bound`() throws {
        try ModelledDevice(.init(latency: .milliseconds(1), bytesPerSecond: 100_000)).withCache { cache in
            try cache.write(4096, atEachOf: stride(from: 0, to: mebibyte, by: 4096))
            try cache.drain(upTo: cache.ticket)
            #expect(cache.hasRoom(for: 4096) && !cache.hasRoom(for: mebibyte))
        }
    }

    @Test func `The bound follows a device that slows down`() throws {
        let device = ModelledDevice(.stick)
        try device.withCache { cache in
            try cache.write(mebibyte, atEachOf: stride(from: 0, to: 8 * mebibyte, by: mebibyte))
            try cache.drain(upTo: cache.ticket)
            device.pace.withLock { $0.bytesPerSecond = 1_000_000 }
            try cache.write(mebibyte, atEachOf: stride(from: 0, to: 8 * mebibyte, by: mebibyte))
            try cache.drain(upTo: cache.ticket)
            #expect(try cache.write(4096, atEachOf: stride(from: 0, to: mebibyte, by: 4096)) < 450_000)
        }
    }

    @Test(arguments: [Duration.milliseconds(1), .milliseconds(500)])
    func `A fast device soon gets whole windows, however late it answers`(latency: Duration) throws {
        let device = ModelledDevice(.init(latency: latency, bytesPerSecond: 40_000_000))
        try device.withCache { try $0.write(65536, atEachOf: stride(from: 0, to: 32 * mebibyte, by: 65536)) }
        let sizes = device.writeSizes.withLock { $0 }
        // How many early ones leave half full depends on how the threads are scheduled.
        #expect(sizes.count { $0 == mebibyte } >= 20)
        #expect(sizes.count < 64)
    }

    /// Runs `body` with a cache that knows how fast the stick is, and a count of the bytes written since.
    private func withWarmCache(_ body: (DataCache, _ written: () -> Int) throws -> Void) throws {
        let device = ModelledDevice(.stick)
        try device.withCache { cache in
            try cache.write(mebibyte, atEachOf: stride(from: 8 * mebibyte, to: 12 * mebibyte, by: mebibyte))
            try cache.drain(upTo: cache.ticket)
            device.writeSizes.withLock { $0 = [] }
            try body(cache) { device.writeSizes.withLock { $0.reduce(0, +) } }
        }
    }

    @Test(arguments: [(count: 4096, unit: 32768), (count: 256, unit: 512)])
    func `Appends that are padded to a cluster or a sector reach the device once`(count: Int, unit: Int) throws {
        try withWarmCache { cache, written in
            for offset in stride(from: 0, to: 3 * mebibyte, by: count) {
                let padding = offset % unit == 0 ? unit - count : 0
                try [UInt8](zeros: count).withUnsafeBytes { try cache.write($0, at: offset, padding: padding) }
                // A pump that wants this window gets its chance.
                if (offset + unit) % mebibyte == 0 { usleep(20_000) }
            }
            try cache.drain(upTo: cache.ticket)
            #expect(written() == 3 * mebibyte)
        }
    }

    @Test func `A window that ends in padding leaves once the writer has moved on`() throws {
        try withWarmCache { cache, written in
            for offset in [mebibyte - 4096, mebibyte] {
                try [UInt8](zeros: 100).withUnsafeBytes { try cache.write($0, at: offset, padding: 3996) }
            }
            for _ in 0..<60_000 where written() == 0 { usleep(1000) }
            #expect(written() == 4096)
        }
    }
}
