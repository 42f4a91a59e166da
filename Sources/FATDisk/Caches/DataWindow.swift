import FATSupport

/// One aligned mebibyte of the device, of which any sectors may be in memory.
final class DataWindow {
    static let size = mebibyte

    private let bytes: UnsafeMutableRawBufferPointer
    let sectorSize: Int
    /// Where on the device it starts.
    var start = 0
    var valid: BitSet
    var dirty: BitSet
    /// The sectors that are on their way to or from the device. A window has one such transfer at a time.
    var moving: [Range<Int>] = []
    /// The ticket of the oldest write that is waiting here, and of the oldest one that is on its way out.
    var dirtySince: Int?
    var leavingSince: Int?
    var lastUse = 0
    /// Readers that are looking at its bytes without the lock.
    var borrowerCount = 0

    init(bytes: UnsafeMutableRawBufferPointer, sectorSize: Int) {
        (self.bytes, self.sectorSize) = (bytes, sectorSize)
        valid = BitSet(count: Self.size / sectorSize)
        dirty = valid
    }

    var allSectors: Range<Int> { 0..<valid.count }
    var isIdle: Bool { moving.isEmpty && borrowerCount == 0 }
    var isReusable: Bool { isIdle && dirtySince == nil }
    var canLeave: Bool { moving.isEmpty && dirtySince != nil }

    /// Those that `piece` of the device touches.
    func sectors(of piece: Range<Int>) -> Range<Int> {
        (piece.lowerBound - start) / sectorSize..<(piece.upperBound - start).units(of: sectorSize)
    }

    func place(of sectors: Range<Int>) -> Range<Int> {
        Range(start: start + sectors.lowerBound * sectorSize, count: sectors.count * sectorSize)
    }

    subscript(piece: Range<Int>) -> UnsafeMutableRawBufferPointer {
        bytes.part(from: piece.lowerBound - start, count: piece.count)
    }

    func holds(_ piece: Range<Int>) -> Bool {
        start == piece.lowerBound.roundedDown(to: Self.size) && valid.first(false, in: sectors(of: piece)) == nil
    }

    func invalidate() { valid.set(allSectors, to: false) }

    func isMoving(_ sectors: Range<Int>) -> Bool { moving.contains { $0.overlaps(sectors) } }

    /// How many stretches of dirty sectors lie within `sectors` and the one sector on either side.
    func dirtyRunCount(touching sectors: Range<Int>) -> Int {
        var count = 0
        dirty.forEachRun(of: true, in: (sectors.lowerBound - 1..<sectors.upperBound + 1).clamped(to: allSectors)) { _ in
            count += 1
        }
        return count
    }
}
