import FATEngine
import FATFormat
import FATSupport

/// The boot sectors, the FATs as a whole, and the record of free space.
struct VolumeInspector: StructuresUser {
    let structures: Structures
    let claims: ClusterClaims
    let faults: FaultList
    let progress: (String) -> Void

    func inspectBootSectors() throws(Halt) {
        if layout.volumeSize > cache.device.size { faults.note(.deviceTooSmall) }
        if layout.isFromBackup {
            // A sector that cannot be read may be anything, even the table of a disk that the backup has outlived.
            try cache.load(0..<(layout.backupPlace?.lowerBound ?? Layout.atomicSize))
            return faults.note(.badBootSector)
        }
        if try [.interruptedHere, .dirtyElsewhere].contains(header.state()) { faults.note(.dirty) }
        guard let place = layout.backupPlace else { return }
        let main = try cache.bytes(in: 0..<Layout.atomicSize)
        // Nothing is lost with a backup that cannot be read, and writing it anew may cure its sectors.
        switch (try? cache.bytes(in: place)).map({ layout.state(ofBackup: $0, against: main) }) {
        case .damaged, nil: faults.note(.badBackup)
        case .differs: faults.note(.backupDiffers)
        case .same: break
        }
    }

    func inspectLabel(_ slot: [UInt8]?) throws(Halt) {
        if let slot, records.withLegalLabel(slot) != slot { faults.note(.oddLabel) }
        guard let place = layout.bootLabelPlaces.first, !layout.isFromBackup, !faults.has(.unreadable) else { return }
        if try cache.bytes(in: place) != Layout.bootLabel(for: slot) { faults.note(.labelsDiffer) }
    }

    /// Where a bitmap says what is in use, there is one FAT, and most of it means nothing.
    func compareTables() throws(Halt) {
        guard layout.bitmapSize == nil else { return }
        var reader = ClusterTable.Reader(table)
        if try !table.format.isSoundStart(reader.value(at: 0)) { faults.note(.badTableStart) }
        var (differ, hasReservedBits) = (false, false)
        try forEachTablePiece { bytes, start throws(Halt) in
            try forEachDifference(from: bytes, at: start) { _, _ in differ = true }
            hasReservedBits = hasReservedBits || table.format.hasReservedBits(in: bytes, at: start)
        }
        if hasReservedBits { faults.note(.reservedBits) }
        if differ { faults.note(.tablesDiffer) }
    }

    /// Visits the first FAT as the device has it, with the place of each piece in it.
    func forEachTablePiece(_ visit: ([UInt8], Int) throws(Halt) -> Void) throws(Halt) {
        let size = table.format.span(of: Run(indexes: 0..<layout.clusterCount)).upperBound
        try (0..<size).forEachPiece(of: 256 * kibibyte) { piece throws(Halt) in
            progress("Comparing the FATs: \(piece.lowerBound * 100 / size)%")
            let range = piece.shifted(by: layout.tableOffsets[0])
            try visit(cache.uncachedBytes(in: range), piece.lowerBound)
        }
    }

    /// Visits the parts of such a piece that a copy lacks, with the offset where the copy should have them.
    func forEachDifference(
        from piece: [UInt8], at start: Int, _ visit: ([UInt8], Int) throws(Halt) -> Void
    ) throws(Halt) {
        for base in layout.tableOffsets.dropFirst() {
            let copy = try cache.uncachedBytes(in: Range(start: base + start, count: piece.count))
            guard copy != piece else { continue }
            try piece.indices.forEachPiece(of: 4096) { page throws(Halt) in
                if piece[page] != copy[page] { try visit(Array(piece[page]), base + start + page.lowerBound) }
            }
        }
    }

    func inspectSpace(freeCount: inout Int?) throws(Halt) {
        guard structures.ledger != nil else { return }
        var (lost, unmarked) = (0, 0)
        let used = try compareSpace(lost: { lost += $0.count }, markedFree: { unmarked += $0.count })
        if unmarked > 0 { faults.note(.markedFree, count: unmarked) }
        // What an unreadable folder owns is not lost, only out of sight.
        if lost > 0, !faults.has(.unreadable) { faults.note(.lostClusters, count: lost) }
        freeCount = layout.clusterCount - used
        try inspectSummary(freeCount: layout.clusterCount - used)
    }

    /// Visits the runs on which the ledger and the records disagree, and returns how many clusters are marked used.
    @discardableResult
    func compareSpace(
        lost: (Run) throws(Halt) -> Void, markedFree: (Run) throws(Halt) -> Void = { _ in }
    ) throws(Halt) -> Int {
        guard let ledger = structures.ledger else { return 0 }
        var usedCount = 0
        try (0..<layout.clusterCount).forEachPiece(of: 1 << 16) { piece throws(Halt) in
            progress("Checking free space: \(piece.lowerBound * 100 / layout.clusterCount)%")
            let usage = try ledger.usage(of: Run(indexes: piece))
            usedCount += usage.setCount
            for isUsed in [true, false] {
                try usage.forEachRun(of: isUsed, in: 0..<piece.count) { bits throws(Halt) in
                    let indexes = bits.shifted(by: piece.lowerBound)
                    try claims.owned.forEachRun(of: !isUsed, in: indexes) { odd throws(Halt) in
                        if isUsed { try forEachGoodRun(in: odd, lost) } else { try markedFree(Run(indexes: odd)) }
                    }
                }
            }
        }
        return usedCount
    }

    /// Leaves out the clusters that are marked bad.
    private func forEachGoodRun(in indexes: Range<Int>, _ visit: (Run) throws(Halt) -> Void) throws(Halt) {
        var reader = ClusterTable.Reader(table)
        var start = indexes.lowerBound
        for index in indexes where try reader.entry(of: Cluster(index: index)) == .bad {
            if start < index { try visit(Run(indexes: start..<index)) }
            start = index + 1
        }
        if start < indexes.upperBound { try visit(Run(indexes: start..<indexes.upperBound)) }
    }

    private func inspectSummary(freeCount: Int) throws(Halt) {
        guard !layout.isFromBackup, let place = layout.summaryPlace else { return }
        switch layout.verdict(onSummary: try cache.bytes(in: place), freeCount: freeCount) {
        case .wrong: faults.note(.wrongFreeCount, count: freeCount)
        case .stale: faults.note(.staleHint)
        case .right: break
        }
    }
}
