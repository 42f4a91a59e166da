import FATFormat
import FATSupport
import FATUpkeep

// These work on a volume that is sound and not open. After a cut or a cancellation, every file is whole on any system,
// and the same call finishes the job.
extension Volume {
    /// How large a volume is to become.
    public enum NewSize: Hashable, Sendable {
        /// It takes all the room that follows it.
        case all
        /// As small as its files and its format allow.
        case smallest
        /// This many bytes.
        case bytes(Int)
    }

    /// What resizing, defragmenting and sorting have in common.
    public struct ReshapeOptions: Sendable {
        /// Only report what would be done, or throw the refusal.
        public var isDryRun = false
        /// The character set of FAT's short names, which matters for a path that has one.
        public var codePage = 437
        /// Hears of every step, on a thread of the library.
        public var progress: (@Sendable (CopyProgress) -> Void)?
        /// Takes a line on the partition or the image. By default, the system log does.
        public var log: (@Sendable (String) -> Void)?

        /// Makes the defaults.
        public init(isDryRun: Bool = false) { self.isDryRun = isDryRun }

        var purpose: MediumOpener.Purpose { isDryRun ? .read : .write }

        func reshaper(for device: ClaimedDevice, meter: Meter) throws(VolumeError) -> Reshaper {
            // An image is passed on to others, who must not find old copies of what is removed from it later.
            try Reshaper(
                on: device, codePage: CodePage(codePage), wipes: device.isImage, isDryRun: isDryRun,
                watcher: meter.watcher)
        }
    }

    /// Grows or shrinks a volume, and with it its partition and an image file.
    ///
    /// `format` can widen FAT12 or FAT16. If the size cannot be had, nothing changes, and the error names the nearest.
    @discardableResult
    public static func resize(
        _ medium: some MediumConvertible, to size: NewSize = .all, as format: VolumeFormat? = nil,
        options: ReshapeOptions = ReshapeOptions()
    ) async throws(VolumeError) -> ReshapeReport {
        try await medium.asMedium.perform(reporting: options.progress) { meter throws(VolumeError) in
            try ResizeJob(medium: medium.asMedium, size: size, format: format, options: options, meter: meter).run()
        }
    }

    /// Puts each file at or below `path` in one piece. One with the system attribute moves only if `path` names it.
    @discardableResult
    public static func defragment(
        _ medium: some MediumConvertible, at path: String = "/", options: ReshapeOptions = ReshapeOptions()
    ) async throws(VolumeError) -> ReshapeReport {
        try await rearranging(medium.asMedium, options) { reshaper throws(VolumeError) in
            try reshaper.defragment(Path(path).names)
        }
    }

    /// Stores the records of the folder at `path`, and of all below it, in order.
    @discardableResult
    public static func sort(
        _ medium: some MediumConvertible, at path: String = "/", order: RecordOrder = RecordOrder(),
        options: ReshapeOptions = ReshapeOptions()
    ) async throws(VolumeError) -> ReshapeReport {
        try await rearranging(medium.asMedium, options) { reshaper throws(VolumeError) in
            try reshaper.sort(Path(path).names, by: order)
        }
    }

    private static func rearranging(
        _ medium: Medium, _ options: ReshapeOptions,
        _ work: @escaping @Sendable (Reshaper) throws(VolumeError) -> ReshapeReport
    ) async throws(VolumeError) -> ReshapeReport {
        try await medium.perform(reporting: options.progress) { meter throws(VolumeError) in
            let device = try MediumOpener(medium, for: options.purpose).finding().open()
            defer { device.release() }
            return try work(options.reshaper(for: device, meter: meter))
        }
    }

}
