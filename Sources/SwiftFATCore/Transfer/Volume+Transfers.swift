import FATEngine
import FATFormat
import FATSupport

// Whole trees at a time, on one thread, in memory that grows little with their size.
extension Volume {
    /// Copies files and folders of this machine onto the volume, durably, as `cp -rL` would. With
    /// ``Options/storesLinks``, links are copied as links.
    ///
    /// A folder at `path` receives them; otherwise `path` is the name of the one copy. Files are replaced, and folders
    /// merged. If the volume cannot hold some name, nothing changes, and the error's `causes` list them all. After any
    /// other failure, or a power cut, each file is the old one or the whole new one.
    public func copyIn(
        _ sources: [some HostPath], to path: String, progress: (@Sendable (CopyProgress) -> Void)? = nil
    ) async throws(VolumeError) {
        let sources = sources.map(\.hostPath)
        try await changing(progress) { walk, meter throws(VolumeError) in
            try Importer(onto: self, meter: meter).copy(sources, to: path, along: walk)
        }
    }

    /// Makes or replaces a file in the same way, with all that a file descriptor gives up to its end.
    public func copyIn(descriptor: Int32, to path: String, progress: (@Sendable (CopyProgress) -> Void)? = nil)
        async throws(VolumeError)
    {
        try await changing(progress) { walk, meter throws(VolumeError) in
            try concerning(path) { () throws(VolumeError) in
                try Importer(onto: self, meter: meter).copy(Stream(descriptor), to: Path(path), along: walk)
            }
        }
    }

    /// Copies files and folders to this machine with their times, durably, and returns what it could not.
    ///
    /// A folder at `destination` receives them; otherwise that is the name of the one copy. What can be read of a
    /// damaged file is saved as `NAME.partial`. It throws only if it cannot go on, as when the destination is full.
    public func copyOut(
        _ paths: [String], to destination: some HostPath, existing: ExistingFiles = .refuse,
        progress: (@Sendable (CopyProgress) -> Void)? = nil
    ) async throws(VolumeError) -> [CopyProblem] {
        try await transferring(progress) { walk, meter throws(VolumeError) in
            let exporter = Exporter(from: self, existing: existing, meter: meter)
            try exporter.copy(paths, to: destination.hostPath, along: walk)
            return exporter.problems
        }
    }

    /// Writes a file to a file descriptor. It fails at the first byte that cannot be read.
    public func copyOut(
        _ path: String, toDescriptor descriptor: Int32, progress: (@Sendable (CopyProgress) -> Void)? = nil
    )
        async throws(VolumeError)
    {
        try await transferring(progress) { walk, meter throws(VolumeError) in
            let file = try concerning(path) { () throws(VolumeError) in try walk.entry(at: Path(path)).status }
            try Exporter(from: self, meter: meter).copy(file, at: path, to: Stream(descriptor))
        }
    }

    /// Calls `visit` for all that is in a folder, or for a file itself, in the order in which they are stored.
    ///
    /// A path starts at the root, in the volume's own spelling. Returns the folders that could not be listed in full.
    @discardableResult
    public func walk(
        _ path: String = "/", recursively: Bool = true,
        visit: @escaping @Sendable (_ path: String, FileInfo) throws(VolumeError) -> Void
    ) async throws(VolumeError) -> [CopyProblem] {
        try await transferring(nil) { [engine] walk, meter throws(VolumeError) in
            let (top, spelling) = try concerning(path) { () throws(VolumeError) in
                (try walk.entry(at: Path(path)), try walk.storedSpelling(of: Path(path)))
            }
            guard top.status.isFolder else {
                try visit(spelling, engine.info(of: top))
                return []
            }
            return try TreeWalk(engine, meter.cancellation).descend(
                into: top.status, at: spelling, recursively: recursively
            ) {
                path, entry throws(VolumeError) in try visit(path, engine.info(of: entry))
            }
        }
    }

    /// Removes a file, or a folder with all that is in it.
    public func removeTree(_ path: String) async throws(VolumeError) {
        defer { didChange() }
        try await transferring(nil) { [engine, eraser] walk, meter throws(VolumeError) in
            let (entry, folder) = try concerning(path) { () throws(VolumeError) in
                _ = try Path(path).requireName()
                return (try walk.entry(at: Path(path)), try walk.folder(at: Path(path).parent))
            }
            try TreeWalk(engine, meter.cancellation).remove(entry, from: folder, at: path, with: eraser)
        }
    }

    private func changing(
        _ progress: (@Sendable (CopyProgress) -> Void)?,
        _ work: @escaping @Sendable (PathWalk, Meter) throws(VolumeError) -> Void
    ) async throws(VolumeError) {
        defer { didChange() }
        try await transferring(progress, work)
        try await sync()
    }

    private func transferring<Value: Sendable>(
        _ progress: (@Sendable (CopyProgress) -> Void)?,
        _ work: @escaping @Sendable (PathWalk, Meter) throws(VolumeError) -> Value
    ) async throws(VolumeError) -> Value {
        try await Cancellation.watching { cancellation throws(VolumeError) in
            try await perform { [engine] () throws(VolumeError) in
                let walk = PathWalk(engine: engine)
                defer { withExtendedLifetime(walk) {} }
                return try work(walk, Meter(cancellation, report: progress))
            }
        }
    }
}
