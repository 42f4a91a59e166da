import FATSupport

extension Blueprint {
    /// The sector of the boot region in which a card's maker describes its flash.
    private static let oemSector = 9

    mutating func addExFAT(serial: UInt32, labelSlot: [UInt8]?, usedCount: Int, oldRegion: [UInt8]?) {
        let (bitmap, upcase) = (geometry.systemRuns[0].lowerBound, geometry.systemRuns[1].lowerBound)
        let upcaseBytes = UpcaseTable.standardBytes
        let (fullBytes, spareBits) = usedCount.quotientAndRemainder(dividingBy: 8)

        // Some cameras expect these three entries in this order, so an empty label keeps the first place.
        var root = labelSlot ?? [ExFATRecordFormat.Kind.label] + [UInt8](zeros: slotSize - 1)
        root += SystemFile.entry(.bitmap, at: bitmap, size: geometry.clusterCount.units(of: 8))
        root += SystemFile.entry(.upcaseTable, at: upcase, size: upcaseBytes.count)

        var usage = [UInt8](repeating: 0xFF, count: fullBytes)
        if spareBits > 0 { usage.append(1 << spareBits - 1) }
        structures += [(geometry.offset(of: bitmap), usage), (geometry.offset(of: upcase), upcaseBytes)]
        structures.append((geometry.rootOffset, root))

        let region = bootRegion(serial: serial, usedCount: usedCount, oldRegion: oldRegion)
        let (first, rest) = (Array(region[..<geometry.sectorSize]), Array(region[geometry.sectorSize...]))
        bootSectors = [(region.count, region), (first.count, rest), (0, first)]
    }

    private func bootRegion(serial: UInt32, usedCount: Int, oldRegion: [UInt8]?) -> [UInt8] {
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
        for sector in 1..<Self.oemSector { region.put([0x55, 0xAA], at: (sector + 1) * sectorSize - 2) }
        if let oldRegion, oldRegion.count == region.count, (try? Boot.layout(oldRegion)) != nil {
            let parameters = Range(start: Self.oemSector * sectorSize, count: sectorSize)
            region[parameters] = oldRegion[parameters]
        }

        return Boot.sealed(region)
    }
}
