/// Something plugged in that can hold volumes: a stick, a disk, a card reader or slot, or a serial link.
///
/// Its texts come from the device, so escape them before showing them.
public struct Accessory: Hashable, Sendable {
    /// A volume on an accessory, as udev last saw it.
    public struct Volume: Hashable, Sendable {
        /// Such as `/dev/sdb1`.
        public let node: String
        /// The partition's number, or nil if the volume fills a disk with no partition table.
        public let partition: Int?
        /// The capacity in bytes.
        public let size: Int
        /// udev's name for the format, such as `vfat`, `exfat` or `ext4`.
        public let fileSystem: String?
        /// The name that the volume's owner gave it.
        public let label: String?
        /// For FAT and exFAT, the serial number as `XXXX-XXXX`.
        public let uuid: String?

        package init(node: String, partition: Int?, size: Int, fileSystem: String?, label: String?, uuid: String?) {
            (self.node, self.partition, self.size) = (node, partition, size)
            (self.fileSystem, self.label, self.uuid) = (fileSystem, label, uuid)
        }
    }

    /// The device node, such as `/dev/sdb` or `/dev/ttyACM0`.
    public let node: String
    /// How to talk to it, which decides its driver.
    public let `protocol`: AccessoryProtocol
    /// Who made it.
    public package(set) var manufacturer: String?
    /// What its maker calls it.
    public package(set) var model: String?
    /// What tells it from others of its model.
    public package(set) var serialNumber: String?
    /// The capacity in bytes. Nil for a reader with no card, and for a link, which must be opened to be asked.
    public package(set) var size: Int?
    /// Its partitions in order, or the one volume that fills it.
    public package(set) var volumes: [Volume] = []
    /// The kernel's count of media, which tells a card from the one before it.
    package var medium: String?

    /// Describes an accessory that udev does not list, such as a link on a socket.
    public init(node: String, protocol: AccessoryProtocol) { (self.node, self.protocol) = (node, `protocol`) }

    /// A name for people: the manufacturer and the model, or else the node.
    public var name: String {
        guard let model else { return manufacturer ?? node }
        guard let manufacturer, !model.lowercased().hasPrefix(manufacturer.lowercased()) else { return model }
        return "\(manufacturer) \(model)"
    }
}

/// The name of a way to talk to an accessory. The udev property `SWIFTFAT_PROTOCOL` gives a device any other.
public struct AccessoryProtocol: RawRepresentable, Hashable, Sendable, CustomStringConvertible {
    /// USB sticks, disks and card readers.
    public static let usb = Self(rawValue: "usb")
    /// Cards in a built-in SD slot.
    public static let mmc = Self(rawValue: "mmc")
    /// The framed link, on a serial port with the udev property `SWIFTFAT_LINK=1`.
    public static let link = Self(rawValue: "link")

    /// The name.
    public let rawValue: String

    /// A protocol of your own. A reversed domain name keeps it apart from others.
    public init(rawValue: String) { self.rawValue = rawValue }

    /// The name.
    public var description: String { rawValue }
}
