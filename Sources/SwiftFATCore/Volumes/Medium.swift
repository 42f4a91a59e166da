import FATDisk

/// Where a volume is kept. A string literal stands for a path.
///
/// A disk with one FAT or exFAT partition needs no `partition`. Otherwise give its number, as Linux counts them.
public struct Medium: Sendable, ExpressibleByStringInterpolation {
    enum Kind {
        case path(String)
        case accessory(Accessory)
        case device(any BlockDevice)
    }

    let kind: Kind
    let partition: Int?

    /// An image file, a block device, `link:SOCKET` or `link:TTY`.
    public static func path(_ path: String, partition: Int? = nil) -> Self { Self(.path(path), partition) }

    /// An accessory, reached by the driver that the ``Registry`` has for its protocol.
    public static func accessory(_ accessory: Accessory, partition: Int? = nil) -> Self {
        Self(.accessory(accessory), partition)
    }

    /// A device of your own. Only this process is kept from using it twice at once.
    public static func device(_ device: any BlockDevice, partition: Int? = nil) -> Self {
        Self(.device(device), partition)
    }

    /// New, blank memory, which lasts as long as this value or a copy. Only what is written takes room.
    public static func memory(size: Int) -> Self { .device(MemoryDevice(size: max(size, 0))) }

    /// The same as ``path(_:partition:)``.
    public init(stringLiteral path: String) { self.init(.path(path), nil) }

    private init(_ kind: Kind, _ partition: Int?) { (self.kind, self.partition) = (kind, partition) }

    /// What errors call it.
    var name: String {
        switch kind {
        case .path(let path): path
        case .accessory(let accessory): accessory.node
        case .device: "the device"
        }
    }
}
