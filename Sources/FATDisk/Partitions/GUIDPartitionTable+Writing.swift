import FATSupport
import Glibc

extension GUIDPartitionTable {
    /// The least that UEFI allows.
    static let arraySize = 16 * kibibyte

    /// Writes both copies of a table with one partition.
    static func write(
        to device: any BlockDevice, unit: Int, partition sectors: Range<Int>, type: GUID, identity: Identity
    ) throws(VolumeError) {
        var copy = Copy(unit: unit, header: [UInt8](zeros: unit), array: [UInt8](zeros: arraySize))
        copy.array.put(type.bytes, at: Entry.type)
        copy.array.put(identity.guid(for: "partition").bytes, at: Entry.guid)
        copy.array[at: Entry.firstSector, as: UInt64.self] = UInt64(sectors.lowerBound)
        copy.array[at: Entry.lastSector, as: UInt64.self] = UInt64(sectors.upperBound - 1)

        let (last, arraySectors) = (device.size / unit - 1, copy.arraySectorCount)
        copy.header.put(Header.signature, at: 0)
        copy.header.put(identity.guid(for: "GPT").bytes, at: Header.diskGUID)
        (copy[long: Header.revision], copy[long: Header.size]) = (0x1_0000, Header.leastSize)
        (copy[quad: Header.firstUsable], copy[quad: Header.lastUsable]) = (2 + arraySectors, last - arraySectors - 1)
        copy[long: Header.entryCount] = arraySize / Entry.leastSize
        copy[long: Header.entrySize] = Entry.leastSize
        try copy.placed(at: last, facing: 1).write(to: device)
        try copy.placed(at: 1, facing: last).write(to: device)
    }

    /// Writes the primary copy from the backup if it is damaged, and returns the unit in which both count.
    static func restorePrimary(on device: any BlockDevice) throws(VolumeError) -> Int {
        let copy = try soundCopy(on: device)
        guard copy[quad: Header.ownSector] != 1 else { return copy.unit }
        let place = Range(start: 2 * copy.unit, count: copy.array.count)
        guard try device.bytes(in: place) == copy.array ? true : device.isBlank(place) else {
            throw VolumeError(EIO, "something else lies where the GPT belongs")
        }
        try copy.placed(at: 1, facing: copy[quad: Header.ownSector]).write(to: device)
        return copy.unit
    }

    /// Changes one entry in both copies. With `diskSize`, the backup moves to the end of so many bytes.
    ///
    /// A cut leaves a valid primary copy, and the same call then finishes the rest.
    /// In a rehearsal it only throws what it would.
    static func change(
        entry index: Int, on device: any BlockDevice, diskSize: Int?, isRehearsal: Bool = false,
        _ change: (inout [UInt8]) -> Void
    ) throws(VolumeError) {
        func refusal(_ finding: String) -> VolumeError {
            VolumeError(EIO, finding, remedy: "sfdisk or gdisk can put it right.")
        }
        let old = try soundCopy(on: device)
        let (unit, oldEnd, size) = (old.unit, old[quad: Header.otherSector], old[long: Header.entrySize])
        guard old[quad: Header.ownSector] == 1, let home = try old.arrayHome(on: device) else {
            throw refusal("one copy of the GPT is damaged")
        }
        var primary = old.withArray(at: home)
        var entry = Array(old.array[Range(start: index * size, count: size)])
        change(&entry)
        primary.array.put(entry, at: index * size)
        if let diskSize {
            primary[quad: Header.lastUsable] = old.lastUsable(onDiskOf: diskSize)
            primary[quad: Header.otherSector] = diskSize / unit - 1
        }
        guard (primary.header, primary.array) != (old.header, old.array) else { return }
        let (end, count) = (primary[quad: Header.otherSector], old.arraySectorCount)
        guard end < (diskSize ?? device.size) / unit, end - count > primary[quad: Header.lastUsable],
            primary.partitions.allSatisfy({ $0.range.upperBound / unit <= end - count })
        else { throw refusal("the disk is too short for the GPT's backup to follow its partitions") }
        guard !isRehearsal else { return }
        if old[quad: Header.arraySector] != home { try old.withArray(at: home).write(to: device) }
        try primary.placed(at: end, facing: 1).write(to: device)

        // Linux ignores the backup, so the primary header borrows the backup's array while its own is rewritten.
        try primary.withArray(at: end - count).writeHeader(to: device)
        try primary.write(to: device)
        if oldEnd < end - count, try Copy(on: device, headerSector: oldEnd, unit: unit) != nil {
            try device.overwrite([UInt8](zeros: (count + 1) * unit), at: max(oldEnd - count, home + count) * unit)
        }
    }
}

extension GUIDPartitionTable.Copy {
    private typealias Header = GUIDPartitionTable.Header

    fileprivate var arraySectorCount: Int { array.count.units(of: unit) }

    fileprivate func withArray(at sector: Int) -> Self {
        var copy = self
        copy[quad: Header.arraySector] = sector
        return copy
    }

    /// With its header in `sector`, and its array where every tool puts that.
    fileprivate func placed(at sector: Int, facing other: Int) -> Self {
        var copy = withArray(at: sector == 1 ? 2 : sector - arraySectorCount)
        (copy[quad: Header.ownSector], copy[quad: Header.otherSector]) = (sector, other)
        return copy
    }

    /// Of a primary copy, once the backup lies at the end of `diskSize` bytes.
    func lastUsable(onDiskOf diskSize: Int) -> Int {
        let most = diskSize / unit - 2 - arraySectorCount
        return self[quad: Header.otherSector] == diskSize / unit - 1 ? min(self[quad: Header.lastUsable], most) : most
    }

    /// Where a primary copy's array belongs. While it borrows the backup's, the old array still lies there.
    fileprivate func arrayHome(on device: any BlockDevice) throws(VolumeError) -> Int? {
        let (first, count) = (self[quad: Header.firstUsable], arraySectorCount)
        guard self[quad: Header.arraySector] >= first else { return self[quad: Header.arraySector] }
        for sector in [2, first - count] where sector >= 2 && sector + count <= first {
            let names = GUIDPartitionTable.Entry.guid..<GUIDPartitionTable.Entry.firstSector
            let found = try device.bytes(in: Range(start: sector * unit, count: array.count))
            let places = stride(from: 0, to: array.count, by: self[long: Header.entrySize]).map(names.shifted)
            if places.allSatisfy({ found[$0] == array[$0] }) { return sector }
        }
        return nil
    }

    fileprivate func write(to device: any BlockDevice) throws(VolumeError) {
        try device.overwrite(array, at: self[quad: GUIDPartitionTable.Header.arraySector] * unit)
        try writeHeader(to: device)
    }

    fileprivate func writeHeader(to device: any BlockDevice) throws(VolumeError) {
        var sealed = self
        sealed[long: Header.arrayChecksum] = Int(CRC32.of(array))
        sealed[long: Header.checksum] = sealed.headerChecksum
        try device.overwrite(sealed.header, at: self[quad: Header.ownSector] * unit)
    }
}
