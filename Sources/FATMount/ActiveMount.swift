import CFATLinux
import FATConfinement
import FATDisk
import FATSupport
import Glibc

/// One of our mounts, as the mount table shows it.
package struct ActiveMount: Sendable {
    package let entry: MountTable.Entry

    package var mountPoint: String { entry.mountPoint }

    /// The user who mounted it, or for whom root did.
    package var owner: uid_t {
        entry.options.first { $0.hasPrefix("user_id=") }.flatMap { uid_t($0.dropFirst(8)) } ?? 0
    }

    package static let noFlushesWarning =
        "the device reports \"write through\", so Linux sends it no flushes; if it caches all the same, "
        + "pulling it out can lose synced data"

    /// Linux takes a device at its word that it has no cache to flush, which many USB bridges say although they have.
    /// Opening it for writing has corrected that, unless that took root or the device refused a flush.
    package var getsNoFlushes: Bool { BlockNode(SystemFiles.status(of: entry.source))?.isWriteThrough == true }

    package static var all: [Self] { MountTable().entries.filter(\.isOurs).map(Self.init) }

    /// Finds the mount on a folder, or of an image or device. With `orWithin`, any path on the mount will do.
    package static func named(_ path: String, orWithin: Bool = false) throws(VolumeError) -> Self {
        let entries = MountTable().entries
        let real = resolve(path)
        let holder = entries.filter { real.utf8.starts(with: ($0.mountPoint + "/").utf8) }.max {
            $0.mountPoint.count < $1.mountPoint.count
        }
        if let entry = entries.last(where: { $0.isOn(real) }) {
            guard entry.isOurs else {
                throw VolumeError(
                    EINVAL, "\(path.printable) is a mount of type \(entry.type.printable), not one of ours")
            }
            return Self(entry: entry)
        }
        let disk = BlockNode(SystemFiles.status(of: real))
        let sources = [real] + (disk?.partitions.compactMap(\.path) ?? [])
        let found = entries.filter { $0.isOurs && sources.map { Array($0.utf8) }.contains(Array($0.source.utf8)) }
        if found.count > 1 {
            throw VolumeError(
                EINVAL,
                "\(path.printable) is mounted on \(found.map(\.mountPoint.printable).joined(separator: " and "))",
                remedy: "Name one of those folders.")
        }
        if let entry = found.first ?? (orWithin && holder?.isOurs == true ? holder : nil) { return Self(entry: entry) }
        throw VolumeError(
            EINVAL, "\(path.printable) is not mounted by swiftfat", remedy: "`swiftfat status` lists what is.")
    }

    /// The mount that a folder shows, if that is one of ours.
    package static func on(_ folder: String) -> Self? {
        MountTable().entry(on: resolve(folder)).flatMap { $0.isOurs ? Self(entry: $0) : nil }
    }

    /// Whether it was mounted through the node of a partition of this disk, which starts at `offset` if that is given.
    package func isOfPartition(on disk: String, at offset: Int?) -> Bool {
        let partitions = BlockNode(SystemFiles.status(of: disk))?.partitions ?? []
        return partitions.contains { $0.path == entry.source && (offset == nil || offset == $0.range.lowerBound) }
    }

    /// A mount point whose driver has died, or that is another user's, cannot be examined. Its parent can.
    private static func resolve(_ path: String) -> String {
        var parts = path.split(separator: "/")
        var joined: String { (path.hasPrefix("/") ? "/" : "./") + parts.joined(separator: "/") }
        // A last slash would have the driver asked whether this is a folder, and it may never answer.
        if !path.isEmpty, let real = SystemFiles.realPath(of: joined) { return real }
        guard let name = parts.popLast(), let parent = SystemFiles.realPath(of: joined) else { return path }
        return (parent == "/" ? "" : parent) + "/" + name
    }

    /// Its line in the mount table as that is now. The kernel does not tell a driver of a remount.
    var current: MountTable.Entry? { MountTable().entries.last { $0.device == entry.device } }

    /// Every mount of this file system, of which this is one. The driver serves until the last has gone.
    ///
    /// The number alone may have gone to another volume since.
    package var views: [Self] { Self.all.filter { $0.entry.device == entry.device && $0.entry.source == entry.source } }

    /// Whether its mount point still leads to it.
    package var isInPlace: Bool { MountTable().entry(on: mountPoint)?.device == entry.device }

    /// Under fuseblk this returns once the driver has written everything. Otherwise it returns at once.
    package func unmount(lazily: Bool = false) throws(VolumeError) {
        guard isInPlace else {
            throw VolumeError(EINVAL, "\(mountPoint.printable) is covered by another mount, or gone")
        }
        if umount2(mountPoint, Int32(UMOUNT_NOFOLLOW | (lazily ? MNT_DETACH : 0))) == 0 { return }
        if errno == EBUSY { throw busy }
        guard errno == EPERM else { throw .system("cannot unmount \(mountPoint.printable)") }
        guard owner == getuid() else {
            throw VolumeError(
                EPERM, "\(mountPoint.printable) was mounted by another user",
                remedy: SystemFiles.status(of: entry.source)?.isBlockDevice == true
                    ? "Use sudo, or for a stick `udisksctl unmount -b \(entry.source.printable)`."
                    : "Use sudo, or have that user unmount it.")
        }
        let (status, output) = try ChildProcess.run(
            ["fusermount3", "-u"] + (lazily ? ["-z"] : []) + ["--", mountPoint])
        // It has one exit status for all failures, and ends its message with the system's text for the error.
        guard status == 0 else {
            throw output.hasSuffix(VolumeError(EBUSY).context) ? busy : VolumeError(EIO, output.printable)
        }
    }

    /// Takes the volume off all its folders, even if programs are using it.
    package func unmountOrDetach() {
        for view in views.reversed() where (try? view.unmount()) == nil { view.detach() }
    }

    /// Takes the mount away from the programs that are using it, once what they have mapped is written back.
    package func detach() {
        guard isInPlace else { return }
        writeBack()
        try? unmount(lazily: true)
    }

    /// Puts all that programs have written on the devices, which may be taken away while the machine sleeps.
    package static func prepareForSleep() throws(VolumeError) {
        // Side by side, so that one which has stalled holds up no other.
        let threads = try all.filter { !$0.entry.isReadOnly && $0.isInPlace }.map { mount throws(VolumeError) in
            try SystemThread(name: "settle") {
                mount.writeBack()
                // A volume is marked clean within two seconds of its last write, unless it is still being written to.
                let deadline = Uptime.now + .seconds(3)
                _ = try? mount.reports().first { $0.activity.isSettled || Uptime.now >= deadline }
            }
        }
        for thread in threads { thread.join() }
    }

    /// Not even root may enter an ordinary user's mount, which then commits by its own clock.
    package func writeBack() {
        guard !abortIfDriverIsDead(), let folder = try? Descriptor(path: mountPoint, flags: O_RDONLY) else { return }
        _ = linux_sync_file_system(folder.number)
        try? folder.flush()
    }

    private var busy: VolumeError {
        let users = Self.names(ofProcesses: processesUsingIt) ?? "another user's program or another mount"
        return VolumeError(
            EBUSY, "\(mountPoint.printable) is in use by \(users)",
            remedy: "Close its files and leave its folders, then try again.")
    }

    /// Such as "bash (1234), vim (1250)". Nil if none of them is running.
    package static func names(ofProcesses ids: [Int]) -> String? {
        let names = ids.compactMap { id in SystemFiles.text(at: "/proc/\(id)/comm").map { "\($0.printable) (\(id))" } }
        guard !names.isEmpty else { return nil }
        return names.prefix(8).joined(separator: ", ") + (names.count > 8 ? " and \(names.count - 8) more" : "")
    }

    /// Those that we may see, and that have a file or a folder of it open.
    package var processesUsingIt: [Int] {
        func isInside(_ link: String) -> Bool {
            var target = [UInt8](zeros: Int(PATH_MAX))
            let count = readlink(link, &target, target.count)
            return count > 0 && (target[..<count] + "/".utf8).starts(with: (mountPoint + "/").utf8)
        }
        return SystemFiles.names(in: "/proc").compactMap { Int($0) }.sorted().filter { id in
            let folder = "/proc/\(id)"
            let links =
                ["cwd", "root", "exe"]
                + ["fd", "map_files"].flatMap { kind in
                    SystemFiles.names(in: "\(folder)/\(kind)").map { "\(kind)/\($0)" }
                }
            return id != getpid() && links.contains { isInside("\(folder)/\($0)") }
        }
    }
}
