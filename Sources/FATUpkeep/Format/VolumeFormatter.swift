import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// Makes a volume on any device, empty or filled. A request that cannot be met is refused before anything is written.
package struct VolumeFormatter {
    package var format: VolumeFormat?
    package var clusterSize: Int?
    package var label: String
    package var serial: UInt32?
    /// For an image that is meant for a disk with larger sectors than its own.
    package var sectorSize: Int?
    package var rootEntries: Int?
    /// It is to be an EFI system partition.
    package var isForEFI = false
    /// Stands in for the clock and the zone, and has all that would be random derived from the request.
    package var fixedTime: Timestamp?
    package var filling: Filling?
    /// Where the device starts, if that is in a file.
    package var image: ImagePlace?
    package var codePage = CodePage.standard
    /// Zeroes all of the device, and so keeps nothing of an old volume. That is quick only on an image.
    package var wipesDevice = false

    /// What is nil is chosen to suit the device.
    package init(
        format: VolumeFormat? = nil, clusterSize: Int? = nil, label: String = "", serial: UInt32? = nil,
        sectorSize: Int? = nil, fixedTime: Timestamp? = nil
    ) {
        (self.format, self.clusterSize, self.label, self.serial) = (format, clusterSize, label, serial)
        (self.sectorSize, self.fixedTime) = (sectorSize, fixedTime)
    }

    /// Erases the device, and returns the new volume's layout as read back from it.
    @discardableResult
    package func write(to device: any BlockDevice, placement: Placement = .bare()) throws(VolumeError) -> Layout {
        guard !device.isReadOnly else { throw VolumeError(kind: .readOnly, "the device is write-protected") }
        let geometry = try validate(size: device.size, deviceSectorSize: device.sectorSize, placement: placement)
        // A boot ROM takes an MBR's partition only if it is just as long as its volume.
        let size = placement.scheme == .mbr ? geometry.volumeSize : geometry.space.size
        let range = placement.scheme == nil ? 0..<device.size : Range(start: geometry.space.start, count: size)
        let (volume, identity) = (device.slice(range), identity(of: geometry))
        let blueprint = Blueprint(
            geometry, serial: serial ?? identity.number(for: "serial"), labelSlot: try labelSlot(for: geometry.format),
            usedCount: filling.map { $0.packing(in: geometry).usedCount } ?? geometry.usedClusterCount,
            oldBootRecord: wipesDevice && fixedTime != nil ? nil : try? volume.bootRecord())

        try device.eraseBootSectors()
        if placement.scheme != nil { try device.eraseSignatures() }
        try volume.eraseSignatures()
        if wipesDevice { try device.writeZeros(0..<device.size) }
        try volume.write(blueprint) { () throws(VolumeError) in
            guard let filling else { return }
            let structures = Structures(
                device: volume, layout: try blueprint.layout(), cacheSize: 0, codePage: codePage)
            try Packer(
                filling, in: geometry, through: structures, image: image?.advanced(by: range.lowerBound),
                fixedTime: fixedTime
            ).run()
        }
        let layout = try Layout(bootRecord: volume.bootRecord(), deviceSize: volume.size)
        if let scheme = placement.scheme {
            try PartitionTable.write(
                to: device, sectorSize: geometry.sectorSize, partition: range,
                type: PartitionType(for: layout, at: range, in: scheme, isForEFI: isForEFI), identity: identity)
        }
        return layout
    }

    /// Throws what ``write(to:placement:)`` would say of the request, for a device that need not exist yet.
    @discardableResult
    package func validate(size: Int, deviceSectorSize: Int, placement: Placement) throws(VolumeError) -> Geometry {
        let made: Geometry
        do { made = try geometry(size: size, deviceSectorSize: deviceSectorSize, placement: placement) } catch {
            let enough = smallestSize(from: size, deviceSectorSize: deviceSectorSize) { _ in placement }
            guard let enough else { throw error }
            let (unit, name) = enough > mebibyte ? (mebibyte, "MiB") : (kibibyte, "KiB")
            let round =
                smallestSize(from: enough, unit: unit, deviceSectorSize: deviceSectorSize) { _ in placement } ?? enough
            throw VolumeError(
                kind: error.kind, "\(error.context); \(round.units(of: unit)) \(name) would do", remedy: error.remedy)
        }
        _ = try labelSlot(for: made.format)
        return made
    }

    /// The volume that a device of this size would get. It is cheap enough to search over sizes with.
    package func geometry(size: Int, deviceSectorSize: Int, placement: Placement) throws(VolumeError) -> Geometry {
        let sectorSize = sectorSize ?? deviceSectorSize
        guard Layout.sectorSizes.contains(sectorSize), sectorSize >= deviceSectorSize else {
            throw VolumeError(
                kind: .invalidArgument, "a volume on this device cannot have sectors of \(sectorSize) bytes")
        }
        return try Geometry(
            choosing: format, clusterSize: clusterSize, rootEntries: rootEntries, isForEFI: isForEFI,
            in: placement.space(onDeviceOf: size.roundedDown(to: sectorSize), sectorSize: sectorSize),
            holdsFiles: filling?.fits)
    }

    /// The least multiple of `unit` from `least` on for which the request can be met, or very nearly that.
    package func smallestSize(
        from least: Int, unit: Int = 4 * kibibyte, deviceSectorSize: Int, placement: (Int) -> Placement
    ) -> Int? {
        func fits(_ count: Int) -> Bool {
            (try? geometry(size: count * unit, deviceSectorSize: deviceSectorSize, placement: placement(count * unit)))
                != nil
        }
        // In small steps, since a format has a largest size too.
        var high = max(least.units(of: unit), 1)
        var low = high - 1
        while high < (1 << 48) / unit, !fits(high) { (low, high) = (high, high + high / 32 + 1) }
        guard high < (1 << 48) / unit else { return nil }
        return (low + 1..<high).firstIndex(past: { !fits($0) }) * unit
    }

    /// The most capacious format that a medium of this size can get.
    package func widestFormat(forSize size: Int) -> VolumeFormat {
        format ?? (rootEntries == nil ? Geometry.widestFormat(forSize: size, isForEFI: isForEFI) : .fat16)
    }

    private func labelSlot(for format: VolumeFormat) throws(VolumeError) -> [UInt8]? {
        var timekeeper = Timekeeper(zone: fixedTime == nil ? .local : .fixed(secondsEast: 0), format: format)
        return try format.labelSlot(label, codePage: codePage, made: timekeeper.stamp(for: fixedTime ?? .now))
    }

    private func identity(of geometry: Geometry) -> Identity {
        guard let fixedTime else { return Identity(derivedFrom: ["\(UInt128.random(in: 0 ... .max))"]) }
        let space = geometry.space
        let numbers = [
            fixedTime.seconds, space.start, space.size, space.sectorSize, geometry.clusterSize, geometry.rootSize,
            serial.map(Int.init) ?? -1, isForEFI ? 1 : 0, filling.map { Int($0.root.digest) } ?? -1,
        ]
        return Identity(derivedFrom: numbers.map(String.init) + [geometry.format.rawValue, label])
    }
}
