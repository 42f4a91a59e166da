import FATSupport

// The outlines that a volume can switch to with one sector. Its clusters keep their size and their places on the disk.
extension Outline {
    /// The most that is left unused to spare a volume a larger FAT.
    private static let sliver = 256 * kibibyte
    private static let leastFAT32Reserve = 32

    /// The least size that holds so many clusters, and is still of this format.
    package func leastSize(for count: Int) -> Int {
        max(heapOffset + max(count, leastClusterCount) * clusterSize, format == .exfat ? mebibyte : 0)
    }

    /// The most clusters for which the FAT can have entries where it lies.
    package var capacity: Int {
        let room = format == .exfat ? heapOffset - tableOffset : tableSize
        return min(room * 8 / format.entryBits - 2, format.clusterCounts.upperBound)
    }

    /// Only the end moves. `limit` is the most clusters that anything but the FAT has room for.
    package func stretched(to size: Int, limit: Int) -> Self? {
        guard var new = fitted(to: size, counts: leastClusterCount..<max(min(capacity, limit) + 1, leastClusterCount))
        else { return nil }
        new.tableSize = max(tableSize, tableSize(for: new.clusterCount))
        return new
    }

    /// One FAT in the place of two, which leaves all else where it is.
    package var merged: Self? {
        var new = self
        (new.tableSize, new.tableCount, new.missingTable) = (heapOffset - rootSize - tableOffset, 1, .within)
        return format != .exfat && tableCount > 1 && new.fitsFields ? new : nil
    }

    /// The same with the FAT that is missing, if there is room for it.
    package var completed: Self? {
        var new = self
        (new.tableCount, new.missingTable) = (2, nil)
        switch missingTable {
        case .before: new.tableOffset -= tableSize
        case .within: new.tableSize = tableSize / 2
        case nil: return nil
        }
        let least = format == .fat32 ? 2 * sectorSize : sectorSize
        return new.tableOffset >= least && new.tableSize % sectorSize == 0 && new.tableSize >= usedTable.count
            ? new : nil
    }

    /// The heap starts some clusters later, which makes room for a larger FAT where this volume does not look.
    ///
    /// - Parameters:
    ///   - start: Where the volume lies on its disk, for the heap to stay aligned.
    ///   - obstacles: Bytes that must stay as they are.
    ///   - front: For a given number of clusters, how many bytes at the start of the new heap must be clear of those.
    package func shifted(
        to size: Int, as format: VolumeFormat, start: Int, obstacles: [Range<Int>], front: (Int) -> Int
    ) -> Self? {
        var new = self
        (new.format, new.rootSize, new.missingTable) = (format, format.hasFixedRoot ? rootSize : 0, nil)
        let count = min(size / clusterSize, format.clusterCounts.upperBound)
        let alignment = 1 << (start + heapOffset).trailingZeroBitCount
        let largest = min(size / 256, format.hasFixedRoot ? 64 * kibibyte : 16 * mebibyte)
        let unit = max(
            clusterSize, 2 * sectorSize, min(alignment, 1 << (Int.bitWidth - 1 - largest.leadingZeroBitCount)))
        func aligned(_ offset: Int) -> Int { heapOffset + max(offset - heapOffset, 1).roundedUp(to: unit) }

        if format == .exfat {
            new.tableSize = new.tableSize(for: count)
            let first = min(tableOffset, 2 * ExFATBootRegion.sectorCount * sectorSize + 32 * kibibyte)
            new.tableOffset = Self.place(new.tableSize, from: first, around: [usedTable] + obstacles) {
                $0.roundedUp(to: 4 * kibibyte)
            }
            new.heapOffset = Self.place(front(count), from: new.tableOffset + new.tableSize, around: obstacles, aligned)
        } else {
            guard new.placeTables(of: new.tableSize(for: count), after: self, aligned),
                !obstacles.contains(where: { $0.lowerBound < new.heapOffset + front(count) })
            else { return nil }
        }
        let least = format == self.format ? leastClusterCount : format.clusterCounts.lowerBound
        guard new.fitsFields, let fitted = new.fitted(to: size, counts: least..<format.clusterCounts.upperBound + 1)
        else { return nil }
        return fitted.heapEnd >= heapEnd ? fitted : nil
    }

    /// The first FAT belongs where the old volume still looks, so the second serves alone until that is written.
    private mutating func placeTables(of needed: Int, after old: Self, _ aligned: (Int) -> Int) -> Bool {
        let seen = old.format.hasFixedRoot ? old.heapOffset : old.usedTable.upperBound
        let reserved = max(
            tableOffset, format == .fat32 && old.format != .fat32 ? Self.leastFAT32Reserve * sectorSize : 0)
        heapOffset = aligned(reserved + 2 * max(needed, seen - reserved) + rootSize)
        tableSize = ((heapOffset - rootSize - reserved) / 2).roundedDown(to: sectorSize)
        (tableOffset, tableCount, missingTable) = (heapOffset - rootSize - tableSize, 1, .before)
        guard !fitsFields else { return true }
        // Too much lies before it for the count of reserved sectors. Then both follow the old FAT.
        heapOffset = aligned(seen + 2 * needed)
        tableSize = ((heapOffset - seen) / 2).roundedDown(to: sectorSize)
        (tableOffset, tableCount, missingTable) = (heapOffset - 2 * tableSize, 2, nil)
        return old.format == .fat32
    }

    private static func place(_ count: Int, from first: Int, around obstacles: [Range<Int>], _ aligned: (Int) -> Int)
        -> Int
    {
        obstacles.sorted { $0.lowerBound < $1.lowerBound }.reduce(aligned(first)) { start, obstacle in
            obstacle.overlaps(Range(start: start, count: count)) ? aligned(obstacle.upperBound) : start
        }
    }

    /// A volume that has fewer than is usual for its format stays of that format if it loses no more.
    private var leastClusterCount: Int {
        let usual = format.clusterCounts.lowerBound
        return clusterCount >= usual ? usual : format == .fat32 ? 1 : clusterCount
    }

    private var fitsFields: Bool {
        format == .exfat
            ? heapOffset / sectorSize <= UInt32.max
            : tableOffset / sectorSize <= UInt16.max && (format == .fat32 || tableSize / sectorSize <= UInt16.max)
    }

    private func fitted(to size: Int, counts: Range<Int>) -> Self? {
        var new = self
        guard new.fill(size, counts: counts) else { return nil }
        let isAtLimit = new.clusterCount == format.clusterCounts.upperBound || usable(of: size) == new.volumeSize
        return size - new.volumeSize <= min(size / 200, isAtLimit ? .max : Self.sliver) ? new : nil
    }

    private func usable(of size: Int) -> Int { format == .exfat ? size : min(size, Int(UInt32.max) * sectorSize) }

    /// Takes as much of `size` as the most of `counts` allows. False if that is too little.
    ///
    /// Round sizes such as 2 GiB and 2 TiB lie just past a limit. Leaving a little unused is better than refusing.
    mutating func fill(_ size: Int, counts: Range<Int>) -> Bool {
        let room = (usable(of: size) - heapOffset) / clusterSize
        clusterCount = min(room, counts.upperBound - 1)
        volumeSize = room == clusterCount ? usable(of: size) : heapEnd
        return counts.contains(clusterCount) && (format != .exfat || size >= mebibyte)
    }
}
