import FATDisk
import FATLink
import FATSupport
import FATUpkeep
import Glibc

/// Where a volume is kept. A string literal stands for a path.
///
/// A disk with one FAT or exFAT partition needs no `partition`. Otherwise give its number, as Linux counts them,
/// or the `offset` of the byte at which the volume starts.
public struct Medium: MediumConvertible, ExpressibleByStringInterpolation {
    enum Kind {
        case path(String)
        case accessory(Accessory)
        case device(any BlockDevice)
    }

    let kind: Kind
    let partition: Int?
    let offset: Int?
    /// Takes the line that says that a volume was found without its partition table.
    package var log: @Sendable (String) -> Void = Volume.Options.systemLog

    private(set) var rescueMap: String?

    /// The image as GNU ddrescue has left it: all that its mapfile does not mark as done is a read error.
    ///
    /// Such a medium is write-protected.
    public func rescued(withMap mapfile: some HostPath) -> Medium {
        var medium = self
        medium.rescueMap = mapfile.hostPath
        return medium
    }

    /// Itself.
    public var asMedium: Medium { self }

    /// The same as ``path(_:partition:)``.
    public init(stringLiteral path: String) { self.init(.path(path)) }

    fileprivate init(_ kind: Kind, _ partition: Int? = nil, offset: Int? = nil) {
        (self.kind, self.partition, self.offset) = (kind, partition, offset)
    }

    /// What errors call it.
    var name: String {
        switch kind {
        case .path(let path): path
        case .accessory(let accessory): accessory.node
        case .device: "the device"
        }
    }
}

extension MediumConvertible where Self == Medium {
    /// An image file, a block device, `link:SOCKET` or `link:TTY`.
    public static func path(_ path: some HostPath, partition: Int? = nil) -> Self {
        Self(.path(path.hostPath), partition)
    }

    /// The volume that starts at this byte, whether or not a partition table lists it.
    public static func path(_ path: some HostPath, offset: Int) -> Self { Self(.path(path.hostPath), offset: offset) }

    /// An accessory, reached by the driver that the ``Registry`` has for its protocol.
    public static func accessory(_ accessory: Accessory, partition: Int? = nil) -> Self {
        Self(.accessory(accessory), partition)
    }

    /// A device of your own. Only this process is kept from using it twice at once.
    public static func device(_ device: any BlockDevice, partition: Int? = nil) -> Self {
        Self(.device(device), partition)
    }

    /// The volume that starts at this byte of a device of your own.
    public static func device(_ device: any BlockDevice, offset: Int) -> Self { Self(.device(device), offset: offset) }

    /// New, blank memory, which lasts as long as this value or a copy. Only what is written takes room.
    public static func memory(size: Int) -> Self { .device(MemoryDevice(size: max(size, 0))) }
}

extension Medium {
    enum Route {
        case file(String)
        case link(String)
        case driver(Registry.AccessoryDriver, Accessory)
        case device(any BlockDevice)
    }

    func route() throws(VolumeError) -> Route {
        switch kind {
        case .path(let path): return LinkPort.path(in: path).map(Route.link) ?? .file(path)
        case .device(let device): return .device(device)
        case .accessory(let accessory):
            if let driver = Registry.driver(for: accessory.protocol) { return .driver(driver, accessory) }
            if accessory.protocol == .link { return .link(accessory.node) }
            guard [.usb, .mmc].contains(accessory.protocol) else {
                throw VolumeError(
                    EPROTONOSUPPORT, "there is no driver for the protocol \(accessory.protocol.rawValue.printable)",
                    remedy: "Add one with Registry.registerDriver.")
            }
            return .file(accessory.node)
        }
    }

    /// Finds the FAT or exFAT volume that is meant, on the whole of the medium.
    func locate(on device: any BlockDevice, toCheck: Bool = false) throws(VolumeError) -> VolumeLocation {
        let found =
            if let offset { try VolumeLocation(on: device, offset: offset) } else {
                try VolumeLocation(on: device, partition: partition)
            }
        if !toCheck { try found.requireBootSector() }
        return found
    }

    /// Runs blocking work on the medium, which may wait for its holder, and names the medium in any error.
    ///
    /// Long work learns of a cancellation from its meter.
    func perform<Value: Sendable>(
        reporting progress: (@Sendable (CopyProgress) -> Void)? = nil,
        _ work: @escaping @Sendable (Meter) throws(VolumeError) -> Value
    ) async throws(VolumeError) -> Value {
        try await cancellable(reporting: progress) { meter throws(VolumeError) in
            try concerning(name) { () throws(VolumeError) in try work(meter) }
        }
    }

    /// The same, with its volume claimed meanwhile.
    func withVolume<Value: Sendable>(
        for purpose: MediumOpener.Purpose, reporting progress: (@Sendable (CopyProgress) -> Void)? = nil,
        _ work: @escaping @Sendable (ClaimedDevice, Meter) throws(VolumeError) -> Value
    ) async throws(VolumeError) -> Value {
        try await perform(reporting: progress) { meter throws(VolumeError) in
            let device = try MediumOpener(self, for: purpose).finding().open()
            defer { device.release() }
            return try work(device, meter)
        }
    }
}
