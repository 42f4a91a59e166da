import FATFormat
import FATSupport
import Glibc

/// A folder of the machine's own tree, such as a mounted stick, as a ``FileSystem``.
///
/// It keeps nothing open. Once its volume has been unmounted, every call fails with `ENODEV`, so nothing lands in the
/// empty mount point. Symbolic links are followed, also out of the folder.
public struct HostFolder: FileSystem {
    /// The folder's absolute path.
    public let root: String
    private let device: dev_t
    private let unmounting: Descriptor?

    /// Takes a folder that exists.
    public init(_ path: some HostPath) async throws(VolumeError) {
        (root, device, unmounting) = try await blocking { [path = path.hostPath] () throws(VolumeError) in
            guard let root = SystemFiles.realPath(of: path), let status = SystemFiles.status(of: root) else {
                throw VolumeError(errno).about(path.printable)
            }
            guard status.isFolder else { throw VolumeError(ENOTDIR).about(path.printable) }
            return (root, status.st_dev, FolderWatch.unmounting(of: root, on: status.st_dev))
        }
    }

    /// Describes a file or folder, or what a link leads to.
    public func info(at path: String) async throws(VolumeError) -> FileInfo {
        try await perform(path) { full throws(VolumeError) in
            guard let status = SystemFiles.status(of: full) else { throw VolumeError(errno) }
            return FileInfo(name: try Path(path).names.last ?? "", status)
        }
    }

    /// Describes what a folder holds, sorted by the bytes of the names.
    public func list(_ path: String) async throws(VolumeError) -> [FileInfo] {
        try await perform(path) { full throws(VolumeError) in
            let folder = try HostListing(full)
            var items: [FileInfo] = []
            while let name = try folder.nextName() {
                if let item = try Self.item(named: name, in: folder.number) { items.append(item) }
            }
            try requirePresent()
            return items.sortedByName
        }
    }

    /// Opens a regular file.
    public func open(_ path: String, for mode: OpenMode) async throws(VolumeError) -> any OpenFile {
        try await perform(path) { full throws(VolumeError) in
            let access = mode == .reading ? O_RDONLY : mode == .updating ? O_RDWR : O_RDWR | O_CREAT | O_EXCL
            let file = try Self.open(full, flags: access)
            let status = try file.status()
            guard status.isRegularFile else { throw VolumeError(status.isFolder ? EISDIR : EINVAL) }
            return HostFile(file, path: path)
        }
    }

    /// Makes a folder in one that exists.
    public func createFolder(_ path: String) async throws(VolumeError) {
        try await perform(path) { full throws(VolumeError) in try require(mkdir(full, 0o777)) }
    }

    /// Removes a file, a link or an empty folder.
    public func remove(_ path: String) async throws(VolumeError) {
        try await perform(path) { full throws(VolumeError) in
            _ = try Path(path).requireName()
            try require(Glibc.remove(full))
        }
    }

    /// Renames a file or folder. Unless `replacing` is set, the new name must be free.
    public func move(_ path: String, to newPath: String, replacing: Bool) async throws(VolumeError) {
        try await perform(path, subject: "\(path) to \(newPath)") { full throws(VolumeError) in
            _ = (try Path(path).requireName(), try Path(newPath).requireName())
            try renameOnHost(full, to: resolve(newPath), replacing: replacing)
        }
    }

    /// Sets the time, and a file's write permission by `readOnly`. Other attributes are ignored.
    public func update(_ path: String, attributes: FileAttributes? = nil, modified: Timestamp? = nil)
        async throws(VolumeError)
    {
        try await perform(path) { full throws(VolumeError) in
            guard let status = SystemFiles.status(of: full) else { throw VolumeError(errno) }
            if let modified {
                try require(utimensat(AT_FDCWD, full, [status.st_atim, modified.timespec], 0))
            }
            guard let attributes, !status.isFolder, attributes.contains(.readOnly) != status.isReadOnly else { return }
            try require(chmod(full, status.isReadOnly ? status.st_mode & 0o7777 | S_IWUSR : status.st_mode & 0o7555))
        }
    }

    /// Returns once a file's content, or a folder's names, would survive a power cut.
    public func sync(_ path: String = "/") async throws(VolumeError) {
        try await perform(path) { full throws(VolumeError) in try Self.open(full, flags: O_RDONLY).syncAll() }
    }

    /// Gives an element for each event of inotify, and ends when the folder goes.
    public func changeHints(in path: String) async throws(VolumeError) -> AsyncStream<String?> {
        try await perform(path) { full throws(VolumeError) in try FolderWatch.hints(in: full) }
    }

    /// Gives a new file the mode of the one that it is to replace, which may be private.
    func copyMode(of path: String, to draft: String) async {
        try? await perform(path) { full throws(VolumeError) in
            if let old = SystemFiles.status(of: full) { chmod(try resolve(draft), old.st_mode & 0o777) }
        }
    }

    /// Whether `path` lies on a mounted FAT or exFAT volume.
    func isOnFAT(_ path: String) async -> Bool {
        let mount = try? await perform(path) { full in
            SystemFiles.status(of: full).flatMap { MountTable().entry(of: $0.st_dev) }
        }
        return mount?.isFAT == true
    }

    private func perform<Value: Sendable>(
        _ path: String, subject: String? = nil, _ body: @escaping @Sendable (String) throws(VolumeError) -> Value
    ) async throws(VolumeError) -> Value {
        try await blocking { () throws(VolumeError) in
            try concerning(subject ?? path) { () throws(VolumeError) in
                try requirePresent()
                return try body(resolve(path))
            }
        }
    }

    private func resolve(_ path: String) throws(VolumeError) -> String { root + (try Path(path).description) }

    private func requirePresent() throws(VolumeError) {
        let status = SystemFiles.status(of: root)
        guard status != nil || errno == ENOENT else { throw VolumeError(errno) }
        guard status?.st_dev == device, unmounting?.isReady() != true else {
            throw VolumeError(ENODEV, "\(root.printable) has gone")
        }
    }

    private func require(_ result: Int32) throws(VolumeError) {
        if result != 0 { throw VolumeError(errno) }
    }

    /// Never waits, as opening a FIFO otherwise would.
    private static func open(_ path: String, flags: Int32) throws(VolumeError) -> Descriptor {
        try Descriptor(name: path, flags: flags | O_NONBLOCK | O_NOCTTY)
    }

    /// Nil for what has just been removed.
    private static func item(named name: UnsafePointer<CChar>, in folder: Int32) throws(VolumeError) -> FileInfo? {
        guard let status = SystemFiles.status(of: name, in: folder, followingLink: false) else {
            if errno == ENOENT { return nil } else { throw VolumeError(errno) }
        }
        // A link to a folder is not shown as one, so that no walk goes round in circles.
        let target = status.isLink ? SystemFiles.status(of: name, in: folder, followingLink: true) : nil
        return FileInfo(name: String(cString: name), target?.isRegularFile == true ? target ?? status : status)
    }
}

extension FileInfo {
    fileprivate init(name: String, _ status: stat) {
        self.init(
            name: name, kind: status.isRegularFile ? .file : status.isFolder ? .folder : .other,
            size: status.isRegularFile ? status.st_size : 0,
            modified: Timestamp(status.st_mtim),
            attributes: status.isReadOnly ? .readOnly : [])
    }
}
