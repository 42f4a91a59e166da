import FATDisk
import FATSupport

extension Udev {
    /// Where accessories are found.
    static let subsystems = ["block", "tty"]

    /// Every accessory that is plugged in, in the order of their nodes.
    package func accessories() throws(VolumeError) -> [Accessory] {
        try accessoriesBySysfsPath().values.inOrderOfNodes
    }

    func accessoriesBySysfsPath() throws(VolumeError) -> [String: Accessory] {
        var found: [String: Accessory] = [:]
        for subsystem in Self.subsystems {
            for device in try devices(in: subsystem) where device.type != "partition" {
                found[device.sysfsPath] = try device.accessory()
            }
        }
        return found
    }
}

extension UdevDevice {
    /// The accessory that this device is, or is a partition of. Nil for anything else, such as an internal disk.
    package func accessory() throws(VolumeError) -> Accessory? {
        if type == "partition" { return try ancestor(in: "block", type: "disk")?.accessory() }
        guard let node, let accessoryProtocol else { return nil }
        let usb = ancestor(in: "usb", type: "usb_device")
        let card = ancestor(in: "mmc")
        var accessory = Accessory(node: node, protocol: accessoryProtocol)
        // The USB descriptors come first: the SCSI fields behind ID_VENDOR and ID_MODEL are cut to 8 and 16 letters.
        accessory.manufacturer = firstText(usb?.attribute("manufacturer"), unescaped("ID_VENDOR"))
        accessory.model = firstText(card?.attribute("name"), usb?.attribute("product"), unescaped("ID_MODEL"))
        accessory.serialNumber = firstText(card?.attribute("serial"), usb?.attribute("serial"), self["ID_SERIAL_SHORT"])
        if subsystem == "block", size > 0 {
            accessory.size = size
            accessory.medium = attribute("diskseq")
            accessory.volumes = try volumes()
        }
        return accessory
    }

    private var accessoryProtocol: AccessoryProtocol? {
        if let name = self["SWIFTFAT_PROTOCOL"] { return AccessoryProtocol(rawValue: name) }
        guard subsystem == "block" else { return self["SWIFTFAT_LINK"] == "1" ? .link : nil }
        // The type MMC is nearly always the machine's own soldered-in disk.
        if let card = ancestor(in: "mmc") { return card.attribute("type") == "MMC" ? nil : .mmc }
        return ancestor(in: "usb") == nil ? nil : .usb
    }

    /// sysfs counts in units of 512 bytes, whatever the sector size is.
    private var size: Int { min(attribute("size").flatMap { Int($0) } ?? 0, .max / 512) * 512 }

    private func volumes() throws(VolumeError) -> [Accessory.Volume] {
        let partitions = try udev.devices(in: "block", below: self).filter { $0.type == "partition" }
        guard !partitions.isEmpty else { return [volume].compactMap { $0?.fileSystem == nil ? nil : $0 } }
        return partitions.filter { !$0.isExtendedPartition }.compactMap(\.volume)
            .sorted { $0.partition ?? 0 < $1.partition ?? 0 }
    }

    private var isExtendedPartition: Bool { ["0x5", "0xf", "0x85"].contains(self["ID_PART_ENTRY_TYPE"]) }

    private var volume: Accessory.Volume? {
        node.map {
            Accessory.Volume(
                node: $0, partition: attribute("partition").flatMap { Int($0) }, size: size,
                fileSystem: self["ID_FS_TYPE"], label: unescaped("ID_FS_LABEL"), uuid: self["ID_FS_UUID"])
        }
    }

    /// Devices pad their texts with spaces, and some hold nothing else.
    private func firstText(_ candidates: String?...) -> String? {
        candidates.lazy.compactMap { $0?.split(separator: " ").joined(separator: " ") }.first { !$0.isEmpty }
    }
}

extension Sequence<Accessory> {
    /// Shorter names come first, so that `sdz` is before `sdaa`.
    var inOrderOfNodes: [Accessory] { sorted { ($0.node.count, $0.node) < ($1.node.count, $1.node) } }
}
