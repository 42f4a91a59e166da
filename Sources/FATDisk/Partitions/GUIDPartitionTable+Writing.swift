import FATSupport
import Glibc

extension GUIDPartitionTable {
    /// The least that UEFI allows.
    private static let arraySize = 16 * kibibyte

    /// What a header and its array take.
    static func copySize(unit: Int) -> Int { unit + arraySize }

    /// Writes both copies of a table with one partition.
    static func write(
        to device: any BlockDevice, unit: Int, partition sectors: Range<Int>, type: GUID, names: PartitionTable.Names
    ) throws(VolumeError) {
        var copy = Copy(unit: unit, header: [UInt8](zeros: unit), array: [UInt8](zeros: arraySize))
        copy.array.put(type.bytes, at: Entry.type)
        copy.array.put(names.partition.bytes, at: Entry.guid)
        copy.array[at: Entry.firstSector, as: UInt64.self] = UInt64(sectors.lowerBound)
        copy.array[at: Entry.lastSector, as: UInt64.self] = UInt64(sectors.upperBound - 1)

        let (last, arraySectors) = (device.size / unit - 1, arraySize / unit)
        copy.header.put(Header.signature, at: 0)
        copy.header.put(names.disk.bytes, at: Header.diskGUID)
        (copy[long: Header.revision], copy[long: Header.size]) = (0x1_0000, Header.leastSize)
        (copy[quad: Header.firstUsable], copy[quad: Header.lastUsable]) = (2 + arraySectors, last - arraySectors - 1)
        copy[long: Header.entryCount] = arraySize / Entry.leastSize
        copy[long: Header.entrySize] = Entry.leastSize
        for (own, other, array) in [(last, 1, last - arraySectors), (1, last, 2)] {
            (copy[quad: Header.ownSector], copy[quad: Header.otherSector]) = (own, other)
            copy[quad: Header.arraySector] = array
            try copy.write(to: device)
        }
    }

    /// Writes the primary copy from the backup if it is damaged, and returns the unit in which both count.
    static func restorePrimary(on device: any BlockDevice) throws(VolumeError) -> Int {
        var copy = try soundCopy(on: device)
        guard copy[quad: Header.ownSector] != 1 else { return copy.unit }
        let place = Range(start: 2 * copy.unit, count: copy.array.count)
        guard try device.bytes(in: place) == copy.array ? true : device.isBlank(place) else {
            throw VolumeError(EIO, "something else lies where the GPT belongs")
        }
        copy[quad: Header.otherSector] = copy[quad: Header.ownSector]
        (copy[quad: Header.ownSector], copy[quad: Header.arraySector]) = (1, 2)
        try copy.write(to: device)
        return copy.unit
    }

    static func setType(ofEntry index: Int, to type: GUID, on device: any BlockDevice) throws(VolumeError) {
        var primary = try soundCopy(on: device)
        guard primary[quad: Header.ownSector] == 1,
            var backup = try Copy(on: device, headerSector: primary[quad: Header.otherSector], unit: primary.unit),
            backup.array == primary.array, backup[quad: Header.arraySector] != primary[quad: Header.arraySector]
        else { throw VolumeError(EIO, "one copy of the GPT is damaged") }
        primary.array.put(type.bytes, at: index * primary[long: Header.entrySize] + Entry.type)
        backup.array = primary.array
        try backup.write(to: device)

        // Linux ignores the backup, so the primary header borrows the backup's array while its own is rewritten.
        var interim = primary
        interim[quad: Header.arraySector] = backup[quad: Header.arraySector]
        try interim.writeHeader(to: device)
        try primary.write(to: device)
    }
}

extension GUIDPartitionTable.Copy {
    fileprivate func write(to device: any BlockDevice) throws(VolumeError) {
        try device.overwrite(array, at: self[quad: GUIDPartitionTable.Header.arraySector] * unit)
        try writeHeader(to: device)
    }

    fileprivate func writeHeader(to device: any BlockDevice) throws(VolumeError) {
        typealias Header = GUIDPartitionTable.Header
        var sealed = self
        sealed[long: Header.arrayChecksum] = Int(CRC32.of(array))
        sealed[long: Header.checksum] = sealed.headerChecksum
        try device.overwrite(sealed.header, at: self[quad: Header.ownSector] * unit)
    }
}
