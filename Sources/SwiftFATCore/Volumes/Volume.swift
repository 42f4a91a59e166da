import FATDisk
import FATEngine
import FATFormat
import FATLink
import FATSupport
import FATUpkeep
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
    let engine: LiveVolume
    let device: ClaimedDevice
    let options: Options
    /// The file that holds the volume, if it is an image.
    let image: FileIdentity?
    let drafts = OwnDrafts()
    let watchers = Broadcast<NodeID, String?>()
    /// It is a second look at a volume that another has open, and leaves the claim to that.
    private let isView: Bool
    private let closeGuard = CloseGuard(guarding: "volume")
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

    init(on device: ClaimedDevice, options: Options, isView: Bool = false) throws(VolumeError) {
        var settings = try options.forEngine()
        if isView { settings.mendsView = false }
        (self.device, self.options, self.isView) = (device, options, isView)
        settings.wipes = device.isImage
        if let kind = options.board.flatMap(Board.init) {
            settings.board = .always(kind)
        } else if options.board != "none", !device.isImage {
            settings.board = .recognised(identity: device.identity)
        }
        engine = try LiveVolume(device: device, options: settings)
        image = device.isImage ? SystemFiles.status(of: device.name).map(FileIdentity.init) : nil
        format = engine.layout.format
        try engine.startBackgroundWork()
    }

    deinit {
        guard !isClosed else { return }
        BlockingPool.shared.submit { [engine, device = isView ? nil : device] in try? Self.close(engine, on: device) }
    }

    /// Whether writes are refused: by request, by write protection, or since damage was found or the device failed.
    public var isReadOnly: Bool { get async { await blocking { [engine] in engine.isReadOnly } } }

    /// The label, serial number and space. On a large FAT volume, the first call may have to read the whole FAT.
    public func summary() async throws(VolumeError) -> Summary {
        try await perform { [engine] _ throws(VolumeError) in
            let layout = engine.layout
            return Summary(
                label: try engine.label(), serial: layout.serialText, clusterSize: layout.clusterSize,
                totalBytes: layout.heapSize, freeBytes: try engine.freeClusterCount() * layout.clusterSize)
        }
    }

    /// Sets the label, of up to 11 characters. An empty one removes it.
    public func setLabel(_ label: String) async throws(VolumeError) {
        try await perform { [engine] _ throws(VolumeError) in try engine.setLabel(label) }
    }

    /// The battery of an accessory on a link. Nil if it has none, and for any other medium.
    public func battery() async throws(VolumeError) -> Battery? {
        try await perform { [device] _ throws(VolumeError) in try (device.whole as? LinkDevice)?.battery() }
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
        try await blocking(in: .waiters) { () throws(VolumeError) in try self.closeBlocking() }
    }
}

// What the rest of the library does with an open volume.
extension Volume {
    var isClosed: Bool { closeGuard.isClosed }

    func clamped(_ time: Timestamp) -> Timestamp { min(time, options.fixedTime ?? time) }

    /// Flushes the files' data, and has the next read of any go past our cache and this machine's.
    func forgetData() throws(VolumeError) {
        try engine.forgetData()
        device.forgetHostCache()
    }

    /// The volume as the next program to open it would find it.
    func freshView() throws(VolumeError) -> Volume {
        try forgetData()
        var options = options
        (options.isReadOnly, options.cacheSize, options.log, options.board) = (true, 4 * mebibyte, { _ in }, "none")
        return try Volume(on: device, options: options, isView: true)
    }

    /// The error of a read, or else that the card has gone, after which each further one would fail too.
    func diagnosed(_ error: VolumeError) -> VolumeError {
        error.kind == .inputOutput && device.hasGone(trying: engine.layout.tableOffsets) ? .gone : error
    }

    /// Runs `work` unless the volume has been closed, and keeps it open meanwhile. Errors are said of `path`.
    func using<Value>(on path: String? = nil, _ work: (PathWalk) throws(VolumeError) -> Value) throws(VolumeError)
        -> Value
    {
        do throws(VolumeError) {
            return try closeGuard.use { () throws(VolumeError) in
                let walk = PathWalk(engine: engine)
                defer { withExtendedLifetime(walk) {} }
                return try work(walk)
            }
        } catch {
            throw (path.map { error.about($0.printable) } ?? error).forPrograms
        }
    }

    /// The same, away from the caller's thread.
    func perform<Value: Sendable>(
        on path: String? = nil, _ work: @escaping @Sendable (PathWalk) throws(VolumeError) -> Value
    )
        async throws(VolumeError) -> Value
    {
        try await blocking { () throws(VolumeError) in try self.using(on: path, work) }
    }

    /// The same for long work, which learns of a cancellation from its meter.
    func transferring<Value: Sendable>(
        _ progress: (@Sendable (CopyProgress) -> Void)?,
        _ work: @escaping @Sendable (PathWalk, Meter) throws(VolumeError) -> Value
    ) async throws(VolumeError) -> Value {
        try await cancellable(in: .shared, reporting: progress) { meter throws(VolumeError) in
            try self.using { walk throws(VolumeError) in try work(walk, meter) }
        }
    }

    /// Tells the watchers. Those of the folder that holds `written` hear its name.
    func didChange(_ written: FolderEntry? = nil) {
        watchers.send { folder in folder == written?.status.parent ? written?.name.description : nil }
    }

    func closeBlocking() throws(VolumeError) {
        try closeGuard.close { () throws(VolumeError) in
            watchers.finish()
            try Self.close(engine, on: isView ? nil : device)
        }
    }

    private static func close(_ engine: LiveVolume, on device: ClaimedDevice?) throws(VolumeError) {
        defer { device?.release() }
        try engine.close()
    }
}
