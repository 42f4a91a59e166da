import FATSupport
import Glibc

extension ActiveMount {
    /// Changes what the kernel acts on. As with its own drivers, the volume's options stay as they are.
    ///
    /// A mount that becomes read-only is whole on the device, and marked clean, when this returns.
    package func remount(as request: MountRequest) throws(VolumeError) {
        let isReadOnly = request.choosesAccess ? request.options.volume.isReadOnly : entry.isReadOnly
        if !isReadOnly, try reports().first(where: { _ in true })?.activity.isReadOnly == true {
            throw VolumeError(
                EROFS, "the driver of \(mountPoint.printable) has the volume only for reading",
                remedy: "Unmount it, and mount it again.")
        }
        let flags =
            UInt(MS_REMOUNT) | (isReadOnly ? UInt(MS_RDONLY) : 0) | request.options.mountFlags(over: entry.options)
        guard mount(nil, mountPoint, nil, flags, nil) == 0 else {
            let remedy = [EPERM: "Use sudo.", EBUSY: "Close the files that are open for writing or deleted."][errno]
            throw .system("cannot remount \(mountPoint.printable)", remedy: remedy)
        }
        guard isReadOnly else { return }
        for report in try reports() {
            try report.requireNoLoss()
            if report.activity.isSettled { return }
        }
        throw VolumeError(
            EIO, "the driver of \(mountPoint.printable) did not say whether everything was written",
            remedy: "Unmount it. Mounting the volume again mends whatever was interrupted.")
    }
}
