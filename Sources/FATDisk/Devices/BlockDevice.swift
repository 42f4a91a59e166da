import FATSupport
import Glibc

/// Somewhere to keep a volume: a disk, an image file, memory, or the far end of a link.
///
/// Calls may block, and come from several threads at once. Every offset and length is a multiple of
/// ``sectorSize`` and lies within ``size``. Crash safety rests on two things: a sector is written whole
/// or not at all, and ``flush()`` tells the truth.
public protocol BlockDevice: AnyObject, Sendable {
    /// The capacity in bytes.
    var size: Int { get }
    /// The smallest unit of transfer: 512, 1024, 2048 or 4096 bytes.
    var sectorSize: Int { get }
    /// Whether writes are refused.
    var isReadOnly: Bool { get }

    /// Fills `buffer`, starting at byte `offset` of the device.
    func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError)
    /// Writes all of `bytes`. Later reads see them, but they need not survive a power cut yet.
    func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError)
    /// Returns once every finished write would survive a power cut.
    func flush() throws(VolumeError)
    /// Says that the bytes in `range` are no longer needed. By default this throws `EOPNOTSUPP`.
    func discard(_ range: Range<Int>) throws(VolumeError)
    /// Writes zeros over `range`. Implement it if the device has a cheaper way than ``write(_:at:)``.
    func writeZeros(_ range: Range<Int>) throws(VolumeError)
}

extension BlockDevice {
    /// A device need not be able to discard.
    public func discard(_ range: Range<Int>) throws(VolumeError) {
        throw VolumeError(EOPNOTSUPP, "the device cannot discard")
    }

    /// Writes them like any other bytes.
    public func writeZeros(_ range: Range<Int>) throws(VolumeError) { try fillWithZeros(range) }
}

extension BlockDevice {
    package func read(into buffer: UnsafeMutableRawBufferPointer, at offset: Int) throws(VolumeError) {
        try requireWithin(Range(start: offset, count: buffer.count))
        var span = buffer.mutableBytes
        try read(into: &span, at: offset)
    }

    package func write(_ buffer: UnsafeRawBufferPointer, at offset: Int) throws(VolumeError) {
        try requireWithin(Range(start: offset, count: buffer.count))
        try write(buffer.bytes, at: offset)
    }

    package func write(_ bytes: [UInt8], at offset: Int) throws(VolumeError) {
        try requireWithin(Range(start: offset, count: bytes.count))
        try write(bytes.span.bytes, at: offset)
    }

    /// Reads any range of bytes, aligned or not.
    package func bytes(in range: Range<Int>) throws(VolumeError) -> [UInt8] {
        try requireWithin(range)
        let start = range.lowerBound.roundedDown(to: sectorSize)
        let buffer = AlignedBuffer(count: range.upperBound.roundedUp(to: sectorSize) - start)
        defer { withExtendedLifetime(buffer) {} }
        try read(into: buffer.bytes, at: start)
        return Array(buffer.bytes.part(from: range.lowerBound - start, count: range.count))
    }

    /// The bytes of all `ranges`, joined.
    package func bytes(in ranges: [Range<Int>]) throws(VolumeError) -> [UInt8] {
        var joined: [UInt8] = []
        for range in ranges { joined += try bytes(in: range) }
        return joined
    }

    /// Writes zeros after `bytes`, up to the end of a sector.
    package func writePadded(_ bytes: [UInt8], at offset: Int) throws(VolumeError) {
        try write(bytes + [UInt8](zeros: bytes.count.roundedUp(to: sectorSize) - bytes.count), at: offset)
    }

    /// Fills `buffer` from any place, aligned or not.
    package func fill(_ buffer: UnsafeMutableRawBufferPointer, startingAt offset: Int) throws(VolumeError) {
        guard offset % sectorSize != 0 || buffer.count % sectorSize != 0 else {
            return try read(into: buffer, at: offset)
        }
        try bytes(in: Range(start: offset, count: buffer.count)).withUnsafeBytes(buffer.copyMemory)
    }

    /// Whether it gives nothing any more, wherever it is asked. That tells a card that was pulled out from a worn one.
    package func hasGone(trying places: [Int]) -> Bool {
        ([0, size / 2, size - 1] + places).allSatisfy { (try? bytes(in: Range(start: $0, count: 1))) == nil }
    }

    package func requireWithin(_ range: Range<Int>) throws(VolumeError) {
        guard range.lowerBound >= 0, range.upperBound <= size else {
            throw VolumeError(EIO, "byte \(range.upperBound - 1) lies past the end of the \(size)-byte device")
        }
    }

    /// `limit` is where the device will end, if it is an image that is going to grow.
    package func requireSector(at offset: Int, limit: Int? = nil) throws(VolumeError) {
        guard offset % sectorSize == 0, (0..<(limit ?? size)).contains(offset) else {
            let bound = limit == nil ? " below \(size)" : ""
            throw VolumeError(
                EINVAL, "no sector starts at offset \(offset)",
                remedy: "Give a multiple of \(sectorSize) bytes\(bound).")
        }
    }

    func fillWithZeros(_ range: Range<Int>) throws(VolumeError) {
        let zeros = AlignedBuffer(count: min(range.count, mebibyte))
        defer { withExtendedLifetime(zeros) {} }
        zeros.bytes.clear()
        try range.forEachPiece(of: mebibyte) { piece throws(VolumeError) in
            try write(UnsafeRawBufferPointer(zeros.bytes.part(from: 0, count: piece.count)), at: piece.lowerBound)
        }
    }
}
