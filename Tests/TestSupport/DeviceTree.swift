/// Hand-written descriptions of devices, in the form that `umockdev-run --device` reads.
package enum DeviceTree {
    package static let stickPath = "/devices/pci0/usb1/1-1/1-1:1.0/host6/block/sdb"
    package static let readerPath = "/devices/pci0/usb1/1-2/1-2:1.0/host7/block/sdc"

    /// A USB stick with a FAT partition, an extended one, and an exFAT partition inside that.
    package static let stick =
        block(stickPath + "/sdb10", minor: 26, partition: 10, sectors: 4096, "ID_FS_TYPE=exfat", "ID_FS_UUID=0BAD-CAFE")
        + block(stickPath + "/sdb3", minor: 19, partition: 3, sectors: 2, "ID_PART_ENTRY_TYPE=0x5")
        + block(
            stickPath + "/sdb2", minor: 18, partition: 2, sectors: 2048, "ID_FS_TYPE=vfat", "ID_FS_LABEL=MY_A_B",
            #"ID_FS_LABEL_ENC=MY\x20A\x2fB\x0a"#, "ID_FS_UUID=1234-ABCD")
        + block(stickPath, minor: 16, sectors: 16384, "ID_VENDOR=Acme_Sto", "ID_MODEL=Pocket")
        + usb(port: 1, "manufacturer=Acme Storage", "product= Pocket Drive ", "serial=AA0001")

    /// A USB card reader with no card, and no texts in its USB descriptors.
    package static let emptyReader =
        block(
            readerPath, minor: 32, sectors: 0, #"ID_VENDOR_ENC=Generic\x20"#, #"ID_MODEL_ENC=Generic\x20Reader\x20\x20"#
        )
        + usb(port: 2)

    /// A card with no partition table in a built-in slot.
    package static let slot =
        block(
            "/devices/soc/mmc0/mmc0:0001/block/mmcblk0", minor: 48, sectors: 8192, "ID_FS_TYPE=vfat", "ID_FS_LABEL=CAM")
        + device("/devices/soc/mmc0/mmc0:0001", ["SUBSYSTEM=mmc"], ["type=SD", "name=SD32G", "serial=0x1234abcd"])

    /// Two serial ports, of which one is marked as a link.
    package static let ports =
        device(
            "/devices/pci0/usb1/1-3/1-3:1.0/tty/ttyACM0", ["SUBSYSTEM=tty", "SWIFTFAT_LINK=1", "MAJOR=166", "MINOR=0"],
            ["dev=166:0"],
            node: "ttyACM0")
        + usb(port: 3, "manufacturer=Acme", "product=Logger", "serial=7")
        + device("/devices/soc/tty/ttyS0", ["SUBSYSTEM=tty"], ["dev=4:64"], node: "ttyS0")

    /// A SATA disk and a soldered-in eMMC.
    package static let internalDisks =
        block("/devices/pci0/ata1/block/sda", minor: 0, sectors: 9999, "ID_FS_TYPE=vfat")
        + block("/devices/soc/mmc1/mmc1:0001/block/mmcblk1", minor: 64, sectors: 9999, "ID_FS_TYPE=vfat")
        + device("/devices/soc/mmc1/mmc1:0001", ["SUBSYSTEM=mmc"], ["type=MMC"])

    package static let everything = stick + emptyReader + slot + ports + internalDisks

    private static func block(
        _ path: String, minor: Int, partition: Int? = nil, sectors: Int, _ properties: String...
    ) -> String {
        device(
            path,
            ["SUBSYSTEM=block", "DEVTYPE=\(partition == nil ? "disk" : "partition")", "MAJOR=8", "MINOR=\(minor)"]
                + properties,
            ["dev=8:\(minor)", "size=\(sectors)"] + (partition.map { ["partition=\($0)"] } ?? []),
            node: path.split(separator: "/").last.map(String.init))
    }

    private static func usb(port: Int, _ attributes: String...) -> String {
        device("/devices/pci0/usb1/1-\(port)", ["SUBSYSTEM=usb", "DEVTYPE=usb_device"], attributes)
    }

    private static func device(
        _ path: String, _ properties: [String], _ attributes: [String], node: String? = nil
    ) -> String {
        let names = node.map { ["N: \($0)", "E: DEVNAME=/dev/\($0)"] } ?? []
        let lines = ["P: \(path)"] + names + properties.map { "E: \($0)" } + attributes.map { "A: \($0)" }
        return lines.joined(separator: "\n") + "\n\n"
    }
}
