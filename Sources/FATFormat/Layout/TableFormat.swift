import FATSupport

/// How the file allocation table spells, for each cluster, the one that follows it.
package struct TableFormat {
    package enum Entry: Equatable {
        case free, end, bad, invalid
        case next(Cluster)

        package var successor: Cluster? { if case .next(let next) = self { next } else { nil } }
    }

    private let entryBits: Int
    private let clusterCount: Int
    /// The value that ends a chain. On FAT32 it is also the mask of the 28 bits that count.
    package let endMark: UInt32

    package init(_ layout: borrowing Layout) {
        (entryBits, clusterCount) = (layout.format.entryBits, layout.clusterCount)
        endMark = layout.format == .fat32 ? 0x0FFF_FFFF : .max >> (32 - entryBits)
    }

    package var badMark: UInt32 { endMark - 8 }

    package func meaning(of value: UInt32) -> Entry {
        if value >= 2, Int(value) - 2 < clusterCount { return .next(Cluster(index: Int(value) - 2)) }
        return value > badMark ? .end : value == badMark ? .bad : value == 0 ? .free : .invalid
    }

    /// exFAT has one end mark, though Linux takes several.
    package func isProperEnd(_ value: UInt32) -> Bool { value == endMark || endMark != .max }

    /// The bytes that hold the entries with these numbers, counted from the start of the table.
    package func span(of numbers: Range<Int>) -> Range<Int> {
        numbers.lowerBound * entryBits / 8..<(numbers.upperBound * entryBits).units(of: 8)
    }

    package func entryCount(inBytes count: Int) -> Int { count * 8 / entryBits }

    package func span(of run: Run) -> Range<Int> { span(of: run.numbers) }

    /// The entry `number`, whose ``span(of:)`` starts at `offset` in `bytes`.
    package func value(of number: Int, in bytes: [UInt8], at offset: Int) -> UInt32 {
        if entryBits == 32 { return bytes[at: offset, as: UInt32.self] & endMark }
        return UInt32(bytes[at: offset, as: UInt16.self]) >> (number * entryBits % 8) & endMark
    }

    /// Sets entries in the bytes of their ``span(of:)``. Bits that are not theirs stay, also FAT32's top four.
    package func store(_ numbers: Range<Int>, in bytes: inout [UInt8], value: (Int) -> UInt32) {
        let start = span(of: numbers).lowerBound
        for number in numbers {
            let (offset, shift) = (number * entryBits / 8 - start, number * entryBits % 8)
            if entryBits == 32 {
                bytes[at: offset, as: UInt32.self] = bytes[at: offset, as: UInt32.self] & ~endMark | value(number)
            } else {
                let kept = UInt32(bytes[at: offset, as: UInt16.self]) & ~(endMark << shift)
                bytes[at: offset, as: UInt16.self] = UInt16(kept | value(number) << shift)
            }
        }
    }

    /// One bit for each cluster of `run`, set if it is in use, given the bytes of its ``span(of:)``.
    package func usage(of run: Run, from bytes: [UInt8]) -> BitSet {
        let (first, start) = (run.numbers.lowerBound, span(of: run).lowerBound)
        var packed = [UInt8](zeros: run.count.units(of: 8))
        for index in 0..<run.count
        where value(of: first + index, in: bytes, at: (first + index) * entryBits / 8 - start) != 0 {
            packed[index >> 3] |= 1 &<< UInt8(index & 7)
        }
        return BitSet(count: run.count, bytes: packed)
    }

    /// The first cluster whose entry starts in a later sector than that of `cluster`.
    package func endOfSector(holding cluster: Cluster) -> Cluster {
        let end = (Int(cluster.number) * entryBits + 1).roundedUp(to: 8 * Layout.atomicSize)
        return Cluster(index: min(end.units(of: entryBits) - 2, clusterCount))
    }

    // MARK: Entries that span two sectors

    /// Whether a cut could leave half of this cluster's entry written. Only FAT12 has such entries.
    package func canTear(_ cluster: Cluster) -> Bool {
        (span(of: Run(cluster)).lowerBound + 1) % Layout.atomicSize == 0
    }

    package var hasTearingEntries: Bool { entryBits == 12 }

    /// What the entry of `tail` holds when only its first sector has the link to `next`.
    package func halfLink(from tail: Cluster, to next: Cluster) -> UInt32 {
        let firstSectorBits: UInt32 = tail.number % 2 == 0 ? 0xFF : 0x0F
        return endMark & ~firstSectorBits | next.number & firstSectorBits
    }

    /// A FAT folder has no size to tell where it ends, so no cut may leave its last entry half written. It never
    /// gets a cluster whose entry can tear. If it has one, the next must be such that half a link still ends it.
    package func suitsFolder(_ next: Cluster, after tail: Cluster?) -> Bool {
        guard let tail, canTear(tail) else { return !canTear(next) }
        return !canTear(next) && meaning(of: halfLink(from: tail, to: next)) == .end
    }

    // MARK: What belongs to no cluster

    package func isSoundStart(_ firstEntry: UInt32) -> Bool { firstEntry | 0x0F == endMark }

    package func soundStart(bootSector: [UInt8]) -> UInt32 {
        endMark & ~0x0F | UInt32(bootSector[FATBootSector.media] & 0x0F)
    }

    /// Whether a piece of the table that starts at byte `start` has a cluster's entry with bits that do not count.
    package func hasReservedBits(in bytes: [UInt8], at start: Int) -> Bool {
        endMark == 0x0FFF_FFFF
            && stride(from: start == 0 ? 11 : 3, to: bytes.count, by: 4).contains { bytes[$0] > 0x0F }
    }
}
