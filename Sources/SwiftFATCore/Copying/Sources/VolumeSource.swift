import FATEngine
import FATSupport
import FATUpkeep

/// Files and folders of a volume that may be damaged or failing. It holds all that it has listed.
final class VolumeSource: Source {
    private(set) var problems: [CopyProblem] = []
    private let volume: OpenVolume
    private let keepsLinks: Bool
    private let walk: PathWalk
    private let cancellation: Cancellation
    private let buffer = AlignedBuffer(count: ReadingStyle.pieceSize)
    private var engine: LiveVolume { volume.engine }

    init(_ volume: OpenVolume, keepingLinks: Bool = true, cancellation: Cancellation) {
        keepsLinks = keepingLinks
        (self.volume, walk, self.cancellation) = (volume, PathWalk(engine: volume.engine), cancellation)
    }

    /// One file, or a folder with all that is in it. Nil if it cannot be found.
    func entry(at given: String) throws(VolumeError) -> Entry? {
        let path = given.withoutTrailingSlashes
        let top: FolderEntry
        do { top = try walk.entry(at: Path(path)) } catch {
            problems.append(CopyProblem(.unreadable, error, at: given))
            return nil
        }
        var folders = [Manifest(origin: path.pathBeforeName)]
        try TreeWalk(origin: walk, cancellation: cancellation, keepsEntries: true).run(from: top, at: path) { step in
            let (status, folder) = (step.entry.status, folders[step.depth])
            guard keepsLinks || !status.isLink else {
                return problems.append(CopyProblem(.specialFile, .noFile, at: step.path))
            }
            let content = status.isFolder ? Manifest(origin: step.path) : nil
            let link = status.isLink ? try? engine.readLink(status.id) : nil
            folder.add(
                step.depth == 0 ? Array(path.lastPathName.utf8) : step.entry.name.asPathComponent.utf8,
                size: status.size,
                modified: status.modified, attributes: status.attributes, content: content, link: link,
                token: step.index)
            if let content { folders.append(content) }
        } leave: { step, fault in
            folders.removeLast()
            if let fault { problems.append(CopyProblem(.unreadable, fault, at: step.path)) }
        }
        let entry = folders[0].entries.first
        entry?.name = top.status.id == .root ? top.name : top.name.asPathComponent
        return entry
    }

    func read(_ entry: Entry, _ style: ReadingStyle, into consume: Filling.Consumer) throws(VolumeError) {
        try read(walk.held[entry.token], style, into: consume)
    }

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
        try Salvage(file: file, size: before.size, sectorSize: engine.layout.sectorSize, buffer: buffer.bytes)
            .read(style, into: consume)
        guard case let after = try engine.status(of: id), (after.size, after.modified) == (before.size, before.modified)
        else { throw .changed }
        try volume.eraser.crossLinks.requireNone(in: id)
    }
}
