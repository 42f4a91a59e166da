import FATEngine
import FATFormat
import FATSupport

/// The boot sectors, exFAT's system files, and all that merely sums up the rest.
extension Repairer {
    /// A restored boot sector is marked dirty, without our mark. A backup is kept clean.
    func copyBootSectors(toBackup: Bool) throws(Halt) {
        guard let backup = layout.backupPlace else { return }
        let (source, target) = toBackup ? (0, backup.lowerBound) : (backup.lowerBound, 0)
        try cache.write(cache.bytes(in: Range(start: source, count: backup.count)), at: target)
        try structures.header.setBootFlag(toBackup ? .clean : .dirtyElsewhere, from: target)
    }

    func rebuildBitmap() throws(Halt) {
        guard let size = layout.bitmapSize else { return }
        let count = layout.clusters(holding: size)
        var extents = try survivingBitmap(clusterCount: count)
        if let extents {
            try table.writeChain(extents.runs)
        } else {
            extents = try space.allocate(count)
            guard let extents else { return lacksRoom(for: "for a new map of free space") }
            for run in extents.runs { try space.zero(layout.range(of: run)) }
            let bitmap = SpaceLedger(table: table, bitmap: extents)
            try survey.owned.forEachRun(of: true, in: 0..<layout.clusterCount) { indexes throws(Halt) in
                try bitmap.markUsed(Run(indexes: indexes))
                try cache.spill()
            }
        }
        try store(.bitmap, for: structures.bitmapFile, at: extents?.first, size: size)
    }

    /// The old bitmap, if only its size or chain is wrong. It knows of lost clusters, which a new one would not.
    private func survivingBitmap(clusterCount: Int) throws(Halt) -> Extents? {
        guard let first = structures.bitmapFile.flatMap({ layout.cluster(numbered: $0.allocation.firstCluster) }),
            first.index + clusterCount <= layout.clusterCount
        else { return nil }
        let run = Run(start: first, count: clusterCount)
        let extents = Extents([run])
        let inUse = structures.ledger?.bitmap?.runs
        guard survey.folderClusters.firstMember(in: run) == nil, inUse == [run] || space.isUnowned(extents) else {
            return nil
        }
        return try SpaceLedger(table: table, bitmap: extents).usedRuns(in: run) == [run] ? extents : nil
    }

    func rebuildUpcaseTable() throws(Halt) {
        let bytes = UpcaseTable.standardBytes
        let count = layout.clusters(holding: bytes.count)
        var extents: Extents?
        if let old = structures.upcaseFile?.allocation, old.size == bytes.count {
            let chain = try structures.chain(of: old).extents
            if chain.clusterCount == count, space.isUnowned(chain) { extents = chain }
        }
        if let extents { try space.occupy(extents) } else { extents = try space.allocate(count) }
        guard let extents else { return lacksRoom(for: "for a new table of upper-case letters") }
        try space.write(bytes, to: extents)
        try store(.upcaseTable, for: structures.upcaseFile, at: extents.first, size: bytes.count)
    }

    private func store(_ kind: SystemFile.Kind, for old: SystemFile?, at first: Cluster?, size: Int) throws(Halt) {
        guard let first else { return }
        let slot = SystemFile.entry(kind, at: first, size: size)
        try cache.barrier()
        if let old {
            try tree.slots(of: FolderTree.root).write(slot, at: old.slot)
        } else if try editor.insert(slot, into: FolderTree.root) == nil {
            lacksRoom(for: "in the root folder for a system file")
        }
    }

    func repairSummaries() throws(Halt) {
        if survey.has(.tablesDiffer) {
            try survey.forEachTablePiece { piece, start throws(Halt) in
                try survey.forEachDifference(from: piece, at: start, cache.write)
                try cache.spill()
            }
        }
        if survey.has(.badTableStart) {
            let start = table.format.soundStart(bootSector: try cache.bytes(in: 0..<Layout.atomicSize))
            try table.store(0..<1) { _ in start }
        }
        if survey.has(.wrongFreeCount) || survey.has(.staleHint) {
            structures.header.store(freeCount: survey.freeCount, isRepair: true)
        }
        if let label = survey.label {
            survey.label?.bytes = records.withLegalLabel(label.bytes)
            try tree.slots(of: FolderTree.root).write(records.withLegalLabel(label.bytes), at: label.slot)
        }
        if survey.has(.labelsDiffer) || survey.has(.oddLabel) {
            try structures.header.storeLabel(from: survey.label?.bytes)
        }
        if survey.has(.badBackup) || survey.has(.backupDiffers) { try copyBootSectors(toBackup: true) }
    }
}
