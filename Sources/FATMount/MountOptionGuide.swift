import SwiftFATCore

/// The mount options that people are told of. Help, the manual, completion and the guesses at a slip come from this.
package enum MountOptionGuide {
    /// A form's value either lists the choices, or is a word in capitals that stands for any.
    package static let rows: [(forms: [String], help: String)] = [
        (["ro", "rw"], "Change nothing, or allow changes (default)"),
        (["remount"], "With ro or rw, change a mount that is there"),
        (["offset=BYTES"], "Where in SOURCE the volume starts"),
        (["uid=USER", "gid=GROUP"], "The owner of all files (default: you)"),
        (["umask=MASK", "dmask=MASK", "fmask=MASK"], "Octal masks for all, for folders, for files"),
        (["allow_utime=MASK"], "Who else may set times: 20 the group, 2 others"),
        (["default_permissions"], "Leave all checks of permissions to the kernel"),
        (["showexec"], "Make .EXE, .COM and .BAT files executable"),
        (["rodir"], "Honour the read-only attribute on folders"),
        (["strict", "quiet"], "Refuse owners and modes that FAT cannot hold, or ignore them (default)"),
        (["mfsymlinks"], "Store symbolic links, as macOS and Samba do"),
        (["mapposix"], "Allow in names what FAT forbids, such as : and ?"),
        (["allow_other"], "Let other users in (always so for root)"),
        (["codepage=N"], "Character set of short names (default: 437)"),
        (["shortname=lower|win95|winnt|mixed"], "The letter case of short names (default: mixed)"),
        (["tz=UTC", "time_offset=MINUTES"], "A fixed zone for times (default: local)"),
        (["flush"], "Start writing when a file is closed"),
        (["sync", "dirsync"], "Make each operation durable before it returns"),
        (["async"], "Let close return early even where umount cannot wait: on an image, a link or a user's mount"),
        (["discard", "nodiscard"], "Tell the device about freed space, or do not (default)"),
        (["errors=remount-ro|continue|panic"], "After finding damage, only continue goes on writing"),
        (["cache=SIZE"], "Memory for caches (default: 32M)"),
        (
            ["board=" + Volume.Options.boards.joined(separator: "|")],
            "For a board that poses as a stick (default: auto)"
        ),
        (["nosuid", "nodev", "noexec", "nosymfollow"], "As for any file system, and so are their opposites"),
        (["utf8", "iocharset=utf8|ascii"], "Change nothing, as names are always UTF-8"),
    ]

    /// Each option as far as it can be typed for the user, such as `ro`, `uid=` and `errors=continue`.
    package static var completions: [String] {
        rows.flatMap(\.forms).flatMap { form -> [String] in
            guard let sign = form.firstIndex(of: "="), form != "tz=UTC" else { return [form] }
            let (start, value) = (String(form[...sign]), form[sign...].dropFirst())
            return value.contains("|") ? value.split(separator: "|").map { start + $0 } : [start]
        }
    }

    static var names: [String] { rows.flatMap(\.forms).map { String($0.prefix { $0 != "=" }) } }
}
