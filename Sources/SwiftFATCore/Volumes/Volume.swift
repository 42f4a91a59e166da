import FATEngine
import FATFormat
import FATLink
import FATSupport
import Glibc

/// A FAT12, FAT16, FAT32 or exFAT volume, used with no mount.
///
/// While it is open for writing, no other program or mount can open it. Changes reach the device within about a second,
/// and at ``sync(_:)`` and ``close()``. Names match in any letter case. In an image file, what is removed or replaced
/// is wiped: its bytes as soon as the change is durable, and its name at ``close()``.
public final class Volume: Sendable {
    /// How a volume is opened.
    public struct Options: Sendable {
        /// Never write. Any number of readers can have an image or a disk at once.
        public var isReadOnly: Bool
        /// Fail to open a medium that cannot be written, instead of opening it for reading.
        public var requiresWriteAccess = false
        /// The DOS code page of FAT's short names.
        public var codePage: Int
        /// Symbolic links can be made and read, in the form of macOS and Samba. Otherwise they are plain files.
        public var storesLinks = false
        /// Names can have the characters that FAT forbids, and end in a dot or a space, as with macOS and Samba.
        public var mapsNames = false
        /// The memory for caches, in bytes. Less than 4 MiB counts as that.
        public var cacheSize: Int
        /// Makes the volume's bytes depend only on what is done to it. This is then the time of every change, later
        /// times of copied files become this, times are in UTC, and changes wait for `sync` or `close`.
        public var fixedTime: Timestamp?
        /// Takes a line on what was mended, on damage, or on a failure and the operations before it.
        /// It must not use the volume. If it is nil, the lines go to the system log.
        public var log: (@Sendable (String) -> Void)?
        /// One of ``boards``, as for a mount's `board=`. Otherwise the device decides.
        package var board: String?
        package static let boards = Board.allCases.map(\.rawValue) + ["none", "auto"]

        /// The defaults are those of a mount.
        public init(
            isReadOnly: Bool = false, codePage: Int = 437, cacheSize: Int = 32 << 20,
            log: (@Sendable (String) -> Void)? = nil
        ) {
            (self.isReadOnly, self.codePage, self.cacheSize, self.log) = (isReadOnly, codePage, cacheSize, log)
        }

        var purpose: MediumOpener.Purpose { isReadOnly ? .read : requiresWriteAccess ? .write : .writeIfAllowed }

        func forEngine() throws(VolumeError) -> VolumeOptions {
            var settings = VolumeOptions()
            (settings.isReadOnly, settings.codePage) = (isReadOnly, try CodePage(codePage))
            (settings.storesLinks, settings.mapping) = (storesLinks, NameMapping(isMapping: mapsNames))
            settings.cacheSize = min(
                max(cacheSize, VolumeOptions.cacheSizes.lowerBound), VolumeOptions.cacheSizes.upperBound)
            // A copy holds all that it lists, and needs each file only once more. No caller sees an id.
            (settings.awakeNodeLimit, settings.awayNodeLimit) = (settings.cacheSize / (4 * kibibyte), 0)
            settings.log = log ?? Self.systemLog
            if let time = fixedTime {
                (settings.now, settings.zone, settings.commitsByTheClock) = ({ time }, .fixed(secondsEast: 0), false)
            }
            return settings
        }

        @Sendable static func systemLog(_ line: String) {
            line.printable.withCString { text in withVaList([text]) { vsyslog(LOG_NOTICE, "swiftfat: %s", $0) } }
        }
    }

    /// What a volume is, and how full.
    public struct Summary: Hashable, Codable, Sendable {
        /// Its name, if it has one.
        public let label: String?
        /// Its serial number as `XXXX-XXXX`. Very old volumes have none.
        public let serial: String?
        /// The unit in which files take space, in bytes.
        public let clusterSize: Int
        /// The room for files and folders, in bytes.
        public let totalBytes: Int
        /// How much of that is free.
        public let freeBytes: Int
    }

    /// The format that was detected.
    public let format: VolumeFormat
    let state: OpenVolume
    private let sinkToken = Locked<Int?>(nil)

    /// Opens the volume on a medium, and mends what a power cut or a killed program left.
    ///
    /// If another has it, this fails with `EBUSY`, and for a mount with ``VolumeError/mountPoint``. To take turns, use
    /// a ``SharedVolume``. A volume that is write-protected or not safe to write opens with ``isReadOnly`` set.
    public static func open(_ medium: some MediumConvertible, options: Options = Options()) async throws(VolumeError)
        -> Volume
    {
        _ = try CodePage(options.codePage)  // A bad one is no fault of the medium's.
        var medium = medium.asMedium
        medium.log = options.log ?? medium.log
        return try await medium.perform { [medium] _ throws(VolumeError) in
            try Volume(on: MediumOpener(medium, for: options.purpose).finding().open(), options: options)
        }
    }

    /// Opens a volume for the length of `body`, and closes it whatever happens.
    @discardableResult
    public nonisolated(nonsending) static func with<Value>(
        _ medium: some MediumConvertible, options: Options = Options(),
        _ body: nonisolated(nonsending) (Volume) async throws -> Value
    ) async throws -> Value {
        let volume = try await open(medium, options: options)
        return try await running({ try await body(volume) }, then: volume.close)
    }

    init(on device: ClaimedDevice, options: Options) throws(VolumeError) {
        state = try OpenVolume(on: device, options: options)
        format = state.engine.layout.format
    }

    var engine: LiveVolume { state.engine }

    /// Whether writes are refused: by request, by write protection, or since damage was found or the device failed.
    public var isReadOnly: Bool { get async { await blocking { [engine] in engine.isReadOnly } } }

    /// The label, serial number and space. On a large FAT volume, the first call may have to read the whole FAT.
    public func summary() async throws(VolumeError) -> Summary {
        try await state.perform { [engine] _ throws(VolumeError) in
            let layout = engine.layout
            return Summary(
                label: try engine.label(), serial: layout.serialText, clusterSize: layout.clusterSize,
                totalBytes: layout.heapSize, freeBytes: try engine.freeClusterCount() * layout.clusterSize)
        }
    }

    /// Sets the label, of up to 11 characters. An empty one removes it.
    public func setLabel(_ label: String) async throws(VolumeError) {
        try await state.perform { [engine] _ throws(VolumeError) in try engine.setLabel(label) }
    }

    /// The battery of an accessory on a link. Nil if it has none, and for any other medium.
    public func battery() async throws(VolumeError) -> Battery? {
        try await state.perform { [state] _ throws(VolumeError) in try state.link?.battery() }
    }

    /// Has `sink` called after each operation, on its thread, in place of any earlier sink. Nil removes it.
    public func setTraceSink(_ sink: (@Sendable (TraceRecord) -> Void)?) {
        sinkToken.withLock { token in
            if let token { engine.tracer.removeObserver(token) }
            token = sink.map(engine.tracer.addObserver)
        }
    }

    /// Stores everything, marks the volume clean and lets others have it. It throws if any change was lost.
    ///
    /// Operations under way finish first; later ones fail with `EBADF`. A volume that is dropped closes in the
    /// background, which a program that is about to exit cannot rely on.
    public func close() async throws(VolumeError) {
        try await blocking(in: .waiters) { [state] () throws(VolumeError) in try state.close() }
    }
}
