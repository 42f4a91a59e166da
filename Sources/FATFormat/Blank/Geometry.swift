import FATSupport

/// A new volume: its ``Outline``, whose numbers it shows as its own, and the room that it is in.
@dynamicMemberLookup
package struct Geometry {
    /// The room that a volume is to fill.
    package struct Space {
        package internal(set) var size: Int
        package let sectorSize: Int
        /// Where it starts on its disk. Flash is erased in blocks that are counted from there.
        package internal(set) var start: Int
        private(set) var card: Card?

        var floppy: Floppy? { start == 0 ? Geometry.floppy(size: size, sectorSize: sectorSize) : nil }

        package init(size: Int, sectorSize: Int, start: Int) {
            (self.size, self.sectorSize, self.start) = (size, sectorSize, start)
        }

        /// What an SD card of this capacity has past its MBR. The volume may start a little further on.
        package init(cardOf capacity: Int, sectorSize: Int) {
            let card = Card(capacity: capacity)
            self.init(size: max(capacity - card.boundaryUnit, 0), sectorSize: sectorSize, start: card.boundaryUnit)
            self.card = card
        }
    }

    enum Misfit: Error {
        case tooSmall, tooLarge
    }

    /// Firmware knows a floppy by these numbers.
    typealias Floppy = (
        kibibytes: Int, sectorSize: Int, media: UInt8, headCount: Int, sectorsPerTrack: Int, rootSlots: Int,
        clusterSize: Int, tableSectors: Int
    )

    private static let floppies: [Floppy] = [
        (160, 512, 0xFE, 1, 8, 64, 512, 1), (180, 512, 0xFC, 1, 9, 64, 512, 2),
        (320, 512, 0xFF, 2, 8, 112, 1024, 1), (360, 512, 0xFD, 2, 9, 112, 1024, 2),
        (640, 512, 0xFB, 2, 8, 112, 1024, 2), (720, 512, 0xF9, 2, 9, 112, 1024, 3),
        (1200, 512, 0xF9, 2, 15, 224, 512, 7), (1232, 1024, 0xFE, 2, 8, 192, 1024, 2),
        (1440, 512, 0xF0, 2, 18, 224, 512, 9), (1680, 512, 0xF0, 2, 21, 224, 512, 10),
        (2880, 512, 0xF0, 2, 36, 240, 1024, 9),
    ]

    static func floppy(size: Int, sectorSize: Int) -> Floppy? {
        floppies.first { $0.kibibytes * kibibyte == size && $0.sectorSize == sectorSize }
    }

    package let space: Space
    let outline: Outline
    /// The clusters in use from the start: exFAT's bitmap and up-case table, and then the root folder if it is a chain.
    let systemRuns: [Run]

    package subscript<Value>(dynamicMember path: KeyPath<Outline, Value>) -> Value { outline[keyPath: path] }

    package var format: VolumeFormat { outline.format }
    package var clusterSize: Int { outline.clusterSize }
    var floppy: Floppy? { format == .fat12 ? space.floppy : nil }
    package var media: UInt8 { floppy?.media ?? 0xF8 }
    package var usedClusterCount: Int { systemRuns.last?.upperBound.index ?? 0 }
    var rootOffset: Int { systemRuns.last.map { offset(of: $0.lowerBound) } ?? outline.heapOffset - outline.rootSize }

    package static let usualRootEntries = 512

    package static func isFloppy(size: Int, sectorSize: Int) -> Bool {
        floppy(size: size, sectorSize: sectorSize) != nil
    }

    package func offset(of cluster: Cluster) -> Int { outline.heapOffset + cluster.index * clusterSize }

    init(_ format: VolumeFormat, clusterSize: Int, rootEntries: Int?, in offered: Space) throws(Misfit) {
        var space = offered
        var outline = Outline(format, clusterSize: clusterSize, rootEntries: rootEntries, in: &space)
        guard outline.fill(space.size, counts: Range(format.clusterCounts)) else { throw .tooSmall }
        guard space.size - outline.volumeSize <= space.size / 200 else { throw .tooLarge }

        let exFATSizes = [outline.clusterCount.units(of: 8), UpcaseTable.standardBytes.count, clusterSize]
        let sizes = format == .exfat ? exFATSizes : format == .fat32 ? [clusterSize] : []
        systemRuns = sizes.reduce(into: []) { runs, size in
            runs.append(Run(start: runs.last?.upperBound ?? Cluster(index: 0), count: size.units(of: clusterSize)))
        }
        outline.rootCluster = systemRuns.last?.lowerBound
        (self.space, self.outline) = (space, outline)
        guard usedClusterCount < outline.clusterCount else { throw .tooSmall }
    }
}

extension VolumeFormat {
    package var hasFixedRoot: Bool { entryBits < 32 }

    /// Drivers and blkid disagree on the type at 4,084 to 4,086 clusters, and at 65,524 and 65,525. Those are left out.
    /// FatFs refuses exFAT with fewer than 256.
    package var clusterCounts: ClosedRange<Int> {
        switch self {
        case .fat12: 1...4083
        case .fat16: 4087...65_523
        case .fat32: 65_526...FATBootSector.largestFAT32
        case .exfat: 256...ExFATBootRegion.largestClusterCount
        }
    }
}
