import CFATLinux
import FATSupport
import Glibc

/// An image file or a block device, opened by its path.
package struct DeviceFile: Sendable {
    package enum Mode: Sendable {
        case readOnly
        case readWrite
        /// Falls back to reading if the medium or the file's permissions forbid writing.
        case readWriteIfAllowed
    }

    /// The real path.
    package let path: String
    package let descriptor: Descriptor
    package let device: any BlockDevice
    /// Nil for an image.
    package let node: BlockNode?
    /// Nil unless it is a block device that is open for writing. A ``Claim`` takes it.
    package let hold: DeviceHold?

    package var isImage: Bool { node == nil }

    /// Errors leave it to the caller to name the path.
    package init(path given: String, mode: Mode) throws(VolumeError) {
        // Look before opening: opening a FIFO waits for a writer, and opening a tape rewinds it.
        // A pipe with no name has no real path.
        guard let status = SystemFiles.status(of: given),
            let path = SystemFiles.realPath(of: given) ?? (status.isRegularFile || status.isBlockDevice ? nil : given)
        else {
            throw Self.explained(errno, isImage: true)
        }
        guard status.isRegularFile || status.isBlockDevice else {
            let isFolder = status.isFolder
            if let mount = MountTable().entry(on: path), mount.isFAT {
                throw VolumeError(
                    EISDIR, "this is a folder, on which \(mount.source.printable) is mounted",
                    remedy: "Name \(mount.source.printable) instead. To check or change it, unmount it first.")
            }
            throw VolumeError(
                isFolder ? EISDIR : ENOTBLK, "this is \(isFolder ? "a folder" : "a pipe, socket or character device")",
                remedy: "Name an image file or a block device."
                    + (status.st_mode & S_IFMT == S_IFIFO
                        ? " A volume is not read in order, so save this in a file first." : ""))
        }
        do {
            self = try Self(path: path, status: status, isReadOnly: mode == .readOnly)
        } catch {
            guard mode == .readWriteIfAllowed, [EACCES, EPERM, EROFS].contains(error.errno) else { throw error }
            self = try Self(path: path, status: status, isReadOnly: true)
        }
    }

    private init(path: String, status: stat, isReadOnly: Bool) throws(VolumeError) {
        let (isImage, access) = (status.isRegularFile, isReadOnly ? O_RDONLY : O_RDWR)
        (self.path, node) = (path, BlockNode(status))
        do { descriptor = try Descriptor(path: path, flags: access | (isImage ? 0 : Disk.openFlags)) } catch {
            throw Self.explained(error.errno, isImage: isImage)
        }
        device = try isImage ? ImageFile(descriptor, isReadOnly: isReadOnly) : Disk(descriptor, isReadOnly: isReadOnly)
        guard device.isReadOnly == isReadOnly else { throw Self.explained(EROFS, isImage: isImage) }
        hold = isReadOnly ? nil : node.map { DeviceHold(on: path, node: $0) }
        if !isReadOnly { node?.enableFlushes(asking: descriptor) }
    }

    private static func explained(_ code: Int32, isImage: Bool) -> VolumeError {
        switch code {
        case ENOENT: VolumeError(code, "there is no such file or device")
        case EACCES where isImage: VolumeError(code, "permission denied", remedy: "Check the file's owner and mode.")
        case EACCES: VolumeError(code, "permission denied").advising(.becomeRoot)
        case EROFS where isImage: VolumeError(code, "the image lies on a read-only file system")
        case EROFS: VolumeError(code, "the device is write-protected", remedy: "Check its lock switch.")
        case ENOMEDIUM: VolumeError(code, "there is no card or disk in the drive")
        default: VolumeError(code)
        }
    }
}

extension DeviceFile {
    /// The kernel's own node for the partition at `range` if it has one, or else this file; and the range within that.
    ///
    /// Going through the node lets the kernel see which partition is in use.
    package func narrowed(to range: Range<Int>, mode: Mode) throws(VolumeError) -> (DeviceFile, Range<Int>) {
        guard range != 0..<device.size, let path = node?.partitions.first(where: { $0.range == range })?.path else {
            return (self, range)
        }
        return (try DeviceFile(path: path, mode: mode), 0..<range.count)
    }

    /// Gives the node of a partition its new length. Unlike reading the table anew, that works while others are in use.
    package func tellKernel(ofPartition number: Int, at range: Range<Int>) throws(VolumeError) {
        if node != nil,
            try Porter.current?.ask(.resizePartition, path, number, range.lowerBound, range.upperBound) != nil
        {
            return
        }
        guard let old = node?.partitions.first(where: { $0.range.lowerBound == range.lowerBound }), old.range != range,
            linux_resize_partition(descriptor.number, Int32(number), Int64(range.lowerBound), Int64(range.count)) != 0
        else { return }
        throw .system("the kernel still has the old partition", remedy: "Unplug the disk and plug it in again.")
    }

    /// Has the kernel make its partition nodes afresh, unless this is a device that never has any.
    package func rereadPartitions() throws(VolumeError) {
        // The kernel refuses while anybody holds the disk.
        let wasHeld = hold?.opening != nil
        hold?.release()
        defer { if wasHeld { _ = hold?.take() } }
        if try Porter.current?.ask(.rereadPartitions, path) != nil { return }
        // udev opens the old partitions now and then, which makes the kernel refuse.
        let deadline = Uptime.now + .seconds(2)
        while linux_reread_partitions(descriptor.number) != 0, errno != EINVAL {
            guard errno == EBUSY, Uptime.now < deadline else {
                throw .system(
                    "the kernel still has the old partitions", remedy: "Unplug the disk and plug it in again.")
            }
            usleep(50_000)
        }
    }
}
