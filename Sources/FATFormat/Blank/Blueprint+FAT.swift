import FATSupport

extension Blueprint {
    private static let infoSector = 1
    private static let backupSector = FATBootSector.usualBackupSector

    package init(fat geometry: Geometry, serial: UInt32, labelSlot: [UInt8]?, usedCount: Int) {
        let table = Self.tableStart(geometry)
        let boot = Self.bootSector(geometry, serial: serial, labelSlot: labelSlot)
        var structures = [(geometry.tableOffset, table), (geometry.tableOffset + geometry.tableSize, table)]
        if let labelSlot { structures.append((geometry.rootOffset, labelSlot)) }
        var bootSectors = [(0, boot)]
        if geometry.format == .fat32 {
            var info = [UInt8](zeros: 512)
            SpaceSummary(
                freeCount: geometry.clusterCount - usedCount, nextFree: Cluster(index: usedCount - 1)
            )
            .store(inInfo: &info)
            structures += [0, Self.backupSector].map { (($0 + Self.infoSector) * geometry.sectorSize, info) }
            bootSectors.insert((Self.backupSector * geometry.sectorSize, boot), at: 0)
        }
        self.init(geometry: geometry, structures: structures, bootSectors: bootSectors)
    }

    /// The media byte, an entry with the clean flags set, and on FAT32 the end of the root folder's chain.
    private static func tableStart(_ geometry: Geometry) -> [UInt8] {
        switch geometry.format {
        case .fat12: [geometry.media, 0xFF, 0xFF]
        case .fat16: [geometry.media, 0xFF, 0xFF, 0xFF]
        default: [geometry.media, 0xFF, 0xFF, 0x0F, 0xFF, 0xFF, 0xFF, 0x0F, 0xFF, 0xFF, 0xFF, 0x0F]
        }
    }

    private static func bootSector(_ geometry: Geometry, serial: UInt32, labelSlot: [UInt8]?) -> [UInt8] {
        typealias Boot = FATBootSector
        var sector = [UInt8](zeros: 510) + [0x55, 0xAA]
        let (sectorSize, isFAT32) = (geometry.sectorSize, geometry.format == .fat32)
        let extended = Boot.Extended.start(isFAT32: isFAT32)
        let (code, sectorCount) = (extended + Boot.Extended.codeOffset, geometry.volumeSize / sectorSize)

        // A jump to the code, and the maker's name that the fewest drivers object to.
        sector.put([0xEB, UInt8(code - 2), 0x90] + "MSWIN4.1".utf8, at: 0)
        (sector[int: Boot.sectorSize], sector[int: Boot.clusterSectors]) = (
            sectorSize, geometry.clusterSize / sectorSize
        )
        (sector[int: Boot.reservedSectors], sector[Boot.tableCount]) = (geometry.tableOffset / sectorSize, 2)
        (sector[int: Boot.rootSlots], sector[Boot.media]) = (geometry.rootSize / slotSize, geometry.media)
        if sectorCount <= UInt16.max {
            sector[int: Boot.shortSectorCount] = sectorCount
        } else {
            sector[int: Boot.sectorCount] = sectorCount
        }
        sector[int: Boot.sectorsPerTrack] = geometry.floppy?.sectorsPerTrack ?? Firmware.sectorsPerTrack
        sector[int: Boot.headCount] = geometry.floppy?.headCount ?? Firmware.headCount
        sector[Boot.hiddenSectors] = UInt32(exactly: geometry.space.start / sectorSize) ?? 0
        if isFAT32 {
            sector[int: Boot.tableSectors] = geometry.tableSize / sectorSize
            sector[Boot.rootCluster] = geometry.systemRuns[0].lowerBound.number
            (sector[int: Boot.infoSector], sector[int: Boot.backupSector]) = (infoSector, backupSector)
        } else {
            sector[int: Boot.shortTableSectors] = geometry.tableSize / sectorSize
        }

        sector[Boot.Extended.drive, from: extended] = geometry.floppy == nil ? 0x80 : 0
        (sector[Boot.Extended.signature, from: extended], sector[Boot.Extended.serial, from: extended]) = (0x29, serial)
        sector.put(
            Layout.bootLabel(for: labelSlot) + "\(geometry.format.title)   ".utf8,
            at: extended + Boot.Extended.labelOffset)
        sector.put(Firmware.declineToBoot, at: code)
        return sector
    }
}
