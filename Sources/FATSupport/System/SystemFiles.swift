import CFATLinux
import Glibc

/// Reads what the kernel publishes under /proc and /sys, where any file may be missing or forbidden.
package enum SystemFiles {
    /// The whole of a file, less its last line break.
    package static func text(at path: String) -> String? {
        guard var bytes = try? Descriptor(path: path, flags: O_RDONLY).nextBytes() else { return nil }
        if bytes.last == UInt8(ascii: "\n") { bytes.removeLast() }
        return String(decoding: bytes, as: UTF8.self)
    }

    package static func number(at path: String) -> Int? { text(at: path).flatMap { Int($0) } }

    /// The words after `key`, on the last line of `text` that starts with that.
    package static func values(of key: Substring, in text: String) -> ArraySlice<Substring> {
        let lines = text.split(separator: "\n").map { $0.split(whereSeparator: \.isWhitespace) }
        return lines.last { $0.count > 1 && $0[0] == key }?.dropFirst() ?? []
    }

    /// The names in a folder, without the two dots.
    package static func names(in path: String, below base: Int32 = AT_FDCWD, startingWith prefix: String = "")
        -> [String]
    {
        guard let folder = try? HostListing(path, in: base) else { return [] }
        var names: [String] = []
        while let name = try? folder.nextName() {
            if strncmp(name, prefix, prefix.utf8.count) == 0 { names.append(String(cString: name)) }
        }
        return names
    }

    /// The absolute path, with every symbolic link followed.
    package static func realPath(of path: String) -> String? {
        guard let resolved = realpath(path, nil) else { return try? Porter.afterRefusal?.ask(.resolve, path)[0] }
        defer { free(resolved) }
        return String(cString: resolved)
    }

    /// A variable of the environment, unless it is empty.
    package static func variable(_ name: String) -> String? {
        getenv(name).flatMap { $0.pointee == 0 ? nil : String(cString: $0) }
    }

    /// Of where a path leads. If this is nil, `errno` says why.
    package static func status(of path: String) -> stat? {
        status(of: path, followingLink: true)
            ?? (try? Porter.afterRefusal?.fetch(.open, path, flags: linux_o_path).status())
    }

    /// Removes a file, if it can.
    package static func remove(_ path: String) {
        if unlinkat(AT_FDCWD, path, 0) != 0 { _ = try? Porter.afterRefusal?.ask(.remove, path) }
    }

    /// Of a name within a folder, or of where it leads. If this is nil, `errno` says why.
    package static func status(of name: UnsafePointer<CChar>, in folder: Int32 = AT_FDCWD, followingLink: Bool) -> stat?
    {
        var status = stat()
        return fstatat(folder, name, &status, followingLink ? 0 : AT_SYMLINK_NOFOLLOW) == 0 ? status : nil
    }
}

/// A device's major and minor number.
package struct DeviceNumber: Hashable, Sendable, CustomStringConvertible {
    package let major: UInt32
    package let minor: UInt32

    package init(_ device: dev_t) { (major, minor) = (gnu_dev_major(device), gnu_dev_minor(device)) }

    /// Reads the kernel's spelling, such as "8:1".
    package init?(_ text: some StringProtocol) {
        let parts = text.split(separator: ":").map { UInt32($0) }
        guard parts.count == 2, let major = parts[0], let minor = parts[1] else { return nil }
        (self.major, self.minor) = (major, minor)
    }

    package var description: String { "\(major):\(minor)" }
}

extension stat {
    package var isBlockDevice: Bool { st_mode & S_IFMT == S_IFBLK }
    package var isCharacterDevice: Bool { st_mode & S_IFMT == S_IFCHR }
    package var isRegularFile: Bool { st_mode & S_IFMT == S_IFREG }
    package var isFolder: Bool { st_mode & S_IFMT == S_IFDIR }
    package var isLink: Bool { st_mode & S_IFMT == S_IFLNK }
    package var isReadOnly: Bool { st_mode & 0o222 == 0 }
}

extension Timestamp {
    package init(_ time: timespec) { self.init(seconds: time.tv_sec, nanoseconds: time.tv_nsec) }

    package var timespec: timespec { .init(tv_sec: seconds, tv_nsec: nanoseconds) }
}
