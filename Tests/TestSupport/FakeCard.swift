import FATDisk
import FATSupport

/// A card that lies about its size, behind a cache that hides it. It starts out honest.
package final class FakeCard: BlockDevice, @unchecked Sendable {
    package enum Cache: CaseIterable, Sendable {
        /// It keeps only what has no flash of its own.
        case ofExcess
        /// It keeps all, and the flash gets a sector only when that is pushed out.
        case writeBack
        /// Each address has one place in it.
        case directMapped
    }

    /// What an address with no flash behind it does.
    package enum Gap: CaseIterable, Sendable {
        case zeros, ones, noise, errors
    }

    package let flash: MemoryDevice
    package let isReadOnly = false
    /// Where an address lies in the flash, if anywhere.
    package var map: (Int) -> Int? = { $0 }
    /// From here on, only writes follow the map.
    package var firstBlindAddress = Int.max
    package var gap = Gap.zeros
    package var (cache, cacheSize) = (Cache.ofExcess, 0)
    /// This sector gives back a wrong bit of whatever is written to it from now on.
    package var weakSector: Int?
    /// It is pulled out halfway through the write that brings this to zero.
    package var writesLeft = Int.max
    package private(set) var writes: [Range<Int>] = []
    private var cached: [Int: (offset: Int, bytes: [UInt8])] = [:]
    private var (slots, sequence) = ([Int: Int](), 0)
    private var random = SeededRandom(seed: 1)

    package init(size: Int, sectorSize: Int = 512) { flash = MemoryDevice(size: size, sectorSize: sectorSize) }

    package var size: Int { flash.size }
    package var sectorSize: Int { flash.sectorSize }

    /// Takes it out and puts it back, which empties the cache.
    package func replug() throws(VolumeError) {
        for slot in cached.keys.sorted(by: { ($0 - sequence) & (slotCount - 1) < ($1 - sequence) & (slotCount - 1) }) {
            try evict(slot)
        }
        (writesLeft, writes) = (.max, [])
    }

    package func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        try flush()
        var bytes: [UInt8] = []
        for start in stride(from: offset, to: offset + buffer.byteCount, by: sectorSize) {
            if let entry = slots[start].flatMap({ cached[$0] }) {
                bytes += entry.bytes
            } else if start < firstBlindAddress, let place = map(start) {
                bytes += try flash.bytes(in: Range(start: place, count: sectorSize))
            } else {
                guard gap != .errors else { throw VolumeError(kind: .inputOutput) }
                let byte = gap == .noise ? UInt8(random.below(256)) : gap == .ones ? 255 : 0
                bytes += [UInt8](repeating: byte, count: sectorSize)
            }
        }
        buffer.withUnsafeMutableBytes { target in bytes.withUnsafeBytes { target.copyMemory(from: $0) } }
    }

    package func write(_ span: RawSpan, at offset: Int) throws(VolumeError) {
        try flush()
        let all = span.withUnsafeBytes { Array($0) }
        writesLeft -= 1
        writes.append(Range(start: offset, count: all.count))
        for index in stride(from: 0, to: writesLeft == 0 ? all.count / 2 : all.count, by: sectorSize) {
            var (start, bytes) = (offset + index, Array(all[index..<index + sectorSize]))
            if start == weakSector { bytes[100] &= bytes[100] &- 1 }
            if cacheSize == 0 || cache != .writeBack { try store(bytes, at: start) }
            guard cacheSize > 0, cache != .ofExcess || map(start) != start else { continue }
            let slot = (cache == .directMapped ? start / sectorSize : sequence) & (slotCount - 1)
            try evict(slot)
            (cached[slot], slots[start], sequence) = ((start, bytes), slot, sequence + 1)
        }
        try flush()
    }

    package func flush() throws(VolumeError) {
        guard writesLeft > 0 else { throw VolumeError(kind: .inputOutput, "the card has been taken out") }
    }

    /// The size of the cache is a power of two.
    private var slotCount: Int { cacheSize / sectorSize }

    private func evict(_ slot: Int) throws(VolumeError) {
        guard let old = cached.removeValue(forKey: slot) else { return }
        if slots[old.offset] == slot { slots[old.offset] = nil }
        if cache == .writeBack { try store(old.bytes, at: old.offset) }
    }

    private func store(_ bytes: [UInt8], at offset: Int) throws(VolumeError) {
        if let place = map(offset) { try flash.write(bytes, at: place) }
    }
}
