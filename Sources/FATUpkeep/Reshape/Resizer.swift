import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// Takes a volume through the outlines of a ``ResizePlan``.
///
/// Before each switch, all that the new outline needs is written where the old one does not look. That takes no note:
/// a cut leaves the old volume or the new, and nothing to mend.
struct Resizer: StructuresUser {
    private var holdings: Holdings
    private let formerTables: Range<Int>
    private let wipes: Bool
    private let watcher: Watcher

    var structures: Structures { holdings.structures }

    init(_ holdings: Holdings, wipes: Bool, watcher: Watcher) {
        (self.holdings, self.wipes, self.watcher) = (holdings, wipes, watcher)
        let tables = holdings.layout.tables
        formerTables = tables[0].lowerBound..<tables[tables.count - 1].upperBound
    }

    /// Also finishes what a cut has left of an earlier resize. Returns the volume as it then is.
    mutating func follow(_ plan: ResizePlan) throws(Halt) -> Holdings {
        for var new in try [structures.outline().completed].compactMap(\.self) + plan.outlines {
            let old = try structures.outline()
            var obsolete: [Range<Int>] = []
            if new.heapOffset != old.heapOffset {
                obsolete = try renumber(to: &new)
            } else {
                if new.clusterCount < old.clusterCount {
                    let tail = Run(indexes: new.clusterCount..<old.clusterCount)
                    try vacate(tail, folderZones: [tail])
                    // After a cut, that tells the tail from another's data.
                    if wipes { try halting(try cache.device.writeZeros(new.volumeSize..<old.volumeSize)) }
                }
                new.rootCluster = layout.rootCluster
                if new.clusterCount > old.clusterCount { try blankEntries(for: new) }
                if new.tableCount > old.tableCount { try writeMissingTable(of: new, from: old) }
            }
            try switchOver(to: new)
            for range in obsolete { try halting(try cache.device.writeZeros(range)) }
        }
        try fitBitmap()
        return holdings
    }

    private func vacate(_ zone: Run, folderZones: [Run]) throws(Halt) {
        let mover = Mover(holdings, wipes: wipes, watcher: watcher)
        try mover.settling { mover throws(Halt) in try Shuffler(mover: mover).vacate(zone, folderZones: folderZones) }
    }

    private mutating func switchOver(to new: Outline) throws(Halt) {
        let edits = PhasedEdits(structures)
        try halting(try cache.device.flush())
        if new.clusterCount != layout.clusterCount {
            edits.add(in: .prepare) { [header] in header.store(SpaceSummary(), isRepair: true) }
        }
        try structures.plan(switchTo: new, in: edits)
        try edits.write()
        if new.clusterCount != layout.clusterCount || new.heapOffset != layout.heapOffset {
            holdings = try Holdings(structures.reloaded())
        } else {
            holdings.structures = try structures.reloaded()
        }
    }

    /// Empties the first clusters and writes the volume's structures anew. Returns where the old folders lie.
    private func renumber(to new: inout Outline) throws(Halt) -> [Range<Int>] {
        let frontCount = ResizePlan.frontCount(of: holdings, as: new.format, clusterCount: new.clusterCount)
        let end = new.heapOffset + frontCount * layout.clusterSize
        let written = [
            Range(start: new.tableOffset, count: new.tableCount * new.tableSize), new.heapOffset - new.rootSize..<end,
        ]
        let (zone, folderZones) = (layout.clusters(touching: 0..<end), written.map(layout.clusters(touching:)).merged())
        try vacate(zone, folderZones: folderZones)
        let transcript = try Transcript(of: holdings, as: new, watcher: watcher)
        try transcript.write()
        new.rootCluster = transcript.rootCluster
        // Their numbers are now wrong, and would lead a search for deleted files astray.
        return holdings.all.filter(\.isFolder).flatMap(\.runs).merged().map(layout.range)
    }

    /// Makes the new clusters free, where the old volume does not look.
    private func blankEntries(for new: Outline) throws(Halt) {
        let table = ClusterTable(layout: try structures.layout(as: new), cache: cache)
        let gained = Run(indexes: layout.clusterCount..<new.clusterCount)
        try gained.indexes.forEachPiece(of: 1 << 18) { indexes throws(Halt) in
            try table.store(Run(indexes: indexes).numbers) { _ in 0 }
            try cache.spill()
        }
        if let file = structures.bitmapFile, let size = table.layout.bitmapSize {
            let extents = try structures.chain(of: file.allocation).extents
            try SpaceLedger(table: table, bitmap: extents).markFree(gained)
            try cache.barrier()
            // A bitmap may be longer than its volume needs.
            let entry = SystemFile.entry(file.bytes, at: extents[0], size: max(size, file.allocation.size))
            try structures.rootSlots().write(entry, at: file.slot)
        }
        try cache.barrier()
    }

    private func writeMissingTable(of new: Outline, from old: Outline) throws(Halt) {
        let device = cache.device
        // FAT32's own sectors are new after a change of type, and still hold the old FAT. No other volume comes this
        // far without a summary, since the switch to the later heap has stored one.
        if old.missingTable == .before, layout.storesFreeCount, header.summary() == nil {
            try halting(try device.writeZeros(layout.sectorSize..<new.tableOffset))
            try halting(try device.flush())
        }
        let target = new.tableOffset == old.tableOffset ? new.tableOffset + new.tableSize : new.tableOffset
        try (0..<new.tableSize).forEachPiece(of: 256 * kibibyte) { piece throws(Halt) in
            let stored = piece.shifted(by: old.tableOffset).clamped(to: old.usedTable)
            let bytes = try stored.isEmpty ? [] : cache.uncachedBytes(in: stored)
            let place = piece.shifted(by: target)
            try halting(try watcher.advance(piece.count) { "the FAT" })
            // The old FATs are often blank in the same places. Flash that was never written only seems to be.
            if place.clamped(to: formerTables) == place,
                try cache.uncachedBytes(in: place)[...].matches(bytes[...])
            {
                return
            }
            try halting(try device.writeSparsely(bytes, over: place))
        }
        holdings.structures = try structures.reloaded()
    }

    /// Cuts exFAT's bitmap down to what the volume needs, since Linux complains of any more.
    private func fitBitmap() throws(Halt) {
        guard let file = structures.bitmapFile, let size = layout.bitmapSize, file.allocation.size > size else {
            return
        }
        let (extents, count) = (try structures.chain(of: file.allocation).extents, layout.clusters(holding: size))
        let (mover, root) = (Mover(holdings, wipes: false, watcher: watcher), try structures.rootSlots())
        try mover.commit { edits, note in
            edits.add(in: .publish) { () throws(Halt) in
                try root.write(SystemFile.entry(file.bytes, at: extents[0], size: size), at: file.slot)
            }
            if count < extents.clusterCount { edits.endChain(at: extents[count - 1]) }
            note.freed = extents.runs(in: count..<extents.clusterCount)
        }
        try mover.reload()
    }
}

extension BlockDevice {
    /// Writes `bytes` and then zeros. An image gets a hole for those.
    func writeSparsely(_ bytes: [UInt8], over range: Range<Int>) throws(VolumeError) {
        let count = bytes[...].isZeros ? 0 : bytes.count.roundedUp(to: sectorSize)
        if count > 0 { try writePadded(bytes, at: range.lowerBound) }
        if count < range.count { try writeZeros(range.dropFirst(count)) }
    }
}
