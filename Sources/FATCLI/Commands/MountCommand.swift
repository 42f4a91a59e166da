import FATMount
import FATSupport
import Glibc
import SwiftFATCore

enum MountCommand: Command {
    private static let folder = Argument(name: "DIR", kind: .folder, help: "The folder to mount it on")
    private static let options = Option(
        name: "options", letter: "o", value: ("OPTIONS", .list(MountOptionGuide.completions)),
        help: "Mount options, separated by commas", isRepeatable: true)
    private static let foreground = Option(
        name: "foreground", letter: "f", help: "Stay in the foreground until unmounted")
    private static let readOnly = Option(name: "read-only", letter: "r", help: "The same as -o ro")

    static let syntax = Syntax(
        name: "mount", summary: "Mount a volume on a folder.", arguments: [.source, folder],
        options: [options, readOnly, foreground, .partition, .offset],
        details: """
            Returns once the volume is mounted. `swiftfat unmount`, `umount` or `fusermount3 -u` ends the mount, \
            and so does SIGTERM or Ctrl-C. An image needs no root.

            If root mounts a device that root has mounted already, both folders show the same volume, with the \
            options of the first.

            Mount options:
            \(Help.list(MountOptionGuide.rows.map { ($0.forms.joined(separator: ", "), $0.help) }))

            Those of mount(8) itself, such as noatime, are accepted too.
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
        let medium: ReservedMedium
        do { medium = try Scout(source, for: options.purpose).medium } catch {
            // With a place given, the volume that is meant may only overlap the one that is mounted.
            guard request.offset == nil, ![Option.partition, .offset, foreground].contains(where: call.has),
                geteuid() == 0, let first = ActiveMount(of: call[.source], behind: error)
            else { throw error }
            try first.show(at: site, options: options)
            return .success
        }
        let daemon = call.has(foreground) ? nil : try Daemon()
        let driver = try Driver.start(on: medium, at: site, options: options)
        daemon?.detach()
        try driver.serve()
        return .success
    }
}
