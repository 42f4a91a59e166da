import FATDisk
import FATSupport

/// Where the disk says which clusters are in use: in the FAT itself, or in exFAT's bitmap.
protocol SpaceLedger {
    /// Where on the device the state of `run` is kept. The run starts at an index that is a multiple of 8.
    func storage(of run: Run) -> [Range<Int>]
    /// One bit for each cluster of `run`, set if it is in use, given the bytes of its ``storage(of:)``.
    func usage(of run: Run, from bytes: [UInt8]) -> BitSet
    /// The first cluster whose state lies in a later sector than that of `cluster`.
    func endOfSector(holding cluster: Cluster) -> Cluster
    /// Notes that `run` is in use, if writing its chain does not already say so.
    func markUsed(_ run: Run) throws(VolumeError)
    func markFree(_ run: Run) throws(VolumeError)
}

extension SpaceLedger {
    func usage(of run: Run, in cache: SectorCache) throws(VolumeError) -> BitSet {
        var bytes: [UInt8] = []
        for range in storage(of: run) { try cache.append(range, to: &bytes) }
        return usage(of: run, from: bytes)
    }

    /// Visits the parts of `run` that are marked used.
    func forEachUsed(in run: Run, cache: SectorCache, _ visit: (Run) -> Void) throws(VolumeError) {
        try run.indexes.forEachPiece(of: 1 << 16) { piece throws(VolumeError) in
            let start = piece.lowerBound.roundedDown(to: 8)
            let bits = try usage(of: Run(indexes: start..<piece.upperBound), in: cache)
            bits.forEachRun(of: true, in: piece.lowerBound - start..<bits.count) {
                visit(Run(indexes: Range(start: start + $0.lowerBound, count: $0.count)))
            }
        }
    }

    func isUsed(_ cluster: Cluster, in cache: SectorCache) throws(VolumeError) -> Bool {
        let start = cluster.index.roundedDown(to: 8)
        return try usage(of: Run(indexes: start..<cluster.index + 1), in: cache)[cluster.index - start]
    }
}

extension ClusterTable: SpaceLedger {
    func storage(of run: Run) -> [Range<Int>] {
        let span = span(of: run)
        return [Range(start: layout.tableOffsets[0] + span.lowerBound, count: span.count)]
    }

    func usage(of run: Run, from bytes: [UInt8]) -> BitSet {
        func bits(_ isUsed: (Int) -> Bool) -> BitSet {
            var packed = [UInt8](zeros: run.count.units(of: 8))
            for index in 0..<run.count where isUsed(index) { packed[index >> 3] |= 1 &<< UInt8(index & 7) }
            return BitSet(count: run.count, bytes: packed)
        }
        return switch entryBits {
        case 32: bits { bytes[at: $0 * 4, as: UInt32.self] & endMark != 0 }
        case 16: bits { bytes[at: $0 * 2, as: UInt16.self] != 0 }
        default: bits { bytes[at: $0 * 3 / 2, as: UInt16.self] >> ($0 % 2 * 4) & 0xFFF != 0 }
        }
    }

    func endOfSector(holding cluster: Cluster) -> Cluster {
        let end = (Int(cluster.number) * entryBits + 1).roundedUp(to: 8 * Layout.atomicSize)
        return Cluster(index: min(end.units(of: entryBits) - 2, layout.clusterCount))
    }

    func markUsed(_ run: Run) {}
    func markFree(_ run: Run) throws(VolumeError) { try clear(run) }
}

/// exFAT's allocation bitmap (specification, section 7.1).
struct AllocationBitmap: SpaceLedger {
    let layout: Layout
    let cache: SectorCache
    /// The bitmap's own clusters, which are enough for one bit per cluster of the volume.
    let extents: Extents

    func storage(of run: Run) -> [Range<Int>] {
        extents.locate(run.lowerBound.index / 8..<run.upperBound.index.units(of: 8), in: layout)
    }

    func usage(of run: Run, from bytes: [UInt8]) -> BitSet { BitSet(count: run.count, bytes: bytes) }

    func endOfSector(holding cluster: Cluster) -> Cluster {
        Cluster(index: min((cluster.index + 1).roundedUp(to: 8 * Layout.atomicSize), layout.clusterCount))
    }

    func markUsed(_ run: Run) throws(VolumeError) { try set(run, to: true) }
    func markFree(_ run: Run) throws(VolumeError) { try set(run, to: false) }

    private func set(_ run: Run, to isUsed: Bool) throws(VolumeError) {
        var firstBit = run.lowerBound.index.roundedDown(to: 8)
        for range in storage(of: run) {
            try cache.edit(range) { piece, _ in
                for index in piece.indices {
                    let bits = run.indexes.clamped(to: Range(start: firstBit, count: 8))
                    let mask = (UInt8.max >> (8 - bits.count)) << (bits.lowerBound - firstBit)
                    piece[index] = isUsed ? piece[index] | mask : piece[index] & ~mask
                    firstBit += 8
                }
            }
        }
    }
}
