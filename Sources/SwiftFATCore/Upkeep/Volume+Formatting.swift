import FATFormat
import FATSupport

extension Volume {
    /// What to make, and what may be lost for it. What is nil is chosen to suit the medium.
    public struct FormatOptions: Sendable {
        /// What a medium starts with.
        public enum Table: String, CaseIterable, Sendable {
            /// An MBR with one aligned partition.
            case mbr
            /// The volume itself.
            case bare = "none"
        }

        /// The format.
        public var format: VolumeFormat?
        /// The volume's name, of up to 11 characters.
        public var label = ""
        /// The unit in which files take space, in bytes.
        public var clusterSize: Int?
        /// For an image, the sector size of the disk that it is meant for.
        public var sectorSize: Int?
        /// Makes an image file of this many bytes, or resizes one.
        public var size: Int?
        /// By default, only a whole disk gets an MBR.
        public var table: Table?
        /// Without this, a medium that holds anything is refused with `EEXIST`.
        public var isErasing = false
        /// Takes a line on trouble that leaves the volume sound. If it is nil, the line goes to the system log.
        public var log: (@Sendable (String) -> Void)?

        /// Leaves every choice to the medium, and erases nothing.
        public init() {}
    }

    /// Makes an empty volume. A whole disk gets an MBR with one partition; anything else gets a bare volume.
    ///
    /// - Parameters:
    ///   - format: By default, it suits the size. So does `clusterSize`.
    ///   - size: Makes an image file of this many bytes, or resizes one.
    ///   - erasing: Without this, a medium that holds anything is refused with `EEXIST`.
    public static func format(
        _ medium: Medium, as format: VolumeFormat? = nil, label: String = "", clusterSize: Int? = nil, size: Int? = nil,
        erasing: Bool = false
    ) async throws(VolumeError) {
        var options = FormatOptions()
        (options.format, options.label, options.clusterSize) = (format, label, clusterSize)
        (options.size, options.isErasing) = (size, erasing)
        try await self.format(medium, options: options)
    }

    /// Makes an empty volume with every choice open to you, and says what it has made.
    @discardableResult
    public static func format(_ medium: Medium, options: FormatOptions) async throws(VolumeError) -> Shape {
        try await medium.perform { () throws(VolumeError) in Shape(try FormatJob(medium, options).run()) }
    }
}
