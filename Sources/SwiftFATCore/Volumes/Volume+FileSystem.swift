import FATEngine
import FATFormat
import FATSupport
import Glibc

extension Volume: FileSystem {
    /// Describes a file or folder, under the name that the volume stores.
    public func info(at path: String) async throws(VolumeError) -> FileInfo {
        try await walking(to: path) { walk, path throws(VolumeError) in
            FileInfo(try walk.entry(at: path), in: walk.engine)
        }
    }

    /// Describes what a folder holds, sorted by the bytes of the names.
    public func list(_ path: String) async throws(VolumeError) -> [FileInfo] {
        try await walking(to: path) { walk, path throws(VolumeError) in
            let (engine, folder) = (walk.engine, try walk.folder(at: path))
            var items: [FileInfo] = []
            let listing = FolderListing(of: folder, in: engine)
            while let (entry, _) = listing.next() { items.append(FileInfo(entry, in: engine)) }
            if let fault = listing.fault { throw fault }
            return items.sortedByName
        }
    }

    /// Opens a file. One that has the `readOnly` attribute cannot be opened for updating.
    public func open(_ path: String, for mode: OpenMode) async throws(VolumeError) -> any OpenFile {
        try await walking(to: path) { [self] walk, path throws(VolumeError) in
            if mode == .creating, let name = path.names.last { drafts.note(name) }
            let entry = try mode == .creating ? walk.create(path) : walk.entry(at: path)
            if mode == .updating, entry.status.attributes.contains(.readOnly), !entry.status.isFolder {
                throw VolumeError(EACCES, "the file is read-only", remedy: "Clear that attribute first.")
            }
            if mode == .creating { didChange(entry) }
            try engine.open(entry.status.id, forWriting: mode != .reading)
            return VolumeFile(entry, at: "\(path)", of: self, isWritable: mode != .reading)
        }
    }

    /// Makes a folder in one that exists.
    public func createFolder(_ path: String) async throws(VolumeError) {
        try await walking(to: path) { [self] walk, path throws(VolumeError) in
            didChange(try walk.create(path, attributes: .folder))
        }
    }

    /// Removes a file or an empty folder.
    public func remove(_ path: String) async throws(VolumeError) {
        try await walking(to: path) { [self] walk, path throws(VolumeError) in
            let name = FileName(try path.requireName())
            try walk.remove(walk.entry(at: path), from: walk.folder(at: path.parent))
            drafts.forget("\(name)")
            didChange()
        }
    }

    /// Renames a file or folder. Unless `replacing` is set, the new name must be free.
    public func move(_ path: String, to newPath: String, replacing: Bool = false) async throws(VolumeError) {
        try await walking(to: path, subject: "\(path) to \(newPath)") { [self] walk, path throws(VolumeError) in
            let newPath = try Path(newPath)
            let renaming = try walk.engine.rename(
                FileName(path.requireName()), in: walk.folder(at: path.parent), to: FileName(newPath.requireName()),
                in: walk.folder(at: newPath.parent), mayReplace: replacing)
            drafts.forget("\(renaming.oldName)")
            didChange(renaming.moved)
        }
    }

    /// Sets the attributes and the time, which is rounded down to what the format holds. What is nil stays.
    public func update(_ path: String, attributes: FileAttributes? = nil, modified: Timestamp? = nil)
        async throws(VolumeError)
    {
        try await walking(to: path) { [self] walk, path throws(VolumeError) in
            try engine.update(
                walk.entry(at: path).status.id, with: FileUpdate(attributes: attributes, modified: modified))
            didChange()
        }
    }

    /// Returns once everything that has been done to the volume would survive a power cut, whatever the path.
    public func sync(_ path: String = "/") async throws(VolumeError) {
        try await perform { [engine] _ throws(VolumeError) in try engine.sync() }
    }

    /// Gives an element after each change to the volume, and ends when that is closed.
    public func changeHints(in path: String) async throws(VolumeError) -> AsyncStream<String?> {
        try await walking(to: path) { [self] walk, path throws(VolumeError) in
            // The folder stays held while it is watched, so that its id stays its own.
            let held = PathWalk(engine: engine)
            return watchers.stream(for: try held.folder(at: path)) { BlockingPool.shared.submit { _ = held } }
        }
    }

    /// Makes a symbolic link under a name that is free. After a power cut it is whole or absent.
    ///
    /// This takes ``Options/storesLinks``. The target has 1 to 1,024 bytes, and need not exist. The library never
    /// follows a link: opening one fails with `ELOOP`, and `move`, `remove` and `write` act on the link itself.
    public func createLink(_ path: String, to target: String) async throws(VolumeError) {
        try await walking(to: path) { [self] walk, path throws(VolumeError) in
            let entry = try engine.createLink(
                FileName(path.requireName()), in: walk.folder(at: path.parent), to: Array(target.utf8))
            engine.forget(entry.status.id)
            didChange(entry)
        }
    }

    /// The target of a symbolic link, with U+FFFD for bytes that are not UTF-8. Anything else fails with `EINVAL`.
    public func readLink(_ path: String) async throws(VolumeError) -> String {
        try await walking(to: path) { walk, path throws(VolumeError) in
            try walk.engine.readLink(walk.entry(at: path).status.id).text
        }
    }

    private func walking<Value: Sendable>(
        to path: String, subject: String? = nil,
        _ work: @escaping @Sendable (PathWalk, Path) throws(VolumeError) -> Value
    ) async throws(VolumeError) -> Value {
        try await perform(on: subject ?? path) { walk throws(VolumeError) in try work(walk, Path(path)) }
    }
}

extension FileInfo {
    init(_ entry: FolderEntry, linkTarget: String?) {
        let status = entry.status
        self.init(
            name: entry.name.description, kind: status.isFolder ? .folder : status.isLink ? .other : .file,
            size: status.isFolder || status.isLink ? 0 : status.size,
            modified: status.modified, created: status.created, attributes: status.attributes.intersection(.settable))
        self.linkTarget = linkTarget
    }

    init(_ entry: FolderEntry, in engine: LiveVolume) {
        self.init(entry, linkTarget: engine.linkTarget(of: entry.status))
    }
}

extension LiveVolume {
    /// Nil unless it is a link that the caller holds and that can be read.
    func linkTarget(of status: FileStatus) -> String? { status.isLink ? try? readLink(status.id).text : nil }
}
