import FATDisk
import FATSupport

/// The boot sectors, the FATs as a whole, and the record of free space.
extension Survey {
    private var device: any BlockDevice { structures.cache.device }

    func inspectBootSectors() throws(VolumeError) {
        if layout.volumeSize > device.size { note(.deviceTooSmall) }
        if layout.isFromBackup {
            // A sector that cannot be read may be anything, even the table of a disk that the backup has outlived.
            try structures.cache.load(0..<(layout.backupOffset ?? 0))
            return note(.badBootSector)
        }
        if try [.interruptedHere, .dirtyElsewhere].contains(structures.header.state()) { note(.dirty) }
        guard let offset = layout.backupOffset, offset != layout.infoOffset else { return }
        var main = try structures.cache.bytes(in: 0..<Layout.atomicSize)
        let backup = try structures.cache.bytes(in: Range(start: offset, count: main.count))
        let spare =
            layout.format == .exfat
            ? try? ExFATBootRegion.layout(on: device, at: offset) : try? FATBootSector.layout(backup)
        guard let spare, spare.heapOffset == layout.heapOffset, spare.heapSize == layout.heapSize,
            spare.clusterSize == layout.clusterSize, spare.rootCluster == layout.rootCluster
        else { return note(.badBackup) }
        let flags = [ExFATBootRegion.flagsOffset, ExFATBootRegion.flagsOffset + 1, ExFATBootRegion.percentInUseOffset]
        let state = layout.extendedBPBOffset.map { [$0 + FATBootSector.Extended.state] } ?? []
        for changing in layout.format == .exfat ? flags : state { main[changing] = backup[changing] }
        if main != backup { note(.backupDiffers) }
    }

    func inspectLabel() throws(VolumeError) {
        if let label, structures.withLegalLabel(label.bytes) != label.bytes { note(.oddLabel) }
        guard let extended = layout.extendedBPBOffset, !layout.isFromBackup, !has(.unreadable) else { return }
        let copy = try structures.cache.bytes(
            in: Range(start: extended + FATBootSector.Extended.label, count: ShortName.length))
        if copy != labelText ?? Array("NO NAME    ".utf8) { note(.labelsDiffer) }
    }

    /// FAT: the root's label as the boot sector spells it.
    var labelText: [UInt8]? { label.map { ShortName.unescaped(Array($0.bytes.prefix(ShortName.length))) } }

    func compareTables() throws(VolumeError) {
        guard layout.format != .exfat else { return }
        var reader = ClusterTable.Reader(structures.table)
        if try reader.value(at: 0) | 0x0F != structures.table.endMark { note(.badTableStart) }
        var (differ, hasReservedBits) = (false, false)
        try forEachTablePiece { bytes, start throws(VolumeError) in
            try forEachDifference(from: bytes, at: start) { _, _ in differ = true }
            guard layout.format == .fat32, !hasReservedBits else { return }
            // The first two entries are no cluster's.
            hasReservedBits = stride(from: start == 0 ? 11 : 3, to: bytes.count, by: 4).contains { bytes[$0] > 0x0F }
        }
        if hasReservedBits { note(.reservedBits) }
        if differ { note(.tablesDiffer) }
    }

    /// Visits the first FAT as the device has it, with the place of each piece in it.
    func forEachTablePiece(_ visit: ([UInt8], Int) throws(VolumeError) -> Void) throws(VolumeError) {
        let size = structures.table.span(of: Run(indexes: 0..<layout.clusterCount)).upperBound
        try (0..<size).forEachPiece(of: 256 * kibibyte) { piece throws(VolumeError) in
            progress(.tables(percent: piece.lowerBound * 100 / size))
            let range = Range(start: layout.tableOffsets[0] + piece.lowerBound, count: piece.count)
            try visit(device.bytes(in: range), piece.lowerBound)
        }
    }

    /// Visits the parts of such a piece that a copy lacks, with the offset where the copy should have them.
    func forEachDifference(
        from piece: [UInt8], at start: Int, _ visit: ([UInt8], Int) throws(VolumeError) -> Void
    ) throws(VolumeError) {
        for base in layout.tableOffsets.dropFirst() {
            let copy = try device.bytes(in: Range(start: base + start, count: piece.count))
            guard copy != piece else { continue }
            try piece.indices.forEachPiece(of: 4096) { page throws(VolumeError) in
                if piece[page] != copy[page] { try visit(Array(piece[page]), base + start + page.lowerBound) }
            }
        }
    }

    func inspectSpace() throws(VolumeError) {
        guard structures.ledger != nil else { return }
        var (lost, unmarked) = (0, 0)
        let used = try compareSpace(lost: { lost += $0.count }, markedFree: { unmarked += $0.count })
        if unmarked > 0 { note(.markedFree, count: unmarked) }
        // What an unreadable folder owns is not lost, only out of sight.
        if lost > 0, !has(.unreadable) { note(.lostClusters, count: lost) }
        freeCount = layout.clusterCount - used
        try inspectSummary(freeCount: layout.clusterCount - used)
    }

    /// Visits the runs on which the ledger and the records disagree, and returns how many clusters are marked used.
    @discardableResult
    func compareSpace(
        lost: (Run) throws(VolumeError) -> Void, markedFree: (Run) throws(VolumeError) -> Void = { _ in }
    ) throws(VolumeError) -> Int {
        guard let ledger = structures.ledger else { return 0 }
        var usedCount = 0
        try (0..<layout.clusterCount).forEachPiece(of: 1 << 16) { piece throws(VolumeError) in
            progress(.space(percent: piece.lowerBound * 100 / layout.clusterCount))
            let usage = try ledger.usage(of: Run(indexes: piece), in: structures.cache)
            usedCount += usage.setCount
            for isUsed in [true, false] {
                try usage.forEachRun(of: isUsed, in: 0..<piece.count) { bits throws(VolumeError) in
                    let indexes = Range(start: piece.lowerBound + bits.lowerBound, count: bits.count)
                    try owned.forEachRun(of: !isUsed, in: indexes) { odd throws(VolumeError) in
                        if isUsed { try forEachGoodRun(in: odd, lost) } else { try markedFree(Run(indexes: odd)) }
                    }
                }
            }
        }
        return usedCount
    }

    /// Leaves out the clusters that are marked bad.
    private func forEachGoodRun(in indexes: Range<Int>, _ visit: (Run) throws(VolumeError) -> Void) throws(VolumeError)
    {
        var reader = ClusterTable.Reader(structures.table)
        var start = indexes.lowerBound
        for index in indexes where try reader.entry(of: Cluster(index: index)) == .bad {
            if start < index { try visit(Run(indexes: start..<index)) }
            start = index + 1
        }
        if start < indexes.upperBound { try visit(Run(indexes: start..<indexes.upperBound)) }
    }

    private func inspectSummary(freeCount: Int) throws(VolumeError) {
        guard !layout.isFromBackup else { return }
        if layout.format == .exfat {
            let stated = Int(try structures.cache.bytes(in: 0..<Layout.atomicSize)[ExFATBootRegion.percentInUseOffset])
            let percent = (layout.clusterCount - freeCount) * 100 / layout.clusterCount
            if stated != 0xFF, abs(stated - percent) > 1 { note(.staleHint) }
        } else if let offset = layout.infoOffset {
            let sector = try structures.cache.bytes(in: Range(start: offset, count: Layout.atomicSize))
            let (stated, next) = (sector[at: 488, as: UInt32.self], sector[at: 492, as: UInt32.self])
            let isSigned = structures.header.summary() != nil && sector.suffix(4) == [0, 0, 0x55, 0xAA]
            if !isSigned || stated != .max && Int(stated) != freeCount {
                note(.wrongFreeCount, count: freeCount)
            } else if stated == .max || next != .max && Int(next) > layout.clusterCount + 2 {
                note(.staleHint)
            }
        }
    }
}

extension Layout {
    var rootCluster: Cluster? { if case .chain(let first) = root { first } else { nil } }
}
