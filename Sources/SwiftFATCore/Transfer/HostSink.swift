import CFATLinux
import FATFormat
import FATSupport
import Glibc

/// What has a name in a folder that receives copies.
struct Occupant {
    let isFolder: Bool
    /// Nil for anything but a plain file.
    var size: Int?
    var link: [UInt8]?
    /// It is the image that is being read.
    var isSource = false
}

/// A folder of this machine that receives names from a volume. No name leads out of it, and no link in it is followed.
final class HostSink {
    /// A name as the system takes it.
    typealias Name = [CChar]

    let descriptor: Descriptor
    let identity: FileIdentity
    private let device: dev_t
    private let image: FileIdentity?
    private let backlog: HostBacklog
    private var number: Int32 { descriptor.number }

    convenience init(path: String, image: FileIdentity?) throws(VolumeError) {
        try self.init(Descriptor(name: path, in: AT_FDCWD, flags: linux_o_path | O_DIRECTORY), image, HostBacklog())
        removeAbandonedDrafts()
    }

    private init(_ descriptor: Descriptor, _ image: FileIdentity?, _ backlog: HostBacklog) throws(VolumeError) {
        let status = try descriptor.status()
        (self.descriptor, self.image, self.backlog) = (descriptor, image, backlog)
        (identity, device) = (FileIdentity(status), status.st_dev)
    }

    /// Makes a folder, or takes the one that is there.
    func folder(named name: FileName) throws(VolumeError) -> HostSink {
        let isNew = mkdirat(number, name.hostName, 0o777) == 0
        guard isNew || errno == EEXIST else { throw VolumeError(errno) }
        let descriptor = try Descriptor(name: name.hostName, in: number, flags: O_RDONLY | O_DIRECTORY | O_NOFOLLOW)
        let folder = try HostSink(descriptor, image, backlog)
        if isNew { didChange() } else { folder.removeAbandonedDrafts() }
        return folder
    }

    func occupant(of name: FileName) -> Occupant? {
        guard let status = status(of: name.hostName) else { return nil }
        var occupant = Occupant(isFolder: status.isFolder, isSource: FileIdentity(status) == image)
        if status.isRegularFile { occupant.size = status.st_size }
        if status.st_mode & S_IFMT == S_IFLNK {
            occupant.link = try? SymbolicLink(at: name.hostName, in: number).target
        }
        return occupant
    }

    /// Whether both names lead to one file that is there.
    func takesForOne(_ name: FileName, _ other: FileName) -> Bool {
        status(of: name.hostName).map { FileIdentity($0) == status(of: other.hostName).map(FileIdentity.init) } == true
    }

    func open(_ name: FileName) throws(VolumeError) -> Descriptor {
        try Descriptor(name: name.hostName, in: number, flags: O_RDONLY | O_NOFOLLOW | O_NONBLOCK)
    }

    func stamp(_ modified: Timestamp) {
        descriptor.stamp(modified)
        didChange()
    }

    /// Returns once all that this copy has written, in any folder, is on the disk.
    func flush() throws(VolumeError) { try backlog.flush() }

    private func status(of name: Name) -> stat? {
        var status = stat()
        return fstatat(number, name, &status, AT_SYMLINK_NOFOLLOW) == 0 ? status : nil
    }

    private func didChange() { backlog.note(descriptor, on: device) }

    private func removeAbandonedDrafts() {
        guard let listing = try? HostListing(".", in: number) else { return }
        while let name = try? listing.nextName() {
            if name[0] == UInt8(ascii: "."), DraftName(String(cString: name))?.hasLostAuthor == true {
                unlinkat(number, name, 0)
            }
        }
    }

    /// A file or link under a temporary name. It is removed unless it is published.
    final class Draft {
        /// The disk is set to work after so many bytes, so that the flush does not start from nothing.
        private static let writeBehind = 8 * mebibyte

        private let folder: HostSink
        private var name: Name? = DraftName.make().utf8CString.map(\.self)
        private var file: Descriptor?
        private var (size, sentSize) = (0, 0)

        /// It gets the mode of the file that it is to replace, which may be private.
        init(in folder: HostSink, isReadOnly: Bool, replacing old: FileName?) throws(VolumeError) {
            self.folder = folder
            let file = try Descriptor(
                name: name!, in: folder.number, flags: O_WRONLY | O_CREAT | O_EXCL, mode: isReadOnly ? 0o444 : 0o666)
            if let old = old.flatMap({ folder.status(of: $0.hostName) }), old.isRegularFile {
                fchmod(file.number, old.st_mode & 0o777)
            }
            self.file = file
            folder.backlog.note(folder.descriptor, on: folder.device, file: name)
        }

        init(in folder: HostSink, link: SymbolicLink) throws(VolumeError) {
            self.folder = folder
            guard symlinkat(link.target.map(CChar.init(truncatingIfNeeded:)) + [0], folder.number, name!) == 0 else {
                throw VolumeError(errno)
            }
        }

        deinit { if let name { unlinkat(folder.number, name, 0) } }

        func write(_ bytes: UnsafeRawBufferPointer) throws(VolumeError) {
            guard let file else { return }
            try Stream(file.number).write(bytes)
            size += bytes.count
            if size - sentSize >= Self.writeBehind { send(file) }
        }

        func finish(modified: Timestamp) {
            utimensat(folder.number, name!, [modified.timespec, modified.timespec], AT_SYMLINK_NOFOLLOW)
            if let file = file.take(), size >= mebibyte { send(file) }
        }

        func publish(as target: FileName, in place: HostSink? = nil, replacing: Bool) throws(VolumeError) {
            let place = place ?? folder
            try renameOnHost(name!, in: folder.number, to: target.hostName, in: place.number, replacing: replacing)
            name = nil
            place.didChange()
        }

        /// This advice starts the writing, and does not wait for it.
        private func send(_ file: Descriptor) {
            posix_fadvise(file.number, sentSize, size - sentSize, POSIX_FADV_DONTNEED)
            sentSize = size
        }
    }
}

func renameOnHost(
    _ name: UnsafePointer<CChar>, in folder: Int32 = AT_FDCWD, to newName: UnsafePointer<CChar>,
    in newFolder: Int32 = AT_FDCWD, replacing: Bool
) throws(VolumeError) {
    if !replacing {
        if linux_rename_without_replacing(folder, name, newFolder, newName) == 0 { return }
        // Some file systems cannot do it in one step.
        guard errno == EINVAL else { throw VolumeError(errno) }
        guard faccessat(newFolder, newName, F_OK, AT_SYMLINK_NOFOLLOW) != 0 else { throw VolumeError(EEXIST) }
    }
    guard renameat(folder, name, newFolder, newName) == 0 else { throw VolumeError(errno) }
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
    fileprivate var hostName: HostSink.Name { asPathComponent.utf8.map(CChar.init(truncatingIfNeeded:)) + [0] }

    /// Itself for 1, and then such as `photo (2).jpg`, which programs still open.
    func numbered(_ number: Int) -> FileName { fittingHost(infix: number > 1 ? " (\(number))" : "") }

    /// Such as `photo.jpg.partial` for 1, and then `photo.jpg.partial-2`, which no program takes for the photo.
    func marked(_ mark: String, _ number: Int) -> FileName {
        fittingHost(suffix: ".\(mark)\(number > 1 ? "-\(number)" : "")")
    }

    /// Linux counts a name's length in bytes, and FAT in units. One that is too long loses the end of its stem.
    func fittingHost(infix: String = "", suffix: String = "") -> FileName {
        guard !infix.isEmpty || !suffix.isEmpty || 3 * units.count > NAME_MAX else { return self }
        let dot = units.suffix(12).lastIndex(of: Self.dot) ?? units.endIndex
        let (stem, ending) = (
            FileName(units: Array(units[..<dot])).utf8,
            infix.utf8 + FileName(units: Array(units[dot...])).utf8 + suffix.utf8
        )
        var end = min(stem.count, Int(NAME_MAX) - ending.count)
        while end < stem.count, UTF8.isContinuation(stem[end]) { end -= 1 }
        return (Array(stem[..<end]) + ending).withUnsafeBufferPointer(FileName.init(utf8:)) ?? self
    }
}

extension Descriptor {
    /// A folder that is another user's may take files, but not their times.
    fileprivate func stamp(_ modified: Timestamp) { futimens(number, [modified.timespec, modified.timespec]) }
}
