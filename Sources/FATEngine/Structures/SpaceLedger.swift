import FATFormat
import FATSupport

/// Where the disk says which clusters are in use: in a bitmap, or in the FAT itself.
package final class SpaceLedger {
    package let table: ClusterTable
    /// The bitmap's own clusters, which are enough for one bit per cluster of the volume.
    package let bitmap: Extents?

    package init(table: ClusterTable, bitmap: Extents?) { (self.table, self.bitmap) = (table, bitmap) }

    package var byteCount: Int { table.layout.bitmapSize ?? table.layout.tableSize }

    /// Where on the device the state of `run` is read.
    func storage(of run: Run) -> [Range<Int>] {
        bitmap?.locate(run.lowerBound.index / 8..<run.upperBound.index.units(of: 8), in: table.layout)
            ?? [table.storage(of: run)[0]]
    }

    /// One bit for each cluster of `run`, set if it is in use. The run starts at an index that is a multiple of 8.
    package func usage(of run: Run) throws(Halt) -> BitSet {
        usage(of: run, from: try table.cache.bytes(in: storage(of: run)))
    }

    /// The same, given the bytes of its ``storage(of:)``.
    package func usage(of run: Run, from bytes: [UInt8]) -> BitSet {
        bitmap == nil ? table.format.usage(of: run, from: bytes) : BitSet(count: run.count, bytes: bytes)
    }

    /// The parts of `run` that are marked used.
    package func usedRuns(in run: Run) throws(Halt) -> [Run] {
        var used = Extents()
        try run.indexes.forEachPiece(of: 1 << 16) { piece throws(Halt) in
            let start = piece.lowerBound.roundedDown(to: 8)
            let bits = try usage(of: Run(indexes: start..<piece.upperBound))
            bits.forEachRun(of: true, in: piece.lowerBound - start..<bits.count) {
                used.append(Run(indexes: $0.shifted(by: start)))
            }
        }
        return used.runs
    }

    package func isUsed(_ cluster: Cluster) throws(Halt) -> Bool {
        try !usedRuns(in: Run(cluster)).isEmpty
    }

    /// Notes that `run` is in use, if writing its chain does not already say so.
    package func markUsed(_ run: Run) throws(Halt) { if bitmap != nil { try setBits(of: run, to: true) } }

    package func markFree(_ run: Run) throws(Halt) {
        try bitmap == nil ? table.store(run.numbers) { _ in 0 } : setBits(of: run, to: false)
    }

    private func setBits(of run: Run, to isUsed: Bool) throws(Halt) {
        var firstBit = run.lowerBound.index.roundedDown(to: 8)
        for range in storage(of: run) {
            try table.cache.edit(range) { bytes in
                for index in bytes.indices {
                    let bits = run.indexes.clamped(to: Range(start: firstBit, count: 8))
                    let mask = (UInt8.max >> (8 - bits.count)) << (bits.lowerBound - firstBit)
                    bytes[index] = isUsed ? bytes[index] | mask : bytes[index] & ~mask
                    firstBit += 8
                }
            }
        }
    }
}
