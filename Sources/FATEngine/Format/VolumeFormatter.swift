import FATDisk
import FATSupport
import Glibc

/// Makes an empty volume on any device. A request that cannot be met is refused before anything is written.
package struct VolumeFormatter: Sendable {
    /// Where on the device the volume goes.
    package enum Placement: Equatable, Sendable {
        /// All of the device, which starts at the given byte of its disk.
        case bare(start: Int = 0)
        /// The one partition of a new MBR.
        case partitioned
    }

    package var format: VolumeFormat?
    package var clusterSize: Int?
    package var label: String
    package var serial: UInt32
    /// For an image that is meant for a disk with larger sectors than its own.
    package var sectorSize: Int?
    /// When a FAT label was made.
    package var time: Timestamp
    package var zone: Zone

    /// What is nil is chosen to suit the device.
    package init(
        format: VolumeFormat? = nil, clusterSize: Int? = nil, label: String = "",
        serial: UInt32 = .random(in: 1...UInt32.max), sectorSize: Int? = nil, time: Timestamp = .now,
        zone: Zone = .local
    ) {
        (self.format, self.clusterSize, self.label, self.serial) = (format, clusterSize, label, serial)
        (self.sectorSize, self.time, self.zone) = (sectorSize, time, zone)
    }

    package static func isFloppy(size: Int) -> Bool { Geometry.Floppy.bySize[size] != nil }

    /// Erases the device, and returns the new volume's layout as read back from it.
    @discardableResult
    package func write(to device: any BlockDevice, placement: Placement = .bare()) throws(VolumeError) -> Layout {
        guard !device.isReadOnly else { throw VolumeError(EROFS, "the device is write-protected") }
        let geometry = try geometry(size: device.size, deviceSectorSize: device.sectorSize, placement: placement)
        let range = placement == .partitioned ? Range(start: geometry.space.start, count: geometry.space.size) : nil
        let volume = device.slice(range ?? 0..<device.size)
        let blueprint = try blueprint(geometry, replacing: volume)

        if range != nil { try device.eraseSignatures() }
        try blueprint.write(to: volume)
        if let range {
            let unit = geometry.sectorSize
            let table = MasterBootRecord.sector(
                size: unit, diskID: serial.byteSwapped, type: geometry.partitionType,
                sectors: range.lowerBound / unit..<range.upperBound / unit)
            try device.write(table, at: 0)
            try device.flush()
        }
        return try Layout(mainBootSectorOf: volume)
    }

    /// Throws what ``write(to:placement:)`` would say of the request, for a device that need not exist yet.
    package func validate(size: Int, deviceSectorSize: Int, placement: Placement) throws(VolumeError) {
        _ = try labelSlot(for: geometry(size: size, deviceSectorSize: deviceSectorSize, placement: placement).format)
    }

    private func geometry(size: Int, deviceSectorSize: Int, placement: Placement) throws(VolumeError) -> Geometry {
        let sectorSize = sectorSize ?? deviceSectorSize
        guard [512, 1024, 2048, 4096].contains(sectorSize), sectorSize >= deviceSectorSize else {
            throw VolumeError(EINVAL, "a volume on this device cannot have sectors of \(sectorSize) bytes")
        }
        let size = size.roundedDown(to: sectorSize)
        let space: Geometry.Space
        switch placement {
        case .bare(let start):
            space = .init(size: size, sectorSize: sectorSize, start: start % sectorSize == 0 ? start : 0)
        case .partitioned:
            guard size / sectorSize <= 1 << 32 else {
                throw VolumeError(
                    EINVAL, "an MBR cannot describe \(String(byteCount: size))"
                ).advising(.useGPT)
            }
            let start = size > 2 * gibibyte ? 4 * mebibyte : size > 8 * mebibyte ? mebibyte : 32 * kibibyte
            space = .init(size: max(size - start, 0), sectorSize: sectorSize, start: start)
        }
        return try Geometry(choosing: format, clusterSize: clusterSize, in: space)
    }

    private func blueprint(_ geometry: Geometry, replacing old: any BlockDevice) throws(VolumeError) -> Blueprint {
        let label = try labelSlot(for: geometry.format)
        guard geometry.format == .exfat else { return Blueprint(fat: geometry, serial: serial, labelSlot: label) }
        let unit = geometry.sectorSize
        let hasParameters = (try? ExFATBootRegion.layout(on: old, at: 0))?.sectorSize == unit
        let parameters = hasParameters ? try old.bytes(in: Range(start: Blueprint.oemSector * unit, count: unit)) : nil
        return Blueprint(exFAT: geometry, serial: serial, labelSlot: label, oemParameters: parameters)
    }

    private func labelSlot(for format: VolumeFormat) throws(VolumeError) -> [UInt8]? {
        if label.isEmpty { return nil }
        if format == .exfat { return try ExFATRecordFormat(upcase: .standard).labelSlot(label) }
        var slot = try FATRecordFormat(hasWideClusters: format == .fat32, codePage: .standard, style: .mixed)
            .labelSlot(label)
        var timekeeper = Timekeeper(zone: zone, format: format)
        slot[at: 22, as: UInt32.self] = timekeeper.stamp(for: time).packed
        return slot
    }
}

extension Geometry {
    fileprivate var partitionType: UInt8 {
        switch format {
        case .fat12: 0x01
        case .fat16: volumeSize < 32 * mebibyte ? 0x04 : 0x06
        case .fat32: 0x0C
        case .exfat: 0x07
        }
    }
}
