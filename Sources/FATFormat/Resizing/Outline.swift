import FATSupport

/// The numbers of a boot sector that say where a volume's parts lie, in a form that can be changed and stored again.
package struct Outline: Equatable {
    /// While a volume grows it has one FAT. A spare bit beside the dirty flag then says where the other belongs.
    package enum MissingTable: UInt8, CaseIterable {
        /// In the last reserved sectors.
        case before = 0x40
        /// In the second half of the one that there is.
        case within = 0x20
    }

    package internal(set) var format: VolumeFormat
    package let sectorSize: Int
    package let clusterSize: Int
    package internal(set) var volumeSize = 0
    package internal(set) var tableOffset = 0
    package internal(set) var tableSize = 0
    package internal(set) var tableCount: Int
    /// The fixed root folder, in whole sectors. It ends where the heap starts.
    package internal(set) var rootSize = 0
    package internal(set) var heapOffset = 0
    package internal(set) var clusterCount = 0
    package internal(set) var missingTable: MissingTable?
    package var rootCluster: Cluster?
}

extension Outline {
    package init(_ layout: Layout, bootSector: [UInt8]) {
        (format, sectorSize, clusterSize) = (layout.format, layout.sectorSize, layout.clusterSize)
        (volumeSize, heapOffset, clusterCount) = (layout.volumeSize, layout.heapOffset, layout.clusterCount)
        (tableOffset, tableSize, tableCount) = (layout.tableOffsets[0], layout.tableSize, layout.tableOffsets.count)
        (rootSize, rootCluster) = (layout.rootRegion.map { layout.heapOffset - $0.lowerBound } ?? 0, layout.rootCluster)
        guard format != .exfat, tableCount == 1, let flag = layout.bootFlag else { return }
        missingTable = MissingTable.allCases.first { bootSector[flag.offset] & $0.rawValue != 0 }
    }

    package var heapEnd: Int { heapOffset + clusterCount * clusterSize }
    /// The sectors of the first FAT that have entries for clusters.
    package var usedTable: Range<Int> { Range(start: tableOffset, count: tableSize(for: clusterCount)) }

    func tableSize(for clusterCount: Int) -> Int {
        ((clusterCount + 2) * format.entryBits).units(of: 8).roundedUp(to: sectorSize)
    }

    /// The first 512 bytes of a boot record that says this, and otherwise what `sector` does.
    ///
    /// Nil if they cannot stand in for `sector`, because exFAT's boot code has no padding that could keep its checksum.
    package func bootSector(replacing sector: [UInt8]) -> [UInt8]? {
        guard format == .exfat else { return fatSector(replacing: sector) }
        var new = sector
        store(inExFAT: &new)
        return Counterweight(in: sector)?.balancing(new)
    }

    func store(inExFAT sector: inout [UInt8]) {
        typealias Boot = ExFATBootRegion
        sector[int: Boot.volumeSectors] = volumeSize / sectorSize
        sector[int: Boot.tableStart] = tableOffset / sectorSize
        sector[int: Boot.tableSectors] = tableSize / sectorSize
        (sector[int: Boot.heapStart], sector[int: Boot.clusterCount]) = (heapOffset / sectorSize, clusterCount)
        sector[Boot.rootCluster] = rootCluster?.number ?? 0
    }

    private func fatSector(replacing old: [UInt8]) -> [UInt8]? {
        typealias Boot = FATBootSector
        guard let stated = try? Self(Boot.layout(old), bootSector: old) else { return nil }
        let isFAT32 = format == .fat32
        var sector = isFAT32 && stated.format != .fat32 ? Self.widened(old) : old
        if volumeSize != stated.volumeSize || format != stated.format {
            Boot.store(sectorCount: volumeSize / sectorSize, in: &sector, isFAT32: isFAT32)
        }
        if (tableOffset, tableSize, tableCount) != (stated.tableOffset, stated.tableSize, stated.tableCount) {
            (sector[int: Boot.reservedSectors], sector[int: Boot.tableCount]) = (tableOffset / sectorSize, tableCount)
            Boot.store(tableSectors: tableSize / sectorSize, in: &sector, isFAT32: isFAT32)
            if isFAT32 { sector[Boot.mirroring] = 0 }
        }
        if let rootCluster { sector[Boot.rootCluster] = rootCluster.number }

        let extended = Boot.Extended.start(isFAT32: isFAT32)
        guard sector[Boot.Extended.signature, from: extended] == 0x29 else { return sector }
        if missingTable != stated.missingTable {
            sector[Boot.Extended.state, from: extended] &= ~(stated.missingTable?.rawValue ?? 0)
            sector[Boot.Extended.state, from: extended] |= missingTable?.rawValue ?? 0
        }
        if format != stated.format {
            sector.put("\(format.title)   ".utf8, at: extended + Boot.Extended.labelOffset + ShortName.length)
        }
        return sector
    }

    /// FAT32's fields lie where the boot code of the narrower formats does, and that code could not read it anyway.
    private static func widened(_ old: [UInt8]) -> [UInt8] {
        typealias Boot = FATBootSector
        let (narrow, wide) = (Boot.Extended.start(isFAT32: false), Boot.Extended.start(isFAT32: true))
        var sector = Boot.blank(isFAT32: true, sectorSize: 0, serial: 0, labelSlot: nil, type: "")
        sector.put(old[3..<narrow], at: 3)
        sector[Boot.rootSlots] = 0
        let signature = old[Boot.Extended.signature, from: narrow]
        let kept = signature == 0x29 ? Boot.Extended.codeOffset : signature == 0x28 ? Boot.Extended.labelOffset : 0
        sector.put(old[narrow..<narrow + kept], at: wide)
        sector[Boot.Extended.signature, from: wide] = 0x29
        return sector
    }
}
