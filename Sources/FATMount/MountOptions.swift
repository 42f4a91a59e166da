import FATEngine
import FATFormat
import FATSupport
import Glibc
import SwiftFATCore

/// What `-o` says. The names are those of the kernel's drivers, since fstab lines and udisks pass them.
package struct MountOptions {
    package var volume = VolumeOptions()
    var permissions = Permissions()
    /// Closing a file that was written starts a commit at once.
    var commitsOnClose = false
    /// Nothing waits for the device unasked, even if `umount` cannot either.
    var isAsync = false
    /// udisks mounts it, for the files' owner.
    var isForDesktop = false
    /// The automount service makes the mount. No option says so.
    package var isAutomatic = false
    /// Even an image keeps what is deleted, if `nodiscard` has the last word.
    var keepsDeleted = false
    /// What the kernel itself acts on.
    var kernelOptions: [String] = []
    /// What the driver acts on, as it was given.
    private(set) var driverWords: [String] = []

    /// False for `nosymfollow`, and nil if nothing was said. It is not among `kernelOptions`, as libfuse 3.14 refuses it.
    var followsLinks: Bool?

    /// Who owns the files.
    package var owner: uid_t { permissions.user }

    package var purpose: MediumOpener.Purpose { .mount(readOnly: volume.isReadOnly) }

    private var characterSet: String?
    private var forcesUTF8 = false
    /// As in mount(8), `async` takes back only `sync`.
    private var syncsFolders = false

    /// For mount(8) and its helpers, or about things that make no difference here.
    private static let ignored: Set<Substring> = [
        "defaults", "auto", "noauto", "nofail", "user", "users", "nouser", "owner", "group", "_netdev", "comment",
        "helper", "uhelper", "loop", "atime", "noatime", "diratime", "nodiratime", "relatime", "norelatime",
        "strictatime", "nostrictatime", "lazytime", "nolazytime", "iversion", "noiversion", "nomand", "silent", "loud",
        "usefree", "dos1xfloppy", "sys_tz", "namecase", "debug",
    ]
    private static let forKernel: Set<Substring> = [
        "suid", "nosuid", "dev", "nodev", "exec", "noexec", "allow_other", "context", "fscontext", "defcontext",
        "rootcontext",
    ]
    private static let unsupported: Set<Substring> = [
        "remount", "nocase", "nonumtail", "uni_xlate", "sys_immutable", "nfs", "keep_last_dots", "zero_size_dir",
    ]
    /// Understood, but the driver serves in the same way whatever they say.
    private static let notForDriver: Set<Substring> = [
        "ro", "rw", "symfollow", "nosymfollow", "utf8", "iocharset", "check",
    ]

    /// Each list is separated by commas. A later option overrides an earlier one.
    package init(parsing lists: [String]) throws(VolumeError) {
        volume.board = .recognised()
        for word in lists.flatMap(Self.words) { try take(MountWord(word)) }
        // A name in ASCII is the same bytes in UTF-8.
        if let characterSet, !forcesUTF8, !["utf8", "utf-8", "ascii"].contains(characterSet.lowercased()) {
            throw VolumeError(
                EINVAL, "names are always UTF-8, not \(characterSet.printable)", remedy: "Use iocharset=utf8.")
        }
    }

    /// Splits a list at the commas that are not in quotes.
    package static func words(in list: String) -> [Substring] {
        var isQuoted = false
        return list.split {
            if $0 == "\"" { isQuoted.toggle() }
            return $0 == "," && !isQuoted
        }
    }

    private mutating func take(_ word: MountWord) throws(VolumeError) {
        // To the kernel, the highest id means nobody at all, and it refuses to change such a file.
        func id(_ text: String) -> UInt32? { UInt32(text).flatMap { $0 == .max ? nil : $0 } }

        switch word.name {
        case "ro", "rw": volume.isReadOnly = try word.flag() == "ro"
        case "sync", "async", "dirsync":
            if word.name == "dirsync" { syncsFolders = true }
            volume.isSynchronous = try word.flag() != "async" || syncsFolders
            isAsync = !volume.isSynchronous
        case "discard", "nodiscard":
            volume.discards = try word.flag() == "discard"
            keepsDeleted = !volume.discards
        case "quiet", "strict": permissions.isStrict = try word.flag() == "strict"
        case "symfollow", "nosymfollow": followsLinks = try word.flag() == "symfollow"
        case "board":
            volume.board = try word.value("one of " + Volume.Options.boards.joined(separator: ", ")) {
                ["auto": .recognised(), "none": .never][$0] ?? Board(rawValue: $0).map(Board.Choice.always)
            }
        case "uhelper": isForDesktop = word.text == "uhelper=udisks2"
        case "flush": commitsOnClose = try word.isOn()
        case "showexec": permissions.showsPrograms = try word.isOn()
        case "mfsymlinks": volume.storesLinks = try word.isOn()
        case "mapposix": volume.mapping = NameMapping(isMapping: try word.isOn())
        case "rodir": permissions.protectsFolders = try word.isOn()
        case "uid": permissions.user = try word.value("a user") { id($0) ?? getpwnam($0)?.pointee.pw_uid }
        case "gid": permissions.group = try word.value("a group") { id($0) ?? getgrnam($0)?.pointee.gr_gid }
        case "umask": (permissions.folderMask, permissions.fileMask) = (try word.mask(), try word.mask())
        case "dmask": permissions.folderMask = try word.mask()
        case "fmask": permissions.fileMask = try word.mask()
        case "default_permissions": permissions.timeSetters = 0
        case "allow_utime": if word.text != word.name { permissions.timeSetters = try word.mask() }
        case "codepage": volume.codePage = try CodePage(word.value("a number, such as 850") { Int($0) })
        case "iocharset": characterSet = try word.value("utf8") { $0 }
        case "utf8":
            guard try word.isOn() else {
                throw VolumeError(EINVAL, "names are always UTF-8", remedy: "Leave out \(word).")
            }
            forcesUTF8 = true
        case "shortname": volume.shortNames = try word.value("lower, win95, winnt or mixed", ShortNameStyle.init)
        case "tz": volume.zone = try word.value("UTC") { $0 == "UTC" ? .fixed(secondsEast: 0) : nil }
        case "time_offset":
            volume.zone = try word.value("minutes, from -1440 to 1440") {
                Int($0).flatMap { (-1440...1440).contains($0) ? .fixed(secondsEast: $0 * 60) : nil }
            }
        case "errors":
            volume.stopsAtDamage = try word.value("continue, remount-ro or panic") {
                ["continue": false, "remount-ro": true, "panic": true][$0]
            }
        case "check": _ = try word.value("relaxed or normal") { ["r", "relaxed", "n", "normal"].firstIndex(of: $0) }
        case "cache":
            volume.cacheSize = try word.value("a size from 4M to 64G") {
                Int(size: $0).flatMap { VolumeOptions.cacheSizes.contains($0) ? $0 : nil }
            }
        case _ where Self.forKernel.contains(word.name):
            kernelOptions.append(word.name.hasSuffix("context") ? word.text : String(try word.flag()))
            return
        case _ where Self.ignored.contains(word.name) || word.name.lowercased().hasPrefix("x-"): return
        case _ where Self.unsupported.contains(word.name):
            throw VolumeError(EINVAL, "the mount option '\(word.name)' is not supported", remedy: "Leave it out.")
        default:
            let known =
                MountOptionGuide.names
                + Self.forKernel.union(Self.ignored).union(Self.notForDriver).sorted().map(String.init)
            throw .unknown("mount option", String(word.name), among: known, help: "swiftfat mount --help")
        }
        if !Self.notForDriver.contains(word.name) { driverWords.append(word.text) }
    }
}

/// One option, with or without a value.
struct MountWord: CustomStringConvertible {
    let text: String
    let name: Substring
    private let given: String?

    init(_ word: Substring) {
        text = String(word)
        name = word.prefix { $0 != "=" }
        given = name.endIndex == word.endIndex ? nil : String(word[name.endIndex...].dropFirst())
    }

    var description: String { text.printable }

    func flag() throws(VolumeError) -> Substring {
        guard given == nil else { throw VolumeError(EINVAL, "the mount option '\(name)' takes no value") }
        return name
    }

    func isOn() throws(VolumeError) -> Bool {
        if given == nil { return true }
        return try value("1 or 0") {
            ["1": true, "yes": true, "true": true, "0": false, "no": false, "false": false][$0]
        }
    }

    func mask() throws(VolumeError) -> mode_t {
        try value("an octal mask, such as 022") { mode_t($0, radix: 8).flatMap { $0 <= 0o777 ? $0 : nil } }
    }

    func value<Value>(_ expected: String, _ parse: (String) -> Value?) throws(VolumeError) -> Value {
        guard let value = given.flatMap(parse) else {
            throw VolumeError(EINVAL, "cannot use the mount option '\(self)'", remedy: "\(name)= takes \(expected).")
        }
        return value
    }
}
