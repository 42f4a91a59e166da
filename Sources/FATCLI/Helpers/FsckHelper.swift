import FATConfinement
import FATMount
import FATSupport
import Glibc

/// What fsck(8) runs for the type `swiftfat`.
enum FsckHelper: Command {
    private static let repairing = [
        Option(name: "auto", letter: "a", help: "Repair, as `swiftfat check --repair` does"),
        Option(name: "preen", letter: "p", help: "The same"),
        Option(name: "yes", letter: "y", help: "The same"),
    ]
    private static let readOnly = Option(
        name: "no", letter: "n", help: "Change nothing, whatever else is given (the default)")
    private static let codePage = Option(
        name: "codepage", letter: "c", value: ("N", .number),
        help: "The character set of short names (default: codepage= of the volume's line in fstab, or 437)")
    private static let ignored = [
        Option(name: "force", letter: "f", help: "Ignored: every check is a full one"),
        Option(name: "verbose", letter: "v", help: "Ignored: every finding is shown"),
        Option(name: "interactive", letter: "r", help: "Ignored: no questions are asked"),
        Option(name: "write", letter: "w", help: "Ignored"),
    ]

    static let syntax = Syntax(
        name: "fsck.swiftfat", summary: "Check a volume for fsck(8) and at boot.", arguments: [.source],
        options: repairing + [readOnly, codePage] + ignored,
        details: """
            The exit status is that of `swiftfat check`.

            Of the other flags of fsck.fat and fsck.exfat, --repair, --repair-auto, --repair-yes and --repair-no \
            work. -s and -V change nothing, as lost data is always saved and a repair always checked. These are \
            refused: \(Dialect.fsck.refusedSpellings).
            """,
        failureStatuses: CheckCommand.syntax.failureStatuses, dialect: .fsck)

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        let repairs = repairing.contains(where: call.has) && !call.has(readOnly)
        // At boot, nothing can be put on the command line.
        let page = call.number(of: codePage).map { "\($0)" } ?? codePageInFstab(for: call[.source])
        let flags = (repairs ? ["--repair"] : []) + (page.map { ["--codepage=\($0)"] } ?? [])
        return try CheckCommand.run(with: flags + ["--", call[.source]])
    }

    /// findmnt matches `UUID=` and the like as fsck(8) does, and comes with it. Both heed `FSTAB_FILE`.
    private static func codePageInFstab(for source: String) -> String? {
        let table = getenv("FSTAB_FILE").map { ["--tab-file", String(cString: $0)] } ?? []
        let query = ["--fstab", "--first-only", "--noheadings", "--raw", "--types", "swiftfat", "--output", "OPTIONS"]
        guard let found = try? ChildProcess.run(["findmnt"] + query + table + ["--source", source]), found.status == 0
        else { return nil }
        // Warnings about other lines come first.
        let options = MountOptions.words(in: String(found.output.split(separator: "\n").last ?? ""))
        return options.last { $0.hasPrefix("codepage=") }.map { String($0.dropFirst("codepage=".count)) }
    }
}
