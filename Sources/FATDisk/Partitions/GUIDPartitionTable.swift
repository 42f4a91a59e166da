import FATSupport
import Glibc

/// The partition table of UEFI: a header in sector 1, an array of entries, and a copy of both at the disk's end.
enum GUIDPartitionTable {
    static func partitions(on device: any BlockDevice) throws(VolumeError) -> [Partition] {
        // An image does not record the sector size of the disk that it came from.
        let units = [device.sectorSize] + [512, 4096].filter { $0 != device.sectorSize }
        for (sector, unit) in units.map({ (1, $0) }) + units.map({ (device.size / $0 - 1, $0) }) {
            if let found = try partitions(on: device, headerSector: sector, unit: unit) { return found }
        }
        throw VolumeError(
            EIO, "both copies of the GPT partition table are damaged",
            remedy: "A recovery tool such as testdisk may find the partitions.")
    }

    private static func partitions(on device: any BlockDevice, headerSector: Int, unit: Int) throws(VolumeError)
        -> [Partition]?
    {
        let sectorCount = device.size / unit
        guard headerSector > 0, headerSector < sectorCount else { return nil }
        var header = try device.bytes(in: Range(start: headerSector * unit, count: unit))
        func long(_ offset: Int) -> Int { Int(header[at: offset, as: UInt32.self]) }
        func quad(_ offset: Int) -> Int { Int(clamping: header[at: offset, as: UInt64.self]) }

        let (headerSize, headerSum) = (long(12), long(16))
        header[at: 16, as: UInt32.self] = 0
        guard header.starts(with: "EFI PART".utf8), (92...unit).contains(headerSize),
            CRC32.of(header[..<headerSize]) == headerSum, quad(24) == headerSector
        else { return nil }

        let (arraySector, entryCount, entrySize) = (quad(72), long(80), long(84))
        guard (128...4096).contains(entrySize), entryCount * entrySize <= 4 * mebibyte, arraySector < sectorCount,
            case let range = Range(start: arraySector * unit, count: entryCount * entrySize),
            range.upperBound <= device.size
        else { return nil }
        let array = try device.bytes(in: range)
        guard CRC32.of(array) == long(88) else { return nil }

        return (0..<min(entryCount, PartitionTable.largestNumber)).compactMap { index in
            let entry = index * entrySize
            let (first, last) = (array[at: entry + 32, as: UInt64.self], array[at: entry + 40, as: UInt64.self])
            guard array[entry..<entry + 16].contains(where: { $0 != 0 }), first <= last, last < Int.max / 4 / unit
            else { return nil }
            return Partition(number: index + 1, range: Int(first) * unit..<Int(last + 1) * unit)
        }
    }
}
