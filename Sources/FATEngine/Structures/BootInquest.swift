import FATDisk
import FATFormat
import FATSupport

/// Settles which boot record to believe: the main one, its backup, or one that is worked out from the volume.
///
/// A wrong geometry makes every file wrong and every write destructive, and FAT has no checksum to reveal it. So the
/// main record gives way if the volume contradicts it, and another fits clearly better.
package struct BootInquest {
    private typealias Candidate = (record: [UInt8], evidence: LayoutEvidence)

    package private(set) var layout: Layout
    /// What belongs at the start of the volume, if that is not what is there.
    package private(set) var correction: [UInt8]?

    /// Throws `noVolume` if nothing looks like a volume, and `damaged` if no geometry can be trusted.
    package init(_ device: any BlockDevice) throws(VolumeError) {
        let cache = SectorCache(device: device, byteLimit: 4 * mebibyte)
        var main: [UInt8]?
        do {
            main = try device.bootRecord()
            self = Self(try Layout(bootRecord: main ?? [], deviceSize: device.size))
        } catch {
            if let backup = Self.backup(on: device) ?? Self.resealed(on: device) {
                self = backup
            } else if let main, error.kind != .unsupported, let found = try Self(workingOut: main, nil, in: cache) {
                self = found
            } else {
                throw error.isDamage ? Self.refusal(error.context) : error
            }
        }
        let isSeconded = correction == nil && main.map { hasAgreeingBackup($0, on: device) } == true
        // A backup that differs is looked for even if the main record says that it is elsewhere.
        let mayHaveRival = correction == nil && layout.rootCluster != nil && !isSeconded
        let backup =
            mayHaveRival ? Self.backup(on: device).flatMap { $0.layout.format == layout.format ? $0 : nil } : nil
        guard layout.format != .exfat else {
            if let backup, !Self.bearsOut(layout, on: device), Self.bearsOut(backup.layout, on: device) {
                self = backup
            }
            return
        }
        // Two copies that agree, with the FATs where they say, are never outvoted.
        if isSeconded, layout.tableOffsets.allSatisfy({ device.startsTable(at: $0) != false }) { return }
        var evidence = LayoutEvidence(for: layout, in: cache)
        if let backup, backup.layout.serial == layout.serial,
            case let other = LayoutEvidence(for: backup.layout, in: cache),
            // A later cluster of any folder passes for a root, so there the backup needs only to be sound.
            other.score > evidence.score
                || backup.layout.rootCluster != layout.rootCluster && !other.isInDoubt && other.recordCount > 0
        {
            (self, evidence) = (backup, other)
        }
        // One field that is put right may show that another is wrong.
        for _ in 0..<3 where evidence.isInDoubt {
            guard let record = correction ?? main, Layout.isBootSector(record),
                let found = try Self(workingOut: record, evidence, in: cache)
            else { break }
            (self, evidence) = (found, LayoutEvidence(for: found.layout, in: cache))
        }
        if evidence.isRefuted || layout.isWorkedOut && evidence.missedFolders > 0 {
            throw Self.refusal("the boot sector does not fit the volume")
        }
    }

    private init(_ layout: Layout, correction: [UInt8]? = nil, isWorkedOut: Bool = false) {
        (self.layout, self.correction) = (layout, correction)
        (self.layout.isFromBackup, self.layout.isWorkedOut) = (correction != nil, isWorkedOut)
    }

    fileprivate static func backup(on device: any BlockDevice) -> Self? {
        for offset in Layout.backupOffsets {
            guard let record = try? device.bootRecord(at: offset) else { continue }
            if let layout = Layout(backup: record, at: offset) { return Self(layout, correction: record) }
        }
        return nil
    }

    package static func refusal(_ finding: String) -> VolumeError {
        VolumeError(
            kind: .damaged, finding + ", and neither a backup nor the volume itself proves what is right",
            remedy: "Nothing was changed. A tool such as PhotoRec may find the files.")
    }

    private func hasAgreeingBackup(_ record: [UInt8], on device: any BlockDevice) -> Bool {
        layout.backupPlace.flatMap { try? device.bytes(in: $0.prefix(Layout.atomicSize)) }
            .map { Layout.statesSameGeometry($0, record) } == true
    }

    // MARK: exFAT

    /// A boot region whose checksum alone is wrong.
    private static func resealed(on device: any BlockDevice) -> Self? {
        for offset in [0] + Layout.backupOffsets {
            guard let region = (try? device.bootRecord(at: offset)).flatMap(BootVariants.resealed),
                let layout = try? Layout(bootRecord: region, deviceSize: 0), bearsOut(layout, on: device)
            else { continue }
            return Self(layout, correction: region, isWorkedOut: true)
        }
        return nil
    }

    /// Whether the root leads to an up-case table that has its checksum, and to a bitmap for just so many clusters.
    private static func bearsOut(_ layout: Layout, on device: any BlockDevice) -> Bool {
        let structures = Structures(device: device, layout: layout, cacheSize: 0)
        guard !structures.lacksUpcaseTable, structures.ledger != nil else { return false }
        return device.startsTable(at: layout.tableOffsets[0]) == true && layout.volumeSize <= device.size
            && (structures.bitmapFile?.allocation.size == layout.bitmapSize
                || layout.volumeSize - layout.heap.upperBound < layout.clusterSize)
    }

    // MARK: FAT

    /// Nil if no geometry is clearly better than the `stated` one, or than none at all.
    private init?(workingOut record: [UInt8], _ stated: LayoutEvidence?, in cache: SectorCache) throws(VolumeError) {
        let (device, sector) = (cache.device, Array(record.prefix(Layout.atomicSize)))
        let isBootSector = stated != nil || Layout.resemblesBootSector(sector)
        let isAnchored = stated?.isAnchored == true
        let isAdrift = stated.map { $0.missingTableStarts > 0 || $0.hasOddRoot || $0.lacksRoot } ?? true
        let landmarks = isAdrift && !isAnchored ? Self.landmarks(on: device, isBootSector: isBootSector) : .init()
        let variants = BootVariants(of: sector, landmarks: landmarks, deviceSize: device.size)

        func best(of records: [[UInt8]], above rival: LayoutEvidence?) -> [Candidate] {
            let candidates = records.compactMap { record -> Candidate? in
                guard let layout = try? Layout(bootRecord: record, deviceSize: 0), !layout.outgrowsTable,
                    layout.volumeSize <= device.size, case let evidence = LayoutEvidence(for: layout, in: cache),
                    evidence.beats(rival)
                else { return nil }
                return (record, evidence)
            }
            let top = candidates.map(\.evidence.score).max()
            return candidates.filter { $0.evidence.score == top }
        }

        var winners = isBootSector ? best(of: variants.nearest(keepsHeap: isAnchored), above: stated) : []
        let leader = winners.first?.evidence ?? stated
        let isLost = leader.map { !$0.isAnchored && ($0.missedFolders > 0 || $0.hasOddRoot) }
        // With more than one field in doubt, the files themselves must bear it out. A partition table is never replaced.
        if isLost ?? (landmarks.tables.count > 1 && (isBootSector || sector.suffix(2) != [0x55, 0xAA])) {
            let serial = CRC32.of((try? device.bytes(in: Range(start: landmarks.tables.first ?? 0, count: 512))) ?? [])
            let all = variants.all(isBootSector: leader != nil, sectorSize: device.sectorSize, serial: serial)
            let proved = best(of: all, above: leader).filter { $0.evidence.sightings > 0 }
            if !proved.isEmpty { winners = proved }
        }
        guard let (record, evidence) = winners.first else { return nil }
        // The data's start moves only on the word of a file or folder, or of a FAT, and never by the toss of a coin.
        let heap = evidence.layout.heapOffset
        let isVouchedFor =
            evidence.sightings > 0 || evidence.tableStarts > stated?.tableStarts ?? 0
            || heap == stated?.layout.heapOffset
        // With the FATs blank, any folder's cluster passes for a root.
        if evidence.sightings == 0, evidence.tableStarts == 0 { return nil }
        if evidence.hasData, !isVouchedFor || winners.contains(where: { $0.evidence.layout.heapOffset != heap }) {
            throw Self.refusal("the boot sector does not fit the volume")
        }
        self.init(evidence.layout, correction: record, isWorkedOut: true)
    }

    /// Reads on from the boot sector until it has met two FATs or a folder. With no boot sector, it soon gives up.
    private static func landmarks(on device: any BlockDevice, isBootSector: Bool) -> BootVariants.Landmarks {
        var found = BootVariants.Landmarks()
        let (step, records) = (128 * kibibyte, VolumeFormat.fat32.recordFormat())
        let limit = min(device.size, device.size / 32 + 8 * mebibyte, 128 * mebibyte)
        var firstTable: ArraySlice<UInt8> = []
        for start in stride(from: 0, to: limit, by: step) where start == 0 || isBootSector || !found.tables.isEmpty {
            guard let bytes = try? device.bytes(in: start..<min(start + step, limit)) else { break }
            for offset in stride(from: start == 0 ? Layout.atomicSize : 0, to: bytes.count, by: Layout.atomicSize)
            where bytes[offset] != 0 {
                let sector = bytes[offset..<offset + Layout.atomicSize]
                if BootVariants.startsTable(sector), sector.starts(with: firstTable.prefix(3)), found.tables.count < 4 {
                    found.tables.append(start + offset)
                    if sector.dropFirst(8) == firstTable.dropFirst(8) { return found }
                    if firstTable.isEmpty { (firstTable, found.isFAT32) = (sector, BootVariants.isFAT32Start(sector)) }
                } else if records.startsWithRecord(sector) {
                    found.folder = start + offset
                    return found
                } else if !isBootSector, found.tables.isEmpty, Layout.isBootSector(Array(sector)) {
                    return found  // The volume starts there, and this is a disk that has lost its table.
                }
            }
        }
        return found
    }
}

extension RecordFormat {
    /// Whether a record or a label with a legal name starts in one of the first slots, where a FAT has only numbers.
    fileprivate func startsWithRecord(_ sector: ArraySlice<UInt8>) -> Bool {
        guard sector.withUnsafeBytes(mayBeInFolder) else { return false }
        let slots = Array(sector)
        switch item(Array(slots.prefix(claimedSlotCount(slots) * slotSize))) {
        case .record(let record): return hasLegalName(record) && withPossibleDates(record.metadata) == record.metadata
        case .label: return withLegalLabel(slots) == slots && allocations(ofOther: Array(slots[..<slotSize])).isEmpty
        default: return false
        }
    }
}

extension Layout {
    /// The layout that a ``BootInquest`` settles on.
    package init(probing device: any BlockDevice) throws(VolumeError) { self = try BootInquest(device).layout }

    package init?(backupOn device: any BlockDevice) {
        guard let backup = BootInquest.backup(on: device) else { return nil }
        self = backup.layout
    }
}

extension BlockDevice {
    /// Nil if the sector cannot be read.
    fileprivate func startsTable(at offset: Int) -> Bool? {
        try? BootVariants.startsTable(bytes(in: Range(start: offset, count: Layout.atomicSize))[...])
    }

    package func bootRecord(at offset: Int = 0) throws(VolumeError) -> [UInt8] {
        guard size >= offset + Layout.atomicSize else { throw Layout.notFAT }
        let sector = try bytes(in: Range(start: offset, count: Layout.atomicSize))
        let count = Layout.bootRecordSize(startingWith: sector, deviceSize: size)
        return count == sector.count ? sector : try bytes(in: Range(start: offset, count: count))
    }
}
