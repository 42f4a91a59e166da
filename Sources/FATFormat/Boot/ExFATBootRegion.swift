import FATSupport

/// The twelve boot sectors of exFAT (specification, section 3). A backup follows them.
enum ExFATBootRegion {
    static let partitionStart = Field<UInt64>(64), volumeSectors = Field<UInt64>(72), tableStart = Field<UInt32>(80)
    static let tableSectors = Field<UInt32>(84), heapStart = Field<UInt32>(88), clusterCount = Field<UInt32>(92)
    static let rootCluster = Field<UInt32>(96), serial = Field<UInt32>(100), majorVersion = Field<UInt8>(105)
    static let flags = Field<UInt16>(106), sectorShift = Field<UInt8>(108), clusterShift = Field<UInt8>(109)
    static let tableCount = Field<UInt8>(110), drive = Field<UInt8>(111), percentInUse = Field<UInt8>(112)

    static let sectorCount = 12
    static let largestClusterCount = 0xFFFF_FFF5

    static func isAnnounced(by sector: [UInt8]) -> Bool { sector[3..<11].elementsEqual("EXFAT   ".utf8) }

    /// The size of the region that starts with `sector`, if that is a possible one.
    static func size(startingWith sector: [UInt8]) -> Int? {
        (9...12).contains(sector[sectorShift]) ? sectorCount << sector[int: sectorShift] : nil
    }

    /// The checksum of the first eleven sectors, less the fields that change in use.
    static func checksum(of region: [UInt8]) -> UInt32 {
        sum(of: region[..<(region.count - region.count / sectorCount)]).value
    }

    /// With the checksum all over its last sector.
    static func sealed(_ region: [UInt8]) -> [UInt8] {
        var (sealed, sum) = (region, checksum(of: region))
        for offset in stride(from: region.count - region.count / sectorCount, to: region.count, by: 4) {
            sealed[at: offset, as: UInt32.self] = sum
        }
        return sealed
    }

    static func sum(of region: ArraySlice<UInt8>) -> RotatingSum<UInt32> {
        var sum = RotatingSum<UInt32>()
        sum.add(region[..<flags.offset])
        sum.add(region[flags.end..<percentInUse.offset])
        sum.add(region[percentInUse.end...])
        return sum
    }

    static func layout(_ region: [UInt8]) throws(VolumeError) -> Layout {
        let shift = region[int: clusterShift]
        guard size(startingWith: region) == region.count, region[int: sectorShift] + shift <= 25 else {
            throw .damaged("the boot sector gives an impossible sector or cluster size")
        }
        let sectorSize = region.count / sectorCount
        guard sealed(region) == region else { throw .damaged("the boot sectors do not match their checksum") }
        guard region[majorVersion] == 1 else {
            throw VolumeError(
                kind: .unsupported, "this is exFAT version \(region[majorVersion]), and only version 1 is known")
        }

        let (sectors, heapStart) = (region[int: volumeSectors], region[int: heapStart])
        let clusterCount = region[int: clusterCount]
        let (tableStart, tableSectors) = (region[int: tableStart], region[int: tableSectors])
        let tableCount = region[int: tableCount]
        guard (1...2).contains(tableCount), tableStart >= 2 * sectorCount,
            tableStart + tableCount * tableSectors <= heapStart,
            (1...largestClusterCount).contains(clusterCount), (clusterCount + 2) * 4 <= tableSectors * sectorSize,
            heapStart + clusterCount << shift <= sectors, sectors <= Int.max / 2 / sectorSize,
            (2..<clusterCount + 2).contains(region[int: rootCluster])
        else { throw .damaged("the boot sector describes parts that do not fit the volume") }

        let active = tableCount == 2 ? region[int: flags] & 1 : nil
        return Layout(
            format: .exfat, sectorSize: sectorSize, clusterSize: sectorSize << shift, clusterCount: clusterCount,
            volumeSize: sectors * sectorSize, serial: region[serial], reservedSize: tableStart * sectorSize,
            heapOffset: heapStart * sectorSize,
            tableOffsets: [(tableStart + (active ?? 0) * tableSectors) * sectorSize],
            tableSize: tableSectors * sectorSize, root: .chain(Cluster(index: region[int: rootCluster] - 2)),
            backupOffset: region.count, transactionalIndex: active)
    }
}
