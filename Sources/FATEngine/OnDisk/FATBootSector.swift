import FATDisk
import FATSupport

/// The boot sector of FAT12, FAT16 and FAT32.
enum FATBootSector {
    /// Offsets within the extended BPB.
    enum Extended {
        static let state = 1
        static let signature = 2
        static let serial = 3
        static let label = 7
    }

    static let largestFAT12 = 4084
    static let largestFAT16 = 65_525
    static let largestFAT32 = 0x0FFF_FFF5

    static func layout(_ sector: [UInt8]) throws(VolumeError) -> Layout {
        func word(_ offset: Int) -> Int { Int(sector[at: offset, as: UInt16.self]) }
        func long(_ offset: Int) -> Int { Int(sector[at: offset, as: UInt32.self]) }

        let sectorSize = word(11)
        let reserved = word(14)
        let tableCount = Int(sector[16])
        // Other formats share the signature and the jump, so it is these fields that tell FAT.
        guard [512, 1024, 2048, 4096].contains(sectorSize), sector[13].nonzeroBitCount == 1, reserved > 0,
            (1...4).contains(tableCount), sector[21] >= 0xF8 || sector[21] == 0xF0
        else { throw Layout.notFAT }

        let isFAT32 = word(22) == 0
        let clusterSize = Int(sector[13]) * sectorSize
        let tableSize = (isFAT32 ? long(36) : word(22)) * sectorSize
        let volumeSize = (word(19) != 0 ? word(19) : long(32)) * sectorSize
        let rootOffset = reserved * sectorSize + tableCount * tableSize
        let heapOffset = rootOffset + (word(17) * slotSize).roundedUp(to: sectorSize)
        guard tableSize > 0, volumeSize - heapOffset >= clusterSize, isFAT32 || word(17) > 0 else {
            throw .damaged("the boot sector leaves no room for the FAT, the root folder or any data")
        }

        let room = (volumeSize - heapOffset) / clusterSize
        let (format, entryBits, largest): (VolumeFormat, Int, Int) =
            isFAT32 ? (.fat32, 32, largestFAT32) : room > largestFAT12 ? (.fat16, 16, largestFAT16) : (.fat12, 12, room)
        let clusterCount = min(room, tableSize * 8 / entryBits - 2, largest)
        var tables = (0..<tableCount).map { reserved * sectorSize + $0 * tableSize }
        var root = Layout.Root.region(Range(start: rootOffset, count: word(17) * slotSize))
        if isFAT32 {
            guard (2..<clusterCount + 2).contains(long(44)) else {
                throw .damaged("the boot sector puts the root folder at cluster \(long(44)), outside the volume")
            }
            root = .chain(Cluster(index: long(44) - 2))
            let active = word(40) & 0x0F
            if word(40) & 0x80 != 0, active < tableCount { tables = [tables[active]] }
        }

        let extended = isFAT32 ? 0x40 : 0x24
        let signature = sector[extended + Extended.signature]
        func reservedSector(at offset: Int) -> Int? {
            isFAT32 && (1..<reserved).contains(word(offset)) ? word(offset) * sectorSize : nil
        }
        return Layout(
            format: format, sectorSize: sectorSize, clusterSize: clusterSize, clusterCount: clusterCount,
            volumeSize: volumeSize,
            serial: signature & 0xFE == 0x28 ? sector[at: extended + Extended.serial, as: UInt32.self] : nil,
            reservedSize: reserved * sectorSize, heapOffset: heapOffset, tableOffsets: tables, tableSize: tableSize,
            root: root,
            extendedBPBOffset: signature == 0x29 ? extended : nil,
            infoOffset: reservedSector(at: 48), backupOffset: reservedSector(at: 50))
    }

    /// DOS 1 floppies have no BPB. Their size and the first byte of the FAT give the layout.
    static func earlyFloppyLayout(_ sector: [UInt8], on device: any BlockDevice) throws(VolumeError) -> Layout? {
        let models: [Int: (media: UInt8, clusterSectors: UInt8, rootSlots: UInt16, tableSectors: UInt16)] = [
            160: (0xFE, 1, 64, 1), 180: (0xFC, 1, 64, 2), 320: (0xFF, 2, 112, 1), 360: (0xFD, 2, 112, 2),
        ]
        guard let model = models[device.size / kibibyte], (try? layout(sector)) == nil,
            try device.bytes(in: 512..<515) == [model.media, 0xFF, 0xFF]
        else { return nil }
        var implied = [UInt8](zeros: 512)
        implied[at: 11, as: UInt16.self] = 512
        implied[13] = model.clusterSectors
        implied[14] = 1
        implied[16] = 2
        implied[at: 17, as: UInt16.self] = model.rootSlots
        implied[at: 19, as: UInt16.self] = UInt16(device.size / 512)
        implied[21] = model.media
        implied[at: 22, as: UInt16.self] = model.tableSectors
        return try layout(implied)
    }
}
