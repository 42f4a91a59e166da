import FATDisk
import FATSupport
import Glibc

/// A device that notes what is written between flushes, so that a test can see what any cut would leave.
package final class PowerCutDevice: BlockDevice, @unchecked Sendable {
    private typealias Sector = (offset: Int, bytes: [UInt8])

    package let sectorSize = 512
    package let isReadOnly = false
    private let base: any BlockDevice
    private let current: MemoryDevice
    private let monitor = Monitor()
    private var epochs: [[Sector]] = [[]]
    private var faults = (reads: 0..<0, writes: 0..<0)
    private var failingCalls = 0..<0
    private var calls = 0

    package init(over base: any BlockDevice) {
        self.base = base
        current = MemoryDevice(over: base)
    }

    package var size: Int { base.size }
    package var flushCount: Int { monitor.withLock { epochs.count - 1 } }
    package var sectorsWritten: Int { monitor.withLock { epochs.reduce(0) { $0 + $1.count } } }

    package func failReads(in range: Range<Int>) { monitor.withLock { faults.reads = range } }
    package func failWrites(in range: Range<Int>) { monitor.withLock { faults.writes = range } }

    /// How many reads, writes and flushes there have been.
    package var callCount: Int { monitor.withLock { calls } }
    /// Fails the calls with these numbers, whatever they are.
    package func failCalls(_ numbers: Range<Int>) { monitor.withLock { failingCalls = numbers } }

    /// The lock is held.
    private func countCall(failing: Bool = false) throws(VolumeError) {
        calls += 1
        if failing || failingCalls.contains(calls - 1) { throw VolumeError(EIO) }
    }

    package func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        let range = Range(start: offset, count: buffer.byteCount)
        try monitor.withLock { () throws(VolumeError) in try countCall(failing: faults.reads.overlaps(range)) }
        try current.read(into: &buffer, at: offset)
    }

    package func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        monitor.lock()
        defer { monitor.unlock() }
        try countCall(failing: faults.writes.overlaps(Range(start: offset, count: bytes.byteCount)))
        current.write(bytes, at: offset)
        for start in stride(from: 0, to: bytes.byteCount, by: sectorSize) {
            let sector = bytes.withUnsafeBytes { Array($0.part(from: start, count: sectorSize)) }
            epochs[epochs.count - 1].append((offset + start, sector))
        }
    }

    package func discard(_ range: Range<Int>) throws(VolumeError) { try writeZeros(range) }

    package func flush() throws(VolumeError) {
        try monitor.withLock { () throws(VolumeError) in
            try countCall()
            epochs.append([])
        }
    }

    /// Visits the device as each flush leaves it.
    package func forEachFlush(_ visit: (any BlockDevice) throws -> Void) throws {
        let flushed = MemoryDevice(over: base)
        for sectors in monitor.withLock({ epochs }) {
            for (offset, bytes) in sectors { try flushed.write(bytes, at: offset) }
            try visit(MemoryDevice(over: flushed))
        }
    }

    /// Visits the device as a cut after each sector leaves it, with the number of flushes before. Do not change it.
    ///
    /// The sectors between two flushes land in the order of their writing, and again in the opposite one.
    package func forEachSector(in range: Range<Int> = 0..<Int.max, _ visit: (any BlockDevice, Int) throws -> Void)
        throws
    {
        let flushed = MemoryDevice(over: base)
        for (flushes, sectors) in monitor.withLock({ epochs }).enumerated() {
            let latest = Dictionary(sectors) { $1 }.sorted { $0.key > $1.key }.map { ($0.key, $0.value) }
            for (cut, order) in [
                (MemoryDevice(over: flushed), latest.dropLast()), (flushed, sectors.map { ($0, $1) }[...]),
            ] {
                for (offset, bytes) in order where try cut.bytes(in: Range(start: offset, count: sectorSize)) != bytes {
                    try cut.write(bytes, at: offset)
                    if range.contains(offset) { try visit(cut, flushes) }
                }
            }
        }
    }

    /// Visits the device as cuts leave it, with the number of flushes before each.
    ///
    /// For each sector written, there is a cut with only that one since the last flush, one with all but that one,
    /// and one with all up to it. `limit` samples those, if there are more between two flushes.
    package func forEachCut(limit: Int = .max, _ visit: (any BlockDevice, _ flushes: Int) throws -> Void) throws {
        let flushed = MemoryDevice(over: base)
        var random = SeededRandom(seed: 1)
        for (flushes, sectors) in monitor.withLock({ epochs }).enumerated() {
            var seen: Set<[Int]> = []
            // All of them would take room by the square of their number.
            let indexes =
                sectors.count / 8 > limit
                ? (0..<limit).map { _ in random.below(sectors.count) } : Array(sectors.indices)
            let subsets =
                [[]]
                + indexes.flatMap { index in
                    [[index], sectors.indices.filter { $0 != index }, Array(0...index)]
                }
            let distinct = subsets.filter { seen.insert($0).inserted }
            for subset in distinct.shuffled(using: &random).prefix(limit) {
                let cut = MemoryDevice(over: flushed)
                for index in subset { try cut.write(sectors[index].bytes, at: sectors[index].offset) }
                try visit(cut, flushes)
            }
            for (offset, bytes) in sectors { try flushed.write(bytes, at: offset) }
        }
    }
}
