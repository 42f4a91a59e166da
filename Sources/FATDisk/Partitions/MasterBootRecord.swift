import FATSupport

/// The PC's first partition table: four entries in sector 0, and chains of logical partitions.
enum MasterBootRecord {
    struct Entry {
        let status: UInt8
        let type: UInt8
        var start: Int
        let count: Int
        var typeOffset: Int

        var isExtended: Bool { count > 0 && [0x05, 0x0F, 0x85].contains(type) }
        var holdsData: Bool { count > 0 && !isExtended }
        var protectsGPT: Bool { type == protectiveType }
    }

    private static let protectiveType: UInt8 = 0xEE
    private static let entriesOffset = 446
    private static let signature: [UInt8] = [0x55, 0xAA]

    /// Nil if the sector is no table, or an empty one.
    static func primaryEntries(in sector: [UInt8]) -> [Entry]? {
        guard let entries = entries(in: sector), entries.allSatisfy({ $0.status & 0x7F == 0 }),
            entries.contains(where: { $0.count > 0 || $0.protectsGPT })
        else { return nil }
        return entries
    }

    static func partitions(_ primaries: [Entry], on device: any BlockDevice, unit: Int) throws(VolumeError)
        -> (partitions: [Partition], ownRanges: [Range<Int>])
    {
        var (logicals, sectors): ([Entry], Set<Int>) = ([], [0])
        for extended in primaries where extended.isExtended {
            logicals += try logicalEntries(in: extended, on: device, unit: unit, visited: &sectors)
        }
        let numbered = zip(1..., primaries).filter(\.1.holdsData) + zip(5...PartitionTable.largestNumber, logicals)
        let partitions = numbered.map { number, entry in
            Partition(
                number: number, range: Range(start: entry.start * unit, count: entry.count * unit),
                type: .mbr(entry.type), typeOffset: entry.typeOffset)
        }
        return (partitions, sectors.sorted().map { Range(start: $0 * unit, count: unit) })
    }

    /// Their starts and offsets count from the start of the disk.
    private static func logicalEntries(
        in extended: Entry, on device: any BlockDevice, unit: Int, visited: inout Set<Int>
    ) throws(VolumeError)
        -> [Entry]
    {
        var found: [Entry] = []
        var link = Range(start: extended.start, count: extended.count)
        while visited.count <= PartitionTable.largestNumber, visited.insert(link.lowerBound).inserted,
            (link.lowerBound + 1) * unit <= device.size,
            let entries = entries(in: try device.bytes(in: Range(start: link.lowerBound * unit, count: 512)))
        {
            for (slot, var entry) in entries.enumerated() where entry.holdsData {
                entry.start += link.lowerBound
                entry.typeOffset += link.lowerBound * unit
                // Some systems leave junk in the last two slots.
                if slot < 2 || entry.start + entry.count <= min(link.upperBound, extended.start + extended.count) {
                    found.append(entry)
                }
            }
            guard let next = entries.first(where: \.isExtended) else { break }
            link = Range(start: extended.start + next.start, count: next.count)
        }
        return found
    }

    private static func entries(in sector: [UInt8]) -> [Entry]? {
        guard sector[510..<512].elementsEqual(signature) else { return nil }
        return stride(from: entriesOffset, to: 510, by: 16).map {
            Entry(
                status: sector[$0], type: sector[$0 + 4], start: Int(sector[at: $0 + 8, as: UInt32.self]),
                count: Int(sector[at: $0 + 12, as: UInt32.self]), typeOffset: $0 + 4)
        }
    }
}

extension MasterBootRecord {
    /// Sector 0 of a disk with one partition, whose start and length must fit in 32 bits.
    static func sector(size: Int, diskID: UInt32, type: UInt8, sectors: Range<Int>) -> [UInt8] {
        var sector = [UInt8](zeros: size)
        sector.put(Firmware.declineToBoot, at: 0)
        sector[at: 440, as: UInt32.self] = diskID
        sector.put(
            address(of: sectors.lowerBound) + [type] + address(of: sectors.upperBound - 1), at: entriesOffset + 1)
        sector[at: entriesOffset + 8, as: UInt32.self] = UInt32(sectors.lowerBound)
        sector[at: entriesOffset + 12, as: UInt32.self] = UInt32(sectors.count)
        sector.put(signature, at: 510)
        return sector
    }

    /// Sector 0 of a GPT disk, which shows older software a disk that is taken.
    static func protectiveSector(size: Int, sectorCount: Int) -> [UInt8] {
        var sector = sector(size: size, diskID: 0, type: protectiveType, sectors: 1..<min(sectorCount, 1 << 32))
        if sectorCount > Firmware.addressableSectors { sector.put([0xFF, 0xFF, 0xFF], at: entriesOffset + 5) }
        return sector
    }

    /// Head, sector and cylinder, or the last address that they can express.
    private static func address(of sector: Int) -> [UInt8] {
        let (track, within) = min(sector, Firmware.addressableSectors - 1)
            .quotientAndRemainder(dividingBy: Firmware.sectorsPerTrack)
        let (cylinder, head) = track.quotientAndRemainder(dividingBy: Firmware.headCount)
        return [UInt8(head), UInt8((cylinder >> 8) << 6 | (within + 1)), UInt8(cylinder & 0xFF)]
    }
}
