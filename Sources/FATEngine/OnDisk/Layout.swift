import FATDisk
import FATSupport
import Glibc

/// The four formats.
public enum VolumeFormat: String, CaseIterable, Codable, Sendable {
    case fat12, fat16, fat32, exfat

    /// The name as people write it, such as "exFAT".
    package var title: String { self == .exfat ? "exFAT" : rawValue.uppercased() }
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
    static let atomicSize = 512

    package let format: VolumeFormat
    package let sectorSize: Int
    package let clusterSize: Int
    package let clusterCount: Int
    package let volumeSize: Int
    package let serial: UInt32?
    /// The boot sectors, and whatever else lies before the first FAT.
    let reservedSize: Int
    let heapOffset: Int
    /// Every copy of the FAT that is kept up to date. The first is the one to read.
    let tableOffsets: [Int]
    let tableSize: Int
    let root: Root

    /// FAT: where the extended BPB starts. Old boot sectors have code there instead.
    var extendedBPBOffset: Int?
    /// FAT32: the FSInfo sector.
    var infoOffset: Int?
    /// FAT32 and exFAT: the backup boot sector.
    var backupOffset: Int?
    /// exFAT: on a TexFAT volume, which of the two FATs and bitmaps is in use.
    var transactionalIndex: Int?
    /// The main boot sector is bad, so this layout came from the backup.
    var isFromBackup = false

    /// The serial number as other systems show it.
    package var serialText: String? {
        serial.map { "\(String(hex: $0 >> 16, digits: 4))-\(String(hex: $0 & 0xFFFF, digits: 4))" }
    }

    package var heapSize: Int { clusterCount * clusterSize }
    var tables: [Range<Int>] { tableOffsets.map { Range(start: $0, count: tableSize) } }
    var largestFile: Int { format == .exfat ? .max : Int(UInt32.max) }
    var largestFolder: Int { format == .exfat ? 256 * mebibyte : 2 * mebibyte }

    func cluster(numbered number: UInt32) -> Cluster? {
        number >= 2 && Int(number) - 2 < clusterCount ? Cluster(index: Int(number) - 2) : nil
    }

    func offset(of cluster: Cluster) -> Int { heapOffset + cluster.index * clusterSize }
    func range(of run: Run) -> Range<Int> { offset(of: run.lowerBound)..<offset(of: run.upperBound) }
    func clusters(holding byteCount: Int) -> Int { byteCount.units(of: clusterSize) }
}

extension Layout {
    /// Reads the boot sector, or its backup if the main one is bad.
    ///
    /// Throws `EMEDIUMTYPE` if nothing there looks like FAT or exFAT.
    package init(probing device: any BlockDevice) throws(VolumeError) {
        do {
            self = try Self(mainBootSectorOf: device)
        } catch {
            guard let backup = Self(backupOn: device) else { throw error }
            self = backup
        }
    }

    package init(mainBootSectorOf device: any BlockDevice) throws(VolumeError) {
        guard device.size >= Self.atomicSize else { throw Self.notFAT }
        let sector = try device.bytes(in: 0..<Self.atomicSize)
        if ExFATBootRegion.isAnnounced(by: sector) {
            self = try ExFATBootRegion.layout(on: device, at: 0)
        } else if let floppy = try FATBootSector.earlyFloppyLayout(sector, on: device) {
            self = floppy
        } else {
            self = try FATBootSector.layout(sector)
        }
    }

    /// The backup's place is counted in sectors, whose size only the backup itself can tell.
    init?(backupOn device: any BlockDevice) {
        for sectorSize in [512, 1024, 2048, 4096] {
            let exFAT = try? ExFATBootRegion.layout(on: device, at: ExFATBootRegion.sectorCount * sectorSize)
            let fat32 = try? FATBootSector.layout(device.bytes(in: Range(start: 6 * sectorSize, count: 512)))
            if let found = exFAT ?? fat32, found.sectorSize == sectorSize,
                found.backupOffset == (exFAT == nil ? 6 : ExFATBootRegion.sectorCount) * sectorSize
            {
                self = found
                isFromBackup = true
                return
            }
        }
        return nil
    }

    static let notFAT = VolumeError(
        EMEDIUMTYPE, "there is no FAT or exFAT volume"
    ).advising(.makeVolume)
}
