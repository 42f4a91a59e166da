import FATSupport
import Glibc

extension PartitionTable {
    /// What it takes at the end of the disk.
    package var tailSize: Int { scheme == .gpt ? ownRanges.last?.count ?? 0 : 0 }

    /// How far a partition can reach on a disk of `diskSize` bytes, and whether nothing follows it.
    package func room(for partition: Partition, on device: any BlockDevice, diskSize: Int) throws(VolumeError)
        -> (end: Int, isLast: Bool)
    {
        let (start, end) = (partition.range.lowerBound, partition.range.upperBound)
        var obstacles = (partitions + hybrids).map(\.range).filter { $0 != partition.range }
        var last = min(diskSize, ((1 << 32) - 1) * sectorSize)
        if scheme == .gpt {
            let copy = try GUIDPartitionTable.soundCopy(on: device)
            last = (copy.lastUsable(onDiskOf: diskSize) + 1) * sectorSize
        } else {
            obstacles += ownRanges.filter { $0.lowerBound > start }
            for entry in MasterBootRecord.primaryEntries(in: try device.bytes(in: 0..<512)) ?? [] where entry.isExtended
            {
                let container = entry.partition(numbered: 0, unit: sectorSize).range
                obstacles.append(container.contains(start) ? container.upperBound..<Int.max : container)
            }
        }
        // One that overlaps it, as on a hybrid ISO, leaves it no room at all.
        let next = obstacles.filter { $0.upperBound > start }.map { max($0.lowerBound, end) }.min()
        return (min(next ?? last, last).roundedDown(to: sectorSize), next == nil)
    }

    /// Moves the end of a partition. A GPT's backup goes to the end of `diskSize` bytes, if that is given.
    ///
    /// A cut leaves a valid table with the old end or the new one, and the same call then finishes the rest. In a
    /// rehearsal it only throws what it would.
    package func setEnd(
        of partition: Partition, to end: Int, on device: any BlockDevice, diskSize: Int?, isRehearsal: Bool
    )
        throws(VolumeError)
    {
        try requireCurrent(partition, on: device)
        let count = (end - partition.range.lowerBound) / sectorSize
        func store(_ count: Int, in entry: Partition) throws(VolumeError) {
            var field = [UInt8](zeros: 4)
            field[at: 0, as: UInt32.self] = UInt32(clamping: count)
            guard !isRehearsal, entry.range.count != count * sectorSize else { return }
            // The last sector's address follows the type. Then come the start and the length.
            var bytes = try device.bytes(in: Range(start: entry.typeOffset, count: 12))
            bytes.put(MasterBootRecord.address(of: entry.range.lowerBound / sectorSize + count - 1), at: 1)
            bytes.put(field, at: 8)
            try device.overwrite(bytes, at: entry.typeOffset)
        }
        guard scheme == .gpt else { return try store(count, in: partition) }
        try GUIDPartitionTable.change(
            entry: partition.number - 1, on: device, diskSize: diskSize, isRehearsal: isRehearsal
        ) {
            $0[at: GUIDPartitionTable.Entry.lastSector, as: UInt64.self] = UInt64(end / sectorSize - 1)
        }
        for twin in hybrids where twin.range.lowerBound == partition.range.lowerBound { try store(count, in: twin) }
        guard let diskSize, hybrids.isEmpty else { return }
        for entry in MasterBootRecord.primaryEntries(in: try device.bytes(in: 0..<512)) ?? [] where entry.protectsGPT {
            try store(
                min(diskSize / sectorSize - 1, Int(UInt32.max)), in: entry.partition(numbered: 0, unit: sectorSize))
        }
    }
}
