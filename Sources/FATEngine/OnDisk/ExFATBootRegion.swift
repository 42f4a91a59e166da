import FATDisk
import FATSupport
import Glibc

/// The twelve boot sectors of exFAT (specification, section 3). A backup follows them.
enum ExFATBootRegion {
    static let sectorCount = 12
    static let flagsOffset = 106
    static let percentInUseOffset = 112
    static let largestClusterCount = 0xFFFF_FFF5

    static func isAnnounced(by sector: [UInt8]) -> Bool { sector[3..<11].elementsEqual("EXFAT   ".utf8) }

    /// The checksum of the first eleven sectors, less the fields that change in use.
    static func checksum(of region: [UInt8], sectorSize: Int) -> UInt32 {
        var sum = RotatingSum<UInt32>()
        sum.add(region[..<flagsOffset])
        sum.add(region[flagsOffset + 2..<percentInUseOffset])
        sum.add(region[percentInUseOffset + 1..<(sectorCount - 1) * sectorSize])
        return sum.value
    }

    static func layout(on device: any BlockDevice, at start: Int) throws(VolumeError) -> Layout {
        let sector = try device.bytes(in: Range(start: start, count: 512))
        func long(_ offset: Int) -> Int { Int(sector[at: offset, as: UInt32.self]) }

        guard isAnnounced(by: sector) else { throw Layout.notFAT }
        guard (9...12).contains(sector[108]), Int(sector[108]) + Int(sector[109]) <= 25 else {
            throw .damaged("the boot sector gives an impossible sector or cluster size")
        }
        let sectorSize = 1 << Int(sector[108])
        let region = try device.bytes(in: Range(start: start, count: sectorCount * sectorSize))
        let sum = checksum(of: region, sectorSize: sectorSize)
        let copies = stride(from: region.count - sectorSize, to: region.count, by: 4)
        guard copies.allSatisfy({ region[at: $0, as: UInt32.self] == sum }) else {
            throw .damaged("the boot sectors do not match their checksum")
        }
        guard sector[105] == 1 else {
            throw VolumeError(EOPNOTSUPP, "this is exFAT version \(sector[105]), and only version 1 is known")
        }

        let sectors = Int(clamping: sector[at: 72, as: UInt64.self])
        let (tableStart, tableSectors, heapStart, tableCount) = (long(80), long(84), long(88), Int(sector[110]))
        let clusterCount = long(92)
        guard (1...2).contains(tableCount), tableStart >= 2 * sectorCount,
            tableStart + tableCount * tableSectors <= heapStart,
            (1...largestClusterCount).contains(clusterCount), (clusterCount + 2) * 4 <= tableSectors * sectorSize,
            heapStart + clusterCount << Int(sector[109]) <= sectors, sectors <= Int.max / 2 / sectorSize,
            (2..<clusterCount + 2).contains(long(96))
        else { throw .damaged("the boot sector describes parts that do not fit the volume") }

        let active = tableCount == 2 ? Int(sector[flagsOffset] & 1) : nil
        return Layout(
            format: .exfat, sectorSize: sectorSize, clusterSize: sectorSize << Int(sector[109]),
            clusterCount: clusterCount, volumeSize: sectors * sectorSize, serial: sector[at: 100, as: UInt32.self],
            reservedSize: tableStart * sectorSize, heapOffset: heapStart * sectorSize,
            tableOffsets: [(tableStart + (active ?? 0) * tableSectors) * sectorSize],
            tableSize: tableSectors * sectorSize, root: .chain(Cluster(index: long(96) - 2)),
            backupOffset: sectorCount * sectorSize, transactionalIndex: active)
    }
}
