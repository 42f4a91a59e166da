import FATDisk
import FATFormat
import FATSupport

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

    package static func isFloppy(size: Int) -> Bool { Geometry.isFloppy(size: size) }

    /// Erases the device, and returns the new volume's layout as read back from it.
    @discardableResult
    package func write(to device: any BlockDevice, placement: Placement = .bare()) throws(VolumeError) -> Layout {
        guard !device.isReadOnly else { throw VolumeError(kind: .readOnly, "the device is write-protected") }
        let geometry = try geometry(size: device.size, deviceSectorSize: device.sectorSize, placement: placement)
        let range = placement == .partitioned ? Range(start: geometry.space.start, count: geometry.space.size) : nil
        let volume = device.slice(range ?? 0..<device.size)
        let blueprint = try blueprint(geometry, replacing: try? volume.bootRecord())

        if range != nil { try device.eraseSignatures() }
        try volume.write(blueprint)
        if let range {
            let unit = geometry.sectorSize
            let table = MasterBootRecord.sector(
                size: unit, diskID: serial.byteSwapped, type: geometry.partitionType,
                sectors: range.lowerBound / unit..<range.upperBound / unit)
            try device.write(table, at: 0)
            try device.flush()
        }
        return try Layout(bootRecord: volume.bootRecord(), deviceSize: volume.size)
    }

    /// Throws what ``write(to:placement:)`` would say of the request, for a device that need not exist yet.
    package func validate(size: Int, deviceSectorSize: Int, placement: Placement) throws(VolumeError) {
        _ = try geometry(size: size, deviceSectorSize: deviceSectorSize, placement: placement).format.labelSlot(
            label, made: .unset)
    }

    private func geometry(size: Int, deviceSectorSize: Int, placement: Placement) throws(VolumeError) -> Geometry {
        let sectorSize = sectorSize ?? deviceSectorSize
        guard Layout.sectorSizes.contains(sectorSize), sectorSize >= deviceSectorSize else {
            throw VolumeError(
                kind: .invalidArgument, "a volume on this device cannot have sectors of \(sectorSize) bytes")
        }
        let size = size.roundedDown(to: sectorSize)
        let space: Geometry.Space
        switch placement {
        case .bare(let start):
            space = .init(size: size, sectorSize: sectorSize, start: start % sectorSize == 0 ? start : 0)
        case .partitioned:
            guard size / sectorSize <= 1 << 32 else {
                throw VolumeError(
                    kind: .invalidArgument, "an MBR cannot describe \(String(byteCount: size))"
                ).advising(.useGPT)
            }
            let start = size > 2 * gibibyte ? 4 * mebibyte : size > 8 * mebibyte ? mebibyte : 32 * kibibyte
            space = .init(size: max(size - start, 0), sectorSize: sectorSize, start: start)
        }
        return try Geometry(choosing: format, clusterSize: clusterSize, in: space)
    }

    private func blueprint(_ geometry: Geometry, replacing old: [UInt8]?) throws(VolumeError) -> Blueprint {
        var timekeeper = Timekeeper(zone: zone, format: geometry.format)
        let slot = try geometry.format.labelSlot(label, made: timekeeper.stamp(for: time))
        return Blueprint(geometry, serial: serial, labelSlot: slot, oldBootRecord: old)
    }
}

/// How far into a device other software looks for its signature. LUKS keeps a spare header at 4 MiB.
private let signatureReach = 4 * mebibyte + 64 * kibibyte

extension BlockDevice {
    /// At every moment the device holds the old volume, none, or the whole new one.
    fileprivate func write(_ blueprint: Blueprint) throws(VolumeError) {
        try eraseSignatures()
        try writeZeros(min(signatureReach, blueprint.usedSize)..<blueprint.usedSize)
        for pieces in [blueprint.structures, blueprint.bootSectors.dropLast(), blueprint.bootSectors.suffix(1)] {
            for (offset, bytes) in pieces {
                let padding = bytes.count.roundedUp(to: blueprint.geometry.sectorSize) - bytes.count
                try write(bytes + [UInt8](zeros: padding), at: offset)
            }
            try flush()
        }
    }

    /// Makes whatever was on the device unrecognisable. GPT, RAID and ZFS leave their marks at the end too.
    fileprivate func eraseSignatures() throws(VolumeError) {
        let head = min(signatureReach, size)
        try writeZeros(0..<head)
        try writeZeros(max(size - mebibyte, head)..<size)
        try flush()
    }
}
