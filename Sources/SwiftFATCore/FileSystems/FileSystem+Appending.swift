import FATSupport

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
