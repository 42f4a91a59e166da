import FATDisk
import FATSupport

private struct EditedSector {
    let offset: Int
    let page: CachedPage
    /// Where its old bytes start among the others, if those are kept.
    let start: Int
}

/// The sectors of a ``SectorCache`` that have been edited since the last batch.
struct SectorEdits {
    /// Room of this size is kept for the next use.
    private static let usualSize = 16 * kibibyte

    /// Set before the first edit of a batch whose changes are to be visited.
    var keepsOldBytes = false
    private(set) var pageCount = 0

    private let sectorSize: Int
    private var sectors: [EditedSector] = []
    private var oldBytes: [UInt8] = []
    private var spareBatches: [SectorBatch] = []

    init(sectorSize: Int) { self.sectorSize = sectorSize }

    mutating func willEdit(_ piece: Range<Int>, in page: CachedPage) {
        if page.edited == 0 { pageCount += 1 }
        var fresh = CachedPage.sectorBits(of: piece, sectorSize: sectorSize) & ~page.edited
        page.edited |= fresh
        while fresh != 0 {
            let offset = page.number * CachedPage.size + fresh.trailingZeroBitCount * sectorSize
            sectors.append(EditedSector(offset: offset, page: page, start: oldBytes.count))
            if keepsOldBytes { oldBytes += page[Range(start: offset, count: sectorSize)] }
            fresh &= fresh - 1
        }
    }

    /// Visits each `unit` of bytes that differs, in order, and then forgets the old ones.
    mutating func forEachChange(
        of unit: Int, _ visit: (_ offset: Int, _ old: ArraySlice<UInt8>, _ new: ArraySlice<UInt8>) -> Void
    ) {
        sort()
        for sector in sectors {
            Range(start: sector.offset, count: sectorSize).forEachPiece(of: unit) { piece in
                let (old, new) = (oldBytes[piece.shifted(by: sector.start - sector.offset)], sector.page[piece])
                if !old.matches(new) { visit(piece.lowerBound, old, new) }
            }
        }
        oldBytes.removeAll(keepingCapacity: oldBytes.count <= Self.usualSize)
    }

    /// There must be some edits.
    mutating func takeBatch() -> SectorBatch {
        sort()
        let byteCount = sectors.count * sectorSize
        let batch =
            byteCount <= Self.usualSize && !spareBatches.isEmpty
            ? spareBatches.removeLast() : SectorBatch(capacity: max(byteCount, Self.usualSize), sectorSize: sectorSize)
        var rest = batch.room.bytes
        for sector in sectors {
            sector.page.bytes.withUnsafeBytes {
                rest.copyMemory(from: $0.part(from: sector.offset % CachedPage.size, count: sectorSize))
            }
            rest = rest.part(from: sectorSize, count: rest.count - sectorSize)
            sector.page.edited = 0
            sector.page.pins += 1
        }
        swap(&batch.sectors, &sectors)
        pageCount = 0
        return batch
    }

    mutating func retire(_ batch: SectorBatch) {
        while !batch.sectors.isEmpty { batch.sectors.removeLast().page.pins -= 1 }
        if batch.room.bytes.count == Self.usualSize, spareBatches.count < Phase.allCases.count {
            spareBatches.append(batch)
        }
    }

    private mutating func sort() { if sectors.count > 1 { sectors.sort { $0.offset < $1.offset } } }
}

/// A snapshot of sectors that are to be written in any order.
final class SectorBatch {
    fileprivate var sectors: [EditedSector] = []
    /// Starts with their bytes, one after the other.
    fileprivate let room: AlignedBuffer
    private let sectorSize: Int

    fileprivate init(capacity: Int, sectorSize: Int) {
        (room, self.sectorSize) = (AlignedBuffer(count: capacity), sectorSize)
    }

    var byteCount: Int { sectors.count * sectorSize }

    /// Neighbours are joined.
    func write(to device: any BlockDevice) throws(VolumeError) {
        let bytes = UnsafeRawBufferPointer(room.bytes)
        defer { withExtendedLifetime(self) {} }
        var first = 0
        for next in 1...sectors.count
        where next == sectors.count || sectors[next].offset != sectors[next - 1].offset + sectorSize {
            let part = bytes.part(from: first * sectorSize, count: (next - first) * sectorSize)
            try device.write(part.bytes, at: sectors[first].offset)
            first = next
        }
    }
}
