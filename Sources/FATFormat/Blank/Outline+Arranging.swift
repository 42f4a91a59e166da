import FATSupport

extension Outline {
    /// Lays out the parts before the heap, so that the heap is aligned on the disk. That may move the start of `space`.
    init(_ format: VolumeFormat, clusterSize: Int, rootEntries: Int?, in space: inout Geometry.Space) {
        let (start, floppy) = (space.start, format == .fat12 ? space.floppy : nil)
        let boundary = floppy == nil ? space.boundary(for: format, clusterSize: clusterSize) : space.sectorSize
        func aligned(_ offset: Int) -> Int { (start + offset).roundedUp(to: boundary) - start }
        self.init(
            format: format, sectorSize: space.sectorSize, clusterSize: clusterSize, tableCount: format == .exfat ? 1 : 2
        )
        tableSize = tableSize(for: min(space.size / clusterSize, format.clusterCounts.upperBound))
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
            // Old systems take it for granted that the FAT starts in sector 1, so the padding must go elsewhere.
            let end = tableOffset + 2 * tableSize + rootSize
            let padding = aligned(end) - end
            let oddSector = padding % (2 * sectorSize)
            if space.card != nil {
                (space.start, space.size) = (start + padding, space.size - padding)
            } else if oddSector == 0 || rootEntries == nil {
                tableSize += (padding - oddSector) / 2
                rootSize += oddSector
            }
            heapOffset = tableOffset + 2 * tableSize + rootSize
        }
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
