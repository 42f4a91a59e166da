import FATDisk
import FATFormat
import FATSupport

/// How far into a device other software looks for its signature. LUKS keeps a spare header at 4 MiB.
private let signatureReach = 4 * mebibyte + 64 * kibibyte

extension BlockDevice {
    /// Follows ``eraseSignatures()``, so that at every moment the device holds the old volume, none, or the whole new one.
    ///
    /// `fill` runs once the structures are there, and before anything makes them a volume.
    func write(_ blueprint: Blueprint, fill: () throws(VolumeError) -> Void) throws(VolumeError) {
        try writeZeros(min(signatureReach, blueprint.usedSize)..<blueprint.usedSize)
        // A FAT is known by its first byte, and a repair would give a half-filled volume a boot sector for that.
        let tables = try blueprint.layout().tableOffsets
        try write(blueprint.structures.map { ($0, tables.contains($0) ? [0] + $1.dropFirst() : $1) }, in: blueprint)
        try fill()
        try flush()
        for offset in tables {
            let rest = try bytes(in: offset + 1..<offset + blueprint.geometry.sectorSize)
            try write([blueprint.geometry.media] + rest, at: offset)
        }
        for pieces in [blueprint.bootSectors.dropLast(), blueprint.bootSectors.suffix(1)] {
            try write(Array(pieces), in: blueprint)
            try flush()
        }
    }

    private func write(_ pieces: [Blueprint.Piece], in blueprint: Blueprint) throws(VolumeError) {
        for (offset, bytes) in pieces {
            let padding = bytes.count.roundedUp(to: blueprint.geometry.sectorSize) - bytes.count
            try write(bytes + [UInt8](zeros: padding), at: offset)
        }
    }

    /// Comes before all else. Otherwise a cut could leave an old volume that still opens, with part of its FAT gone.
    func eraseBootSectors() throws(VolumeError) {
        let partitions =
            (try? PartitionTable(probing: self))?.partitions ?? (try? LostTable(on: self))?.partitions ?? []
        var offsets: Set = [0]
        for start in [0] + partitions.map(\.range.lowerBound) where start % sectorSize == 0 {
            guard let layout = Layout(statedOn: slice(start..<Int.max)) else { continue }
            offsets.formUnion([start, start + (layout.backupPlace?.lowerBound ?? 0).roundedDown(to: sectorSize)])
        }
        for offset in offsets.sorted() where offset < size { try writeZeros(Range(start: offset, count: sectorSize)) }
        try flush()
    }

    /// Makes whatever was on the device unrecognisable. GPT, RAID and ZFS leave their marks at the end too.
    func eraseSignatures() throws(VolumeError) {
        let head = min(signatureReach, size)
        try writeZeros(0..<head)
        try writeZeros(max(size - mebibyte, head)..<size)
        try flush()
    }
}
