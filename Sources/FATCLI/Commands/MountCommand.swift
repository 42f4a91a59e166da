import FATMount
import FATSupport
import SwiftFATCore

enum MountCommand: Command {
    private static let folder = Argument(name: "DIR", kind: .folder, help: "The folder to mount it on")
    private static let options = Option(
        name: "options", letter: "o", value: ("OPTIONS", .text), help: "Mount options, separated by commas",
        isRepeatable: true)
    private static let foreground = Option(
        name: "foreground", letter: "f", help: "Stay in the foreground until unmounted")
    private static let readOnly = Option(name: "read-only", letter: "r", help: "The same as -o ro")

    static let syntax = Syntax(
        name: "mount", summary: "Mount a volume on a folder.", arguments: [.source, folder],
        options: [options, readOnly, foreground, .partition, .offset],
        details: """
            Returns once the volume is mounted. `swiftfat unmount`, `umount` or `fusermount3 -u` ends the mount, \
            and so does SIGTERM or Ctrl-C. An image needs no root.

            Mount options:
              ro                   Change nothing
              remount              With ro or rw, change a mount that is there
              offset=BYTES         Where in SOURCE the volume starts
              uid=, gid=           The owner of all files (default: you)
              umask=, dmask=, fmask=
                                   Octal masks for all, for folders, for files
              allow_utime=MASK     Who else may set times: 20 the group, 2 others
              showexec             Make .EXE, .COM and .BAT files executable
              rodir                Honour the read-only attribute on folders
              strict               Refuse owners and modes that FAT cannot hold
              mfsymlinks           Store symbolic links, as macOS and Samba do
              mapposix             Allow in names what FAT forbids, such as : and ?
              allow_other          Let other users in (always so for root)
              codepage=N           Character set of short names (default: 437)
              shortname=STYLE      lower, win95, winnt or mixed (default)
              tz=UTC, time_offset=MINUTES
                                   A fixed zone for times (default: local)
              flush                Start writing when a file is closed
              sync                 Make each operation durable before it returns
              async                Let close return early even where umount cannot
                                   wait: on an image, a link or a user's mount
              discard              Tell the device about freed space
              errors=continue      Go on writing after finding damage
              cache=SIZE           Memory for caches (default: 32M)
              board=KIND           For a board that poses as a stick: daplink, uf2,
                                   circuitpython, none or auto (default)

            The generic options (nosuid, nodev, noexec, nosymfollow, noatime and so on), utf8 and iocharset=utf8 are \
            accepted too.
            """)

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        let request = try MountRequest(parsing: call.values(of: options) + (call.has(readOnly) ? ["ro"] : []))
        if request.isRemount {
            try ActiveMount.named(call[folder]).remount(as: request)
            return .success
        }
        if request.offset != nil, let other = [Option.partition, .offset].first(where: call.has) {
            throw VolumeError(
                kind: .invalidArgument, "offset= and --\(other.name) both say where the volume is",
                remedy: "Leave one out.")
        }
        let options = request.options
        let site = try ChosenFolder(call[folder])
        let source = request.offset.map { .path(call[.source], offset: $0) } ?? call.medium
        let medium = try Scout(source, for: options.purpose).medium
        let daemon = call.has(foreground) ? nil : try Daemon()
        let driver = try Driver.start(on: medium, at: site, options: options)
        daemon?.detach()
        do {
            try driver.serve()
            return .success
        } catch {
            Log.notice(error)
            return syntax.failureStatuses.other
        }
    }
}
