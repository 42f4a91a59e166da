import FATDisk
import FATFormat
import FATSupport

extension Volume {
    /// What to make, and what may be lost for it. What is nil is chosen to suit the medium.
    public struct FormatOptions: Sendable {
        /// What a medium starts with.
        public struct Partitioning: Hashable, Sendable {
            let scheme: PartitionTable.Scheme?

            /// An MBR with one aligned partition.
            public static let mbr = Self(scheme: .mbr)
            /// A GPT with one aligned partition.
            public static let gpt = Self(scheme: .gpt)
            /// The volume itself.
            public static let bare = Self(scheme: nil)
        }

        /// The format. By default a partition keeps the one that it has, and otherwise the size decides.
        public var format: VolumeFormat?
        /// The volume's name, of up to 11 characters. Unless this is set, a partition keeps the one that it has.
        public var label: String {
            get { chosenLabel ?? "" }
            set { chosenLabel = newValue }
        }
        private(set) var chosenLabel: String?
        /// The unit in which files take space, in bytes.
        public var clusterSize: Int?
        /// For an image, the sector size of the disk that it is meant for.
        public var sectorSize: Int?
        /// Makes an image file of this many bytes, or resizes one. On a medium with an offset, the size of the volume.
        public var size: Int?
        /// By default, only a whole disk gets a table: an MBR, or a GPT if it is too large for that.
        public var partitioning: Partitioning?
        /// Marks the partition as the one that UEFI firmware boots from. The defaults become a GPT and FAT32.
        public var isEFISystemPartition = false
        /// The serial number. `0x12AB_34CD` is shown as `12AB-34CD`.
        public var serial: UInt32?
        /// How many entries the root folder of FAT12 or FAT16 holds. It is rounded up to fill whole sectors.
        public var rootEntries: Int?
        /// Makes the bytes depend on the request alone. This time is stored, in UTC, and the serial and the table's
        /// identifiers are derived. An image keeps nothing of what it held.
        public var fixedTime: Timestamp?
        /// A folder of this machine whose content the volume gets. With no `size`, a new image is just large enough.
        public var source: (any HostPath)?
        /// A volume to copy in place of a `source`. Its order, times and attributes are kept, and by default its label.
        public var original: Medium?
        /// What is left out of either, as in ``CopyOptions/excluded``.
        public var excluded: [String] = []
        /// Symbolic links in that folder are stored as ``Volume/Options/storesLinks`` has them, and not followed.
        public var storesLinks = false
        /// Its names are stored as ``Volume/Options/mapsNames`` has them.
        public var mapsNames = false
        /// Bytes that are to stay free beside that content. With no `size`, any image is made just large enough.
        public var spare: Int?
        /// The DOS code page of FAT's label and short names.
        public var codePage = 437
        /// Is told how far the content has been copied.
        public var progress: (@Sendable (CopyProgress) -> Void)?
        /// Spares a medium with an MBR the large clusters and the padding of an SD card.
        var isCompact = false
        /// Without this, a medium that holds anything is refused with `EEXIST`.
        public var isErasing = false
        /// Takes a line on a partition's type, or on trouble that leaves the volume sound. By default, the system log does.
        public var log: (@Sendable (String) -> Void)?

        /// Another name for ``partitioning``, as on the command line.
        public var table: Partitioning? {
            get { partitioning }
            set { partitioning = newValue }
        }

        /// Leaves every choice to the medium, and erases nothing.
        public init() {}
    }
}
