import FATConfinement
import FATSupport
import SwiftFATCore

enum FormatCommand: AsyncCommand {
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
    private static let tables: KeyValuePairs<String, Volume.FormatOptions.Partitioning> = [
        "mbr": .mbr, "gpt": .gpt, "none": .bare,
    ]
    private static let table = Option(
        name: "table", value: ("TABLE", .choice(tables.map(\.key))), help: "The partition table to write")
    private static let esp = Option(name: "esp", help: "Make an EFI system partition")
    private static let serial = Option(name: "serial", value: ("XXXX-XXXX", .serial), help: "The serial number")
    private static let rootEntries = Option(
        name: "root-entries", value: ("N", .number), help: "The size of the root folder of FAT12 or FAT16")
    private static let from = Option(
        name: "from", value: ("OLD", .file), help: "Fill it with what this folder, card or image holds")
    private static let fromPartition = Option(
        name: "from-partition", value: ("N", .number), help: "Copy partition N of OLD")
    private static let spare = Option(
        name: "spare", value: ("SIZE", .size), help: "Leave this much free beside the files")
    private static let force = Option(name: "force", help: "Erase whatever TARGET holds")

    static let syntax = Syntax(
        name: "format", summary: "Make a volume, empty or from a folder or another volume.", arguments: [target],
        options: [
            type, size, from, fromPartition, .exclude, spare, label, serial, clusterSize, sectorSize, rootEntries,
            table, esp,
        ] + Option.forFiles + [force, .json],
        details: """
            Without --type, the size decides: FAT12 below 16 MiB, FAT16 up to 2 GiB, FAT32 up to 32 GiB, and exFAT \
            beyond. A partition keeps its type and its label, unless others are given. In a SIZE, K, M, G and T \
            are powers of 1024, and KB, MB, GB and TB are powers of 1000.

            A whole disk gets an MBR with one partition, laid out as cameras expect of an SD card, or a GPT if it is \
            too large for that. An image file, a loop device or a partition gets a bare volume. With --esp, the \
            defaults are a GPT, and FAT32 if that fits. If a partition's type in the table contradicts the new \
            volume, it is corrected.

            With --offset, no byte before it changes, and --size is that of the volume. Without one, the volume takes \
            the place of the partition or the volume that starts there, or else all up to the next partition or the end.

            With --from and no --size, a new image is just large enough. Every file is in one piece, folders are in \
            natural order, and symbolic links are followed unless --mfsymlinks is given. \
            What FAT cannot hold is listed before anything is erased. \
            From a volume, the label, order, times and attributes are kept.

            If SOURCE_DATE_EPOCH is set, the same command makes the same image, byte for byte.

            An image keeps nothing of its old files. On a disk they become unreachable, but are not overwritten.

            Examples:
              swiftfat format card.img --size 64M --label PHOTOS
              swiftfat format boot.img --from build/boot --spare 8M --esp
              swiftfat format /dev/sdb --type exfat --force
              swiftfat format /dev/sdc --from /dev/sdb --force
            """)

    static func tidiesUp(after call: Invocation) -> Bool { true }

    /// What --from names, if that is a volume and no folder.
    private static func original(of call: Invocation) -> String? {
        call.values(of: from).last { old in SystemFiles.status(of: old).map { !$0.isFolder } ?? old.hasPrefix("link:") }
    }

    static func reach(of call: Invocation) -> Reach? {
        var reach = call.reach(.creating, of: target)
        if let old = original(of: call) {
            reach.media.append((old, .reading))
        } else {
            reach.inputs += call.values(of: from)
        }
        return reach
    }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        if let number = call.number(of: size), (1..<4096).contains(number) {
            throw VolumeError(
                kind: .invalidArgument, "\(counted(number, "byte")) is too small for a volume",
                remedy: "A size with no unit counts bytes. Did you mean \(number)M?")
        }
        if let stream = Int32(streamNamed: call[target], dash: 1), stream <= 2 {
            throw VolumeError(
                kind: .invalidArgument, "an image is not written in order, so it cannot go to a standard stream",
                remedy: "Name a file, and send that on with cat.")
        }
        var options = Volume.FormatOptions()
        options.format = call.value(of: type).flatMap(VolumeFormat.init)
        if let label = call.value(of: label) { options.label = label }
        (options.clusterSize, options.sectorSize) = (call.size(of: clusterSize), call.number(of: sectorSize))
        (options.size, options.isErasing) = (call.size(of: size), call.has(force))
        options.partitioning = tables.first { $0.key == call.value(of: table) }?.value
        (options.isEFISystemPartition, options.rootEntries) = (call.has(esp), call.number(of: rootEntries))
        options.serial = call.value(of: serial).flatMap { UInt32(serial: $0) }
        options.fixedTime = try Timestamp.sourceDate()
        (options.progress, options.log) = (CopyProgressLine.observer(), Terminal.report)
        (options.spare, options.excluded) = (call.size(of: spare), call.values(of: .exclude))
        if let old = original(of: call) {
            options.original = .path(old, partition: call.number(of: fromPartition))
            options.original?.log = Terminal.report
        } else if call.has(fromPartition) {
            throw VolumeError(kind: .invalidArgument, "--from-partition needs a disk or an image as --from")
        } else {
            options.source = call.value(of: from)
        }
        options.codePage = call.volumeOptions.codePage
        (options.storesLinks, options.mapsNames) = (call.has(.storesLinks), call.has(.mapsNames))
        let shape = try await Volume.format(call.medium(at: call[target]), options: options)

        let part = call.partition.map { ", partition \($0)," } ?? call.offset.map { ", from offset \($0)," }
        let sentence =
            "Formatted \(call[target])\(part ?? "") as \(shape.format.displayName): \(String(byteCount: shape.size)) "
            + "in clusters of \(String(byteCount: shape.clusterSize)), serial \(shape.serial ?? "none")."
        try call.print(shape, or: [sentence])
        return .success
    }
}
