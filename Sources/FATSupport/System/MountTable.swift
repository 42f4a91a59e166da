import Glibc

/// The mounts that this process can see, oldest first.
package struct MountTable: Sendable {
    package struct Entry: Equatable, Sendable {
        package let source: String
        package let mountPoint: String
        /// Such as "ext4" or "fuse.swiftfat".
        package let type: String
        /// The `st_dev` of the mount's files.
        package let device: DeviceNumber
        /// Those of the mount point, then those of the file system.
        package let options: [String]
        /// Whether the file system itself is read-only, and not just this view of it.
        package let isReadOnly: Bool

        /// Compares bytes, since `==` takes composed and decomposed accents for the same.
        package func isOn(_ path: String) -> Bool { mountPoint.utf8.elementsEqual(path.utf8) }

        package var isOurs: Bool { type == "fuse.swiftfat" || type == "fuseblk.swiftfat" }
        package var isFAT: Bool { isOurs || ["vfat", "msdos", "exfat"].contains(type) }
    }

    package let entries: [Entry]

    /// The table as it is now. Without /proc, it is empty.
    package init() { self.init(parsing: SystemFiles.text(at: "/proc/self/mountinfo") ?? "") }

    /// Reads lines like `36 35 98:0 / /mnt rw,noatime shared:1 - ext4 /dev/sda1 rw`.
    package init(parsing text: String) {
        entries = text.utf8.split(separator: UInt8(ascii: "\n")).compactMap { line in
            let fields = line.split(separator: UInt8(ascii: " "), omittingEmptySubsequences: false).map(Self.unescaped)
            guard let dash = fields.dropFirst(6).firstIndex(of: "-"), dash + 3 < fields.count,
                let device = DeviceNumber(fields[2])
            else { return nil }
            let shared = fields[dash + 3].split(separator: ",")
            return Entry(
                source: fields[dash + 2], mountPoint: fields[4], type: fields[dash + 1], device: device,
                options: (fields[5].split(separator: ",") + shared).map(String.init), isReadOnly: shared.first == "ro")
        }
    }

    package func entry(of device: dev_t) -> Entry? { entries.last { $0.device == DeviceNumber(device) } }
    package func entry(on path: String) -> Entry? { entries.last { $0.isOn(path) } }

    /// The kernel writes white space and backslashes as a backslash and three octal digits.
    package static func unescaped(_ field: Substring.UTF8View) -> String {
        guard field.contains(UInt8(ascii: "\\")) else { return String(Substring(field)) }
        return String(unescaping: Substring(field), mark: "\\", digits: 3, radix: 8)
    }
}
