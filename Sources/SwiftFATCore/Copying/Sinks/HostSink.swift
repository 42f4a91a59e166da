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
    /// Nil unless the folder is out of a confined command's reach.
    private var stage: Result<Stage, VolumeError>?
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
            let sink = try HostSink(descriptor, folder, image, HostBacklog())
            if name != nil { sink.stage = Stage.current }
            return (sink, name)
        }
    }

    /// A folder that is made if need be, with any that lead to it.
    static func making(_ path: String) throws(VolumeError) -> HostSink {
        try concerning(path) { () throws(VolumeError) in
            if let stage = try Stage.current?.get(), SystemFiles.status(of: path) == nil {
                return try HostSink(stage.becomeFolder(named: stage.targetName), path, nil, HostBacklog())
            }
            try makeHostFolders(path, mode: 0o777)
            guard faccessat(AT_FDCWD, path + "/", W_OK, AT_EACCESS) == 0 else {
                throw .system("cannot save in this folder")
            }
            return try HostSink(Descriptor(name: path, flags: linux_o_path), path, nil, HostBacklog())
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

    func open(_ name: FileName, afresh: Bool) -> CopyReader? {
        let file =
            try? (try? stage?.get())?.porter.fetch(.open, "\(name.asPathComponent)")
            ?? Self.open(name.hostName, in: descriptor)
        // Another program may have left its file in the cache alone.
        guard let file, !afresh || fsync(file.number) == 0 || [EINVAL, EROFS].contains(errno) else { return nil }
        return Self.reader(of: file)
    }

    private static func open(_ name: UnsafePointer<CChar>, in folder: Descriptor) throws(VolumeError) -> Descriptor {
        try Descriptor(name: name, in: folder.number, flags: O_RDONLY | O_NOFOLLOW | O_NONBLOCK)
    }

    /// What is compared should be what the disk has.
    private static func reader(of file: Descriptor) -> CopyReader {
        file.forgetCache()
        return file.read
    }

    func folder(named name: FileName, isNew: Bool) throws(VolumeError) -> any Sink {
        let inner = path.appendingPathName("\(name)")
        if isNew, let stage = try stage?.get() {
            return try HostSink(stage.becomeFolder(named: "\(name.asPathComponent)"), inner, image, backlog)
        }
        if isNew {
            guard mkdirat(number, name.hostName, 0o777) == 0 || errno == EEXIST else { throw VolumeError(errno) }
            didChange()
        }
        let descriptor = try Descriptor(name: name.hostName, in: number, flags: O_RDONLY | O_DIRECTORY | O_NOFOLLOW)
        return try HostSink(descriptor, inner, image, backlog)
    }

    func draft(for entry: Entry) throws(VolumeError) -> any Draft { try File(for: entry, in: self) }

    /// A folder that is another user's may take files, but not their times.
    func stamp(like entry: Entry) {
        futimens(number, [entry.modified.timespec, entry.modified.timespec])
        didChange()
    }

    func removeAbandonedDrafts() { removeAbandonedHostDrafts(in: number) }

    func flush() throws(VolumeError) { try backlog.flush() }

    private func status(of name: FileName) -> stat? {
        SystemFiles.status(of: name.hostName, in: number, followingLink: false)
    }

    /// A stage's porter flushes what it changes.
    private func didChange() { if stage == nil { backlog.note(descriptor, on: device) } }

    private final class File: Draft {
        /// The disk is set to work after so many bytes, so that the flush does not start from nothing.
        private static let writeBehind = 8 * mebibyte

        private let entry: Entry
        private let folder: HostSink
        /// The folder in which it lies until it has its name.
        private let place: Descriptor
        private let name: [CChar]
        private var file: Descriptor?
        private var (size, sentSize, isPublished) = (0, 0, false)

        init(for entry: Entry, in folder: HostSink) throws(VolumeError) {
            (self.entry, self.folder, place) = (entry, folder, try folder.stage?.get().folder ?? folder.descriptor)
            name = folder.backlog.draftNames.next()
            if let link = entry.link {
                let target = link.target.map(CChar.init(truncatingIfNeeded:)) + [0]
                if symlinkat(target, place.number, name) == 0 { return } else { throw VolumeError(errno) }
            }
            func create(mode: mode_t) throws(VolumeError) -> Descriptor {
                try Descriptor(name: name, in: place.number, flags: O_WRONLY | O_CREAT | O_EXCL, mode: mode)
            }
            // The file that it replaces may be private.
            if entry.fate == .overExisting, let old = folder.status(of: entry.name), old.isRegularFile {
                // A confined command may change no mode, but has its process to itself.
                let mask = Porter.current == nil ? nil : umask(0)
                defer { if let mask { umask(mask) } }
                file = try create(mode: old.st_mode & 0o777)
                fchmod(file!.number, old.st_mode & 0o777)
            } else {
                file = try create(mode: entry.attributes.contains(.readOnly) ? 0o444 : 0o666)
            }
            folder.backlog.note(place, on: folder.device, file: name)
        }

        deinit { if !isPublished { unlinkat(place.number, name, 0) } }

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
                utimensat(place.number, name, times, AT_SYMLINK_NOFOLLOW)
            }
            if let file = file.take(), size >= mebibyte { send(file) }
        }

        func open() -> CopyReader? { (try? HostSink.open(name, in: place)).map(HostSink.reader) }

        func publish(as target: FileName, replacing: Bool) throws(VolumeError) {
            if let stage = try folder.stage?.get() {
                try stage.porter.ask(
                    .publish, "\(target.asPathComponent)",
                    name.withUnsafeBufferPointer { String(cString: $0.baseAddress!) }, replacing)
            } else {
                try renameOnHost(name, in: place.number, to: target.hostName, in: place.number, replacing: replacing)
            }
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
    fileprivate var hostName: [CChar] {
        asPathComponent.withUTF8 {
            UnsafeBufferPointer(start: $0.baseAddress, count: $0.count + 1).withMemoryRebound(
                to: CChar.self, Array.init)
        }
    }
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
