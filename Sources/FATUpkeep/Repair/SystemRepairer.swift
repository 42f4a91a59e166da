import FATEngine
import FATFormat
import FATSupport

/// The boot sectors, exFAT's system files, and all that merely sums up the rest.
struct SystemRepairer: RepairPart {
    let editor: FolderEditor
    let log: RepairLog

    /// Formatters put the system files at the start, so that is where they are looked for if their entries are gone.
    private static let systemClusters = 4096

    /// It comes back marked dirty, without our mark.
    func restoreBootRecord() throws(Halt) {
        if layout.isWorkedOut, let record = try halting(try BootInquest(cache.device)).correction {
            try cache.write(record, at: 0)
        } else if let backup = layout.backupPlace {
            try cache.write(cache.bytes(in: backup), at: 0)
        }
        try header.setBootFlag(.dirtyElsewhere)
    }

    /// Finds the old bitmap, if only its entry or chain is wrong. It knows of lost clusters, which a new one would not.
    func restoreBitmap() throws(Halt) -> Bool {
        guard let size = layout.bitmapSize, let root = layout.rootCluster else { return false }
        let count = layout.clusters(holding: size)
        let stated = structures.bitmapFile.flatMap { layout.cluster(numbered: $0.allocation.firstCluster) }
        let others = Run(indexes: 0..<min(max(root.index, 64), Self.systemClusters))
        for first in [stated].compactMap(\.self) + others where first.index + count <= layout.clusterCount {
            let run = Run(start: first, count: count)
            let bitmap = SpaceLedger(table: table, bitmap: Extents([run]))
            guard survey.claims.folderClusters.firstMember(in: run) == nil,
                structures.ledger?.bitmap?.runs == [run] || survey.claims.isUnowned(Extents([run]))
            else { continue }
            if first != stated {
                let chain = try table.chain(from: first, limit: count)
                guard first.index == 0 || chain.ending == .mark && chain.extents.runs == [run], try bitmap.isUsed(root)
                else { continue }
            }
            guard try bitmap.usedRuns(in: run) == [run] else { continue }
            try table.writeChain([run])
            try store(.bitmap, for: structures.bitmapFile, at: first, size: size)
            return true
        }
        return false
    }

    /// If the root has lost the bitmap's entry, it may have lost folders too, and those must not come out free.
    func rebuildBitmap() throws(Halt) {
        guard let size = layout.bitmapSize else { return }
        if structures.bitmapFile == nil {
            log.hasBlankTable = true
            let guesser = try ChainGuesser(survey, log: log)
            try guesser.findPieces()
            _ = try guesser.keepOrphans()
        }
        guard let extents = try editor.allocate(layout.clusters(holding: size)) else {
            return log.lacksRoom(for: "for a new map of free space")
        }
        for run in extents.runs {
            try structures.zero(layout.range(of: run))
            survey.claims.owned.set(run.indexes, to: true)
        }
        let bitmap = SpaceLedger(table: table, bitmap: extents)
        try survey.claims.owned.forEachRun(of: true, in: 0..<layout.clusterCount) { indexes throws(Halt) in
            try bitmap.markUsed(Run(indexes: indexes))
            try cache.spill()
        }
        try store(.bitmap, for: structures.bitmapFile, at: extents[0], size: size)
    }

    func rebuildUpcaseTable() throws(Halt) {
        let bytes = UpcaseTable.standardBytes
        let count = layout.clusters(holding: bytes.count)
        var extents: Extents?
        if let old = structures.upcaseFile?.allocation, old.size == bytes.count {
            let chain = try structures.chain(of: old).extents
            if chain.clusterCount == count, survey.claims.isUnowned(chain) { extents = chain }
        }
        for index in 0..<max(min(layout.clusterCount - count, Self.systemClusters), 0) where extents == nil {
            let place = Extents([Run(indexes: index..<index + count)])
            let range = Range(start: layout.offset(of: place[0]), count: bytes.count)
            if survey.claims.isUnowned(place), (try? cache.bytes(in: range)) == bytes { extents = place }
        }
        if let extents { try structures.occupy(extents) } else { extents = try editor.allocate(count) }
        guard let extents else { return log.lacksRoom(for: "for a new table of upper-case letters") }
        try structures.write(bytes, to: extents)
        try store(.upcaseTable, for: structures.upcaseFile, at: extents[0], size: bytes.count)
    }

    /// A root that is full of nonsense has no free slot, and cannot grow before there is a bitmap.
    private func store(_ kind: SystemFile.Kind, for old: SystemFile?, at first: Cluster, size: Int) throws(Halt) {
        let entry = SystemFile.entry(kind, at: first, size: size)
        let scrap = survey.faults(.fragment, .garbage).compactMap(\.place).first { $0.folder == FolderTree.root }
        try cache.barrier()
        if let slot = old?.slot ?? scrap?.slots.lowerBound {
            try tree.slots(of: FolderTree.root).write(entry, at: slot)
        } else if try !editor.insert(entry, into: FolderTree.root) {
            log.lacksRoom(for: "in the root folder for a system file")
        }
    }

    func repairSummaries() throws(Halt) {
        if survey.has(.tablesDiffer) {
            try survey.volume.forEachTablePiece { piece, start throws(Halt) in
                try survey.volume.forEachDifference(from: piece, at: start, cache.write)
                try cache.spill()
            }
        }
        if survey.has(.badTableStart) {
            let start = table.format.soundStart(bootSector: try cache.bytes(in: 0..<Layout.atomicSize))
            try table.store(0..<2) { $0 == 0 ? start : table.format.endMark }
            try header.setTableFlag(isDirty: true)
        }
        if survey.has(.wrongFreeCount) || survey.has(.staleHint) {
            header.store(freeCount: survey.freeCount, isRepair: true)
        }
        let label = survey.folders.label.map { (slot: $0.slot, bytes: records.withLegalLabel($0.bytes)) }
        if let label { try tree.slots(of: FolderTree.root).write(label.bytes, at: label.slot) }
        if survey.has(.labelsDiffer) || survey.has(.oddLabel) {
            try header.storeLabel(from: label?.bytes)
        }
        if survey.has(.badBackup) || survey.has(.backupDiffers) { try header.renewBackup() }
    }
}
