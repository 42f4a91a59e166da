import FATSupport

/// The boot sectors, exFAT's system files, and all that merely sums up the rest.
extension Repairer {
    /// A restored boot sector is marked dirty, without our mark. A backup is kept clean.
    func copyBootSectors(toBackup: Bool) throws(VolumeError) {
        guard let backup = layout.backupOffset else { return }
        let size = layout.sectorSize * (layout.format == .exfat ? ExFATBootRegion.sectorCount : 1)
        var bytes = try cache.bytes(in: Range(start: toBackup ? 0 : backup, count: size))
        if layout.format == .exfat {
            bytes[ExFATBootRegion.flagsOffset] = toBackup ? 0 : 0x02
        } else if let extended = layout.extendedBPBOffset {
            bytes[extended + FATBootSector.Extended.state] = toBackup ? 0 : 0x01
        }
        try cache.write(bytes, at: toBackup ? backup : 0)
    }

    func rebuildBitmap() throws(VolumeError) {
        let size = layout.clusterCount.units(of: 8)
        let count = layout.clusters(holding: size)
        var extents = try survivingBitmap(clusterCount: count)
        if let extents {
            try table.writeChain(extents.runs)
        } else {
            extents = try space.allocate(count)
            guard let extents else { return lacksRoom(for: "for a new map of free space") }
            for run in extents.runs { try tidier.zero(layout.range(of: run)) }
            let bitmap = AllocationBitmap(layout: layout, cache: cache, extents: extents)
            try survey.owned.forEachRun(of: true, in: 0..<layout.clusterCount) { indexes throws(VolumeError) in
                try bitmap.markUsed(Run(indexes: indexes))
                try tidier.spill()
            }
        }
        try store(ExFATRecordFormat.Kind.bitmap, for: structures.bitmapFile, at: extents?.first, size: size)
    }

    /// The old bitmap, if only its size or chain is wrong. It knows of lost clusters, which a new one would not.
    private func survivingBitmap(clusterCount: Int) throws(VolumeError) -> Extents? {
        guard let first = structures.bitmapFile.flatMap({ layout.cluster(numbered: $0.allocation.firstCluster) }),
            first.index + clusterCount <= layout.clusterCount
        else { return nil }
        let run = Run(start: first, count: clusterCount)
        let extents = Extents([run])
        let inUse = (structures.ledger as? AllocationBitmap)?.extents.runs
        guard survey.folderClusters.firstMember(in: run) == nil, inUse == [run] || space.isUnowned(extents) else {
            return nil
        }
        let start = first.index.roundedDown(to: 8)
        let usage = try AllocationBitmap(layout: layout, cache: cache, extents: extents)
            .usage(of: Run(indexes: start..<run.upperBound.index), in: cache)
        return usage.first(false, in: first.index - start..<usage.count) == nil ? extents : nil
    }

    func rebuildUpcaseTable() throws(VolumeError) {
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
        try store(
            ExFATRecordFormat.Kind.upcase, for: structures.upcaseFile, at: extents.first, size: bytes.count,
            checksum: UpcaseTable.standardChecksum)
    }

    private func store(
        _ kind: UInt8, for old: Structures.SystemFile?, at first: Cluster?, size: Int, checksum: UInt32 = 0
    ) throws(VolumeError) {
        var slot = [UInt8](zeros: slotSize)
        slot[0] = kind
        slot[at: 4, as: UInt32.self] = checksum
        slot[at: 20, as: UInt32.self] = first?.number ?? 0
        slot[at: 24, as: UInt64.self] = UInt64(size)
        try cache.barrier()
        if let old {
            try tree.slots(of: FolderTree.root).write(slot, at: old.slot)
        } else if try editor.insert(slot, into: FolderTree.root) == nil {
            lacksRoom(for: "in the root folder for a system file")
        }
    }

    func repairSummaries() throws(VolumeError) {
        try tidier.copyTables()
        if survey.has(.badTableStart) {
            let media = try cache.bytes(in: 21..<22)[0]
            try table.store(0..<1) { _ in table.endMark & ~0x0F | UInt32(media & 0x0F) }
        }
        if let offset = layout.infoOffset, survey.has(.wrongFreeCount) {
            try cache.write(Array("RRaA".utf8), at: offset)
            try cache.write(Array("rrAa".utf8), at: offset + 484)
            try cache.write([0, 0, 0x55, 0xAA], at: offset + 508)
        }
        if survey.has(.wrongFreeCount) || survey.has(.staleHint) {
            // A hint that is nonsense reads as none, and so would be left as it is.
            if let offset = layout.infoOffset { try cache.write([2, 0, 0, 0], at: offset + 492) }
            try tidier.storeSummary(freeCount: survey.freeCount)
        }
        if let label = survey.label {
            survey.label?.bytes = structures.withLegalLabel(label.bytes)
            try tree.slots(of: FolderTree.root).write(structures.withLegalLabel(label.bytes), at: label.slot)
        }
        if survey.has(.labelsDiffer) || survey.has(.oddLabel) { try structures.header.storeLabel(survey.labelText) }
        if survey.has(.badBackup) || survey.has(.backupDiffers) { try copyBootSectors(toBackup: true) }
    }
}
