import CFATLinux
import FATConfinement
import FATSupport
import Glibc

/// What mkfs(8) runs for `-t swiftfat`.
enum MkfsHelper: Command {
    private static let format = FormatCommand.syntax
    private static let target = format.arguments[0]
    private static let blocks = Argument(
        name: "BLOCKS", kind: .number, help: "The size of the volume in KiB (default: all of TARGET)", isOptional: true)
    private static let width = Option(
        name: "fat", letter: "F", value: ("BITS", .choice(["12", "16", "32"])), help: "The kind of FAT")
    private static let name = Option(name: "name", letter: "n", value: ("LABEL", .text), help: "The same as --label")
    private static let create = Option(name: "create", letter: "C", help: "Make TARGET, as an image of BLOCKS")
    private static let clusterSectors = Option(
        name: "cluster-sectors", letter: "s", value: ("N", .choice((0...8).map { "\(1 << $0)" })),
        help: "The sectors in a cluster")
    private static let sectorSize = Option(
        name: "sector-size", letter: "S", value: ("BYTES", .size), help: "The size of a sector, from 512 to 4096")
    private static let offset = Option(
        name: "offset", value: ("SECTOR", .size), help: "Where the volume starts; in bytes if it has a unit, as in 1M")
    private static let invariant = Option(name: "invariant", help: "Make the same bytes each time")
    private static let quiet = Option(name: "quiet", letter: "q", help: "Print only errors")
    private static let own = [width, name, create, clusterSectors, sectorSize, offset, invariant, quiet]

    /// mkfs.fat counts sectors with -s, which must not be taken for a size.
    private static let letters: [String: Character?] = ["force": "f", "serial": "i", "root-entries": "r", "size": nil]
    private static let shared = format.options.filter { !own.map(\.name).contains($0.name) }.map {
        Option(
            name: $0.name, letter: letters[$0.name] ?? $0.letter, value: $0.value, help: $0.help,
            isRepeatable: $0.isRepeatable)
    }

    static let syntax = Syntax(
        name: "mkfs.swiftfat", summary: "Make a volume for mkfs(8).", arguments: [target, blocks],
        options: own + shared,
        details: """
            Works as `swiftfat format` does, but writes a partition table only if --table or --esp asks for one.

            As in mkfs.fat and mkfs.exfat, -I and a -F with no number are --force, -c SIZE is --cluster-size, -s from \
            512 up is --sector-size, and -P none or gpt is --table. -v, -K, -f 2, --mbr=n and --variant=standard \
            change nothing. Any other use of these is refused: \(Dialect.mkfs.refusedSpellings).
            """,
        dialect: .mkfs)

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        var words = shared.filter(call.has).flatMap { option in
            option.value == nil ? ["--\(option.name)"] : call.values(of: option).map { "--\(option.name)=\($0)" }
        }
        if let bits = call.value(of: width) { words.append("--type=fat\(bits)") }
        if let label = call.value(of: name) { words.append("--label=\(isNoLabel(label) ? "" : label)") }
        if !words.contains(where: { $0.hasPrefix("--table=") || $0 == "--esp" }) {
            words.append("--table=none")
        }
        words += try sizes(call)
        // The time that mkfs.fat stores.
        if call.has(invariant) { setenv("SOURCE_DATE_EPOCH", "1426325213", 0) }
        if call.has(quiet) { ProcessFiles.redirect([STDOUT_FILENO], to: ProcessFiles.nothing) }
        return try FormatCommand.run(with: words + ["--", call[target]])
    }

    private static func isNoLabel(_ label: String) -> Bool { label == "NO NAME" || label.allSatisfy { $0 == " " } }

    /// The options for what mkfs.fat counts in sectors and in blocks.
    private static func sizes(_ call: Invocation) throws(VolumeError) -> [String] {
        let sector = call.size(of: sectorSize) ?? deviceSectorSize(of: call[target])
        func bytes(_ count: Int, of unit: Int) throws(VolumeError) -> Int {
            let (product, overflows) = count.multipliedReportingOverflow(by: unit)
            guard !overflows else { throw VolumeError(EINVAL, "that size or offset is too large for any disk") }
            return product
        }
        var words = call.has(sectorSize) || call.has(clusterSectors) ? ["--sector-size=\(sector)"] : []
        if let count = call.number(of: clusterSectors) {
            words.append("--cluster-size=\(try bytes(count, of: sector))")
        }
        if let text = call.value(of: offset), let count = call.size(of: offset) {
            let hasUnit = !text.allSatisfy(\.isNumber) && !text.lowercased().hasPrefix("0x")
            words.append("--offset=\(try bytes(count, of: hasUnit ? 1 : sector))")
        }
        guard let count = call.value(of: blocks).flatMap({ Int($0) }) else {
            guard call.has(create) else { return words }
            throw VolumeError(EINVAL, "-C makes an image, and needs its size", remedy: "Give BLOCKS after TARGET.")
        }
        if call.has(create), SystemFiles.status(of: call[target]) != nil {
            throw VolumeError(EEXIST, "\(call[target].printable) exists already", remedy: "Remove it, or leave out -C.")
        }
        // With no offset, the size would be that of the image, which would be cut to it.
        if !call.has(create), !call.has(offset) { words.append("--offset=0") }
        return words + ["--size=\(try bytes(count, of: kibibyte))"]
    }

    private static func deviceSectorSize(of path: String) -> Int {
        var size: Int32 = 512
        if SystemFiles.status(of: path)?.isBlockDevice == true, let disk = try? Descriptor(path: path, flags: O_RDONLY)
        {
            _ = withExtendedLifetime(disk) { linux_sector_size(disk.number, &size) }
        }
        return Int(size)
    }
}
