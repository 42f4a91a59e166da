import FATSupport

/// An aligned stretch of the device in a ``SectorCache``.
final class CachedPage {
    static let size = 4096

    let number: Int
    var bytes: [UInt8]
    /// One bit for each sector that has been edited since the last batch.
    var edited: UInt8 = 0
    /// One bit for each sector that the device would not give. It is asked again at each use.
    var missing: UInt8 = 0
    /// How many of its sectors batches have yet to put on the device.
    var pins = 0
    var wasUsed = true

    init(number: Int, bytes: [UInt8]) { (self.number, self.bytes) = (number, bytes) }

    /// The bytes of a piece of the device that lies within it.
    subscript(piece: Range<Int>) -> ArraySlice<UInt8> {
        bytes[Range(start: piece.lowerBound % Self.size, count: piece.count)]
    }

    /// The sectors of a piece within one page, a bit for each.
    static func sectorBits(of piece: Range<Int>, sectorSize: Int) -> UInt8 {
        let start = piece.lowerBound % size
        return UInt8(
            truncatingIfNeeded: -1 &<< (start / sectorSize) & ~(-1 &<< (start + piece.count).units(of: sectorSize)))
    }
}
