import FATSupport
import Glibc

extension PartitionTable {
    /// Writes a table with one partition, in the scheme of `type`. It counts only from its last write, that of sector 0.
    package static func write(
        to device: any BlockDevice, sectorSize unit: Int, partition range: Range<Int>, type: PartitionType,
        identity: Identity
    ) throws(VolumeError) {
        let sectors = range.lowerBound / unit..<range.upperBound / unit
        let first: [UInt8]
        switch type {
        case .mbr(let code):
            first = MasterBootRecord.sector(size: unit, diskID: identity.number(for: "MBR"), entries: [(code, sectors)])
        case .gpt(let guid):
            try GUIDPartitionTable.write(to: device, unit: unit, partition: sectors, type: guid, identity: identity)
            first = MasterBootRecord.protectiveSector(size: unit, sectorCount: device.size / unit)
        }
        try device.overwrite(first, at: 0)
    }

    /// Changes the type of one partition. A cut leaves a valid table, with the old type or the new one.
    package func setType(of partition: Partition, to type: PartitionType, on device: any BlockDevice)
        throws(VolumeError)
    {
        try requireCurrent(partition, on: device)
        switch type {
        case .mbr(let code): try device.overwrite([code], at: partition.typeOffset)
        case .gpt(let guid):
            try GUIDPartitionTable.change(entry: partition.number - 1, on: device, diskSize: nil) {
                $0.put(guid.bytes, at: GUIDPartitionTable.Entry.type)
            }
        }
    }

    /// A BIOS wants at most one partition marked, so the others lose the mark in the same write.
    package func setBootFlag(of partition: Partition, to isSet: Bool, on device: any BlockDevice) throws(VolumeError) {
        guard scheme == .mbr, partition.number <= 4 else {
            throw VolumeError(EINVAL, "only a primary partition of an MBR has a boot flag")
        }
        try requireCurrent(partition, on: device)
        var sector = try device.bytes(in: 0..<512)
        for number in isSet ? 1...4 : partition.number...partition.number {
            sector[MasterBootRecord.entriesOffset + 16 * (number - 1)] = isSet && number == partition.number ? 0x80 : 0
        }
        try device.overwrite(sector, at: 0)
    }

    func requireCurrent(_ partition: Partition, on device: any BlockDevice) throws(VolumeError) {
        // Where its type lies is not compared: it may have been read while another was rewriting the GPT.
        let current = try Self(on: device, sectorSize: sectorSize).map { $0.partitions + $0.hybrids } ?? []
        guard
            current.contains(where: {
                ($0.number, $0.range, $0.type) == (partition.number, partition.range, partition.type)
            })
        else {
            throw VolumeError(EBUSY, "another program has changed the table")
        }
    }
}

extension DeviceFile {
    /// Has those who format different partitions of a disk take turns at its table, which none of their claims covers.
    package func withTableLocked(_ change: () throws(VolumeError) -> Void) throws(VolumeError) {
        let (locks, firstSector) = (RangeLocks(descriptor: descriptor), 0..<512)
        let deadline = Uptime.now + .seconds(30)
        while try !locks.lock(firstSector, exclusively: true) {
            guard Uptime.now < deadline else { throw VolumeError(EBUSY, "another program holds the table") }
            usleep(2000)
        }
        defer { locks.unlock(firstSector) }
        try change()
    }
}

extension BlockDevice {
    /// Replaces any range of bytes, aligned or not, and makes that durable.
    package func overwrite(_ new: [UInt8], at offset: Int) throws(VolumeError) {
        let start = offset.roundedDown(to: sectorSize)
        var sectors = try bytes(in: start..<(offset + new.count).roundedUp(to: sectorSize))
        sectors.put(new, at: offset - start)
        try write(sectors, at: start)
        try flush()
    }
}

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
            guard !isRehearsal, entry.range.count != count * sectorSize else { return }
            // The last sector's address follows the type. Then come the start and the length.
            var bytes = try device.bytes(in: Range(start: entry.typeOffset, count: 12))
            bytes.put(MasterBootRecord.address(of: entry.range.lowerBound / sectorSize + count - 1), at: 1)
            bytes[at: 8, as: UInt32.self] = UInt32(clamping: count)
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
