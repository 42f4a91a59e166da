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

        func partition(numbered number: Int, unit: Int) -> Partition {
            Partition(
                number: number, range: Range(start: start * unit, count: count * unit), type: .mbr(type),
                typeOffset: typeOffset)
        }
    }

    private static let protectiveType: UInt8 = 0xEE
    static let (diskIDOffset, entriesOffset, signatureOffset) = (440, 446, 510)
    static let signature: [UInt8] = [0x55, 0xAA]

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
        let partitions = numbered.map { $1.partition(numbered: $0, unit: unit) }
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
    /// Sector 0 of a disk with up to four partitions, whose starts and lengths must fit in 32 bits.
    static func sector(size: Int, diskID: UInt32, entries: [(type: UInt8, sectors: Range<Int>)]) -> [UInt8] {
        var sector = [UInt8](zeros: size)
        sector.put(Firmware.declineToBoot, at: 0)
        sector[at: diskIDOffset, as: UInt32.self] = diskID
        for (offset, (type, sectors)) in zip(stride(from: entriesOffset, to: signatureOffset, by: 16), entries) {
            sector.put(address(of: sectors.lowerBound) + [type] + address(of: sectors.upperBound - 1), at: offset + 1)
            sector[at: offset + 8, as: UInt32.self] = UInt32(sectors.lowerBound)
            sector[at: offset + 12, as: UInt32.self] = UInt32(sectors.count)
        }
        sector.put(signature, at: signatureOffset)
        return sector
    }

    /// Sector 0 of a GPT disk, which shows older software a disk that is taken.
    static func protectiveSector(size: Int, sectorCount: Int) -> [UInt8] {
        var sector = sector(size: size, diskID: 0, entries: [(protectiveType, 1..<min(sectorCount, 1 << 32))])
        if sectorCount > Firmware.addressableSectors { sector.put([0xFF, 0xFF, 0xFF], at: entriesOffset + 5) }
        return sector
    }

    /// Head, sector and cylinder, or the last address that they can express.
    static func address(of sector: Int) -> [UInt8] {
        let (track, within) = min(sector, Firmware.addressableSectors - 1)
            .quotientAndRemainder(dividingBy: Firmware.sectorsPerTrack)
        let (cylinder, head) = track.quotientAndRemainder(dividingBy: Firmware.headCount)
        return [UInt8(head), UInt8((cylinder >> 8) << 6 | (within + 1)), UInt8(cylinder & 0xFF)]
    }
}
