import FATSupport

extension Blueprint {
    mutating func addFAT(serial: UInt32, labelSlot: [UInt8]?, usedCount: Int) {
        let boot = bootSector(serial: serial, labelSlot: labelSlot)
        if let labelSlot { structures.append((geometry.rootOffset, labelSlot)) }
        bootSectors = [(0, boot)]
        if geometry.format == .fat32 {
            var info = [UInt8](zeros: 512)
            let summary = SpaceSummary(
                freeCount: geometry.clusterCount - usedCount, nextFree: Cluster(index: usedCount - 1))
            summary.store(inInfo: &info)
            let (backup, infoSector) = (boot[int: FATBootSector.backupSector], boot[int: FATBootSector.infoSector])
            structures += [0, backup].map { (($0 + infoSector) * geometry.sectorSize, info) }
            bootSectors.insert((backup * geometry.sectorSize, boot), at: 0)
        }
    }

    private func bootSector(serial: UInt32, labelSlot: [UInt8]?) -> [UInt8] {
        typealias Boot = FATBootSector
        let (sectorSize, isFAT32) = (geometry.sectorSize, geometry.format == .fat32)
        var sector = Boot.blank(
            isFAT32: isFAT32, sectorSize: sectorSize, serial: serial, labelSlot: labelSlot,
            type: "\(geometry.format.title)   ")
        sector[int: Boot.clusterSectors] = geometry.clusterSize / sectorSize
        sector[int: Boot.reservedSectors] = geometry.tableOffset / sectorSize
        (sector[int: Boot.rootSlots], sector[Boot.media]) = (geometry.rootSize / slotSize, geometry.media)
        sector[Boot.hiddenSectors] = UInt32(exactly: geometry.space.start / sectorSize) ?? 0
        Boot.store(sectorCount: geometry.volumeSize / sectorSize, in: &sector, isFAT32: isFAT32)
        Boot.store(tableSectors: geometry.tableSize / sectorSize, in: &sector, isFAT32: isFAT32)
        if let floppy = geometry.floppy {
            (sector[int: Boot.sectorsPerTrack], sector[int: Boot.headCount]) = (
                floppy.sectorsPerTrack, floppy.headCount
            )
        } else {
            sector[Boot.Extended.drive, from: Boot.Extended.start(isFAT32: isFAT32)] = 0x80
        }
        return sector
    }
}
