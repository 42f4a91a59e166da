import FATSupport

extension Blueprint {
    /// The sector of the boot region in which a card's maker describes its flash.
    private static let oemSector = 9

    init(exFAT geometry: Geometry, serial: UInt32, labelSlot: [UInt8]?, usedCount: Int, oldRegion: [UInt8]?) {
        let (bitmap, upcase) = (geometry.systemRuns[0].lowerBound, geometry.systemRuns[1].lowerBound)
        let upcaseBytes = UpcaseTable.standardBytes
        let (fullBytes, spareBits) = usedCount.quotientAndRemainder(dividingBy: 8)

        // Some cameras expect these three entries in this order, so an empty label keeps the first place.
        var root = labelSlot ?? [ExFATRecordFormat.Kind.label] + [UInt8](zeros: slotSize - 1)
        root += SystemFile.entry(.bitmap, at: bitmap, size: geometry.clusterCount.units(of: 8))
        root += SystemFile.entry(.upcaseTable, at: upcase, size: upcaseBytes.count)

        let region = Self.bootRegion(geometry, serial: serial, usedCount: usedCount, oldRegion: oldRegion)
        let sectorSize = geometry.sectorSize
        self.init(
            geometry: geometry,
            structures: [
                (geometry.tableOffset, Self.chains(geometry)),
                (
                    geometry.offset(of: bitmap),
                    [UInt8](repeating: 0xFF, count: fullBytes) + (spareBits > 0 ? [1 << spareBits - 1] : [])
                ),
                (geometry.offset(of: upcase), upcaseBytes),
                (geometry.rootOffset, root),
            ],
            bootSectors: [
                (region.count, region), (sectorSize, Array(region[sectorSize...])), (0, Array(region[..<sectorSize])),
            ])
    }

    private static func chains(_ geometry: Geometry) -> [UInt8] {
        var table = [UInt8](repeating: 0xFF, count: 4 * (geometry.usedClusterCount + 2))
        table[0] = geometry.media
        for cluster in geometry.systemRuns.flatMap({ $0.dropLast() }) {
            table[at: 4 * Int(cluster.number), as: UInt32.self] = cluster.number + 1
        }
        return table
    }

    private static func bootRegion(_ geometry: Geometry, serial: UInt32, usedCount: Int, oldRegion: [UInt8]?) -> [UInt8]
    {
        typealias Boot = ExFATBootRegion
        let sectorSize = geometry.sectorSize
        var region = [UInt8](zeros: Boot.sectorCount * sectorSize)
        region.put([0xEB, 0x76, 0x90] + "EXFAT   ".utf8, at: 0)
        region[int: Boot.partitionStart] = geometry.space.start / sectorSize
        geometry.outline.store(inExFAT: &region)
        (region[Boot.serial], region[Boot.majorVersion], region[Boot.tableCount]) = (serial, 1, 1)
        region[int: Boot.sectorShift] = sectorSize.trailingZeroBitCount
        region[int: Boot.clusterShift] = (geometry.clusterSize / sectorSize).trailingZeroBitCount
        region[Boot.drive] = 0x80  // Without it, Windows does not know the volume.
        region[int: Boot.percentInUse] = usedCount * 100 / geometry.clusterCount
        region.put(repeatElement(0xF4, count: 390) + [0x55, 0xAA], at: 120)  // Boot code that only halts.
        for sector in 1..<oemSector { region.put([0x55, 0xAA], at: (sector + 1) * sectorSize - 2) }
        if let oldRegion, oldRegion.count == region.count, (try? Boot.layout(oldRegion)) != nil {
            let parameters = Range(start: oemSector * sectorSize, count: sectorSize)
            region[parameters] = oldRegion[parameters]
        }

        Boot.seal(&region)
        return region
    }
}
