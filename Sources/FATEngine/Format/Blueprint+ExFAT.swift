import FATSupport

extension Blueprint {
    /// The sector of the boot region in which a card's maker describes its flash.
    static let oemSector = 9

    init(exFAT geometry: Geometry, serial: UInt32, labelSlot: [UInt8]?, oemParameters: [UInt8]?) {
        let (bitmap, upcase) = (geometry.systemRuns[0].lowerBound, geometry.systemRuns[1].lowerBound)
        let upcaseBytes = UpcaseTable.standardBytes
        let (fullBytes, spareBits) = geometry.usedClusterCount.quotientAndRemainder(dividingBy: 8)

        // Some cameras expect these three entries in this order, so an empty label keeps the first place.
        var root = labelSlot ?? [ExFATRecordFormat.Kind.label] + [UInt8](zeros: slotSize - 1)
        root += Self.entry(ExFATRecordFormat.Kind.bitmap, at: bitmap, size: geometry.clusterCount.units(of: 8))
        root += Self.entry(
            ExFATRecordFormat.Kind.upcase, at: upcase, size: upcaseBytes.count, checksum: UpcaseTable.standardChecksum)

        let region = Self.bootRegion(geometry, serial: serial, oemParameters: oemParameters)
        let sectorSize = geometry.sectorSize
        self.init(
            geometry: geometry,
            structures: [
                (geometry.tableOffset, Self.chains(geometry)),
                (geometry.offset(of: bitmap), [UInt8](repeating: 0xFF, count: fullBytes) + [1 << spareBits - 1]),
                (geometry.offset(of: upcase), upcaseBytes),
                (geometry.rootOffset, root),
            ],
            bootSectors: [
                (region.count, region), (sectorSize, Array(region[sectorSize...])), (0, Array(region[..<sectorSize])),
            ])
    }

    private static func entry(_ kind: UInt8, at cluster: Cluster, size: Int, checksum: UInt32 = 0) -> [UInt8] {
        var slot = [UInt8](zeros: slotSize)
        slot[0] = kind
        slot[at: 4, as: UInt32.self] = checksum
        slot[at: 20, as: UInt32.self] = cluster.number
        slot[at: 24, as: UInt64.self] = UInt64(size)
        return slot
    }

    private static func chains(_ geometry: Geometry) -> [UInt8] {
        var table = [UInt8](repeating: 0xFF, count: 4 * (geometry.usedClusterCount + 2))
        table[0] = geometry.media
        for cluster in geometry.systemRuns.flatMap({ $0.dropLast() }) {
            table[at: 4 * Int(cluster.number), as: UInt32.self] = cluster.number + 1
        }
        return table
    }

    private static func bootRegion(_ geometry: Geometry, serial: UInt32, oemParameters: [UInt8]?) -> [UInt8] {
        let sectorSize = geometry.sectorSize
        var region = [UInt8](zeros: ExFATBootRegion.sectorCount * sectorSize)
        func long(_ offset: Int, _ value: Int) { region[at: offset, as: UInt32.self] = UInt32(value) }

        region.put([0xEB, 0x76, 0x90] + "EXFAT   ".utf8, at: 0)
        region[at: 64, as: UInt64.self] = UInt64(geometry.space.start / sectorSize)
        region[at: 72, as: UInt64.self] = UInt64(geometry.volumeSize / sectorSize)
        long(80, geometry.tableOffset / sectorSize)
        long(84, geometry.tableSize / sectorSize)
        long(88, geometry.heapOffset / sectorSize)
        long(92, geometry.clusterCount)
        long(96, Int(geometry.systemRuns[2].lowerBound.number))
        long(100, Int(serial))
        region[105] = 1  // Revision 1.00.
        region[108] = UInt8(sectorSize.trailingZeroBitCount)
        region[109] = UInt8((geometry.clusterSize / sectorSize).trailingZeroBitCount)
        region[110] = 1  // One FAT.
        region[111] = 0x80  // The BIOS drive, without which Windows does not know the volume.
        region[ExFATBootRegion.percentInUseOffset] = UInt8(geometry.usedClusterCount * 100 / geometry.clusterCount)
        region.put(repeatElement(0xF4, count: 390), at: 120)  // Boot code that only halts.
        region[at: 510, as: UInt16.self] = 0xAA55
        for sector in 1..<oemSector { long((sector + 1) * sectorSize - 4, 0xAA55_0000) }
        if let oemParameters { region.put(oemParameters, at: oemSector * sectorSize) }

        let sum = ExFATBootRegion.checksum(of: region, sectorSize: sectorSize)
        for offset in stride(from: region.count - sectorSize, to: region.count, by: 4) { long(offset, Int(sum)) }
        return region
    }
}
