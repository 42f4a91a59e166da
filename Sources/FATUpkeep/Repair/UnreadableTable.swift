import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// A device as it would be if the sectors of its FATs that cannot be read were written anew.
///
/// A card gives such a sector a new place when it is written. It gets what another FAT has there, or else zeros, and
/// its chains are then guessed like any that are blank.
final class UnreadableTable: BlockDevice {
    /// A failing read can take seconds. This is two of a card's erase blocks.
    private static let mostSectors = 16_384

    let isReadOnly = true
    private let base: any BlockDevice
    private let layout: Layout
    /// The offsets of the sectors that cannot be read.
    private let bad: Set<Int>

    var size: Int { base.size }
    var sectorSize: Int { base.sectorSize }

    /// Nil unless such sectors are all that stands in the way of a repair.
    init?(after survey: Survey) {
        let (base, layout) = (survey.structures.cache.device, survey.layout)
        guard survey.has(.unreadable), !survey.has(.deviceTooSmall), base.sectorSize <= layout.sectorSize else {
            return nil
        }
        var bad = Set<Int>()
        for table in layout.tables {
            table.forEachPiece(of: 64 * kibibyte) { piece in
                guard bad.count <= Self.mostSectors, (try? base.bytes(in: piece)) == nil else { return }
                piece.forEachPiece(of: base.sectorSize) {
                    if base.lastingBytes(in: $0) == nil { bad.insert($0.lowerBound) }
                }
            }
        }
        (self.base, self.layout, self.bad) = (base, layout, bad)
        guard (1...Self.mostSectors).contains(bad.count),
            let trial = try? Survey(Structures(device: self, layout: layout, cacheSize: mebibyte)),
            trial.obstacle == nil
        else { return nil }
    }

    /// Whether the device takes them shows in the next survey.
    func renew() throws(Halt) {
        let header = Structures(device: base, layout: layout, cacheSize: 0).header
        do throws(Halt) {
            // After a cut, a mount must not take a blank entry for a free cluster.
            if !layout.isFromBackup { try header.setBootFlag(.dirtyElsewhere) }
            try header.cache.barrier()
            for offset in bad.sorted() { try halting(try base.write(sector(at: offset), at: offset)) }
            try halting(try base.flush())
        } catch {
            guard try error.failureUnlessWaiting().kind == .inputOutput else { throw error }
        }
    }

    private func sector(at offset: Int) throws(VolumeError) -> [UInt8] {
        let start = layout.tables.first { $0.contains(offset) }?.lowerBound ?? offset
        let places = [offset] + layout.tableOffsets.map { $0 + offset - start }
        guard let source = places.first(where: { !bad.contains($0) }) else { return [UInt8](zeros: sectorSize) }
        return try base.bytes(in: Range(start: source, count: sectorSize))
    }

    func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        let starts = stride(from: offset, to: offset + buffer.byteCount, by: sectorSize)
        guard starts.contains(where: bad.contains) else { return try base.read(into: &buffer, at: offset) }
        try buffer.withUnsafeMutableBytes { bytes throws(VolumeError) in
            for start in starts {
                bytes.part(from: start - offset, count: sectorSize).copyBytes(from: try sector(at: start))
            }
        }
    }

    func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) { throw VolumeError(kind: .readOnly) }
    func flush() {}
}

extension BlockDevice {
    /// Nil if it fails three times. A passing error must not cost a sector.
    func lastingBytes(in range: Range<Int>) -> [UInt8]? {
        (0..<3).lazy.compactMap { _ in try? self.bytes(in: range) }.first { _ in true }
    }
}
