import FATEngine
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
        var options = CopyOptions()
        options.progress = progress
        try await copyIn(sources, to: path, options: options)
    }

    /// The same with every choice open to you. It throws unless every file is there, and verified if so asked.
    @discardableResult
    public func copyIn(_ sources: [some HostPath], to path: String, options: CopyOptions) async throws(VolumeError)
        -> CopyReport
    {
        let sources = sources.map(\.hostPath)
        return try await transferring(options.progress) { [self] walk, meter throws(VolumeError) in
            if options.verifies, engine.board?.takesFirmware == true {
                throw VolumeError(
                    kind: .unsupported, "this board does not give back what it is sent, so no copy can be verified")
            }
            let exclusions = Exclusions(options.excluded)
            let source = HostSource(
                keepingLinks: engine.storesLinks, image: image, excluding: exclusions, cancellation: meter.cancellation)
            let isFolder = sources.first.flatMap(SystemFiles.status)?.isFolder == true
            let named = try sources.map(source.entry).compactMap(\.self)
            if options.makesParents {
                try source.problems.requireNone()
                try walk.makeFolders(sources.count > 1 || path.hasSuffix("/") ? path : path.pathBeforeName)
            }
            let (sink, name) = try VolumeSink.at(path, of: self, receiving: sources.count, isFolder: isFolder)
            let isWhole = name == nil && named.contains(where: \.meansContent)
            let entries = named.arriving(as: name)
            let policy = CopyPolicy(existing: .replace, verifies: options.verifies, updates: options.updates)
            let copier = Copier(from: source, to: sink, policy, meter: meter)
            var pruner = Pruner(volume: self, exclusions: exclusions, cancellation: meter.cancellation)
            let outcome = Result { () throws(VolumeError) in
                _ = try copier.copy(entries)
                guard options.deletes else { return }
                try pruner.prune(sink.path, to: entries, isWhole: isWhole)
                try sink.flush()
            }
            var report = copier.report
            report.removed = pruner.removedCount
            options.conclusion?(report)
            return try outcome.map { report }.get()
        }
    }

    /// Makes or replaces a file in the same way, with all that a file descriptor gives up to its end.
    public func copyIn(descriptor: Int32, to path: String, progress: (@Sendable (CopyProgress) -> Void)? = nil)
        async throws(VolumeError)
    {
        try await transferring(progress) { [self] _, meter throws(VolumeError) in
            guard case (let sink, let name?) = try VolumeSink.at(path, of: self, receiving: 1, isFolder: false) else {
                throw VolumeError(EISDIR, "this is a folder", remedy: "Give the new file's name.").about(path.printable)
            }
            let entries = [Manifest(origin: "").add("-".utf8, modified: options.fixedTime ?? .now)].arriving(as: name)
            let source = StreamSource(stream: Stream(descriptor))
            _ = try Copier(from: source, to: sink, CopyPolicy(existing: .replace), meter: meter).copy(entries)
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
        var options = CopyOptions()
        (options.existing, options.progress) = (existing, progress)
        return try await copyOut(paths, to: destination, options: options).problems
    }

    /// The same with every choice open to you. A copy that fails verification is saved as `NAME.unsure`.
    ///
    /// The files that can be read in full come first. Where a folder cannot, those below it are looked for, and saved
    /// in it as `lost-folder-N`.
    public func copyOut(_ paths: [String], to destination: some HostPath, options: CopyOptions)
        async throws(VolumeError) -> CopyReport
    {
        let destination = destination.hostPath
        return try await transferring(options.progress) { [self] _, meter throws(VolumeError) in
            if engine.storesLinks { try HostSink.requireNoLink(at: destination) }
            let source = VolumeSource(self, excluding: Exclusions(options.excluded), cancellation: meter.cancellation)
            if paths.count == 1, let old = SystemFiles.status(of: destination), !old.isFolder, !old.isRegularFile {
                guard !options.verifies else {
                    throw VolumeError(EINVAL, "only a copy in a file can be verified").about(destination.printable)
                }
                let device = try Descriptor.writing(to: destination, old, unless: meter.cancellation)
                defer { withExtendedLifetime(device) {} }
                try source.pour(paths[0], into: Stream(device.number), meter: meter)
                options.conclusion?(CopyReport(copied: 1))
                return CopyReport(copied: 1)
            }
            let entries = try paths.map(source.entry).compactMap(\.self)
            let (sink, name) = try HostSink.at(
                destination, receiving: paths.count, isFolder: entries.first?.content != nil, image: image)
            var policy = CopyPolicy.salvaging(options.existing)
            policy.verifies = options.verifies
            let copier = Copier(from: source, to: sink, policy, meter: meter)
            copier.ownsTop = name == nil
            defer { options.conclusion?(copier.report) }
            _ = try copier.copy(entries.arriving(as: name))
            return copier.report
        }
    }

    /// Writes a file to a file descriptor. It fails at the first byte that cannot be read.
    public func copyOut(
        _ path: String, toDescriptor descriptor: Int32, progress: (@Sendable (CopyProgress) -> Void)? = nil
    ) async throws(VolumeError) {
        try await transferring(progress) { [self] _, meter throws(VolumeError) in
            try VolumeSource(self, cancellation: meter.cancellation).pour(path, into: Stream(descriptor), meter: meter)
        }
    }

    /// What a walk takes from the volume. Its caller's task makes the text, while the walk reads on.
    private struct Find {
        let entry: FolderEntry
        let depth: Int
        /// Only the first has one. Threads that share a string would fight over its count of references.
        let path: String?
        let linkTarget: String?
        let pieceCount: Int?
    }

    /// Calls `visit` for all that is in a folder, or for a file itself, in the order in which they are stored.
    ///
    /// A path starts at the root, in the volume's own spelling. `visit` runs in the caller's task, and so may collect
    /// into a variable. Returns the folders that could not be listed in full.
    @discardableResult
    public nonisolated(nonsending) func walk(
        _ path: String = "/", recursively: Bool = true, countingPieces: Bool = false,
        visit: (_ path: String, FileInfo) throws(VolumeError) -> Void
    ) async throws(VolumeError) -> [CopyProblem] {
        var folders: [String] = []
        return try await Relay<Find>.run { find throws(VolumeError) in
            var info = FileInfo(find.entry, linkTarget: find.linkTarget)
            info.pieceCount = find.pieceCount
            let path = find.path ?? folders[find.depth - 1].appendingPathName(info.name)
            if info.kind == .folder { folders[find.depth...] = [path] }
            if find.depth > 0 || info.kind != .folder { try visit(path, info) }
        } job: { [self] relay throws(VolumeError) in
            try using(on: path) { walk throws(VolumeError) in
                var problems: [CopyProblem] = []
                let (top, spelling) = (try walk.entry(at: Path(path)), try walk.storedSpelling(of: Path(path)))
                let tree = TreeWalk(origin: walk, cancellation: relay.cancellation, holdsFiles: countingPieces)
                try tree.run(from: top, at: spelling, recursively: recursively) { step in
                    let status = step.entry.status
                    let hasPieces = countingPieces && !status.isFolder && !status.isLink
                    relay.report(
                        Find(
                            entry: step.entry, depth: step.depth, path: step.depth == 0 ? spelling : nil,
                            linkTarget: walk.engine.linkTarget(of: status),
                            pieceCount: hasPieces ? try? walk.engine.pieceCount(of: status.id) : nil))
                } leave: { step, fault in
                    if let fault { problems.append(CopyProblem(.unreadable, fault, at: step.path)) }
                }
                return problems
            }
        }
    }

    /// The paths that a pattern of the shell stands for, in stored order and whatever their letter case.
    ///
    /// Only a path with `*` or `?` is a pattern, and none is with ``Options/mapsNames``, where names can have those. As
    /// in the shell, one that matches nothing stands for itself. It is also among the results if some folder could not
    /// be searched, so that using it tells of the failure.
    public func paths(matching pattern: String) async throws(VolumeError) -> [String] {
        guard pattern.contains(where: "*?".contains), !options.mapsNames,
            // These would be resolved before the wildcards, and `*/..` would then stand for more than it seems to.
            !pattern.split(separator: "/").contains(".."), pattern.withoutTrailingSlashes.lastPathName != "."
        else { return [pattern] }
        return try await perform(on: pattern) { walk throws(VolumeError) in try walk.paths(matching: pattern) }
    }

    /// Removes a file, or a folder with all that is in it.
    public func removeTree(_ path: String) async throws(VolumeError) {
        try await transferring(nil) { [self] walk, meter throws(VolumeError) in
            defer { didChange() }
            try walk.removeTree(path, until: meter.cancellation)
        }
    }
}
