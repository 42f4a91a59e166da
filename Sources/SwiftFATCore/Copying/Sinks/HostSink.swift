import CFATLinux
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// A folder of this machine that receives names from a volume. No name leads out of it, and no link in it is followed.
final class HostSink: Sink {
    let path: String
    private let descriptor: Descriptor
    private let device: dev_t
    private let image: FileIdentity?
    private let backlog: HostBacklog
    private var number: Int32 { descriptor.number }

    /// The folder that a copy goes into as with cp, and the copy's new name unless that folder is `path` itself.
    ///
    /// `image` is the file that is being read, and is never replaced.
    static func at(_ path: String, receiving count: Int, isFolder: Bool, image: FileIdentity?) throws(VolumeError) -> (
        HostSink, name: String?
    ) {
        try concerning(path) { () throws(VolumeError) in
            var (folder, name) = (path, String?.none)
            if case let old = SystemFiles.status(of: path), old?.isFolder != true {
                try path.requireMayName(count, isFolder: isFolder, else: old == nil ? ENOENT : ENOTDIR)
                let place = (SystemFiles.realPath(of: path) ?? path).withoutTrailingSlashes
                (folder, name) = (place.pathBeforeName, place.lastPathName)
            }
            let descriptor = try Descriptor(name: folder.appendingPathName("."), flags: linux_o_path)
            return (try HostSink(descriptor, folder, image, HostBacklog()), name)
        }
    }

    /// An earlier copy may have made it, and so let a volume choose where this one goes.
    static func requireNoLink(at path: String) throws(VolumeError) {
        guard SystemFiles.status(of: path, followingLink: false)?.isLink == true else { return }
        let remedy = "Remove it, or add a slash to copy into the folder that it leads to."
        throw VolumeError(ELOOP, "this is a symbolic link", remedy: remedy).about(path.printable)
    }

    private init(_ descriptor: Descriptor, _ path: String, _ image: FileIdentity?, _ backlog: HostBacklog)
        throws(VolumeError)
    {
        (self.descriptor, self.path, self.image, self.backlog) = (descriptor, path, image, backlog)
        device = try descriptor.status().st_dev
    }

    func occupant(of name: FileName) -> Occupant? {
        guard let status = status(of: name) else { return nil }
        return Occupant(
            isFolder: status.isFolder, size: status.isRegularFile ? status.st_size : nil,
            link: status.isLink ? try? SymbolicLink(at: name.hostName, in: number) : nil,
            protection: FileIdentity(status) == image ? "this is the image" : nil)
    }

    func takesForOne(_ name: FileName, _ other: FileName) -> Bool {
        status(of: name).map { FileIdentity($0) == status(of: other).map(FileIdentity.init) } == true
    }

    func open(_ name: FileName, afresh: Bool) -> CopyReader? { open(name.hostName, flushing: afresh) }

    /// What is compared should be what the disk has. Another program may have left its file in the cache alone.
    private func open(_ name: [CChar], flushing: Bool = false) -> CopyReader? {
        guard let file = try? Descriptor(name: name, in: number, flags: O_RDONLY | O_NOFOLLOW | O_NONBLOCK),
            !flushing || fsync(file.number) == 0 || [EINVAL, EROFS].contains(errno)
        else { return nil }
        file.forgetCache()
        return file.read
    }

    func folder(named name: FileName, isNew: Bool) throws(VolumeError) -> any Sink {
        if isNew {
            guard mkdirat(number, name.hostName, 0o777) == 0 || errno == EEXIST else { throw VolumeError(errno) }
            didChange()
        }
        let descriptor = try Descriptor(name: name.hostName, in: number, flags: O_RDONLY | O_DIRECTORY | O_NOFOLLOW)
        return try HostSink(descriptor, path.appendingPathName("\(name)"), image, backlog)
    }

    func draft(for entry: Entry) throws(VolumeError) -> any Draft { try File(for: entry, in: self) }

    /// A folder that is another user's may take files, but not their times.
    func stamp(like entry: Entry) {
        futimens(number, [entry.modified.timespec, entry.modified.timespec])
        didChange()
    }

    func removeAbandonedDrafts() {
        guard let listing = try? HostListing(".", in: number) else { return }
        while let name = try? listing.nextName() {
            if name[0] == UInt8(ascii: "."), DraftName(String(cString: name))?.hasLostAuthor == true {
                unlinkat(number, name, 0)
            }
        }
    }

    func flush() throws(VolumeError) { try backlog.flush() }

    private func status(of name: FileName) -> stat? {
        SystemFiles.status(of: name.hostName, in: number, followingLink: false)
    }

    private func didChange() { backlog.note(descriptor, on: device) }

    private final class File: Draft {
        /// The disk is set to work after so many bytes, so that the flush does not start from nothing.
        private static let writeBehind = 8 * mebibyte

        private let entry: Entry
        private let folder: HostSink
        private let name = Array(DraftName.make().utf8CString)
        private var file: Descriptor?
        private var (size, sentSize, isPublished) = (0, 0, false)

        init(for entry: Entry, in folder: HostSink) throws(VolumeError) {
            (self.entry, self.folder) = (entry, folder)
            if let link = entry.link {
                let target = link.target.map(CChar.init(truncatingIfNeeded:)) + [0]
                if symlinkat(target, folder.number, name) == 0 { return } else { throw VolumeError(errno) }
            }
            let mode: mode_t = entry.attributes.contains(.readOnly) ? 0o444 : 0o666
            file = try Descriptor(name: name, in: folder.number, flags: O_WRONLY | O_CREAT | O_EXCL, mode: mode)
            // The file that it replaces may be private.
            if entry.fate == .overExisting, let old = folder.status(of: entry.name), old.isRegularFile {
                fchmod(file!.number, old.st_mode & 0o777)
            }
            folder.backlog.note(folder.descriptor, on: folder.device, file: name)
        }

        deinit { if !isPublished { unlinkat(folder.number, name, 0) } }

        func write(_ bytes: UnsafeRawBufferPointer, at offset: Int) throws(VolumeError) {
            guard let file else { return }
            try Stream(file.number).write(bytes)
            size += bytes.count
            if size - sentSize >= Self.writeBehind { send(file) }
        }

        func finish() {
            let times = [entry.modified.timespec, entry.modified.timespec]
            if let file {
                futimens(file.number, times)
            } else {
                utimensat(folder.number, name, times, AT_SYMLINK_NOFOLLOW)
            }
            if let file = file.take(), size >= mebibyte { send(file) }
        }

        func open() -> CopyReader? { folder.open(name) }

        func publish(as target: FileName, replacing: Bool) throws(VolumeError) {
            try renameOnHost(name, to: target.hostName, in: folder.number, replacing: replacing)
            isPublished = true
            folder.didChange()
        }

        /// This advice starts the writing, and does not wait for it.
        private func send(_ file: Descriptor) {
            posix_fadvise(file.number, sentSize, size - sentSize, POSIX_FADV_DONTNEED)
            sentSize = size
        }
    }
}

func renameOnHost(
    _ name: UnsafePointer<CChar>, to newName: UnsafePointer<CChar>, in folder: Int32 = AT_FDCWD, replacing: Bool
) throws(VolumeError) {
    if !replacing {
        if linux_rename_without_replacing(folder, name, folder, newName) == 0 { return }
        // Some file systems cannot do it in one step.
        guard errno == EINVAL else { throw VolumeError(errno) }
        guard faccessat(folder, newName, F_OK, AT_SYMLINK_NOFOLLOW) != 0 else { throw VolumeError(EEXIST) }
    }
    guard renameat(folder, name, folder, newName) == 0 else { throw VolumeError(errno) }
}

extension SymbolicLink {
    /// Reads a link of this machine.
    init(at name: UnsafePointer<CChar>, in folder: Int32) throws(VolumeError) {
        // More room than any target that can be stored takes, so one that is cut off here is refused.
        var target = [CChar](repeating: 0, count: Self.fileSize)
        let count = readlinkat(folder, name, &target, Self.fileSize)
        guard count >= 0 else { throw VolumeError(errno) }
        try self.init(to: target[..<count].map(UInt8.init(truncatingIfNeeded:)))
    }
}

extension FileName {
    fileprivate var hostName: [CChar] { asPathComponent.utf8.map(CChar.init(truncatingIfNeeded:)) + [0] }
}

extension Descriptor {
    /// Opens a device or a pipe. The kernel's own wait for a pipe's reader could not be cancelled.
    static func writing(to path: String, _ status: stat, unless cancellation: Cancellation)
        throws(VolumeError) -> Descriptor
    {
        while true {
            let number = open(path, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)
            if number >= 0 { return Descriptor(owning: number) }
            guard errno == ENXIO, status.st_mode & S_IFMT == S_IFIFO else {
                throw .system("cannot open \(path.printable)")
            }
            try cancellation.check()
            usleep(20_000)
        }
    }
}
