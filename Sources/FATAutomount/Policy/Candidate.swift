import FATLink
import FATSupport
import FATUdev

/// A device that udev has put forward for mounting.
struct Candidate {
    private static let efiTypes = ["0xef", "c12a7328-f81f-11d2-ba4b-00a0c93ec93b"]

    let node: String
    let isOnAccessory: Bool
    var hasPartitions = false
    /// It is a serial port, and udev cannot know what is behind it.
    var isLink = false
    /// Looks up one of udev's properties, with its escapes undone.
    let property: (String) -> String?

    /// As the command line spells it.
    var source: String { isLink ? LinkPort.prefix + node : node }

    /// Why it is to be left alone, if it is. None of this needs the device to be opened.
    func objection(fstab: String) -> String? {
        if !isOnAccessory { return "it is an internal disk" }
        if hasPartitions { return "it has partitions, which are mounted one by one" }
        if !isLink, !["vfat", "exfat"].contains(property("ID_FS_TYPE")) { return "it holds no FAT or exFAT volume" }
        if Self.efiTypes.contains(property("ID_PART_ENTRY_TYPE") ?? "") { return "it is an EFI system partition" }
        // A rule that clears the mark vouches for the partition.
        let isIgnored = property("UDISKS_IGNORE").map { !["0", "false"].contains($0) }
        if isIgnored != false, let kind = ReservedPartition.kind(by: property) { return "it is \(kind)" }
        if isIgnored == true { return "udev marks it UDISKS_IGNORE" }
        let lines = fstab.split(omittingEmptySubsequences: false, whereSeparator: \.isNewline)
        return lines.firstIndex(where: isNamed).map { "line \($0 + 1) of /etc/fstab names it" }
    }

    private func isNamed(by line: Substring) -> Bool {
        var isQuoted = false
        let field = line.trimmed.prefix {
            if $0 == "\"" { isQuoted.toggle() }
            return isQuoted || !$0.isWhitespace
        }
        let text = MountTable.unescaped(field.utf8)
        let source = LinkPort.path(in: text) ?? text
        if source.hasPrefix("/") { return source == node || SystemFiles.realPath(of: source) == node }
        let parts = source.split(separator: "=", maxSplits: 1)
        guard parts.count == 2 else { return false }
        let value = String(parts[1].unquoted)
        return switch parts[0] {
        case "UUID": property("ID_FS_UUID")?.lowercased() == value.lowercased()
        case "PARTUUID": property("ID_PART_ENTRY_UUID")?.lowercased() == value.lowercased()
        case "LABEL": property("ID_FS_LABEL") == value
        case "PARTLABEL": property("ID_PART_ENTRY_NAME") == value
        case "ID": SystemFiles.realPath(of: "/dev/disk/by-id/\(value)") == node
        default: false
        }
    }
}

extension Candidate {
    init(_ device: UdevDevice, node: String) throws(VolumeError) {
        let accessory = try device.accessory()
        self.init(
            node: node, isOnAccessory: accessory != nil,
            hasPartitions: accessory?.node == node && accessory?.volumes.contains { $0.partition != nil } == true,
            isLink: accessory?.protocol == .link, property: device.unescaped)
    }
}
