/// Something plugged in that can hold volumes: a stick, a disk, a card reader or slot, or a serial link.
///
/// Its texts come from the device, so escape them before showing them.
package struct Accessory: Hashable, Sendable {
    /// A volume on an accessory, as udev last saw it.
    package struct Volume: Hashable, Sendable {
        /// Such as `/dev/sdb1`.
        package let node: String
        /// The partition's number, or nil if the volume fills a disk with no partition table.
        package let partition: Int?
        /// The capacity in bytes.
        package let size: Int
        /// udev's name for the format, such as `vfat`, `exfat` or `ext4`.
        package let fileSystem: String?
        /// The name that the volume's owner gave it.
        package let label: String?
        /// For FAT and exFAT, the serial number as `XXXX-XXXX`.
        package let uuid: String?
    }

    /// The device node, such as `/dev/sdb` or `/dev/ttyACM0`.
    package let node: String
    /// How to talk to it, which decides its driver.
    package let `protocol`: AccessoryProtocol
    /// Who made it.
    package var manufacturer: String?
    /// What its maker calls it.
    package var model: String?
    /// What tells it from others of its model.
    package var serialNumber: String?
    /// The capacity in bytes. Nil for a reader with no card, and for a link, which must be opened to be asked.
    package var size: Int?
    /// Its partitions in order, or the one volume that fills it.
    package var volumes: [Volume] = []
    /// The kernel's count of media, which tells a card from the one before it.
    var medium: String?

    /// A name for people: the manufacturer and the model, or else the node.
    package var name: String {
        guard let model else { return manufacturer ?? node }
        guard let manufacturer, !model.lowercased().hasPrefix(manufacturer.lowercased()) else { return model }
        return "\(manufacturer) \(model)"
    }
}

/// The name of a way to talk to an accessory. The udev property `SWIFTFAT_PROTOCOL` gives a device any other.
package struct AccessoryProtocol: RawRepresentable, Hashable, Sendable, CustomStringConvertible {
    /// USB sticks, disks and card readers.
    package static let usb = Self(rawValue: "usb")
    /// Cards in a built-in SD slot.
    package static let mmc = Self(rawValue: "mmc")
    /// The framed link, on a serial port with the udev property `SWIFTFAT_LINK=1`.
    package static let link = Self(rawValue: "link")

    /// The name.
    package let rawValue: String

    /// A protocol of your own. A reversed domain name keeps it apart from others.
    package init(rawValue: String) { self.rawValue = rawValue }

    /// The name.
    package var description: String { rawValue }
}
