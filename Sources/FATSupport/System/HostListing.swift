import Glibc

/// A folder of this machine that is being listed.
package final class HostListing {
    private let stream: OpaquePointer

    package init(_ path: String, in folder: Int32 = AT_FDCWD) throws(VolumeError) {
        var number = openat(folder, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
        if number < 0, folder == AT_FDCWD, let porter = Porter.afterRefusal {
            number = try porter.fetch(.open, path, flags: O_RDONLY | O_DIRECTORY).duplicate()
        }
        guard number >= 0, let stream = fdopendir(number) else { throw VolumeError(errno) }
        self.stream = stream
    }

    deinit { closedir(stream) }

    package var number: Int32 { dirfd(stream) }

    /// Never one of the two dots. The name is valid until the next call.
    package func nextName() throws(VolumeError) -> UnsafePointer<CChar>? {
        errno = 0
        while let entry = readdir(stream) {
            let start = UnsafeRawPointer(entry) + MemoryLayout.offset(of: \dirent.d_name)!
            let name = start.assumingMemoryBound(to: CChar.self)
            if strcmp(name, ".") != 0, strcmp(name, "..") != 0 { return name }
        }
        if errno == 0 { return nil } else { throw VolumeError(errno) }
    }
}

/// What tells a file of this machine from all others, whatever names it has.
package struct FileIdentity: Hashable, Sendable {
    private let device: dev_t
    private let inode: ino_t

    package init(_ status: stat) { (device, inode) = (status.st_dev, status.st_ino) }
}
