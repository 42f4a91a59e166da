import FATSupport
import Glibc

/// A device in memory. Only the parts that have been written take room.
package final class MemoryDevice: BlockDevice, @unchecked Sendable {
    private static let pageSize = 4096

    package let size: Int
    package let sectorSize: Int
    package let isReadOnly = false
    private let base: (any BlockDevice)?
    private let monitor = Monitor()
    private var pages: [Int: [UInt8]] = [:]

    /// A device full of zeros.
    package init(size: Int, sectorSize: Int = 512) {
        self.size = size.roundedDown(to: sectorSize)
        self.sectorSize = sectorSize
        base = nil
    }

    /// A device that starts out as `base`, and keeps its changes to itself.
    package init(over base: any BlockDevice) {
        size = base.size
        sectorSize = base.sectorSize
        self.base = base
    }

    package func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        try buffer.withUnsafeMutableBytes { bytes throws(VolumeError) in
            if let base { try base.read(into: bytes, at: offset) } else { bytes.clear() }
            monitor.withLock {
                Range(start: offset, count: bytes.count).forEachPiece(of: Self.pageSize) { piece in
                    pages[piece.lowerBound / Self.pageSize]?.withUnsafeBytes { page in
                        bytes.part(from: piece.lowerBound - offset, count: piece.count)
                            .copyMemory(from: page.part(from: piece.lowerBound % Self.pageSize, count: piece.count))
                    }
                }
            }
        }
    }

    package func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        monitor.lock()
        defer { monitor.unlock() }
        try bytes.withUnsafeBytes { bytes throws(VolumeError) in
            try Range(start: offset, count: bytes.count).forEachPiece(of: Self.pageSize) { piece throws(VolumeError) in
                try store(bytes.part(from: piece.lowerBound - offset, count: piece.count), at: piece.lowerBound)
            }
        }
    }

    package func flush() {}

    package func discard(_ range: Range<Int>) throws(VolumeError) { try writeZeros(range) }

    package func writeZeros(_ range: Range<Int>) throws(VolumeError) {
        let start = range.lowerBound.roundedUp(to: Self.pageSize)
        let end = range.upperBound.roundedDown(to: Self.pageSize)
        guard base == nil, end - start > mebibyte else { return try fillWithZeros(range) }
        monitor.withLock { pages = pages.filter { !(start..<end).contains($0.key * Self.pageSize) } }
        try fillWithZeros(range.lowerBound..<start)
        try fillWithZeros(end..<range.upperBound)
    }

    private func store(_ bytes: UnsafeRawBufferPointer, at offset: Int) throws(VolumeError) {
        let (number, within) = offset.quotientAndRemainder(dividingBy: Self.pageSize)
        var page =
            if let page = pages.removeValue(forKey: number) { page } else { try untouchedPage(at: offset - within) }
        page.withUnsafeMutableBytes { $0.part(from: within, count: bytes.count).copyMemory(from: bytes) }
        pages[number] = page
    }

    private func untouchedPage(at start: Int) throws(VolumeError) -> [UInt8] {
        try base?.bytes(in: start..<min(start + Self.pageSize, size)) ?? [UInt8](zeros: Self.pageSize)
    }
}
