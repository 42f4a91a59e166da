import FATSupport

/// The four formats.
public enum VolumeFormat: String, CaseIterable, Codable, Sendable {
    /// For floppies and other media of a few mebibytes.
    case fat12
    /// For media of up to 2 GiB.
    case fat16
    /// For media of up to 2 TiB, with files below 4 GiB.
    case fat32
    /// For media and files of any size.
    case exfat

    /// The name as people write it, such as "exFAT".
    public var displayName: String { self == .exfat ? "exFAT" : rawValue.uppercased() }
    package var title: String { displayName }
    package var titleWithArticle: String { (self == .exfat ? "an " : "a ") + title }
    package var largestFile: Int { self == .exfat ? .max : Int(UInt32.max) }
    package var largestFolder: Int { self == .exfat ? 256 * mebibyte : 2 * mebibyte }
    var entryBits: Int { self == .fat12 ? 12 : self == .fat16 ? 16 : 32 }
}

/// Where everything lies on a volume, in bytes. A boot sector's numbers are checked once, on the way in here.
///
///     | boot sectors | FAT | FAT copy | root (FAT12, FAT16) | cluster 2 | cluster 3 | ...
package struct Layout: Sendable {
    enum Root {
        case region(Range<Int>)
        case chain(Cluster)
    }

    /// What a device is trusted to write whole, whatever the volume calls a sector.
    package static let atomicSize = 512
    package static let sectorSizes = [512, 1024, 2048, 4096]

    package let format: VolumeFormat
    package let sectorSize: Int
    package let clusterSize: Int
    package let clusterCount: Int
    package let volumeSize: Int
    package let serial: UInt32?
    /// The boot sectors, and whatever else lies before the first FAT.
    let reservedSize: Int
    package let heapOffset: Int
    /// Every copy of the FAT that is kept up to date. The first is the one to read.
    package let tableOffsets: [Int]
    package let tableSize: Int
    let root: Root

    /// FAT: where the extended BPB starts. Old boot sectors have code there instead.
    var extendedBPBOffset: Int?
    /// FAT32: the FSInfo sector.
    var infoOffset: Int?
    /// FAT32 and exFAT: the backup boot sector.
    var backupOffset: Int?
    /// exFAT: on a TexFAT volume, which of the two FATs and bitmaps is in use.
    var transactionalIndex: Int?
    /// The main boot sector is bad, so this layout came from the backup, or in its stead from the volume.
    package var isFromBackup = false
    /// No boot record on the device states it: it was worked out from what the volume holds.
    package var isWorkedOut = false

    /// The serial number as other systems show it.
    package var serialText: String? {
        serial.map { "\(String(hex: $0 >> 16, digits: 4))-\(String(hex: $0 & 0xFFFF, digits: 4))" }
    }

    package var heapSize: Int { clusterCount * clusterSize }
    package var heap: Range<Int> { Range(start: heapOffset, count: heapSize) }
    package var tables: [Range<Int>] { tableOffsets.map { Range(start: $0, count: tableSize) } }
    package var rootCluster: Cluster? { if case .chain(let first) = root { first } else { nil } }
    package var rootRegion: Range<Int>? { if case .region(let range) = root { range } else { nil } }
    package var isTransactional: Bool { transactionalIndex != nil }
    /// The size of the bitmap that says which clusters are in use. Nil where the FAT itself says that.
    package var bitmapSize: Int? { format == .exfat ? clusterCount.units(of: 8) : nil }
    /// Whether a file in one piece needs no chain.
    package var allowsUnchainedRuns: Bool { format == .exfat }
    /// Whether a record can say that the end of its file reads as zeros.
    package var hasValidSizes: Bool { format == .exfat }
    package var hasShortNames: Bool { format != .exfat }
    /// Whether Linux shows the entries that follow a folder's end mark.
    package var isReadPastEndMarks: Bool { format != .exfat }
    package var largestFile: Int { format.largestFile }
    package var largestFolder: Int { format.largestFolder }

    package func cluster(numbered number: UInt32) -> Cluster? {
        number >= 2 && Int(number) - 2 < clusterCount ? Cluster(index: Int(number) - 2) : nil
    }

    /// The clusters that hold any byte of `range`, which may reach outside the heap.
    package func clusters(touching range: Range<Int>) -> Run {
        let part = range.clamped(to: heap)
        let first = (part.lowerBound - heapOffset) / clusterSize
        return Run(indexes: first..<(part.isEmpty ? first : clusters(holding: part.upperBound - heapOffset)))
    }

    package func cluster(holding offset: Int) -> Cluster? { clusters(touching: offset..<offset + 1).first }

    package func offset(of cluster: Cluster) -> Int { heapOffset + cluster.index * clusterSize }
    package func range(of run: Run) -> Range<Int> { offset(of: run.lowerBound)..<offset(of: run.upperBound) }
    package func clusters(holding byteCount: Int) -> Int { byteCount.units(of: clusterSize) }
}
