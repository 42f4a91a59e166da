import CFATFuse
import FATSupport
import Glibc

/// The connection over which one mount's requests come, and the parts that serve them. It lasts as long as the process.
final class Session: @unchecked Sendable {
    private static let readAheadKibibytes = "1024"

    let view: KernelView
    let names: NameRequests
    let files: FileRequests
    let data: DataRequests
    let attributes: AttributeRequests
    let controls: VolumeRequests
    let hints: Hints
    private(set) var onDestroy: @Sendable () -> Void = {}
    private let loop: RequestLoop
    /// Nil if the kernel checks permissions.
    private let permissionCheck: PermissionCheck?
    private var readAheadSetting: Descriptor?

    init(
        _ durability: Durability, options: MountOptions, check: PermissionCheck?, loop: RequestLoop, broker: Broker,
        volumeStart: Int
    ) {
        let volume = durability.volume
        (self.loop, permissionCheck, hints) = (loop, check, Hints(log: options.volume.log))
        view = KernelView(of: volume, permissions: options.permissions, check: check, loop: loop)
        options.volume.card?.whenResuming { [view] in view.forgetPages() }
        let clashes = CaseClashes(on: volume, spellings: view.spellings, broker: broker, hints: hints)
        names = NameRequests(volume: volume, view: view, clashes: clashes, durability: durability)
        data = DataRequests(view: view, durability: durability, loop: loop)
        files = FileRequests(
            volume: volume, view: view, clashes: clashes, durability: durability, names: names, data: data,
            readerWatch: options.volume.card.map { [view] in ReaderWatch(of: $0, for: view.openFiles) })
        attributes = AttributeRequests(volume: volume, view: view, clashes: clashes, durability: durability, data: data)
        controls = VolumeRequests(
            volume: volume, view: view, durability: durability, loop: loop, broker: broker, volumeStart: volumeStart)
    }

    /// Returns when the file system has been unmounted, or after ``stop()``.
    ///
    /// The kernel reads ahead only 128 KiB under FUSE, unless the setting says otherwise once the session has begun.
    func run(_ connection: Descriptor, readAheadSetting: Descriptor?, onDestroy: @escaping @Sendable () -> Void)
        throws(VolumeError)
    {
        (self.readAheadSetting, self.onDestroy) = (readAheadSetting, onDestroy)
        var (arguments, operations) = (fuse_args(), Self.operations)
        defer { fuse_opt_free_args(&arguments) }
        fuse_opt_add_arg(&arguments, "swiftfat")
        let context = Unmanaged.passRetained(self).toOpaque()
        nonisolated(unsafe) let session = cfuse_session_new(&arguments, &operations, context)
        // To libfuse, such a path stands for a mount that has been made already.
        guard session != nil, fuse_session_mount(session, "/dev/fd/\(connection.number)") == 0 else {
            throw VolumeError(EIO, "libfuse cannot take over the mount")
        }
        try view.cache.start(on: session)
        let channel = fuse_session_fd(session)
        try loop.run(on: channel) { bytes in
            let request = RawRequest(bytes: bytes, channel: channel)
            do throws(VolumeError) { try self.dispatch(request, in: session) } catch {
                request.reply(code: error.errno)
            }
        }
    }

    func stop() {
        view.cache.stop()
        loop.stop()
    }

    private func dispatch(_ request: RawRequest, in session: OpaquePointer?) throws(VolumeError) {
        let opcode = request.opcode
        try permissionCheck?.check(request) { inode throws(VolumeError) in try names.volume.status(of: view.node(inode))
        }
        switch opcode {
        // libfuse 3.14 knows neither of these two. `sync` sends the second to fuseblk mounts from Linux 6.18 on.
        case .statx: request.reply(try attributes.withBirthTime(for: request))
        case .syncFileSystem:
            try names.volume.sync()
            request.reply()
        case .access where permissionCheck != nil: request.reply()
        default:
            var buffer = fuse_buf()
            (buffer.mem, buffer.size) = (request.bytes.baseAddress, request.bytes.count)
            fuse_session_process_buf(session, &buffer)
        }
        if opcode == .initialize, let setting = readAheadSetting.take() {
            _ = Array(Self.readAheadKibibytes.utf8).withUnsafeBytes { try? setting.write($0, at: 0) }
        }
    }
}
