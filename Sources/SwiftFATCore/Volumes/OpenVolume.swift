import FATDisk
import FATEngine
import FATFormat
import FATLink
import FATSupport
import FATUpkeep

/// What is behind a ``Volume``: the engine on its claimed device, from the opening to the close.
final class OpenVolume: Sendable {
    let engine: LiveVolume
    let drafts = OwnDrafts()
    let watchers = Broadcast<NodeID, String?>()
    /// The file that holds the volume, if it is an image.
    let image: FileIdentity?
    let fixedTime: Timestamp?
    private let closeGuard = CloseGuard(guarding: "volume")
    let device: ClaimedDevice
    let options: Volume.Options
    /// It is a second look at a volume that another has open, and leaves the claim to that.
    private let isView: Bool

    init(on device: ClaimedDevice, options: Volume.Options, isView: Bool = false) throws(VolumeError) {
        var settings = try options.forEngine()
        if isView { settings.mendsView = false }
        (self.options, self.isView) = (options, isView)
        settings.wipes = device.isImage
        if let kind = options.board.flatMap(Board.init) {
            settings.board = .always(kind)
        } else if options.board != "none", !device.isImage {
            settings.board = .recognised(identity: device.identity)
        }
        engine = try LiveVolume(device: device, options: settings)
        image = device.isImage ? SystemFiles.status(of: device.name).map(FileIdentity.init) : nil
        (fixedTime, self.device) = (options.fixedTime, device)
        try engine.startBackgroundWork()
    }

    deinit {
        guard !isClosed else { return }
        BlockingPool.shared.submit { [engine, device = isView ? nil : device] in try? Self.close(engine, on: device) }
    }

    var isClosed: Bool { closeGuard.isClosed }
    var link: LinkDevice? { device.whole as? LinkDevice }

    func clamped(_ time: Timestamp) -> Timestamp { min(time, fixedTime ?? time) }

    /// Flushes the files' data, and has the next read of any go past our cache and this machine's.
    func forgetData() throws(VolumeError) {
        try engine.forgetData()
        device.forgetHostCache()
    }

    /// The volume as the next program to open it would find it.
    func freshView() throws(VolumeError) -> OpenVolume {
        try forgetData()
        var options = options
        (options.isReadOnly, options.cacheSize, options.log, options.board) = (true, 4 * mebibyte, { _ in }, "none")
        return try OpenVolume(on: device, options: options, isView: true)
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

    func close() throws(VolumeError) {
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
