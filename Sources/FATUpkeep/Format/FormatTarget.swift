import FATDisk
import FATFormat
import FATSupport

/// The part of a device that a format is to overwrite. It never reaches into a neighbour or a partition table.
package struct FormatTarget: Sendable {
    private let partition: Int?
    private let offset: Int?
    /// That of the volume at `offset`. An image may have to grow for it.
    private let size: Int?
    /// That of the disk, if the user has given it.
    private let sectorSize: Int?

    package init(partition: Int?, offset: Int?, size: Int?, sectorSize: Int?) {
        (self.partition, self.offset, self.size, self.sectorSize) = (partition, offset, size, sectorSize)
    }

    /// The device's table. In the wrong sector size it would lead into a neighbour, so that is never guessed.
    package func table(on device: any BlockDevice) throws(VolumeError) -> PartitionTable? {
        guard let own = try PartitionTable(on: device) else { return nil }
        let readings = own.readings(on: device)
        var tables = readings.filter { $0.evidence > 0 }.map(\.table)
        let isShown = !tables.isEmpty
        if !isShown { tables = device is ImageFile ? readings.map(\.table) : [own] }
        if let sectorSize {
            if let table = tables.first(where: { $0.sectorSize == sectorSize }) { return table }
            // A volume may have larger sectors than its disk, as long as the table cannot count in those.
            guard sectorSize > tables[0].sectorSize,
                !isShown || !readings.contains(where: { $0.table.sectorSize == sectorSize })
            else {
                throw VolumeError(
                    kind: .invalidArgument,
                    "its partitions show that the table counts in sectors of \(tables[0].sectorSize) bytes, not \(sectorSize)",
                    remedy: "Leave the sector size out.")
            }
        }
        if let offset, case let named = tables.filter({ $0.partitions.contains { $0.range.lowerBound == offset } }),
            !named.isEmpty
        {
            tables = named
        }
        if tables.count == 1 { return tables[0] }
        if !isShown, isHarmless(own, beside: tables, on: device) { return own }
        let sizes = tables.map { "\($0.sectorSize)" }.joined(separator: " or ")
        throw VolumeError(kind: .invalidArgument, "its partition table may count in sectors of \(sizes) bytes")
            .advising(.giveSectorSize)
    }

    /// Whether the table starts as those for 512-byte sectors do, and no other reading has data where ours would write.
    private func isHarmless(_ own: PartitionTable, beside tables: [PartitionTable], on device: any BlockDevice) -> Bool
    {
        guard let first = own.partitions.map(\.range.lowerBound).min(), first == 63 * 512 || first % mebibyte == 0
        else {
            return false
        }
        let listed = own.partitions.first { $0.number == partition || $0.range.lowerBound == offset }
        // A user who names an offset, or a partition that is not there, does not depend on the table.
        guard let listed else { return true }
        return tables.flatMap(\.partitions).filter { $0.number != listed.number }.allSatisfy {
            let shared = $0.range.clamped(to: listed.range)
            return stride(from: shared.lowerBound, to: shared.upperBound, by: max(shared.count / 64, mebibyte))
                .allSatisfy {
                    (try? device.isBlank($0..<min($0 + mebibyte, shared.upperBound))) == true
                }
        }
    }

    /// What there is of it so far.
    package func location(on device: any BlockDevice) throws(VolumeError) -> VolumeLocation {
        if let offset { return try location(at: offset, on: device) }
        guard let partition else { return VolumeLocation(range: 0..<device.size) }
        let table = try table(on: device)
        guard let table, let found = table.partitions.first(where: { $0.number == partition }) else {
            throw VolumeLocation.missing(partition, among: table?.partitions ?? [])
        }
        return try location(of: found, in: table, on: device)
    }

    private func location(of partition: Partition, in table: PartitionTable, on device: any BlockDevice)
        throws(VolumeError) -> VolumeLocation
    {
        let others = Self.parts(of: table).filter { $0.number != partition.number }
        let obstacle =
            partition.range.upperBound > device.size
            ? "the end of the device" : others.first { $0.range.overlaps(partition.range) }?.name
        if let obstacle {
            throw VolumeError(
                kind: .invalidArgument, "partition \(partition.number) overlaps \(obstacle)",
                remedy: "Mend the table with fdisk, or format the whole disk.")
        }
        return VolumeLocation(range: partition.range, partition: partition.number)
    }

    private func location(at offset: Int, on device: any BlockDevice) throws(VolumeError) -> VolumeLocation {
        let table = try table(on: device)
        if let error = VolumeLocation.mistakenForSectors(offset, among: table?.partitions ?? []) { throw error }
        try device.requireSector(at: offset, limit: size == nil ? nil : 1 << 60)
        var parts = table.map(Self.parts) ?? []
        if offset > 0, let first = try? Layout(probing: device) {
            parts.append((nil, 0..<first.volumeSize, "the \(first.format.title) volume at offset 0"))
        }
        var found = VolumeLocation(range: offset..<max(offset, device.size))
        var end: (offset: Int, name: String)?
        if let table, let partition = table.partitions.first(where: { $0.range.lowerBound == offset }) {
            found = try location(of: partition, in: table, on: device)
            end = (partition.range.upperBound, "the end of partition \(partition.number)")
        } else if let taken = parts.first(where: { $0.range.contains(offset) }) {
            throw VolumeError(
                kind: .invalidArgument, "offset \(offset) lies within \(taken.name)",
                remedy: "Give the start of a partition or of free space, or format the whole disk.")
        } else {
            end = parts.map { ($0.range.lowerBound, $0.name) }.filter { $0.0 > offset }.min { $0.0 < $1.0 }
        }
        if let size, let end, size > end.offset - offset {
            throw VolumeError(
                kind: .invalidArgument, "\(String(byteCount: size)) from offset \(offset) would overlap \(end.name)",
                remedy: "There is room for \(end.offset - offset) bytes.")
        }
        // In flash, firmware may follow a volume, with no table to say so.
        let old = found.partition == nil ? try? Layout(probing: device.slice(found.range)) : nil
        let count = min(size ?? old?.volumeSize ?? .max, (end?.offset ?? .max) - offset, found.range.count)
        found.range = Range(start: offset, count: count.roundedDown(to: device.sectorSize))
        return found
    }

    /// All that a table speaks for.
    private static func parts(of table: PartitionTable) -> [(number: Int?, range: Range<Int>, name: String)] {
        table.ownRanges.map { (nil, $0, "the partition table") }
            + table.partitions.map { ($0.number, $0.range, "partition \($0.number)") }
            + table.hybrids.filter { !table.partitions.map(\.range).contains($0.range) }
            .map { (nil, $0.range, "partition \($0.number) of the hybrid MBR") }
    }
}
