import FATFormat
import FATSupport
import FATUpkeep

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
}
