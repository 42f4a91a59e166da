import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

// Whole trees at a time, on one thread. Each call can be cancelled with its task.
extension Volume {
    /// Copies files and folders of this machine onto the volume, durably, as `cp -rL` would. With
    /// ``Options/storesLinks``, links are copied as links.
    ///
    /// A folder at `path` receives them; otherwise `path` is the name of the one copy. Files are replaced, and folders
    /// merged. If the volume cannot hold some name, nothing changes, and the error's `causes` list them all. After any
    /// other failure they list the files that did not arrive, and each file is the old one or the whole new one.
    public func copyIn(
        _ sources: [some HostPath], to path: String, progress: (@Sendable (CopyProgress) -> Void)? = nil
    ) async throws(VolumeError) {
        let sources = sources.map(\.hostPath)
        try await state.transferring(progress) { [state] _, meter throws(VolumeError) in
            let source = HostSource(
                keepingLinks: state.engine.storesLinks, image: state.image, cancellation: meter.cancellation)
            let (sink, name) = try state.sink(
                for: path, receiving: sources.count,
                isFolder: sources.first.flatMap(SystemFiles.status)?.isFolder == true)
            let entries = try sources.map(source.entry).compactMap(\.self).arriving(as: name)
            defer { state.didChange() }
            _ = try Copier(from: source, to: sink, CopyPolicy(existing: .replace), meter: meter).copy(entries)
        }
    }

    /// Makes or replaces a file in the same way, with all that a file descriptor gives up to its end.
    public func copyIn(descriptor: Int32, to path: String, progress: (@Sendable (CopyProgress) -> Void)? = nil)
        async throws(VolumeError)
    {
        try await state.transferring(progress) { [state] _, meter throws(VolumeError) in
            guard case (let sink, let name?) = try state.sink(for: path, receiving: 1, isFolder: false) else {
                throw VolumeError(EISDIR, "this is a folder", remedy: "Give the new file's name.").about(path.printable)
            }
            let file = Manifest(origin: "").add("-".utf8, modified: state.fixedTime ?? .now)
            defer { state.didChange() }
            _ = try Copier(
                from: StreamSource(stream: Stream(descriptor)), to: sink, CopyPolicy(existing: .replace), meter: meter
            )
            .copy([file].arriving(as: name))
        }
    }

    /// Copies files and folders to this machine with their times, durably, and returns what it could not.
    ///
    /// A folder at `destination` receives them; otherwise that is the name of the one copy. What can be read of a
    /// damaged file is saved as `NAME.partial`, and a file that shares clusters with another as `NAME.unsure`. It
    /// throws only if it cannot go on, as when the destination is full.
    public func copyOut(
        _ paths: [String], to destination: some HostPath, existing: ExistingFiles = .refuse,
        progress: (@Sendable (CopyProgress) -> Void)? = nil
    ) async throws(VolumeError) -> [CopyProblem] {
        let destination = destination.hostPath
        return try await state.transferring(progress) { [state] _, meter throws(VolumeError) in
            if state.engine.storesLinks { try HostSink.requireNoLink(at: destination) }
            if paths.count == 1, let old = SystemFiles.status(of: destination), !old.isFolder, !old.isRegularFile {
                let device = try Descriptor.writing(to: destination, old, unless: meter.cancellation)
                defer { withExtendedLifetime(device) {} }
                try state.pour(paths[0], into: Stream(device.number), meter: meter)
                return []
            }
            let source = VolumeSource(state, cancellation: meter.cancellation)
            let entries = try paths.map(source.entry).compactMap(\.self)
            let (sink, name) = try HostSink.at(
                destination, receiving: paths.count, isFolder: entries.first?.content != nil, image: state.image)
            return try Copier(from: source, to: sink, .salvaging(existing), meter: meter).copy(
                entries.arriving(as: name))
        }
    }

    /// Writes a file to a file descriptor. It fails at the first byte that cannot be read.
    public func copyOut(
        _ path: String, toDescriptor descriptor: Int32, progress: (@Sendable (CopyProgress) -> Void)? = nil
    ) async throws(VolumeError) {
        try await state.transferring(progress) { [state] _, meter throws(VolumeError) in
            try state.pour(path, into: Stream(descriptor), meter: meter)
        }
    }

    /// Calls `visit` for all that is in a folder, or for a file itself, in the order in which they are stored.
    ///
    /// A path starts at the root, in the volume's own spelling. `visit` runs in the caller's task, and so may collect
    /// into a variable. Returns the folders that could not be listed in full.
    @discardableResult
    public nonisolated(nonsending) func walk(
        _ path: String = "/", recursively: Bool = true, visit: (_ path: String, FileInfo) throws(VolumeError) -> Void
    ) async throws(VolumeError) -> [CopyProblem] {
        func receive(_ item: (String, FileInfo)) throws(VolumeError) { try visit(item.0, item.1) }
        return try await Relay.run(reportingTo: receive) { [state] relay throws(VolumeError) in
            try state.using(on: path) { walk throws(VolumeError) in
                var problems: [CopyProblem] = []
                let (top, spelling) = (try walk.entry(at: Path(path)), try walk.storedSpelling(of: Path(path)))
                try TreeWalk(origin: walk, cancellation: relay.cancellation).run(
                    from: top, at: spelling, recursively: recursively
                ) {
                    step in
                    if step.depth > 0 || !top.status.isFolder {
                        relay.report((step.path, FileInfo(step.entry, in: walk.engine)))
                    }
                } leave: { step, fault in
                    if let fault { problems.append(CopyProblem(.unreadable, fault, at: step.path)) }
                }
                return problems
            }
        }
    }

    /// Removes a file, or a folder with all that is in it.
    public func removeTree(_ path: String) async throws(VolumeError) {
        try await state.transferring(nil) { [state] walk, meter throws(VolumeError) in
            defer { state.didChange() }
            let (top, folder) = try concerning(path) { () throws(VolumeError) in
                _ = try Path(path).requireName()
                return (try walk.entry(at: Path(path)), try walk.folder(at: Path(path).parent))
            }
            func remove(_ step: TreeWalk.Step, fault: VolumeError?) throws(VolumeError) {
                do throws(VolumeError) {
                    if let fault { throw fault }
                    try state.eraser.remove(step.entry, from: step.parent ?? folder, isFolderKept: step.parent == nil)
                } catch {
                    throw error.withoutSubject.about(step.path.printable)
                }
            }
            try TreeWalk(origin: walk, cancellation: meter.cancellation).run(
                from: top, at: path,
                visit: { step throws(VolumeError) in if !step.entry.status.isFolder { try remove(step, fault: nil) } },
                leave: remove)
        }
    }
}

extension OpenVolume {
    /// The folder that a copy goes into as with cp, and the copy's new name unless that folder is `path` itself.
    fileprivate func sink(for path: String, receiving count: Int, isFolder: Bool) throws(VolumeError) -> (
        VolumeSink, name: String?
    ) {
        try concerning(path) { () throws(VolumeError) in
            let target = try Path(path)
            do throws(VolumeError) { return (try VolumeSink(self, at: target, tidying: false), nil) } catch {
                guard [.notFound, .notAFolder].contains(error.kind) else { throw error }
                try path.requireMayName(count, isFolder: isFolder, else: error.errno)
                return (try VolumeSink(self, at: target.parent, tidying: false), target.names.last)
            }
        }
    }

    fileprivate func pour(_ path: String, into stream: Stream, meter: Meter) throws(VolumeError) {
        try using(on: path) { walk throws(VolumeError) in
            let file = try walk.entry(at: Path(path)).status
            meter.totalBytes = file.size
            try VolumeSource(self, cancellation: meter.cancellation).read(file.id, .plain) {
                bytes, _ throws(VolumeError) in
                try stream.write(bytes)
                try meter.advance(by: bytes.count, in: path)
            }
        }
    }
}

extension Descriptor {
    /// Opens a device or a pipe. The kernel's own wait for a pipe's reader could not be cancelled.
    fileprivate static func writing(to path: String, _ status: stat, unless cancellation: Cancellation)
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
