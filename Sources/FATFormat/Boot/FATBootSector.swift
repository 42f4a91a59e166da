import FATSupport

/// The boot sector of FAT12, FAT16 and FAT32.
enum FATBootSector {
    static let sectorSize = Field<UInt16>(11), clusterSectors = Field<UInt8>(13), reservedSectors = Field<UInt16>(14)
    static let tableCount = Field<UInt8>(16), rootSlots = Field<UInt16>(17), shortSectorCount = Field<UInt16>(19)
    static let media = Field<UInt8>(21), shortTableSectors = Field<UInt16>(22), sectorsPerTrack = Field<UInt16>(24)
    static let headCount = Field<UInt16>(26), hiddenSectors = Field<UInt32>(28), sectorCount = Field<UInt32>(32)
    // FAT32 only.
    static let tableSectors = Field<UInt32>(36), mirroring = Field<UInt16>(40), rootCluster = Field<UInt32>(44)
    static let infoSector = Field<UInt16>(48), backupSector = Field<UInt16>(50)

    /// What follows, if the boot sector is from DOS 4 or later. The fields count from its start.
    enum Extended {
        static let drive = Field<UInt8>(0), state = Field<UInt8>(1), signature = Field<UInt8>(2),
            serial = Field<UInt32>(3)
        static let (labelOffset, codeOffset) = (7, 26)

        static func start(isFAT32: Bool) -> Int { isFAT32 ? 0x40 : 0x24 }
    }

    static let usualBackupSector = 6
    static let largestFAT12 = 4084
    static let largestFAT16 = 65_525
    static let largestFAT32 = 0x0FFF_FFF5

    static func isMedia(_ byte: UInt8) -> Bool { byte >= 0xF8 || byte == 0xF0 }

    /// Other formats share the signature and the jump, so it is these fields that tell FAT.
    static func plausibleFields(in sector: [UInt8]) -> [Bool] {
        [
            Layout.sectorSizes.contains(sector[int: sectorSize]), sector[clusterSectors].nonzeroBitCount == 1,
            sector[reservedSectors] > 0, (1...4).contains(sector[tableCount]), isMedia(sector[media]),
        ]
    }

    static func layout(_ sector: [UInt8]) throws(VolumeError) -> Layout {
        let (sectorSize, reserved) = (sector[int: sectorSize], sector[int: reservedSectors])
        let (tableCount, rootSize) = (sector[int: tableCount], sector[int: rootSlots] * slotSize)
        guard !plausibleFields(in: sector).contains(false) else { throw Layout.notFAT }

        let isFAT32 = sector[shortTableSectors] == 0
        let clusterSize = sector[int: clusterSectors] * sectorSize
        let tableSize = (isFAT32 ? sector[int: tableSectors] : sector[int: shortTableSectors]) * sectorSize
        let volumeSize =
            (sector[shortSectorCount] != 0 ? sector[int: shortSectorCount] : sector[int: sectorCount]) * sectorSize
        let rootOffset = reserved * sectorSize + tableCount * tableSize
        let heapOffset = rootOffset + rootSize.roundedUp(to: sectorSize)
        guard tableSize > 0, volumeSize - heapOffset >= clusterSize, isFAT32 || rootSize > 0 else {
            throw .damaged("the boot sector leaves no room for the FAT, the root folder or any data")
        }

        let room = (volumeSize - heapOffset) / clusterSize
        let (format, largest): (VolumeFormat, Int) =
            isFAT32 ? (.fat32, largestFAT32) : room > largestFAT12 ? (.fat16, largestFAT16) : (.fat12, room)
        let clusterCount = min(room, tableSize * 8 / format.entryBits - 2, largest)
        var tables = (0..<tableCount).map { reserved * sectorSize + $0 * tableSize }
        var root = Layout.Root.region(Range(start: rootOffset, count: rootSize))
        if isFAT32 {
            guard (2..<clusterCount + 2).contains(sector[int: rootCluster]) else {
                throw .damaged(
                    "the boot sector puts the root folder at cluster \(sector[int: rootCluster]), outside the volume")
            }
            root = .chain(Cluster(index: sector[int: rootCluster] - 2))
            let active = sector[int: mirroring] & 0x0F
            if sector[int: mirroring] & 0x80 != 0, active < tableCount { tables = [tables[active]] }
        }

        let extended = Extended.start(isFAT32: isFAT32)
        let signature = sector[Extended.signature, from: extended]
        func reservedSector(_ field: Field<UInt16>) -> Int? {
            isFAT32 && (1..<reserved).contains(sector[int: field]) ? sector[int: field] * sectorSize : nil
        }
        return Layout(
            format: format, sectorSize: sectorSize, clusterSize: clusterSize, clusterCount: clusterCount,
            volumeSize: volumeSize,
            serial: signature & 0xFE == 0x28 ? sector[Extended.serial, from: extended] : nil,
            reservedSize: reserved * sectorSize, heapOffset: heapOffset, tableOffsets: tables, tableSize: tableSize,
            root: root,
            extendedBPBOffset: signature == 0x29 ? extended : nil,
            infoOffset: reservedSector(infoSector), backupOffset: reservedSector(backupSector))
    }

    /// Both kinds of field for the size, of which FAT32 uses only the long one.
    static func store(sectorCount count: Int, in sector: inout [UInt8], isFAT32: Bool) {
        let short = isFAT32 ? nil : UInt16(exactly: count)
        (sector[shortSectorCount], sector[sectorCount]) = (short ?? 0, short == nil ? UInt32(clamping: count) : 0)
    }

    static func store(tableSectors count: Int, in sector: inout [UInt8], isFAT32: Bool) {
        sector[int: shortTableSectors] = isFAT32 ? 0 : count
        if isFAT32 { sector[int: tableSectors] = count }
    }

    /// One that has all but a geometry. `type` is only for people to read.
    static func blank(isFAT32: Bool, sectorSize size: Int, serial: UInt32, labelSlot: [UInt8]?, type: String) -> [UInt8]
    {
        var sector = [UInt8](zeros: 510) + [0x55, 0xAA]
        let extended = Extended.start(isFAT32: isFAT32)
        // A jump to the code, and the maker's name that the fewest drivers object to.
        sector.put([0xEB, UInt8(extended + Extended.codeOffset - 2), 0x90] + "MSWIN4.1".utf8, at: 0)
        (sector[int: sectorSize], sector[tableCount], sector[media]) = (size, 2, 0xF8)
        (sector[int: sectorsPerTrack], sector[int: headCount]) = (Firmware.sectorsPerTrack, Firmware.headCount)
        if isFAT32 { (sector[rootCluster], sector[infoSector], sector[int: backupSector]) = (2, 1, usualBackupSector) }
        (sector[Extended.signature, from: extended], sector[Extended.serial, from: extended]) = (0x29, serial)
        sector.put(Layout.bootLabel(for: labelSlot) + type.utf8, at: extended + Extended.labelOffset)
        sector.put(Firmware.declineToBoot, at: extended + Extended.codeOffset)
        return sector
    }

    /// DOS 1 floppies have no BPB, and are known by their size.
    static func earlyFloppy(ofSize size: Int) -> Geometry.Floppy? {
        size / kibibyte <= 360 ? Geometry.floppy(size: size.roundedDown(to: kibibyte), sectorSize: 512) : nil
    }

    /// The boot sector that the size and the start of the FAT, in the second of `sectors`, imply.
    static func implied(by sectors: [UInt8], deviceSize: Int) -> [UInt8]? {
        guard let model = earlyFloppy(ofSize: deviceSize),
            sectors.dropFirst(512).starts(with: [model.media, 0xFF, 0xFF])
        else { return nil }
        var sector = [UInt8](zeros: 512)
        (sector[sectorSize], sector[reservedSectors], sector[tableCount], sector[media]) = (512, 1, 2, model.media)
        (sector[int: clusterSectors], sector[int: rootSlots]) = (model.clusterSize / 512, model.rootSlots)
        (sector[int: shortSectorCount], sector[int: shortTableSectors]) = (deviceSize / 512, model.tableSectors)
        return sector
    }
}
