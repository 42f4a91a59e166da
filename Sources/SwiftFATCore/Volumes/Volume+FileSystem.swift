import FATEngine
import FATFormat
import FATSupport
import Glibc

extension Volume: FileSystem {
    /// Describes a file or folder, under the name that the volume stores.
    public func info(at path: String) async throws(VolumeError) -> FileInfo {
        try await walking(to: path) { walk, path throws(VolumeError) in walk.engine.info(of: try walk.entry(at: path)) }
    }

    /// Describes what a folder holds, sorted by the bytes of the names.
    public func list(_ path: String) async throws(VolumeError) -> [FileInfo] {
        try await walking(to: path) { walk, path throws(VolumeError) in
            let folder = try walk.folder(at: path)
            var (items, position, isComplete) = ([FileInfo](), 0, false)
            var links: [(index: Int, name: FileName)] = []
            // In batches, since the volume is locked while it lists.
            while !isComplete {
                let limit = items.count + 1024
                try walk.engine.list(folder, from: position) { entry, next in
                    guard items.count < limit else { return false }
                    if entry.status.isLink { links.append((items.count, entry.name)) }
                    items.append(FileInfo(entry))
                    position = next
                    return true
                }
                isComplete = items.count < limit
            }
            for (index, name) in links { items[index] = walk.engine.info(of: name, in: folder) ?? items[index] }
            return items.sortedByName
        }
    }

    /// Opens a file. One that has the `readOnly` attribute cannot be opened for updating.
    public func open(_ path: String, for mode: OpenMode) async throws(VolumeError) -> any OpenFile {
        try await walking(to: path) { [self] walk, path throws(VolumeError) in
            if mode == .creating, let name = path.names.last, DraftName(name) != nil {
                _ = ownDrafts.withLock { $0.insert(name) }
            }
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
            try eraser.remove(walk.entry(at: path), from: walk.folder(at: path.parent))
            _ = ownDrafts.withLock { $0.remove(name.description) }
            didChange()
        }
    }

    /// Renames a file or folder. Unless `replacing` is set, the new name must be free.
    public func move(_ path: String, to newPath: String, replacing: Bool = false) async throws(VolumeError) {
        try await walking(to: path, subject: "\(path) to \(newPath)") { [self] walk, path throws(VolumeError) in
            let newPath = try Path(newPath)
            let renaming = try eraser.rename(
                FileName(path.requireName()), in: walk.folder(at: path.parent), to: FileName(newPath.requireName()),
                in: walk.folder(at: newPath.parent), replacing: replacing)
            _ = ownDrafts.withLock { $0.remove(renaming.oldName.description) }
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
        try await perform { [engine] () throws(VolumeError) in try engine.sync() }
    }

    /// Gives an element after each change to the volume, and ends when that is closed.
    public func changeHints(in path: String) async throws(VolumeError) -> AsyncStream<String?> {
        try await walking(to: path) { [self] walk, path throws(VolumeError) in
            // The folder stays held while it is watched, so that its id stays its own.
            let held = PathWalk(engine: engine)
            return watchers.stream(for: try held.folder(at: path)) { BlockingPool.shared.submit { _ = held } }
        }
    }

    /// Tells the watchers. Those of the folder that holds `written` hear its name.
    func didChange(_ written: FolderEntry? = nil) {
        watchers.send { folder in folder == written?.status.parent ? written?.name.description : nil }
    }

    func walking<Value: Sendable>(
        to path: String, subject: String? = nil,
        _ work: @escaping @Sendable (PathWalk, Path) throws(VolumeError) -> Value
    ) async throws(VolumeError) -> Value {
        try await perform(on: subject ?? path) { [engine] () throws(VolumeError) in
            let walk = PathWalk(engine: engine)
            defer { withExtendedLifetime(walk) {} }
            return try work(walk, Path(path))
        }
    }
}

extension FileInfo {
    init(_ entry: FolderEntry) {
        let status = entry.status
        self.init(
            name: entry.name.description, kind: status.isFolder ? .folder : status.isLink ? .other : .file,
            size: status.isFolder || status.isLink ? 0 : status.size,
            modified: status.modified, created: status.created, attributes: status.attributes.intersection(.settable))
    }
}
