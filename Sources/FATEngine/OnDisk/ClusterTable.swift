import FATDisk
import FATSupport

/// The file allocation table: for each cluster, the one that follows it.
struct ClusterTable {
    enum Entry: Equatable {
        case free, end, bad
        case next(Cluster)
        case invalid(UInt32)
    }

    /// The clusters that a chain leads through, and why it goes no further.
    struct Chain {
        enum Ending: Equatable {
            /// The last cluster has the end mark.
            case mark
            /// As many clusters as were asked for are there, but the last one has no end mark.
            case beyondLimit
            case loop
            /// The last cluster's entry is free, bad or nonsense.
            case broken
        }

        var extents = Extents()
        var ending = Ending.mark
        /// Why the last cluster's entry could not be read.
        var failure: VolumeError?
    }

    let layout: Layout
    let cache: SectorCache
    let entryBits: Int
    /// The value that ends a chain. On FAT32 it is also the mask of the 28 bits that count.
    let endMark: UInt32

    init(layout: Layout, cache: SectorCache) {
        self.layout = layout
        self.cache = cache
        (entryBits, endMark) =
            switch layout.format {
            case .fat12: (12, 0xFFF)
            case .fat16: (16, 0xFFFF)
            case .fat32: (32, 0x0FFF_FFFF)
            case .exfat: (32, 0xFFFF_FFFF)
            }
    }

    // MARK: Reading

    /// Reads entry after entry without going back to the cache for each. Do not keep one across edits.
    struct Reader {
        private let table: ClusterTable
        private let base: Int
        private var page: (start: Int, bytes: [UInt8]) = (0, [])

        init(_ table: ClusterTable, copy: Int = 0) {
            self.table = table
            base = table.layout.tableOffsets[copy]
        }

        mutating func entry(of cluster: Cluster) throws(VolumeError) -> Entry {
            table.meaning(of: try value(at: Int(cluster.number)))
        }

        mutating func value(at number: Int) throws(VolumeError) -> UInt32 {
            let offset = base + number * table.entryBits / 8
            switch table.entryBits {
            case 32: return try field(at: offset, as: UInt32.self) & table.endMark
            case 16: return UInt32(try field(at: offset, as: UInt16.self))
            default:
                let pair =
                    try UInt32(field(at: offset, as: UInt8.self)) | UInt32(field(at: offset + 1, as: UInt8.self)) << 8
                return pair >> (number % 2 * 4) & 0xFFF
            }
        }

        private mutating func field<Field: FixedWidthInteger & BitwiseCopyable>(
            at offset: Int, as type: Field.Type
        ) throws(VolumeError) -> Field {
            if offset < page.start || offset >= page.start + page.bytes.count {
                page = try table.cache.page(around: offset)
            }
            return page.bytes[at: offset - page.start, as: type]
        }
    }

    func meaning(of value: UInt32) -> Entry {
        if let cluster = layout.cluster(numbered: value) { return .next(cluster) }
        if value >= endMark - 7 { return .end }
        return value == 0 ? .free : value == endMark - 8 ? .bad : .invalid(value)
    }

    /// Follows a chain for at most `limit` clusters, of which there is at least one, and as far as it can be read.
    func chain(from first: Cluster, limit: Int, copy: Int = 0) throws(VolumeError) -> Chain {
        var chain = Chain()
        var reader = Reader(self, copy: copy)
        var seen = ClusterSet()
        var start = first
        func readEntry(of cluster: Cluster) throws(VolumeError) -> Entry {
            do { return try reader.entry(of: cluster) } catch {
                guard error != SectorCache.wouldWait else { throw error }
                chain.failure = error
                return .invalid(0)
            }
        }
        while true {
            var run = Run(start: start, count: 1)
            var entry = try readEntry(of: start)
            while entry == .next(run.upperBound), chain.extents.clusterCount + run.count < limit {
                entry = try readEntry(of: run.upperBound)
                run = start..<run.upperBound.advanced(by: 1)
            }
            let repeated = chain.extents.clusterCount > 0 ? seen.firstMember(in: run) : nil
            chain.extents.append(start..<(repeated ?? run.upperBound))
            if repeated != nil {
                chain.ending = .loop
            } else if entry == .end {
                chain.ending = .mark
            } else if chain.extents.clusterCount >= limit {
                chain.ending = .beyondLimit
            } else if case .next(let next) = entry {
                seen.insert(run)
                start = next
                continue
            } else {
                chain.ending = .broken
            }
            return chain
        }
    }

    /// The bytes that hold the entries of `run`, counted from the start of the table.
    func span(of run: Run) -> Range<Int> {
        Int(run.lowerBound.number) * entryBits / 8..<(Int(run.upperBound.number) * entryBits).units(of: 8)
    }

    /// Whether a cut could leave half of this cluster's entry written. Only FAT12 has such entries.
    func canTear(_ cluster: Cluster) -> Bool {
        entryBits == 12 && (span(of: Run(start: cluster, count: 1)).lowerBound + 1) % Layout.atomicSize == 0
    }

    /// What the entry of `tail` holds when only its first sector has the link to `next`.
    func halfLink(from tail: Cluster, to next: Cluster) -> UInt32 {
        let firstSectorBits: UInt32 = tail.number % 2 == 0 ? 0xFF : 0x0F
        return endMark & ~firstSectorBits | next.number & firstSectorBits
    }

    // MARK: Editing

    /// Links `runs` into one chain with an end mark.
    func writeChain(_ runs: [Run]) throws(VolumeError) {
        for (index, run) in runs.enumerated() {
            let onward = index + 1 < runs.count ? runs[index + 1].lowerBound.number : endMark
            try store(Int(run.lowerBound.number)..<Int(run.upperBound.number)) {
                $0 + 1 == run.upperBound.number ? onward : UInt32($0 + 1)
            }
        }
    }

    func link(_ cluster: Cluster, to next: Cluster) throws(VolumeError) { try set(cluster, to: next.number) }
    func markBad(_ cluster: Cluster) throws(VolumeError) { try set(cluster, to: endMark - 8) }
    func endChain(at cluster: Cluster) throws(VolumeError) { try set(cluster, to: endMark) }

    func set(_ cluster: Cluster, to value: UInt32) throws(VolumeError) {
        try store(Range(start: Int(cluster.number), count: 1)) { _ in value }
    }

    func clear(_ run: Run) throws(VolumeError) {
        try store(Int(run.lowerBound.number)..<Int(run.upperBound.number)) { _ in 0 }
    }

    /// Sets the entries with these numbers in every copy of the table.
    func store(_ numbers: Range<Int>, value: (Int) -> UInt32) throws(VolumeError) {
        for base in layout.tableOffsets {
            guard entryBits > 12 else {
                for number in numbers { try storeFAT12(value(number), at: number, base: base) }
                continue
            }
            let width = entryBits / 8
            try cache.edit(base + numbers.lowerBound * width..<base + numbers.upperBound * width) { piece, start in
                for offset in stride(from: 0, to: piece.count, by: width) {
                    let new = value((start - base + offset) / width)
                    if width == 2 {
                        piece.storeBytes(of: UInt16(new).littleEndian, toByteOffset: offset, as: UInt16.self)
                    } else {
                        let kept = UInt32(littleEndian: piece.loadUnaligned(fromByteOffset: offset, as: UInt32.self))
                        piece.storeBytes(
                            of: (kept & ~endMark | new).littleEndian, toByteOffset: offset, as: UInt32.self)
                    }
                }
            }
        }
    }

    private func storeFAT12(_ value: UInt32, at number: Int, base: Int) throws(VolumeError) {
        let place = Range(start: base + number * 3 / 2, count: 2)
        let shift = number % 2 * 4
        var pair = try cache.bytes(in: place)
        pair[at: 0, as: UInt16.self] = pair[at: 0, as: UInt16.self] & ~(0xFFF << shift) | UInt16(value) << shift
        try cache.write(pair, at: place.lowerBound)
    }
}
