import FATEngine
import FATSupport
import SwiftFATCore

enum FormatCommand: Command {
    private static let target = Argument(
        name: "TARGET", kind: .file, help: "An image file, a block device or link:PATH")
    private static let type = Option(
        name: "type", letter: "t", value: ("TYPE", .choice(VolumeFormat.allCases.map(\.rawValue))), help: "The format")
    private static let size = Option(
        name: "size", letter: "s", value: ("SIZE", .size), help: "Make or resize an image file")
    private static let label = Option(
        name: "label", letter: "L", value: ("LABEL", .text), help: "The volume's name, of up to 11 characters")
    private static let clusterSize = Option(
        name: "cluster-size", value: ("SIZE", .size), help: "The unit of allocation, a power of two")
    private static let sectorSize = Option(
        name: "sector-size", value: ("BYTES", .choice(["512", "1024", "2048", "4096"])),
        help: "For an image, the sector size of the disk that it is meant for")
    private static let table = Option(
        name: "table", value: ("TABLE", .choice(["mbr", "none"])), help: "The partition table to write")
    private static let force = Option(name: "force", help: "Erase whatever TARGET holds")

    static let syntax = Syntax(
        name: "format", summary: "Make an empty volume.", arguments: [target],
        options: [type, size, label, clusterSize, sectorSize, table, .partition, force],
        details: """
            Without --type, the size decides: FAT12 below 16 MiB, FAT16 up to 2 GiB, FAT32 up to 32 GiB, and exFAT \
            beyond. In a SIZE, K, M, G and T are powers of 1024, and KB, MB, GB and TB are powers of 1000.

            A whole disk gets an MBR with one aligned partition, as cameras expect. An image file, a loop device or a \
            partition gets a bare volume. Formatting a partition leaves its table as it is.

            The old files become unreachable, but their contents are not overwritten.

            Examples:
              swiftfat format card.img --size 64M --label PHOTOS
              swiftfat format /dev/sdb --type exfat --force
            """)

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        let formatter = VolumeFormatter(
            format: call.value(of: type).flatMap(VolumeFormat.init), clusterSize: call.size(of: clusterSize),
            label: call.value(of: label) ?? "", sectorSize: call.number(of: sectorSize))
        let layout = try FormatTarget(
            path: call[target], partition: call.partition, size: call.size(of: size),
            wantsTable: call.value(of: table).map { $0 == "mbr" }, mayErase: call.has(force)
        ).formatFileOrLink(with: formatter) { Terminal.report($0.description) }

        let name = call[target].printable + (call.partition.map { ", partition \($0)," } ?? "")
        try Terminal.print(
            "Formatted \(name) as \(layout.format.title): \(String(byteCount: layout.volumeSize)) "
                + "in clusters of \(String(byteCount: layout.clusterSize)), serial \(layout.serialText ?? "none").")
        return .success
    }
}
