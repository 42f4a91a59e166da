import FATDisk
import FATSupport

extension Blueprint {
    private static let infoSector = 1
    private static let backupSector = 6

    init(fat geometry: Geometry, serial: UInt32, labelSlot: [UInt8]?) {
        let table = Self.tableStart(geometry)
        let boot = Self.bootSector(geometry, serial: serial, labelSlot: labelSlot)
        var structures = [(geometry.tableOffset, table), (geometry.tableOffset + geometry.tableSize, table)]
        if let labelSlot { structures.append((geometry.rootOffset, labelSlot)) }
        var bootSectors = [(0, boot)]
        if geometry.format == .fat32 {
            let info = Self.info(geometry)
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
        var sector = [UInt8](zeros: 512)
        func word(_ offset: Int, _ value: Int) { sector[at: offset, as: UInt16.self] = UInt16(value) }
        func long(_ offset: Int, _ value: Int) { sector[at: offset, as: UInt32.self] = UInt32(value) }

        let sectorSize = geometry.sectorSize
        let isFAT32 = geometry.format == .fat32
        let extended = isFAT32 ? 0x40 : 0x24
        let code = extended + 26
        let sectorCount = geometry.volumeSize / sectorSize

        // A jump to the code, and the maker's name that the fewest drivers object to.
        sector.put([0xEB, UInt8(code - 2), 0x90] + "MSWIN4.1".utf8, at: 0)
        word(11, sectorSize)
        sector[13] = UInt8(geometry.clusterSize / sectorSize)
        word(14, geometry.tableOffset / sectorSize)
        sector[16] = 2
        word(17, geometry.rootSize / slotSize)
        if sectorCount <= UInt16.max { word(19, sectorCount) } else { long(32, sectorCount) }
        sector[21] = geometry.media
        word(24, geometry.floppy?.sectorsPerTrack ?? MasterBootRecord.sectorsPerTrack)
        word(26, geometry.floppy == nil ? MasterBootRecord.headCount : 2)
        long(28, Int(UInt32(exactly: geometry.space.start / sectorSize) ?? 0))
        if isFAT32 {
            long(36, geometry.tableSize / sectorSize)
            long(44, Int(geometry.systemRuns[0].lowerBound.number))
            word(48, infoSector)
            word(50, backupSector)
        } else {
            word(22, geometry.tableSize / sectorSize)
        }

        sector[extended] = geometry.floppy == nil ? 0x80 : 0
        sector[extended + FATBootSector.Extended.signature] = 0x29
        long(extended + FATBootSector.Extended.serial, Int(serial))
        let label = labelSlot.map { Array($0.prefix(ShortName.length)) } ?? Array("NO NAME    ".utf8)
        sector.put(label + "\(geometry.format.title)   ".utf8, at: extended + FATBootSector.Extended.label)
        sector.put(MasterBootRecord.declineToBoot, at: code)
        word(510, 0xAA55)
        return sector
    }

    private static func info(_ geometry: Geometry) -> [UInt8] {
        var sector = [UInt8](zeros: 512)
        sector.put("RRaA".utf8, at: 0)
        sector.put("rrAa".utf8, at: 484)
        sector[at: 488, as: UInt32.self] = UInt32(geometry.clusterCount - geometry.usedClusterCount)
        sector[at: 492, as: UInt32.self] = geometry.systemRuns[0].lowerBound.number
        sector[at: 510, as: UInt16.self] = 0xAA55
        return sector
    }
}
