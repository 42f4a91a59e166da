import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// Copies files of this machine onto a volume. A file has no name until it is whole.
final class Importer {
    /// One commit for a huge file would take much memory, so such a file is stored in stages, as a draft.
    private static let clustersPerStage = 65_536

    private let volume: Volume
    private let meter: Meter
    private let reader: HostReader
    private var engine: LiveVolume { volume.engine }
    /// How many files have been stored, and how many had been before each commit that is not known to be done.
    private var storedCount = 0
    private var commits: [(number: Int, storedBefore: Int)] = []

    init(onto volume: Volume, meter: Meter) { (self.volume, self.meter, reader) = (volume, meter, HostReader(meter)) }

    /// As `cp -r` does. Nothing changes unless the volume can take every name.
    func copy(_ sources: [String], to path: String, along walk: PathWalk) throws(VolumeError) {
        let target = try Path(path)
        let isOneFolder = sources.count == 1 && SystemFiles.status(of: sources[0])?.isFolder == true
        let needsFolder = sources.count > 1 || !isOneFolder && path.utf8.last == UInt8(ascii: "/")
        let receiver = try concerning(path) { () throws(VolumeError) in
            try walk.receiver(at: target, isRequired: needsFolder)
        }
        let base = receiver == nil ? target.parent : target
        let folder = try concerning(path) { () throws(VolumeError) in try walk.folder(at: base) }

        var plan = ImportPlan(for: engine, image: volume.image, meter: meter)
        for source in sources { try plan.add(source, named: receiver == nil ? target.requireName() : nil) }
        try plan.requireNoProblems(in: folder, at: "\(base)")
        do {
            try store(plan.arrivals, in: folder, at: "\(base)")
            try engine.sync()
        } catch {
            guard error.kind != .cancelled else { throw error }
            try? engine.sync()
            let done = engine.commitNumbers.done
            let arrivedCount = commits.first { $0.number > done }?.storedBefore ?? storedCount
            throw error.leaving(files(among: plan.arrivals).dropFirst(arrivedCount))
        }
    }

    /// A name that looks like a short alias goes first, before the volume can give it to another file.
    private func inOrder(_ arrivals: some Collection<Arrival>, _ visit: (Arrival) throws(VolumeError) -> Void)
        throws(VolumeError)
    {
        for isFirstPass in [true, false] {
            for arrival in arrivals where isFirstPass == (engine.layout.hasShortNames && arrival.name.looksLikeAlias) {
                try visit(arrival)
            }
        }
    }

    private func files(among arrivals: some Collection<Arrival>) -> [String] {
        var paths: [String] = []
        try? inOrder(arrivals) { arrival in
            paths += arrival.item.content.map { files(among: $0.arrivals) } ?? [arrival.origin]
        }
        return paths
    }

    func copy(_ stream: Stream, to path: Path, along walk: PathWalk) throws(VolumeError) {
        guard try walk.receiver(at: path, isRequired: false) == nil else {
            throw VolumeError(EISDIR, "this is a folder", remedy: "Give the new file's name.")
        }
        let name = try engine.fileRules.validated(FileName(path.requireName()))
        try storeFile(as: name, in: walk.folder(at: path.parent), size: 0, update: FileUpdate()) {
            consume throws(VolumeError) in
            try reader.read(stream, into: consume)
        }
    }

    private func store(_ arrivals: some Collection<Arrival>, in folder: NodeID, at base: String) throws(VolumeError) {
        try inOrder(arrivals) { arrival throws(VolumeError) in
            var path: String { base.appendingPathName("\(arrival.name)") }
            do throws(VolumeError) { try store(arrival, in: folder, at: path) } catch {
                throw error.subject == nil ? explained(error, for: arrival.item).about(path.printable) : error
            }
        }
    }

    /// A full folder has a remedy of its own.
    private func explained(_ error: VolumeError, for item: Manifest.Item) -> VolumeError {
        guard error.kind == .noSpace, let count = try? engine.freeClusterCount(),
            case let free = count * engine.layout.clusterSize, free < item.size
        else { return error }
        let sizes = "the file takes \(String(byteCount: item.size)), and \(String(byteCount: free)) are free"
        return VolumeError(kind: .noSpace, "the volume is too full: \(sizes)").advising(.makeRoom)
    }

    private func store(_ arrival: Arrival, in folder: NodeID, at path: @autoclosure () -> String) throws(VolumeError) {
        let (item, name) = (arrival.item, arrival.name)
        let update = FileUpdate(attributes: item.attributes, modified: volume.clamped(item.modified))
        guard let content = item.content else {
            try storeFile(as: name, in: folder, size: item.size, update: update) { consume throws(VolumeError) in
                try reader.read(item, in: arrival.manifest, shortcut: nil, into: consume)
            }
            if case let due = engine.commitNumbers.due, due != commits.last?.number {
                commits.append((due, storedCount))
            }
            storedCount += 1
            return
        }
        let old = try engine.occupant(of: name, in: folder, isFolder: true)
        let id = if let old { old.id } else { try engine.create(name, in: folder, attributes: .folder).status.id }
        defer { engine.forget(id) }
        try store(content.arrivals, in: id, at: path())
        try engine.update(id, with: FileUpdate(modified: update.modified))
    }

    private func storeFile(
        as name: FileName, in folder: NodeID, size: Int, update: FileUpdate,
        fill: (FileSource.Consumer) throws(VolumeError) -> Void
    ) throws(VolumeError) {
        var update = update
        if let old = try engine.occupant(of: name, in: folder, isFolder: false) {
            defer { engine.forget(old.id) }
            try volume.eraser.willFree(old)
            update.attributes = (update.attributes ?? .archive).union(old.attributes.intersection([.hidden, .system]))
        }
        let file = try engine.openUnnamedFile()
        defer { try? file.close() }
        let stage = Self.clustersPerStage * engine.layout.clusterSize
        var draft: FileName?
        defer {
            if let draft { volume.discardDraft(draft, in: folder) }
        }
        if size > HostReader.pieceSize { try file.allocate(upTo: size, keepingSize: true) }
        try fill { bytes, offset throws(VolumeError) in
            try file.writeAll(bytes, at: offset)
            guard (offset + bytes.count) % stage < bytes.count else { return }
            if draft == nil { draft = try volume.linkAsDraft(file, in: folder) }
            try engine.sync()
        }
        try engine.update(file.id, with: update)
        guard let staged = draft else { return try engine.link(file, as: name, in: folder) }
        try engine.sync()
        try engine.rename(staged, in: folder, to: name, in: folder)
    }
}

extension Volume {
    /// The name is the same from run to run, so a draft that a cut has left gives way to the next.
    fileprivate func linkAsDraft(_ file: LiveFile, in folder: NodeID) throws(VolumeError) -> FileName {
        let name = ownDrafts.withLock { drafts in
            let name = (0...).lazy.map(DraftName.numbered).first { !drafts.contains($0) }!
            return drafts.insert(name).memberAfterInsert
        }
        try engine.link(file, as: FileName(name), in: folder)
        return FileName(name)
    }

    fileprivate func discardDraft(_ name: FileName, in folder: NodeID) {
        _ = try? engine.remove(name, in: folder, isFolder: false)
        _ = ownDrafts.withLock { $0.remove("\(name)") }
    }
}

extension VolumeError {
    /// The error that has ended a copy, with a cause for each file that is missing, unless it names the only one.
    func leaving(_ paths: some Collection<String>) -> Self {
        guard paths.count > (subject == nil ? 0 : 1) else { return self }
        var error = self
        error.context += "; \(counted(paths.count, "file")) did not arrive"
        error.causes = paths.map { Self(errno, "it did not arrive").about($0.printable) }
        error.endsCopy = true
        return error
    }
}
