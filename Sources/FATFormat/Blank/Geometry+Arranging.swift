import FATSupport

extension Geometry {
    /// Where the parts before the heap lie, so that the heap is aligned on the disk.
    struct Arrangement {
        /// The space that was offered, less what the volume's start has been moved by.
        private(set) var space: Space
        private(set) var tableOffset: Int
        private(set) var tableSize: Int
        private(set) var rootSize = 0
        private(set) var heapOffset = 0
        private let boundary: Int

        init(_ format: VolumeFormat, clusterSize: Int, rootEntries: Int?, in space: Space) {
            let (sectorSize, floppy) = (space.sectorSize, format == .fat12 ? space.floppy : nil)
            let entryCount = min(space.size / clusterSize, format.clusterCounts.upperBound) + 2
            self.space = space
            boundary = floppy == nil ? space.boundary(for: format, clusterSize: clusterSize) : sectorSize
            tableSize = (entryCount * format.entryBits).units(of: 8).roundedUp(to: sectorSize)
            tableOffset = sectorSize
            switch format {
            case .exfat:
                // The gap after the boot regions is for the note.
                let least = 2 * ExFATBootRegion.sectorCount * sectorSize + 4 * kibibyte
                tableOffset = max(least, space.card == nil ? min(boundary / 2, mebibyte) : boundary / 2)
                heapOffset = aligned(tableOffset + tableSize)
            case .fat32:
                // Nothing may lie between the FATs and the heap.
                heapOffset = aligned(32 * sectorSize + 2 * tableSize)
                tableOffset = heapOffset - 2 * tableSize
            case .fat12, .fat16:
                let slots =
                    rootEntries ?? floppy?.rootSlots ?? (space.size < mebibyte ? 128 : Geometry.usualRootEntries)
                rootSize = (slots * slotSize).roundedUp(to: sectorSize)
                // The note goes past the FAT's last entry once the root is full.
                if floppy == nil { tableSize += max(space.size < mebibyte ? 0 : Layout.tableSpareSize, sectorSize) }
                if let floppy, slots >= floppy.rootSlots, clusterSize == floppy.clusterSize {
                    tableSize = floppy.tableSectors * sectorSize
                }
                // A boot ROM wants a volume to fill its partition, so the FATs take a sliver that no cluster can.
                let sliver =
                    space.size - tableOffset - 2 * tableSize - rootSize - format.clusterCounts.upperBound * clusterSize
                if space.start > 0, sliver >= clusterSize, sliver <= space.size / 200 {
                    tableSize += (sliver / 2).roundedUp(to: sectorSize)
                }
                alignAfterOneReservedSector(mayGrowRoot: rootEntries == nil)
            }
        }

        /// Old systems take it for granted that the FAT starts in sector 1, so the padding must go elsewhere.
        private mutating func alignAfterOneReservedSector(mayGrowRoot: Bool) {
            let end = tableOffset + 2 * tableSize + rootSize
            let padding = aligned(end) - end
            let oddSector = padding % (2 * space.sectorSize)
            if space.card != nil {
                (space.start, space.size) = (space.start + padding, space.size - padding)
            } else if oddSector == 0 || mayGrowRoot {
                tableSize += (padding - oddSector) / 2
                rootSize += oddSector
            }
            heapOffset = tableOffset + 2 * tableSize + rootSize
        }

        private func aligned(_ offset: Int) -> Int { (space.start + offset).roundedUp(to: boundary) - space.start }
    }
}

extension Geometry.Space {
    /// What the heap is aligned to: the erase block that a card of this size is likely to have.
    fileprivate func boundary(for format: VolumeFormat, clusterSize: Int) -> Int {
        // FAT32's padding goes into its reserved sectors, whose count has only 16 bits.
        if let card { return min(card.boundaryUnit, format == .exfat ? .max : 16 * mebibyte) }
        let eraseBlock = format.hasFixedRoot ? 64 * kibibyte : size > 32 * gibibyte ? 16 * mebibyte : 4 * mebibyte
        var boundary = max(sectorSize, min(clusterSize, mebibyte))
        while boundary < eraseBlock, boundary * 512 <= size { boundary *= 2 }
        return boundary
    }
}
