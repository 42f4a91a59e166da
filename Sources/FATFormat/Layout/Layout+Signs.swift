// What gives a volume away when the way to it is lost.
extension Layout {
    /// Whether a FAT starts with these bytes. The media byte FF is left out, since blank flash reads like that.
    package static func startsTable(_ bytes: ArraySlice<UInt8>) -> Bool {
        bytes.count >= 3 && bytes.first != 0xFF && BootVariants.startsTable(bytes)
    }

    /// The sector of its disk at which its own boot sector says that the volume starts. Many say 0.
    package func statedStart(in bootSector: [UInt8]) -> Int {
        format == .exfat
            ? bootSector[int: ExFATBootRegion.partitionStart] : bootSector[int: FATBootSector.hiddenSectors]
    }
}
