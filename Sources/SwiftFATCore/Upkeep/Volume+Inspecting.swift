import FATDisk
import FATEngine
import FATFormat
import FATSupport
import FATUpkeep

extension Volume {
    /// What formatting has fixed. Sizes are in bytes.
    public struct Shape: Hashable, Codable, Sendable {
        /// The format.
        public let format: VolumeFormat
        /// The serial number as `XXXX-XXXX`. Very old volumes have none.
        public let serial: String?
        /// The whole volume, with its own structures.
        public let size: Int
        /// The unit in which the volume counts its structures.
        public let sectorSize: Int
        /// The unit in which files take space.
        public let clusterSize: Int
        /// How many of those there are.
        public let clusterCount: Int

        init(_ layout: Layout) {
            (format, serial, size) = (layout.format, layout.serialText, layout.volumeSize)
            (sectorSize, clusterSize, clusterCount) = (layout.sectorSize, layout.clusterSize, layout.clusterCount)
        }
    }

    /// A volume as it lies on its medium.
    public struct Inspection: Hashable, Codable, Sendable {
        /// What formatting has fixed.
        public let shape: Shape
        /// Its name, if it has one.
        public let label: String?
        /// The number of its partition, or nil for a bare volume.
        public let partition: Int?
        /// The room that is left, in bytes.
        public let freeBytes: Int
        /// It is in use, or was not closed.
        public let isDirty: Bool
        /// The medium ends before the volume does.
        public let isTruncated: Bool
        /// The bytes of its partition, or of a bare medium, that lie past the volume's end. Nil if there are none.
        public let unusedBytes: Int?
        /// The bytes of an image or a disk that follow its last partition. Nil if they are no more than a table leaves.
        public let unpartitionedBytes: Int?
    }

    /// Describes a volume, and neither writes nor mends. An image or a disk may be mounted or open meanwhile.
    public static func inspect(_ medium: some MediumConvertible, options: Options = Options()) async throws(VolumeError)
        -> Inspection
    {
        try await peek(at: medium.asMedium, options: options) { volume, device throws(VolumeError) in
            Inspection(
                shape: Shape(volume.layout), label: try volume.label(), partition: device.partition,
                freeBytes: try volume.freeClusterCount() * volume.layout.clusterSize, isDirty: volume.wasDirty,
                isTruncated: volume.layout.volumeSize > device.size,
                unusedBytes: device.size > volume.layout.volumeSize ? device.size - volume.layout.volumeSize : nil,
                unpartitionedBytes: unpartitionedBytes(of: medium.asMedium, around: device))
        }
    }

    private static func unpartitionedBytes(of medium: Medium, around volume: ClaimedDevice) -> Int? {
        // The volume may have been opened through its partition's own node, so the disk is opened anew.
        guard volume.partition != nil, case .file(let path) = try? medium.route(),
            let disk = try? DeviceFile(path: path, mode: .readOnly).device,
            let ranges = try? PartitionTable(probing: disk)?.partitions.map(\.range),
            ranges.contains(where: { $0.count == volume.size }), let end = ranges.map(\.upperBound).max()
        else { return nil }
        // Alignment and a GPT's backup take a little over 1 MiB at most.
        return disk.size - end > mebibyte + 64 * kibibyte ? disk.size - end : nil
    }

    /// Only the label, which spares ``inspect(_:options:)`` its count of free space.
    public static func label(of medium: some MediumConvertible, options: Options = Options()) async throws(VolumeError)
        -> String?
    {
        try await peek(at: medium.asMedium, options: options) { volume, _ throws(VolumeError) in try volume.label() }
    }

    private static func peek<Value: Sendable>(
        at medium: Medium, options: Options,
        _ read: @escaping @Sendable (LiveVolume, ClaimedDevice) throws(VolumeError) -> Value
    ) async throws(VolumeError) -> Value {
        try await blocking(in: .waiters) { () throws(VolumeError) in
            var settings = VolumeOptions.peeking(in: try CodePage(options.codePage))
            settings.log = options.log ?? Options.systemLog
            let device = try MediumOpener.open(medium, for: .inspect)
            defer { device.release() }
            let volume = try concerning(medium.name) { () throws(VolumeError) in
                try LiveVolume(device: device, options: settings)
            }
            do throws(VolumeError) { return try read(volume, device) } catch { throw error.forPrograms }
        }
    }
    // MARK: Marking

    /// Gives a volume that is not open another serial number. `0x12AB_34CD` is shown as `12AB-34CD`.
    ///
    /// A cut leaves the old number or the new one, and at worst a boot sector that a repair takes from its backup.
    public static func setSerial(_ serial: UInt32, on medium: some MediumConvertible) async throws(VolumeError) {
        try await medium.asMedium.perform { () throws(VolumeError) in
            let device = try MediumOpener(medium.asMedium, for: .write).finding().open()
            defer { device.release() }
            // What a cut has left is known by the old number, so that is mended first.
            let engine = try LiveVolume(device: device, options: Options().forEngine())
            try engine.close()
            if let obstacle = engine.readOnlyReason { throw obstacle }
            let record = try engine.layout.bootRecord(device.bootRecord(), withSerial: serial)
            for case let start? in [engine.layout.backupPlace?.lowerBound, 0] {
                try device.overwrite(record, at: start)
            }
        }
    }

    /// Marks the volume's partition in the MBR as the one that a BIOS boots, in place of any other, or takes that mark.
    public static func setBootFlag(_ isSet: Bool, on medium: some MediumConvertible) async throws(VolumeError) {
        try await medium.asMedium.perform { () throws(VolumeError) in
            let whole = try MediumOpener(medium.asMedium, for: .write)
            let part = try whole.finding().open()
            defer { part.release() }
            guard let listing = try PartitionListing(of: part, in: whole, table: PartitionTable.init(probing:)) else {
                throw VolumeError(
                    kind: .invalidArgument, "the boot flag is in a partition table, and none lists this volume")
            }
            try listing.change { disk throws(VolumeError) in
                try listing.table.setBootFlag(of: listing.partition, to: isSet, on: disk)
            }
        }
    }
}
