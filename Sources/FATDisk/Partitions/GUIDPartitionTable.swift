import FATSupport
import Glibc

/// The partition table of UEFI: a header in sector 1, an array of entries, and a copy of both at the disk's end.
enum GUIDPartitionTable {
    /// The offsets of a header's fields.
    enum Header {
        static let signature = Array("EFI PART".utf8)
        static let (revision, size, checksum, ownSector, otherSector) = (8, 12, 16, 24, 32)
        static let (firstUsable, lastUsable, diskGUID) = (40, 48, 56)
        static let (arraySector, entryCount, entrySize, arrayChecksum) = (72, 80, 84, 88)
        static let leastSize = 92
    }

    /// The offsets of an entry's fields.
    enum Entry {
        static let (type, guid, firstSector, lastSector) = (0, 16, 32, 40)
        static let leastSize = 128
    }

    /// A header and its array.
    struct Copy {
        let unit: Int
        var header: [UInt8]
        var array: [UInt8]

        subscript(long offset: Int) -> Int {
            get { Int(header[at: offset, as: UInt32.self]) }
            set { header[at: offset, as: UInt32.self] = UInt32(newValue) }
        }

        subscript(quad offset: Int) -> Int {
            get { Int(clamping: header[at: offset, as: UInt64.self]) }
            set { header[at: offset, as: UInt64.self] = UInt64(newValue) }
        }

        var headerChecksum: Int {
            var summed = Array(header[..<self[long: Header.size]])
            summed[at: Header.checksum, as: UInt32.self] = 0
            return Int(CRC32.of(summed))
        }
    }

    /// The primary copy, or else the backup.
    static func soundCopy(on device: any BlockDevice) throws(VolumeError) -> Copy {
        // An image does not record the sector size of the disk that it came from.
        let units = [device.sectorSize] + [512, 4096, 2048, 1024].filter { $0 != device.sectorSize }
        for (sector, unit) in units.map({ (1, $0) }) + units.map({ (device.size / $0 - 1, $0) }) {
            if let found = try Copy(on: device, headerSector: sector, unit: unit) { return found }
        }
        throw VolumeError(
            EIO, "both copies of the GPT partition table are damaged",
            remedy: "A recovery tool such as testdisk may find the partitions.")
    }
}

extension GUIDPartitionTable.Copy {
    private typealias Header = GUIDPartitionTable.Header
    private typealias Entry = GUIDPartitionTable.Entry

    /// Nil unless both checksums are right.
    init?(on device: any BlockDevice, headerSector: Int, unit: Int) throws(VolumeError) {
        let sectorCount = device.size / unit
        guard headerSector > 0, headerSector < sectorCount else { return nil }
        self.init(unit: unit, header: try device.bytes(in: Range(start: headerSector * unit, count: unit)), array: [])
        guard header.starts(with: Header.signature), (Header.leastSize...unit).contains(self[long: Header.size]),
            headerChecksum == self[long: Header.checksum], self[quad: Header.ownSector] == headerSector
        else { return nil }

        let (arraySector, entryCount) = (self[quad: Header.arraySector], self[long: Header.entryCount])
        let entrySize = self[long: Header.entrySize]
        guard (Entry.leastSize...4096).contains(entrySize), entryCount * entrySize <= 4 * mebibyte,
            arraySector < sectorCount, case let range = Range(start: arraySector * unit, count: entryCount * entrySize),
            range.upperBound <= device.size
        else { return nil }
        array = try device.bytes(in: range)
        guard CRC32.of(array) == self[long: Header.arrayChecksum] else { return nil }
    }

    /// Sector 0 and both copies. The other copy is taken to lie where every tool puts it.
    var ownRanges: [Range<Int>] {
        let arraySize = array.count.roundedUp(to: unit)
        let last = max(self[quad: Header.ownSector], self[quad: Header.otherSector])
        let (start, end) = (self[quad: Header.arraySector] * unit, (min(last, Int.max / 4 / unit) + 1) * unit)
        // A boot loader may lie between the header and an array that was moved out of its way.
        let front = self[quad: Header.ownSector] == 1 ? 2 * unit : 2 * unit + arraySize
        return [0..<front, Range(start: start, count: arraySize), end - unit - arraySize..<end]
    }

    var partitions: [Partition] {
        (0..<min(self[long: Header.entryCount], PartitionTable.largestNumber)).compactMap { index in
            let entry = index * self[long: Header.entrySize]
            let type = GUID(in: array, at: entry + Entry.type)
            let first = array[at: entry + Entry.firstSector, as: UInt64.self]
            let last = array[at: entry + Entry.lastSector, as: UInt64.self]
            guard type != GUID(0), first <= last, last < Int.max / 4 / unit else { return nil }
            return Partition(
                number: index + 1, range: Int(first) * unit..<Int(last + 1) * unit, type: .gpt(type),
                typeOffset: self[quad: Header.arraySector] * unit + entry + Entry.type)
        }
    }
}
