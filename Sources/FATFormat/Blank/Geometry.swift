import FATSupport

/// The sizes and places of a new volume's parts, in bytes.
package struct Geometry {
    /// The room that a volume is to fill.
    package struct Space {
        package let size: Int
        package let sectorSize: Int
        /// Where it starts on its disk. Flash is erased in blocks that are counted from there.
        package let start: Int

        package init(size: Int, sectorSize: Int, start: Int) {
            (self.size, self.sectorSize, self.start) = (size, sectorSize, start)
        }
    }

    enum Misfit: Error {
        case tooSmall, tooLarge
    }

    /// Firmware knows a floppy by these numbers.
    struct Floppy {
        let media: UInt8
        let sectorsPerTrack: Int
        let rootSlots: Int
        let clusterSize: Int

        static let bySize: [Int: Self] = [
            360 * kibibyte: Self(media: 0xFD, sectorsPerTrack: 9, rootSlots: 112, clusterSize: 1024),
            720 * kibibyte: Self(media: 0xF9, sectorsPerTrack: 9, rootSlots: 112, clusterSize: 1024),
            1440 * kibibyte: Self(media: 0xF0, sectorsPerTrack: 18, rootSlots: 224, clusterSize: 512),
            2880 * kibibyte: Self(media: 0xF0, sectorsPerTrack: 36, rootSlots: 240, clusterSize: 1024),
        ]
    }

    package let format: VolumeFormat
    package let space: Space
    package let clusterSize: Int
    package let clusterCount: Int
    package let volumeSize: Int
    let tableOffset: Int
    package let tableSize: Int
    /// The fixed root folder of FAT12 and FAT16, which ends where the heap starts.
    let rootSize: Int
    package let heapOffset: Int
    /// The clusters in use from the start: exFAT's bitmap and up-case table, and then the root folder if it is a chain.
    let systemRuns: [Run]

    package var sectorSize: Int { space.sectorSize }
    var floppy: Floppy? { format == .fat12 ? space.floppy : nil }
    package var media: UInt8 { floppy?.media ?? 0xF8 }
    var usedClusterCount: Int { systemRuns.last?.upperBound.index ?? 0 }
    var rootOffset: Int { systemRuns.last.map { offset(of: $0.lowerBound) } ?? heapOffset - rootSize }

    /// What an MBR calls a partition that holds it.
    package var partitionType: UInt8 {
        [.fat12: 0x01, .fat16: volumeSize < 32 * mebibyte ? 0x04 : 0x06, .fat32: 0x0C][format] ?? 0x07
    }

    package static func isFloppy(size: Int) -> Bool { Floppy.bySize[size] != nil }

    package func offset(of cluster: Cluster) -> Int { heapOffset + cluster.index * clusterSize }

    init(_ format: VolumeFormat, clusterSize: Int, in space: Space) throws(Misfit) {
        (self.format, self.clusterSize, self.space) = (format, clusterSize, space)
        let sectorSize = space.sectorSize
        let legal = format.clusterCounts
        let floppy = format == .fat12 ? space.floppy : nil

        let entryCount = min(space.size / clusterSize, legal.upperBound) + 2
        tableSize = (entryCount * format.entryBits).units(of: 8).roundedUp(to: sectorSize)
        let rootSlots = floppy?.rootSlots ?? (space.size < mebibyte ? 128 : 512)
        rootSize = format.entryBits == 32 ? 0 : (rootSlots * slotSize).roundedUp(to: sectorSize)

        let boundary = floppy == nil ? space.boundary(for: format, clusterSize: clusterSize) : sectorSize
        func aligned(_ offset: Int) -> Int { (space.start + offset).roundedUp(to: boundary) - space.start }
        if format == .exfat {
            tableOffset = max(2 * ExFATBootRegion.sectorCount * sectorSize, min(boundary / 2, mebibyte))
            heapOffset = aligned(tableOffset + tableSize)
        } else {
            // The padding goes into the reserved sectors, since nothing may lie between the FATs and the heap.
            heapOffset = aligned((format == .fat32 ? 32 : 1) * sectorSize + 2 * tableSize + rootSize)
            tableOffset = heapOffset - rootSize - 2 * tableSize
        }

        let usable = format == .exfat ? space.size : min(space.size, Int(UInt32.max) * sectorSize)
        let room = (usable - heapOffset) / clusterSize
        clusterCount = min(room, legal.upperBound)
        guard clusterCount >= legal.lowerBound else { throw .tooSmall }
        // Round sizes such as 2 GiB and 2 TiB lie just past a limit. Leaving a sliver unused is better than refusing.
        volumeSize = room == clusterCount ? usable : heapOffset + clusterCount * clusterSize
        guard space.size - volumeSize <= space.size / 200 else { throw .tooLarge }

        let exFATSizes = [clusterCount.units(of: 8), UpcaseTable.standardBytes.count, clusterSize]
        let sizes = format == .exfat ? exFATSizes : format == .fat32 ? [clusterSize] : []
        systemRuns = sizes.reduce(into: []) { runs, size in
            runs.append(Run(start: runs.last?.upperBound ?? Cluster(index: 0), count: size.units(of: clusterSize)))
        }
        guard usedClusterCount < clusterCount else { throw .tooSmall }
    }
}

extension Geometry.Space {
    var floppy: Geometry.Floppy? { start == 0 && sectorSize == 512 ? Geometry.Floppy.bySize[size] : nil }

    /// What the heap is aligned to: the erase block that a card of this size is likely to have.
    fileprivate func boundary(for format: VolumeFormat, clusterSize: Int) -> Int {
        let eraseBlock = format.entryBits < 32 ? 64 * kibibyte : size > 32 * gibibyte ? 16 * mebibyte : 4 * mebibyte
        var boundary = max(sectorSize, min(clusterSize, mebibyte))
        while boundary < eraseBlock, boundary * 512 <= size { boundary *= 2 }
        return boundary
    }
}

extension VolumeFormat {
    /// Drivers and blkid disagree on the type at 4,084 to 4,086 clusters, and at 65,524 and 65,525. Those are left out.
    var clusterCounts: ClosedRange<Int> {
        switch self {
        case .fat12: 1...4083
        case .fat16: 4087...65_523
        case .fat32: 65_526...FATBootSector.largestFAT32
        case .exfat: 1...ExFATBootRegion.largestClusterCount
        }
    }
}
