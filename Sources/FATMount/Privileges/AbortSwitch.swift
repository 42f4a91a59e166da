import FATSupport
import Glibc

/// Makes every request of one mount fail, now and from now on.
///
/// The kernel does that by itself when a driver ends. But a thread that waits in the kernel to drop pages or a name
/// outlives even SIGKILL. It keeps /dev/fuse open, and so the request that it waits for never fails.
struct AbortSwitch {
    private let mount: ActiveMount
    /// It stays tied to this very connection, and needs no privilege once it is open. A container may not have it.
    private let control: Descriptor?

    init(of mount: ActiveMount) {
        let connection = mount.entry.device.major << 20 | mount.entry.device.minor
        self.mount = mount
        control = try? Descriptor(path: "/sys/fs/fuse/connections/\(connection)/abort", flags: O_WRONLY)
    }

    func pull() {
        if let control {
            _ = withExtendedLifetime(control) { write(control.number, "1", 1) }
        } else if mount.isInPlace {
            // This takes root. It has the same effect, even if the mount is too busy to go.
            umount2(mount.mountPoint, Int32(MNT_FORCE | UMOUNT_NOFOLLOW))
        }
    }
}

extension ActiveMount {
    /// Frees the programs that wait for a driver which has been killed, but cannot end. False if there is none such.
    @discardableResult
    package func abortIfDriverIsDead() -> Bool {
        // Opened before the proof, so that it cannot be that of a later mount with the same number.
        let abortSwitch = AbortSwitch(of: self)
        guard ControlAddress.connect(to: self)?.address.isDeserted == true else { return false }
        abortSwitch.pull()
        return true
    }
}
