import CFATUdev
import FATSupport
import Glibc

/// A connection to udev's database. Like libudev itself, it and its devices belong to one thread at a time.
package final class Udev {
    let handle: OpaquePointer

    package init() throws(VolumeError) {
        guard let handle = udev_new() else { throw .system("cannot start libudev") }
        self.handle = handle
    }

    deinit { udev_unref(handle) }

    /// The device behind a node such as `/dev/sdb1`, or behind a link to one.
    package func device(atNode path: String) throws(VolumeError) -> UdevDevice {
        guard let status = SystemFiles.status(of: path) else { throw .system("cannot examine \(path.printable)") }
        let type = status.st_mode & S_IFMT
        guard type == S_IFBLK || type == S_IFCHR else { throw VolumeError(ENOTBLK, "\(path.printable) is no device") }
        let letter = CChar(UInt8(ascii: type == S_IFBLK ? "b" : "c"))
        guard let device = UdevDevice(owning: udev_device_new_from_devnum(handle, letter, status.st_rdev), in: self)
        else { throw .system("udev does not know \(path.printable)") }
        return device
    }

    /// The devices of `subsystem`, in the order of their paths in sysfs.
    package func devices(in subsystem: String, below parent: UdevDevice? = nil) throws(VolumeError) -> [UdevDevice] {
        guard let search = udev_enumerate_new(handle) else { throw .system("cannot list devices") }
        defer { udev_enumerate_unref(search) }
        udev_enumerate_add_match_subsystem(search, subsystem)
        if let parent { udev_enumerate_add_match_parent(search, parent.handle) }
        let code = udev_enumerate_scan_devices(search)
        // A device that vanishes during the scan is reported as an error, though the list is complete.
        guard code >= 0 || code == -ENOENT || code == -ENODEV else {
            throw VolumeError(-code).about("cannot list devices")
        }
        guard let first = udev_enumerate_get_list_entry(search) else { return [] }
        return sequence(first: first) { udev_list_entry_get_next($0) }.compactMap {
            UdevDevice(owning: udev_device_new_from_syspath(handle, udev_list_entry_get_name($0)), in: self)
        }
    }
}

/// What the kernel and udev knew of a device when it was looked up. Its texts are untrusted.
package final class UdevDevice {
    fileprivate let handle: OpaquePointer
    let udev: Udev

    init?(owning handle: OpaquePointer?, in udev: Udev) {
        guard let handle else { return nil }
        self.handle = handle
        self.udev = udev
    }

    deinit { udev_device_unref(handle) }

    /// Such as `/dev/sdb1`.
    package var node: String? { text(udev_device_get_devnode(handle)) }
    package var sysfsPath: String { text(udev_device_get_syspath(handle)) ?? "" }
    package var subsystem: String? { text(udev_device_get_subsystem(handle)) }
    /// For block devices, `disk` or `partition`.
    package var type: String? { text(udev_device_get_devtype(handle)) }
    /// What happened, if the device came from a monitor.
    var action: String? { text(udev_device_get_action(handle)) }

    /// A property as `udevadm info` shows it, such as `ID_FS_TYPE`. Nil if it is missing or empty.
    package subscript(property: String) -> String? { text(udev_device_get_property_value(handle, property)) }

    /// A text of which udev may keep two spellings: one with `_` for awkward characters, and one with `\xNN` escapes.
    package func unescaped(_ property: String) -> String? {
        (self[property + "_ENC"] ?? self[property]).map { String(unescaping: $0, mark: "\\x", digits: 2, radix: 16) }
    }

    /// The content of a file in the device's sysfs folder, such as `size`.
    package func attribute(_ name: String) -> String? { text(udev_device_get_sysattr_value(handle, name)) }

    /// The nearest device above this one in `subsystem`, and of `type` if that is given.
    package func ancestor(in subsystem: String, type: String? = nil) -> UdevDevice? {
        udev_device_get_parent_with_subsystem_devtype(handle, subsystem, type).flatMap {
            UdevDevice(owning: udev_device_ref($0), in: udev)
        }
    }

    private func text(_ pointer: UnsafePointer<CChar>?) -> String? {
        pointer.flatMap { $0.pointee == 0 ? nil : String(cString: $0) }
    }
}
