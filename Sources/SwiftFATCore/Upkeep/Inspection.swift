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
}

extension Volume.Inspection {
    init(of volume: LiveVolume, on device: ClaimedDevice, within medium: Medium) throws(VolumeError) {
        let layout = volume.layout
        (shape, label, partition) = (Volume.Shape(layout), try volume.label(), device.partition)
        freeBytes = try volume.freeClusterCount() * layout.clusterSize
        (isDirty, isTruncated) = (volume.wasDirty, layout.volumeSize > device.size)
        unusedBytes = device.size > layout.volumeSize ? device.size - layout.volumeSize : nil
        unpartitionedBytes = Self.unpartitionedBytes(of: medium, around: device)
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
}

extension Medium {
    /// Lends out the volume as it lies there, with no claim and no mending.
    func peek<Value: Sendable>(
        options: Volume.Options,
        _ read: @escaping @Sendable (LiveVolume, ClaimedDevice) throws(VolumeError) -> Value
    ) async throws(VolumeError) -> Value {
        try await blocking(in: .waiters) { () throws(VolumeError) in
            var settings = VolumeOptions.peeking(in: try CodePage(options.codePage))
            settings.log = options.log ?? Volume.Options.systemLog
            let device = try MediumOpener.open(self, for: .inspect)
            defer { device.release() }
            let volume = try concerning(name) { () throws(VolumeError) in
                try LiveVolume(device: device, options: settings)
            }
            do throws(VolumeError) { return try read(volume, device) } catch { throw error.forPrograms }
        }
    }
}
