import FATSupport
import Glibc

/// A device in memory. Only the parts that have been written take room.
package final class MemoryDevice: BlockDevice, @unchecked Sendable {
    package let size: Int
    package let sectorSize: Int
    package let isReadOnly = false
    private let base: (any BlockDevice)?
    /// Over a base it is one sector, so that a write never needs a neighbour, which may be unreadable.
    private let pageSize: Int
    private let monitor = Monitor()
    private var pages: [Int: [UInt8]] = [:]

    /// A device full of zeros.
    package init(size: Int, sectorSize: Int = 512) {
        self.size = size.roundedDown(to: sectorSize)
        self.sectorSize = sectorSize
        (base, pageSize) = (nil, 4096)
    }

    /// A device that starts out as `base`, and keeps its changes to itself.
    package init(over base: any BlockDevice) {
        size = base.size
        sectorSize = base.sectorSize
        (self.base, pageSize) = (base, base.sectorSize)
    }

    package func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        try buffer.withUnsafeMutableBytes { bytes throws(VolumeError) in
            if let base { try base.read(into: bytes, at: offset) } else { bytes.clear() }
            monitor.withLock {
                Range(start: offset, count: bytes.count).forEachPiece(of: pageSize) { piece in
                    pages[piece.lowerBound / pageSize]?.withUnsafeBytes { page in
                        bytes.part(from: piece.lowerBound - offset, count: piece.count)
                            .copyMemory(from: page.part(from: piece.lowerBound % pageSize, count: piece.count))
                    }
                }
            }
        }
    }

    package func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        monitor.lock()
        defer { monitor.unlock() }
        try bytes.withUnsafeBytes { bytes throws(VolumeError) in
            try Range(start: offset, count: bytes.count).forEachPiece(of: pageSize) { piece throws(VolumeError) in
                try store(bytes.part(from: piece.lowerBound - offset, count: piece.count), at: piece.lowerBound)
            }
        }
    }

    package func flush() {}

    package func discard(_ range: Range<Int>) throws(VolumeError) { try writeZeros(range) }

    package func writeZeros(_ range: Range<Int>) throws(VolumeError) {
        let start = range.lowerBound.roundedUp(to: pageSize)
        let end = range.upperBound.roundedDown(to: pageSize)
        guard base == nil, end - start > mebibyte else { return try fillWithZeros(range) }
        monitor.withLock { pages = pages.filter { !(start..<end).contains($0.key * pageSize) } }
        try fillWithZeros(range.lowerBound..<start)
        try fillWithZeros(end..<range.upperBound)
    }

    private func store(_ bytes: UnsafeRawBufferPointer, at offset: Int) throws(VolumeError) {
        let (number, within) = offset.quotientAndRemainder(dividingBy: pageSize)
        guard bytes.count < pageSize else {
            pages[number] = Array(bytes)
            return
        }
        var page =
            if let page = pages.removeValue(forKey: number) { page } else { try untouchedPage(at: offset - within) }
        page.withUnsafeMutableBytes { $0.part(from: within, count: bytes.count).copyMemory(from: bytes) }
        pages[number] = page
    }

    private func untouchedPage(at start: Int) throws(VolumeError) -> [UInt8] {
        try base?.bytes(in: start..<min(start + pageSize, size)) ?? [UInt8](zeros: pageSize)
    }
}
