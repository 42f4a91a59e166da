import FATSupport

/// Every byte of an empty volume that is not zero.
package struct Blueprint {
    package typealias Piece = (offset: Int, bytes: [UInt8])

    package let geometry: Geometry
    /// What the boot sectors point to.
    package let structures: [Piece]
    /// In the order of writing. The last is sector 0.
    package let bootSectors: [Piece]

    /// Past this byte, nothing is in use.
    package var usedSize: Int { geometry.offset(of: Cluster(index: geometry.usedClusterCount)) }
}

extension Blueprint {
    /// `oldBootRecord` is that of the volume which this one replaces.
    package init(_ geometry: Geometry, serial: UInt32, labelSlot slot: [UInt8]?, oldBootRecord: [UInt8]?) {
        if geometry.format == .exfat {
            self.init(exFAT: geometry, serial: serial, labelSlot: slot, oldRegion: oldBootRecord)
        } else {
            self.init(fat: geometry, serial: serial, labelSlot: slot)
        }
    }
}

extension VolumeFormat {
    /// Nil if the label is empty.
    package func labelSlot(_ label: String, made: Stamp) throws(VolumeError) -> [UInt8]? {
        label.isEmpty ? nil : try recordFormat().labelSlot(label, made: made)
    }
}
