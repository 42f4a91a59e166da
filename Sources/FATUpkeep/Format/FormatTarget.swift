import FATDisk
import FATFormat
import FATSupport

/// The part of a device that a format is to overwrite. It never reaches into a neighbour or a partition table.
package struct FormatTarget: Sendable {
    private let partition: Int?
    private let offset: Int?
    /// That of the volume at `offset`. An image may have to grow for it.
    private let size: Int?

    package init(partition: Int?, offset: Int?, size: Int?) {
        (self.partition, self.offset, self.size) = (partition, offset, size)
    }

    /// What there is of it so far.
    package func location(on device: any BlockDevice) throws(VolumeError) -> VolumeLocation {
        if let offset { return try location(at: offset, on: device) }
        guard let partition else { return VolumeLocation(range: 0..<device.size) }
        let table = try PartitionTable(on: device)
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
        let table = try PartitionTable(on: device)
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
    }
}
