import FATSupport
import Glibc

extension FileSystem {
    /// The whole of a file. If memory cannot hold it, this fails with `ENOMEM`; a ``FileReader`` reads it in parts.
    public func read(_ path: String) async throws(VolumeError) -> [UInt8] {
        let reader = try await FileReader(path, in: self)
        return try await running(
            { () throws(VolumeError) in try await reader.file.read(0..<reader.size) }, then: reader.close)
    }

    /// Makes or replaces a file, durably. Readers, and a power cut, find the old file or the new one and never a part.
    public func write(_ bytes: [UInt8], to path: String) async throws(VolumeError) {
        let path = try Path(path)
        _ = try path.requireName()
        do throws(VolumeError) { try await replace(path, with: bytes) } catch {
            // The caller never heard of the draft.
            throw error.withoutSubject.about("\(path)".printable)
        }
        try await sync(path.parent.description)
    }

    /// Makes or replaces a file in the same way, from `Data`, a string's `utf8` or any other bytes.
    public func write(_ bytes: some Sequence<UInt8> & Sendable, to path: String) async throws(VolumeError) {
        try await write([UInt8](bytes), to: path)
    }

    /// Opens a file for the length of `body`, and closes it whatever happens.
    public nonisolated(nonsending) func withFile<Value>(
        _ path: String, for mode: OpenMode = .reading,
        _ body: nonisolated(nonsending) (any OpenFile) async throws -> Value
    ) async throws -> Value {
        let file = try await open(path, for: mode)
        return try await running({ try await body(file) }, then: file.close)
    }

    /// Whether there is a file or folder at `path`. It throws if that cannot be told.
    public func exists(_ path: String) async throws(VolumeError) -> Bool {
        try await unless(ENOTDIR) { () throws(VolumeError) in try await existing(Path(path)) != nil } ?? false
    }

    /// Makes a folder, and any that lead to it. Those that exist are left as they are.
    public func createFolders(_ path: String) async throws(VolumeError) {
        var folder = try Path("/")
        for name in try Path(path).names {
            folder = folder.appending(name)
            if try await existing(folder)?.kind == .folder { continue }
            do {
                try await createFolder(folder.description)
            } catch {
                guard error.errno == EEXIST, try await existing(folder)?.kind == .folder else { throw error }
            }
            try await sync(folder.parent.description)
        }
    }

    /// Removes a file, or a folder with all that is in it.
    public func removeTree(_ path: String) async throws(VolumeError) {
        guard try await unless(ENOTEMPTY, { () throws(VolumeError) in try await remove(path) }) == nil else { return }
        for item in try await list(path) {
            try requireNotCancelled()
            try await removeTree("\(path)/\(item.name)")
        }
        try await remove(path)
    }

    private func replace(_ path: Path, with bytes: [UInt8]) async throws(VolumeError) {
        let draft = try await openDraft(for: path)
        do throws(VolumeError) {
            try await draft.file.write(bytes, at: 0)
            try await draft.file.sync()
            try await draft.file.close()
            try await move(draft.path, to: "\(path)", replacing: true)
        } catch {
            await discard(draft)
            throw error
        }
    }

    /// Nil if there is no such file or folder.
    func existing(_ path: Path) async throws(VolumeError) -> FileInfo? {
        try await unless(ENOENT) { () throws(VolumeError) in try await info(at: path.description) }
    }
}

extension OpenFile {
    /// Finds the ``size()``, and writes there.
    public func append(_ bytes: [UInt8]) async throws(VolumeError) { try await write(bytes, at: size()) }

    /// Writes `Data`, a string's `utf8` or any other bytes at the end.
    public func append(_ bytes: some Sequence<UInt8> & Sendable) async throws(VolumeError) {
        try await append([UInt8](bytes))
    }
}

extension FileSystem {
    /// Adds to the end of a file, durably, and makes the file if need be. A failure or a cut may leave some of `bytes`.
    public func append(_ bytes: some Sequence<UInt8> & Sendable, to path: String) async throws(VolumeError) {
        let file = try await openOrCreate(path)
        try await running { () throws(VolumeError) in
            try await file.append(bytes)
            try await file.sync()
        } then: { () throws(VolumeError) in
            try await file.close()
        }
        // Even if it was there: whoever made it may not have come this far yet.
        try await sync("\(Path(path).parent)")
    }

    private func openOrCreate(_ path: String) async throws(VolumeError) -> any OpenFile {
        do { return try await open(path, for: .updating) } catch { if error.kind != .notFound { throw error } }
        do { return try await open(path, for: .creating) } catch { if error.kind != .alreadyExists { throw error } }
        return try await open(path, for: .updating)
    }
}
