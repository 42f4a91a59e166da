import FATSupport

// These follow the manuals of dosfstools 4.2 and of exfatprogs, from 1.2 on.
extension Dialect {
    /// mkfs.fat and mkfs.exfat.
    static let mkfs = Self(flags: [
        Flag("-F", taking: isNumber, .option("fat")),
        Flag("-F -I", .option("force")),
        Flag("-f", with: ["2"], .given),
        Flag("-f", taking: isNumber, .refused("with a number of FATs other than 2")),
        Flag("-s", with: ["512", "1024", "2048", "4096", "1k", "2k", "4k"], .option("sector-size")),
        Flag("-c", taking: { Int(size: $0) != nil }, .option("cluster-size")),
        Flag("-c", .refused("a search for bad blocks", remedy: "Run `swiftfat test` afterwards.")),
        Flag("--volume-label", taking: { _ in true }, .option("label")),
        Flag("-P --partition-table", with: ["none", "gpt"], .option("table")),
        Flag("-P --partition-table", with: ["auto"], .given),
        Flag("--mbr", with: ["n", "no", "a", "auto"], .given),
        Flag(
            "--mbr -P --partition-table",
            .refused("a table inside the volume", remedy: "--table mbr writes a real one, before the volume.")),
        Flag("--variant", with: ["standard"], .given),
        Flag("-v --verbose -K --no-discard", .given),
        Flag("-A --variant", .refused("Atari's variant")),
        Flag("-a", .refused("no alignment")),
        Flag("-b --boundary-align", .refused("the place of the backup boot sector, or an alignment")),
        Flag("-D", .refused("a drive number")),
        Flag("-g", .refused("a geometry")),
        Flag("-h", taking: isNumber, .refused("a count of hidden sectors", remedy: "The volume's start gives that.")),
        Flag("-l", .refused("a list of bad blocks")),
        Flag("-m --bootcode-msg", .refused("a boot message")),
        Flag("-M", .refused("a media type")),
        Flag("-R", .refused("a count of reserved sectors")),
        Flag("-U --volume-guid", .refused("a GUID", remedy: "-i sets the serial, which fstab calls UUID.")),
        Flag("--full-format", .refused("zeroing the device", remedy: "Run `blkdiscard --zeroout` first.")),
        Flag("--verify-written", .refused("reading back", remedy: "Run `swiftfat test` afterwards.")),
        Flag("--pack-bitmap", .refused("another place for the bitmap")),
        Flag("--upcase", .refused("another up-case table")),
    ])

    /// fsck.fat and fsck.exfat.
    static let fsck = Self(flags: [
        Flag("--repair --repair-auto --repair-yes", .option("auto")),
        Flag("--repair-no", .option("no")),
        Flag("-s --rescue -V -P --progress --ignore-bad-fs", .given),
        Flag("-F", with: ["0"], .given),
        Flag("--variant", with: ["standard"], .given),
        Flag("-A --variant", .refused("Atari's variant")),
        Flag("-b", .refused("only the boot sector, or even without one", remedy: "Give -n to check, or -a to repair.")),
        Flag("-d", .refused("deleting a file", remedy: "Use `swiftfat rm`.")),
        Flag("-F", .refused("a choice of FAT")),
        Flag("-l", .refused("a list of the files", remedy: "Use `swiftfat ls -R`.")),
        Flag("-S", .refused("no spaces in short names")),
        Flag("-t", .refused("marking bad clusters", remedy: "`swiftfat check --surface` finds unreadable files.")),
        Flag("-u", .refused("undeleting a file", remedy: "Use `swiftfat undelete`.")),
        Flag("-U", .refused("only capitals in labels")),
    ])

    @Sendable private static func isNumber(_ word: String) -> Bool { Int(word) != nil || word.hasPrefix("0x") }
}
