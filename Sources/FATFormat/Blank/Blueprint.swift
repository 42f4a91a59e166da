import FATSupport

/// Every byte of an empty volume that is not zero.
package struct Blueprint {
    package typealias Piece = (offset: Int, bytes: [UInt8])

    package let geometry: Geometry
    /// What the boot sectors point to.
    package internal(set) var structures: [Piece] = []
    /// In the order of writing. The first is a whole boot record, and the last is sector 0.
    package internal(set) var bootSectors: [Piece] = []

    /// Past this byte, nothing is in use.
    package var usedSize: Int { geometry.offset(of: Cluster(index: geometry.usedClusterCount)) }

    /// - Parameters:
    ///   - usedCount: So many clusters are marked as in use. Those beyond the volume's own are the caller's to fill.
    ///   - oldBootRecord: That of the volume which this one replaces.
    package init(
        _ geometry: Geometry, serial: UInt32, labelSlot slot: [UInt8]?, usedCount: Int, oldBootRecord: [UInt8]?
    ) {
        self.geometry = geometry
        structures = (0..<geometry.tableCount).map { (geometry.tableOffset + $0 * geometry.tableSize, tableStart) }
        if geometry.format == .exfat {
            addExFAT(serial: serial, labelSlot: slot, usedCount: usedCount, oldRegion: oldBootRecord)
        } else {
            addFAT(serial: serial, labelSlot: slot, usedCount: usedCount)
        }
    }

    /// The media byte, an entry with the clean flags set, and the chains of the volume's own clusters.
    private var tableStart: [UInt8] {
        var table = [UInt8](repeating: 0xFF, count: (geometry.usedClusterCount + 2) * geometry.format.entryBits / 8)
        table[0] = geometry.media
        // FAT32's entries have 28 bits.
        for top in stride(from: 3, to: table.count, by: 4) where geometry.format == .fat32 { table[top] = 0x0F }
        for cluster in geometry.systemRuns.flatMap({ $0.dropLast() }) {
            table[at: 4 * Int(cluster.number), as: UInt32.self] = cluster.number + 1
        }
        return table
    }

    /// How many slots of its root an empty volume uses.
    package static func rootSlotCount(of format: VolumeFormat, hasLabel: Bool) -> Int {
        format == .exfat ? 3 : hasLabel ? 1 : 0
    }

    /// What the boot sectors will say.
    package func layout() throws(VolumeError) -> Layout {
        try Layout(bootRecord: bootSectors[0].bytes, deviceSize: geometry.volumeSize)
    }
}

extension VolumeFormat {
    /// Nil if the label is empty.
    package func labelSlot(_ label: String, codePage: CodePage, made: Stamp) throws(VolumeError) -> [UInt8]? {
        label.isEmpty ? nil : try recordFormat(codePage: codePage).labelSlot(label, made: made)
    }
}
