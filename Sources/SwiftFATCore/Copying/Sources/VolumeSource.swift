import FATEngine
import FATFormat
import FATSupport
import FATUpkeep

/// Files and folders of a volume that may be damaged or failing. It holds all that it has listed.
final class VolumeSource: Source {
    private(set) var problems: [CopyProblem] = []
    private let volume: Volume
    private let keepsLinks: Bool
    private let walk: PathWalk
    private let cancellation: Cancellation
    private let buffer = AlignedBuffer(count: ReadingStyle.pieceSize)
    private let exclusions: Exclusions
    /// The folders that the device would not give in full, each with the number by which its children know it.
    private var incomplete: [(content: Manifest, cluster: UInt32, base: String)] = []
    /// What was asked for and found.
    private var tops: [(path: String, id: NodeID, entry: Entry)] = []
    /// The files whose records or chains were not the same at a second reading. Nil until that has been done.
    private var doubted: Set<NodeID>?
    private var engine: LiveVolume { volume.engine }

    init(
        _ volume: Volume, keepingLinks: Bool = true, excluding exclusions: Exclusions = Exclusions(),
        cancellation: Cancellation
    ) {
        (keepsLinks, self.exclusions) = (keepingLinks, exclusions)
        (self.volume, walk, self.cancellation) = (volume, PathWalk(engine: volume.engine), cancellation)
    }

    /// One file, or a folder with all that is in it. Nil if it cannot be found.
    func entry(at given: String) throws(VolumeError) -> Entry? {
        let path = given.withoutTrailingSlashes
        let top: FolderEntry
        do { top = try walk.entry(at: Path(path)) } catch {
            var error = volume.diagnosed(error)
            guard error.kind != .disconnected else { throw error }
            if error.kind == .inputOutput {
                error.remedy = "Copy the folder above it, to have lost folders looked for."
            }
            problems.append(CopyProblem(.unreadable, error, at: given))
            return nil
        }
        let entry = try list(top, at: path, below: path.pathBeforeName)
        if let entry { tops.append((path, top.status.id, entry)) }
        return entry
    }

    func findLostFolders(meter: Meter) throws(VolumeError) -> [(home: Manifest, entries: [Entry])] {
        guard case let homes = incomplete, let first = homes.first else { return [] }
        if !engine.isReadOnly { try engine.sync() }
        var found: [(folder: Metadata, parent: UInt32?)] = []
        do throws(VolumeError) {
            found = try Checker(device: volume.device, codePage: CodePage(volume.options.codePage)).lostFolders(
                checkpoint: meter.searched)
        } catch {
            var error = volume.diagnosed(error)
            guard ![.cancelled, .disconnected].contains(error.kind) else { throw error }
            error.context = "cannot look for the folders that it held: \(error.context)"
            problems.append(CopyProblem(.unreadable, error, at: first.content.origin))
        }
        return try found.map { folder, parent throws(VolumeError) in
            let (home, name) = (homes.first { $0.cluster == parent } ?? first, "lost-folder-\(folder.firstCluster)")
            let top = FolderEntry(name: FileName(name), status: try engine.holdLostFolder(folder))
            walk.held.append(top.status.id)
            let entry = try list(top, at: home.content.origin.appendingPathName(name), below: home.base)
            // Zeros and stray bytes can pass for a folder.
            return (home.content, [entry].compactMap(\.self).filter { $0.content?.entries.isEmpty == false })
        }
    }

    private func tree(from origin: PathWalk, below base: String) -> TreeWalk {
        var tree = TreeWalk(origin: origin, cancellation: cancellation)
        tree.skips = { [exclusions] in
            exclusions.has($0.path, below: base, isFolder: $0.entry.status.isFolder, ignoringCase: true)
        }
        return tree
    }

    /// `top` is the last that the walk has met.
    private func list(_ top: FolderEntry, at path: String, below base: String) throws(VolumeError) -> Entry? {
        var tree = tree(from: walk, below: base)
        tree.keepsEntries = true
        var folders = [Manifest(origin: path.pathBeforeName)]
        try tree.run(from: top, at: path) { step in
            let (status, folder) = (step.entry.status, folders[step.depth])
            guard keepsLinks || !status.isLink else {
                return problems.append(CopyProblem(.specialFile, .noFile, at: step.path))
            }
            let content = status.isFolder ? Manifest(origin: step.path) : nil
            let link = status.isLink ? try? engine.readLink(status.id) : nil
            (step.depth == 0 ? FileName(path.lastPathName) : step.entry.name.asPathComponent).withUTF8 {
                _ = folder.add(
                    $0, size: status.size, modified: status.modified, attributes: status.attributes, content: content,
                    link: link, token: step.index)
            }
            if let content { folders.append(content) }
        } leave: { step, fault throws(VolumeError) in
            let (content, status) = (folders.removeLast(), step.entry.status)
            guard var fault = fault.map(volume.diagnosed) else { return }
            guard fault.kind != .disconnected else { throw fault }
            if fault.kind == .inputOutput {
                content.isIncomplete = true
                incomplete.append((content, status.id == .root ? 0 : status.firstCluster, base))
                fault.context = "some names in it are lost: \(fault.context)"
                fault.remedy = "For files that are missing, make an image with ddrescue, and repair that."
            }
            problems.append(CopyProblem(.unreadable, fault, at: step.path))
        }
        let entry = folders[0].entries.first
        entry?.name = top.status.id == .root ? top.name : top.name.asPathComponent
        return entry
    }

    func read(_ entry: Entry, _ style: ReadingStyle, into consume: Filling.Consumer) throws(VolumeError) {
        if case .afresh = style, doubted?.contains(walk.held[entry.token]) == true {
            throw VolumeError(kind: .inputOutput, "its name, size or place differs when that is read again").advising(
                .testCard)
        }
        try read(walk.held[entry.token], style, into: consume)
    }

    var canResume: Bool { true }

    func forgetData() throws(VolumeError) {
        try volume.forgetData()
        do { if doubted == nil { try listAgain() } } catch { throw volume.diagnosed(error) }
    }

    /// A record or a chain that was misread would lead to the same wrong bytes twice, or hide a file.
    private func listAgain() throws(VolumeError) {
        if !engine.isReadOnly { try engine.sync() }
        let view = try volume.freshView()
        doubted = []
        for (path, id, top) in tops {
            let again = PathWalk(engine: view.engine)
            // All that is kept of the second listing is a number for each item.
            var prints: [Int] = []
            if let entry = try? again.entry(at: Path(path)) {
                try tree(from: again, below: path.pathBeforeName).run(from: entry, at: path) { step in
                    let name =
                        step.depth == 0 ? "" : String(decoding: step.entry.name.asPathComponent.utf8, as: UTF8.self)
                    prints.append(Self.fingerprint(of: step.entry.status.id, named: name, in: view.engine))
                } leave: { _, _ in
                }
            }
            prints.sort()
            var count = 0
            func compare(_ id: NodeID, named name: String) {
                let own = Self.fingerprint(of: id, named: name, in: engine)
                if prints[prints.firstIndex(past: { $0 < own })...].first != own { doubted?.insert(id) }
                count += 1
            }
            compare(id, named: "")
            for folder in top.content?.folders ?? [] {
                try cancellation.check()
                for entry in folder.entries { compare(walk.held[entry.token], named: entry.sourceName) }
            }
            guard count != prints.count else { continue }
            let error = VolumeError(kind: .inputOutput, "other files are listed when it is read again")
            problems.append(CopyProblem(.unreadable, error.advising(.testCard), at: path))
        }
    }

    private static func fingerprint(of id: NodeID, named name: String, in engine: LiveVolume) -> Int {
        [try? engine.placement(of: id), name.hashValue].hashValue
    }

    func metadata(of entry: Entry) throws(VolumeError) -> Metadata { try engine.metadata(of: walk.held[entry.token]) }

    /// Writes one file to a stream, and fails at the first byte that cannot be read.
    func pour(_ path: String, into stream: Stream, meter: Meter) throws(VolumeError) {
        try concerning(path) { () throws(VolumeError) in
            let file = try walk.entry(at: Path(path)).status
            meter.totalBytes = file.size
            try read(file.id, .plain) { bytes, _ throws(VolumeError) in
                try stream.write(bytes)
                try meter.advance(by: bytes.count, in: path)
            }
        }
    }

    private func read(_ id: NodeID, _ style: ReadingStyle, into consume: Filling.Consumer) throws(VolumeError) {
        let (file, before) = (try engine.open(id), try engine.status(of: id))
        defer { try? file.close() }
        try Salvage(file: file, size: before.size, volume: volume, buffer: buffer.bytes, cancellation: cancellation)
            .read(style, into: consume)
        guard case let after = try engine.status(of: id), (after.size, after.modified) == (before.size, before.modified)
        else { throw .changed }
        try engine.requireNoCrossLink(in: id)
    }
}
