import FATLink
import FATMount
import FATSupport
import Glibc

/// What mount(8) runs for `-t swiftfat`.
enum MountHelper: Command {
    private static let folder = Argument(name: "DIR", kind: .folder, help: "The folder to mount it on")
    private static let options = Option(
        name: "options", letter: "o", value: ("OPTIONS", .text), help: "Mount options, as for `swiftfat mount`",
        isRepeatable: true)
    private static let sloppy = Option(name: "sloppy", letter: "s", help: "Skip mount options that cannot be used")
    private static let fake = Option(name: "fake", letter: "f", help: "Check the arguments, but do not mount")
    private static let noTable = Option(name: "no-mtab", letter: "n", help: "Ignored")
    private static let verbose = Option(name: "verbose", letter: "v", help: "Say what is being mounted")
    private static let type = Option(name: "types", letter: "t", value: ("TYPE", .text), help: "Ignored")
    private static let namespace = Option(
        name: "namespace", letter: "N", value: ("NAMESPACE", .text),
        help: "Mount in the mount namespace of this process id or file")

    static let syntax = Syntax(
        name: "mount.swiftfat", summary: "Mount a volume for mount(8) and fstab.", arguments: [.source, folder],
        options: [options, sloppy, fake, noTable, verbose, type, namespace],
        details: """
            Examples:
              mount -t swiftfat /dev/sdb1 /mnt
              UUID=1234-ABCD  /srv/card  swiftfat  uid=1000,nofail  0  2
            """,
        failureStatuses: .init(usage: 1, other: 32))

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        var words = call.values(of: options).flatMap(MountOptions.words).map(String.init)
        if call.has(sloppy) { words.removeAll { (try? MountRequest(parsing: [$0])) == nil } }
        let request = try MountRequest(parsing: words)
        if call.has(verbose) {
            try Terminal.print("Mounting \(call[.source].printable) on \(call[folder].printable).")
        }
        guard !call.has(fake) else { return .success }
        if let name = call.values(of: namespace).last { try MountNamespace.enter(name) }
        if !request.isRemount {
            if isMountedUnderAnotherName(call, at: request.offset) { return .success }
            if words.contains(where: admitsUsers) { try requireOwnAccess(call) }
            if words.contains("nofail"), isAbsent(call[.source]) {
                // As for mount(8), that excuses the device and not the folder.
                _ = try ChosenFolder(call[folder])
                return .success
            }
        }
        return try MountCommand.run(with: words.map { "--options=\($0)" } + ["--", call[.source], call[folder]])
    }

    /// `mount -a` skips a line only if the mount table has its source. That has a disk's partition, and a link's real path.
    private static func isMountedUnderAnotherName(_ call: Invocation, at offset: Int?) -> Bool {
        guard let mount = ActiveMount.on(call[folder]), mount.entry.source != call[.source] else { return false }
        return mount.isOfPartition(on: call[.source], at: offset)
            || mount.entry.source == LinkPort.standardName(of: call[.source])
    }

    /// mount(8) leaves `nofail` to a helper. A reader with no card has a node, which cannot be opened.
    private static func isAbsent(_ source: String) -> Bool {
        guard let status = SystemFiles.status(of: LinkPort.path(in: source) ?? source) else {
            return errno == ENOENT || errno == ENOTDIR
        }
        guard status.isBlockDevice else { return false }
        do { _ = try Descriptor(path: source, flags: O_RDONLY) } catch {
            return error.errno == ENOMEDIUM || error.errno == ENXIO
        }
        return false
    }

    private static func admitsUsers(_ word: String) -> Bool {
        ["user", "users", "owner", "group"].contains(word.prefix { $0 != "=" })
    }

    /// For such a line, mount(8) gives up root before it runs a helper, so the user's own rights have to do.
    private static func requireOwnAccess(_ call: Invocation) throws(VolumeError) {
        let needs = [
            (path: call[.source], mode: R_OK, verb: "open", remedy: "Give this user access to it"),
            (path: call[folder], mode: W_OK | X_OK, verb: "mount on", remedy: "Give the folder to this user"),
        ]
        guard let need = needs.first(where: { access($0.path, $0.mode) != 0 && errno == EACCES }) else { return }
        throw VolumeError(
            EACCES,
            "cannot \(need.verb) \(need.path.printable): fstab lets users mount it, but only with their own rights",
            remedy: need.remedy + ", or put x-systemd.automount on the line, so that root mounts it at first use.")
    }
}
