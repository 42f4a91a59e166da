import CFATLinux
import FATSupport
import Glibc

/// A block device as sysfs describes it.
package struct BlockNode: Equatable, Sendable {
    package let number: DeviceNumber

    /// Nil unless `status` is that of a block device.
    package init?(_ status: stat?) {
        guard let status, status.isBlockDevice else { return nil }
        number = DeviceNumber(status.st_rdev)
    }

    private init?(folder: String) {
        guard let number = SystemFiles.text(at: folder + "/dev").flatMap({ DeviceNumber($0) }) else { return nil }
        self.number = number
    }

    private var folder: String { "/sys/dev/block/\(number)" }

    /// Its node in /dev, which a container may lack.
    package var path: String? {
        let lines = SystemFiles.text(at: folder + "/uevent")?.split(separator: "\n")
        guard let name = lines?.first(where: { $0.hasPrefix("DEVNAME=") })?.dropFirst(8),
            Self(SystemFiles.status(of: "/dev/\(name)")) == self
        else { return nil }
        return "/dev/\(name)"
    }

    /// Where it lies on its disk, in bytes. sysfs counts in units of 512, whatever the sector size.
    package var range: Range<Int> {
        Range(
            start: (SystemFiles.number(at: folder + "/start") ?? 0) * 512,
            count: (SystemFiles.number(at: folder + "/size") ?? 0) * 512)
    }

    /// The disk that it is a partition of.
    package var disk: BlockNode? {
        SystemFiles.number(at: folder + "/partition") == nil ? nil : BlockNode(folder: folder + "/..")
    }

    package var partitions: [BlockNode] {
        SystemFiles.names(in: folder).filter { $0.last?.isNumber == true }
            .compactMap { BlockNode(folder: "\(folder)/\($0)") }
    }

    /// Whether it is a drive of its own, as opposed to a partition, a loop device or a mapping.
    package var isWholeDrive: Bool { SystemFiles.status(of: folder + "/device") != nil }

    /// The vendor and the model that the drive reports, with single spaces between words. A loop device has neither.
    package var identity: String {
        ["vendor", "model"].compactMap { SystemFiles.text(at: (disk ?? self).folder + "/device/" + $0) }
            .flatMap { $0.split(separator: " ") }.joined(separator: " ")
    }

    /// Whether the drive reports changes of medium, as readers and most sticks do.
    package var isRemovable: Bool { SystemFiles.number(at: (disk ?? self).folder + "/removable") == 1 }

    /// Whether the kernel believes that the drive has no write cache.
    package var isWriteThrough: Bool {
        SystemFiles.text(at: (disk ?? self).folder + "/queue/write_cache") == "write through"
    }

    /// Has Linux send flushes to a SCSI or USB drive that denies having a cache, if the drive takes one. This needs root.
    ///
    /// Many USB bridges cache all the same, and Linux assumes "write through" of any that does not say. A temporary
    /// setting sends the drive nothing, and lasts until it is unplugged. A drive that refused would fail each fsync.
    package func enableFlushes(asking drive: Descriptor) {
        let parent = (disk ?? self).folder + "/device/scsi_disk"
        guard let path = SystemFiles.names(in: parent).first.map({ "\(parent)/\($0)/cache_type" }),
            SystemFiles.text(at: path)?.hasPrefix("write back") == false,
            let setting = try? Descriptor(path: path, flags: O_WRONLY), linux_synchronize_cache(drive.number) == 0
        else { return }
        _ = Array("temporary write back\n".utf8).withUnsafeBytes { try? setting.write($0, at: 0) }
    }

    /// For a loop device, the file behind it and the place in that file where it starts.
    var backing: (path: String, offset: Int)? {
        SystemFiles.text(at: folder + "/loop/backing_file").map {
            ($0, SystemFiles.number(at: folder + "/loop/offset") ?? 0)
        }
    }

    /// The loop devices that are attached to a file.
    static func loops(on path: String) -> [BlockNode] {
        SystemFiles.names(in: "/sys/block")
            .filter { $0.hasPrefix("loop") && SystemFiles.text(at: "/sys/block/\($0)/loop/backing_file") == path }
            .compactMap { BlockNode(folder: "/sys/block/\($0)") }
    }
}
