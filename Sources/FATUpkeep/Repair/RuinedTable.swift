import FATEngine
import FATFormat
import FATSupport

/// The sectors of the first FAT that have lost their entries: they are zeros, erased flash, or noise.
struct RuinedTable: SurveyUser {
    let survey: Survey
    private var sectors = Set<Int>()
    /// Whether it is more than one chain that has gone astray.
    private(set) var isBlank = false

    /// Free space is zeros too, and a sector of small files is all end marks. So it looks only where chains break.
    init(_ survey: Survey, breaking faults: [Fault]) throws(Halt) {
        self.survey = survey
        var (suspects, steps) = ([0: 2], 2 * layout.clusterCount)
        for fault in faults where steps > 0 {
            guard let allocation = try survey.allocation(of: fault), !allocation.isContiguous else { continue }
            let extents = try survey.structures.chain(of: allocation).extents
            steps -= extents.clusterCount
            guard extents.clusterCount < layout.clusters(holding: allocation.size) else { continue }
            for run in extents.runs {
                suspects[table.format.span(of: run.suffix(1)).lowerBound / Layout.atomicSize, default: 0] += 1
            }
        }
        let count = table.format.span(of: Run(indexes: 0..<layout.clusterCount)).upperBound.units(of: Layout.atomicSize)
        var breaks = 0
        for (suspect, weight) in suspects where try isRuined(suspect) {
            breaks += weight
            var pending = [suspect]
            while let sector = pending.popLast() {
                guard (0..<count).contains(sector), !sectors.contains(sector), try isRuined(sector) else { continue }
                sectors.insert(sector)
                pending += [sector - 1, sector + 1]
            }
        }
        isBlank = breaks > 1
    }

    /// Gives each what a copy still has, or else zeros. Returns whether that changed any.
    func clear() throws(Halt) -> Bool {
        var hasChanged = false
        for sector in sectors.sorted() {
            var new = [UInt8](zeros: Layout.atomicSize)
            for copy in layout.tableOffsets.indices.dropFirst() where try !isRuined(sector, copy: copy) {
                new = try bytes(of: sector, copy: copy)
            }
            // No check looks at the first entries of exFAT's FAT, which say nothing.
            if sector == 0, layout.bitmapSize != nil { new.put([0xF8] + repeatElement(0xFF, count: 7), at: 0) }
            for (copy, start) in layout.tableOffsets.enumerated() where try new != bytes(of: sector, copy: copy) {
                try cache.write(new, at: start + sector * Layout.atomicSize)
                hasChanged = true
            }
            try cache.spill()
        }
        return hasChanged
    }

    private func bytes(of sector: Int, copy: Int) throws(Halt) -> [UInt8] {
        try cache.bytes(at: layout.tableOffsets[copy] + sector * Layout.atomicSize, count: Layout.atomicSize)
    }

    private func isRuined(_ sector: Int, copy: Int = 0) throws(Halt) -> Bool {
        let bytes = try bytes(of: sector, copy: copy)
        if sector == 0, Layout.startsTable(bytes[...]) { return false }
        // A dirty flag may have been set or cleared since.
        let entries = bytes.dropFirst(sector == 0 ? table.format.span(of: 0..<2).count : 0)
        if entries.allSatisfy({ $0 == 0 }) || entries.allSatisfy({ $0 == 0xFF }) { return true }
        // Where files need no chains, noise among the entries is in order.
        guard !layout.allowsUnchainedRuns else { return false }
        let bounds = [sector, sector + 1].map { table.format.entryCount(inBytes: $0 * Layout.atomicSize) }
        let numbers = (bounds[0]..<bounds[1]).clamped(to: 2..<layout.clusterCount + 2)
        var (reader, likely) = (ClusterTable.Reader(table, copy: copy), 0)
        for number in numbers {
            switch table.format.meaning(of: try reader.value(at: number)) {
            case .invalid: break
            case .next(let next): if (1...32).contains(Int(next.number) - number) { likely += 1 }
            case .free, .end, .bad: likely += 1
            }
        }
        return numbers.count >= 32 && likely * 8 < numbers.count
    }
}
