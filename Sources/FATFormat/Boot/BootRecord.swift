import FATSupport

// A boot record is what a layout is read from: one sector on FAT, and twelve on exFAT.
extension Layout {
    package enum BackupState { case same, differs, damaged }

    package static let notFAT = VolumeError(kind: .noVolume, "there is no FAT or exFAT volume").advising(.makeVolume)

    /// Where a backup may start. That is counted in sectors, whose size only the backup itself can tell.
    package static let backupOffsets = sectorSizes.flatMap {
        [ExFATBootRegion.sectorCount * $0, FATBootSector.usualBackupSector * $0]
    }

    /// Whether a volume starts with this sector, though perhaps a damaged one.
    package static func isBootSector(_ sector: [UInt8]) -> Bool {
        do { _ = try FATBootSector.layout(sector) } catch {
            return error.kind != .noVolume || ExFATBootRegion.isAnnounced(by: sector)
        }
        return true
    }

    /// Whether a sector is FAT's boot sector by its looks, whatever its numbers say.
    package static func resemblesBootSector(_ sector: [UInt8]) -> Bool {
        FATBootSector.plausibleFields(in: sector).count { !$0 } <= 1
    }

    /// Whether a FAT starts with these bytes. The media byte FF is left out, since blank flash reads like that.
    package static func startsTable(_ bytes: ArraySlice<UInt8>) -> Bool {
        bytes.count >= 3 && bytes.first != 0xFF && BootVariants.startsTable(bytes)
    }

    /// The sector of its disk at which its own boot sector says that the volume starts. Many say 0.
    package func statedStart(in boot: [UInt8]) -> Int {
        format == .exfat ? boot[int: ExFATBootRegion.partitionStart] : boot[int: FATBootSector.hiddenSectors]
    }

    package static func bootRecordSize(startingWith sector: [UInt8], deviceSize: Int) -> Int {
        if ExFATBootRegion.isAnnounced(by: sector) { return ExFATBootRegion.size(startingWith: sector) ?? atomicSize }
        return FATBootSector.earlyFloppy(ofSize: deviceSize) == nil ? atomicSize : 2 * atomicSize
    }

    package init(bootRecord: [UInt8], deviceSize: Int) throws(VolumeError) {
        do {
            self = try (ExFATBootRegion.isAnnounced(by: bootRecord) ? ExFATBootRegion.layout : FATBootSector.layout)(
                bootRecord)
        } catch {
            guard let implied = FATBootSector.implied(by: bootRecord, deviceSize: deviceSize) else { throw error }
            self = try FATBootSector.layout(implied)
        }
    }

    /// Nil unless `backup` is a boot record that belongs at `offset`.
    package init?(backup: [UInt8], at offset: Int) {
        guard let found = try? Self(bootRecord: backup, deviceSize: 0), found.backupOffset == offset else { return nil }
        self = found
        isFromBackup = true
    }

    package var backupPlace: Range<Int>? {
        guard let backupOffset, backupOffset != infoOffset else { return nil }
        return Range(start: backupOffset, count: sectorSize * (format == .exfat ? ExFATBootRegion.sectorCount : 1))
    }

    /// This volume's boot record, with another serial number.
    package func bootRecord(_ old: [UInt8], withSerial number: UInt32) throws(VolumeError) -> [UInt8] {
        guard serial != nil else {
            throw VolumeError(kind: .unsupported, "this boot sector is too old to have a serial number")
        }
        var record = old
        if format == .exfat {
            record[ExFATBootRegion.serial] = number
            record = ExFATBootRegion.sealed(record)
        } else {
            let extended = FATBootSector.Extended.start(isFAT32: format == .fat32)
            record[FATBootSector.Extended.serial, from: extended] = number
        }
        return record
    }

    package func state(ofBackup backup: [UInt8], against sector: [UInt8]) -> BackupState {
        guard let spare = try? Self(bootRecord: backup, deviceSize: 0), spare.heapOffset == heapOffset,
            spare.heapSize == heapSize, spare.clusterSize == clusterSize, spare.rootCluster == rootCluster
        else { return .damaged }
        var sector = sector
        if let bootFlag { sector[bootFlag.offset] = backup[bootFlag.offset] }
        if format == .exfat {
            sector[ExFATBootRegion.flags] = backup[ExFATBootRegion.flags]
            sector[ExFATBootRegion.percentInUse] = backup[ExFATBootRegion.percentInUse]
        }
        return backup.starts(with: sector) ? .same : .differs
    }

    // MARK: Dirty flags

    /// On exFAT our mark is ClearToZero. On FAT it is a spare bit.
    package var bootFlag: (offset: Int, dirty: UInt8, ours: UInt8)? {
        if format == .exfat { return (ExFATBootRegion.flags.offset, 0x02, 0x08) }
        return extendedBPBOffset.map { ($0 + FATBootSector.Extended.state.offset, 0x01, 0x80) }
    }

    /// The other flag, in each FAT, which is the only one that macOS reads: a bit of entry 1, set while all is clean.
    package var tableFlag: (offset: Int, clean: UInt8)? {
        format == .fat16 ? (3, 0x80) : format == .fat32 ? (7, 0x08) : nil
    }

    /// The checksum of the sector at `offset` for a note. It leaves out the flags, which change in their own time.
    package func checksum(of sector: ArraySlice<UInt8>, at offset: Int) -> UInt32 {
        var sector = sector
        if offset == 0, let bootFlag { sector[sector.startIndex + bootFlag.offset] = 0 }
        if offset == tableOffsets[0], let tableFlag {
            sector[sector.startIndex + tableFlag.offset] |= tableFlag.clean
        }
        return CRC32.of(sector)
    }

    // MARK: FAT's second label

    /// Where the boot sector and its backup repeat the label.
    package var bootLabelPlaces: [Range<Int>] {
        guard let extendedBPBOffset else { return [] }
        return [0, backupPlace?.lowerBound].compactMap(\.self).map {
            Range(start: $0 + extendedBPBOffset + FATBootSector.Extended.labelOffset, count: ShortName.length)
        }
    }

    /// What belongs there, given the root's slot for the label.
    package static func bootLabel(for slot: [UInt8]?) -> [UInt8] {
        guard let slot, slot[0] != FATRecordFormat.deleted else { return Array("NO NAME    ".utf8) }
        return ShortName.unescaped(Array(slot.prefix(ShortName.length)))
    }
}
