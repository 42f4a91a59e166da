import FATSupport

/// An open file that can find its end and write there in one step.
protocol AppendingFile: OpenFile {
    func writeAtEnd(_ bytes: [UInt8]) async throws(VolumeError)
}

extension OpenFile {
    /// Writes at the end. On a ``Volume`` or a ``HostFolder``, appends that run at once never overwrite each other.
    public func append(_ bytes: some Sequence<UInt8> & Sendable) async throws(VolumeError) {
        if let file = self as? any AppendingFile { return try await file.writeAtEnd(Array(bytes)) }
        try await write(Array(bytes), at: size())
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
