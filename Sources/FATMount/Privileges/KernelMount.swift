import CFATFuse
import CFATLinux
import FATConfinement
import FATDisk
import FATSupport
import Glibc

/// The mount that the kernel is to make. All of it is settled before the volume is read, but for being read-only.
package struct KernelMount {
    let source: String
    let options: MountOptions
    /// Under fuseblk, `umount` waits for the driver, and udisks knows that the device is mounted.
    let triesBlockDevice: Bool
    /// Only fuseblk takes its place. Under any other mount it stays.
    let hold: DeviceHold?
    let kernelChecksPermissions: Bool

    /// Says why mounting cannot work, before anything else is tried.
    package static func requireFuse() throws(VolumeError) {
        guard access("/dev/fuse", R_OK | W_OK) != 0 else { return }
        if errno == ENOENT {
            throw VolumeError(
                ENOENT, "/dev/fuse is missing", remedy: "Run `modprobe fuse`, or give the container that device.")
        }
        throw .system("cannot use /dev/fuse", remedy: "Mount as root, or make it readable and writable for this user.")
    }

    /// Returns the mount, and the connection over which its requests come.
    func make(on folder: String, isReadOnly: Bool, as user: uid_t) throws(VolumeError) -> (ActiveMount, Descriptor) {
        try options.requireRightToStopLinks()
        var words = ["fsname=\(source)", "subtype=swiftfat"] + options.kernelOptions
        if isReadOnly { words.append("ro") }
        if kernelChecksPermissions { words.append("default_permissions") }
        // As with the kernel's drivers, it is the modes that decide who else may come in. Under FUSE, `noatime` only
        // informs, and AppArmor may not let fusermount3 pass it.
        if geteuid() == 0 { words += ["allow_other", "noatime"] }

        // libfuse notes the real user in the mount table, which is where umount and fusermount3 look.
        let realUser = getuid()
        if user != realUser { _ = setreuid(user, .max) }
        defer { if user != realUser { _ = setreuid(realUser, .max) } }
        let onDevice = try connectOnDevice(folder, words)
        let connection = if let onDevice { onDevice } else { try Self.connect(folder, words) }
        guard let mount = ActiveMount.all.last(where: { $0.entry.isOn(folder) }) else {
            umount2(folder, Int32(MNT_FORCE | MNT_DETACH))
            throw VolumeError(EIO, "the mount does not show in /proc/self/mountinfo", remedy: "Mount /proc first.")
        }
        try mount.stopLinks(ifAskedBy: options)
        return (mount, connection)
    }

    /// Nil if there is to be no fuseblk mount. Some kernels make none of a device that is open for writing, and give
    /// the same error as for one that another driver has taken. Only in the first case can we hold it again.
    private func connectOnDevice(_ folder: String, _ words: [String]) throws(VolumeError) -> Descriptor? {
        guard triesBlockDevice else { return nil }
        hold?.release()
        if let connection = try? Self.connect(folder, words + ["blkdev", "blksize=4096"]) {
            guard MountTable().entry(on: folder)?.isOurs == false else { return connection }
            // Another FUSE driver has the device, and the kernel has put that one's file system on our folder.
            umount2(folder, Int32(MNT_DETACH))
        }
        do { try hold?.retake() } catch { throw error.about(source.printable) }
        return nil
    }

    private static func connect(_ folder: String, _ words: [String]) throws(VolumeError) -> Descriptor {
        let escaped = words.map { $0.map { $0 == "," || $0 == "\\" ? "\\\($0)" : "\($0)" }.joined() }
        let (number, complaints) = capturingErrors { fuse_open_channel(folder, escaped.joined(separator: ",")) }
        guard number < 0 else { return Descriptor(owning: number) }
        let isUnderAppArmor = geteuid() != 0 && SystemFiles.status(of: "/etc/apparmor.d/fusermount3") != nil
        throw VolumeError(
            EIO, "cannot mount on \(folder.printable): \(complaints.map(\.printable).joined(separator: "; "))",
            remedy: isUnderAppArmor ? "AppArmor may allow it only within your home folder, /mnt, /media or /tmp." : nil)
    }

    /// Also returns the lines that libfuse and fusermount3 print meanwhile.
    private static func capturingErrors(_ body: () -> Int32) -> (Int32, [String]) {
        let capture = Descriptor(owning: linux_memory_file("swiftfat errors"))
        let usual = Descriptor(owning: fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0))
        ProcessFiles.redirect([STDERR_FILENO], to: capture)
        let result = body()
        ProcessFiles.redirect([STDERR_FILENO], to: usual)
        lseek(capture.number, 0, SEEK_SET)
        let lines = capture.nextBytes(upTo: 4096)?.split(separator: UInt8(ascii: "\n")) ?? []
        return (result, lines.map { String(decoding: $0, as: UTF8.self) })
    }
}
