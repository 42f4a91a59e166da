import FATSupport
import Glibc

extension MountOptions {
    /// `MS_NOSYMFOLLOW`, which glibc has only from 2.34 on.
    private static let noSymfollow: UInt = 256

    /// The flags for mount(2), but for `MS_RDONLY`. `current` says what holds where these options are silent.
    func mountFlags(over current: [String]) -> UInt {
        let words = current + kernelOptions + (followsLinks.map { [$0 ? "symfollow" : "nosymfollow"] } ?? [])
        let flags = [
            "suid": UInt(MS_NOSUID), "dev": UInt(MS_NODEV), "exec": UInt(MS_NOEXEC), "symfollow": Self.noSymfollow,
        ]
        return flags.reduce(UInt(MS_NOATIME)) { all, flag in
            words.last { $0 == flag.key || $0 == "no" + flag.key }?.hasPrefix("no") == true ? all | flag.value : all
        }
    }

    /// Without `mfsymlinks` there is no link to follow, so `nosymfollow` holds whatever the kernel is told.
    fileprivate var hasLinksToStop: Bool { followsLinks == false && volume.storesLinks }

    func requireRightToStopLinks() throws(VolumeError) {
        if hasLinksToStop, geteuid() != 0 { throw .cannotStopLinks }
    }
}

extension ActiveMount {
    /// Sets `nosymfollow` on a new mount. If links would still be followed, unmounts and throws.
    func stopLinks(ifAskedBy options: MountOptions) throws(VolumeError) {
        guard options.followsLinks == false else { return }
        let flags = UInt(MS_REMOUNT) | UInt(MS_BIND) | (entry.isReadOnly ? UInt(MS_RDONLY) : 0)
        mount(nil, mountPoint, nil, flags | options.mountFlags(over: entry.options), nil)
        // An old kernel ignores the flag in silence.
        guard options.hasLinksToStop, current?.options.contains("nosymfollow") != true else { return }
        umount2(mountPoint, Int32(MNT_FORCE | MNT_DETACH | UMOUNT_NOFOLLOW))
        throw .cannotStopLinks
    }
}

extension VolumeError {
    fileprivate static let cannotStopLinks = Self(
        EPERM, "nosymfollow takes root and Linux 5.10",
        remedy: "Mount as root, or leave out mfsymlinks, so that there are no links to follow.")
}
