import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// A folder of a volume, which it holds. A draft there is a file with no name, so a cut leaves nothing of it.
final class VolumeSink: Sink {
    let path: String
    fileprivate let volume: Volume
    let id: NodeID
    private let walk: PathWalk
    private let tidies: Bool
    fileprivate let cardCache: CardCache
    private var engine: LiveVolume { volume.engine }

    /// The folder that a copy goes into as with cp, and the copy's new name unless that folder is `path` itself.
    static func at(_ path: String, of volume: Volume, receiving count: Int, isFolder: Bool) throws(VolumeError) -> (
        VolumeSink, name: String?
    ) {
        try concerning(path) { () throws(VolumeError) in
            let target = try Path(path)
            do throws(VolumeError) { return (try VolumeSink(volume, at: target, tidying: false), nil) } catch {
                guard [.notFound, .notAFolder].contains(error.kind) else { throw error }
                do throws(VolumeError) {
                    try path.requireMayName(count, isFolder: isFolder, else: error.errno)
                    return (try VolumeSink(volume, at: target.parent, tidying: false), target.names.last)
                } catch {
                    throw error.kind == .notFound
                        ? VolumeError(ENOENT, "there is no such folder").advising(.makeParents) : error
                }
            }
        }
    }

    /// To look for old drafts takes a listing of each folder, and is done only with `tidying`.
    convenience init(_ volume: Volume, at path: Path, tidying: Bool) throws(VolumeError) {
        let walk = PathWalk(engine: volume.engine)
        self.init(volume, "\(path)", try walk.folder(at: path), heldBy: walk, tidying, CardCache(of: volume))
    }

    private init(
        _ volume: Volume, _ path: String, _ id: NodeID, heldBy walk: PathWalk, _ tidies: Bool, _ cache: CardCache
    ) {
        (self.volume, self.path, self.id, self.walk, self.tidies, cardCache) = (volume, path, id, walk, tidies, cache)
    }

    var rules: FileRules? { engine.fileRules }
    var commitNumbers: (due: Int, done: Int)? { engine.commitNumbers }

    func occupant(of name: FileName) throws(VolumeError) -> Occupant? {
        guard let old = try engine.lookup(name, in: id) else { return nil }
        defer { engine.forget(old.status.id) }
        let (status, isAlias) = (old.status, rules?.key(of: old.name) != rules?.key(of: name))
        let time = status.modified
        // Times are rounded down, to a hundredth of a second or to two seconds.
        let last =
            engine.layout.format == .exfat
            ? Timestamp(seconds: time.seconds, nanoseconds: time.nanoseconds + 9_999_999)
            : Timestamp(seconds: time.seconds + 1, nanoseconds: 999_999_999)
        return Occupant(
            isFolder: status.isFolder, size: status.isFolder ? nil : status.size, times: time...last,
            link: status.isLink ? try? engine.readLink(status.id) : nil,
            protection: isAlias ? "this is the short name of \(path.appendingPathName("\(old.name)"))" : nil)
    }

    func open(_ name: FileName, afresh: Bool) throws(VolumeError) -> CopyReader? {
        if afresh { try cardCache.displace() }
        guard let id = try? engine.lookup(name, in: id)?.status.id else { return nil }
        defer { engine.forget(id) }
        return (try? engine.open(id)).map { OpenCopy($0).read }
    }

    func forgetData() throws(VolumeError) { try volume.forgetData() }

    func displaceCardCache() throws(VolumeError) { try cardCache.displace() }

    func freshView() throws(VolumeError) -> (any Sink)? {
        try VolumeSink(volume.freshView(), at: Path(path), tidying: false)
    }

    func folder(named name: FileName, isNew: Bool) throws(VolumeError) -> any Sink {
        let walk = PathWalk(engine: engine)
        let inner = try isNew ? walk.create(name, in: id, attributes: .folder) : walk.child(name, of: id)
        return VolumeSink(volume, path.appendingPathName("\(name)"), inner.status.id, heldBy: walk, tidies, cardCache)
    }

    func draft(for entry: Entry) throws(VolumeError) -> any Draft { try VolumeDraft(for: entry, in: self) }

    func stamp(like entry: Entry) throws(VolumeError) {
        let attributes = entry.attributes.isEmpty ? nil : entry.attributes
        try engine.update(id, with: FileUpdate(attributes: attributes, modified: volume.clamped(entry.modified)))
    }

    func removeAbandonedDrafts() {
        guard tidies else { return }
        var names: [FileName] = []
        try? engine.list(id, from: 0, examining: false) { entry, _ in
            if entry.name.units.first == FileName.dot { names.append(entry.name) }
            return true
        }
        for name in names where volume.drafts.isAbandoned("\(name)") {
            _ = try? engine.remove(name, in: id, isFolder: false)
        }
    }

    /// Every copy ends with this, however it went.
    func flush() throws(VolumeError) {
        defer { volume.didChange() }
        try engine.sync()
    }
}

/// Closes its file when the comparison is over.
private final class OpenCopy {
    private let file: LiveFile

    init(_ file: LiveFile) { self.file = file }
    deinit { try? file.close() }

    func read(into buffer: UnsafeMutableRawBufferPointer, at offset: Int) throws(VolumeError) {
        try file.fill(buffer, at: offset)
    }
}

extension LiveFile {
    fileprivate func fill(_ buffer: UnsafeMutableRawBufferPointer, at offset: Int) throws(VolumeError) {
        guard try read(into: buffer, at: offset) == buffer.count else { throw .changed }
    }
}

private final class VolumeDraft: Draft {
    /// One commit for a huge file would take much memory, so such a file is stored in stages, under a draft's name.
    private static let clustersPerStage = 65_536

    private let entry: Entry
    private let folder: VolumeSink
    private let file: LiveFile
    private var stagedName: FileName?
    private var engine: LiveVolume { folder.volume.engine }

    init(for entry: Entry, in folder: VolumeSink) throws(VolumeError) {
        (self.entry, self.folder, file) = (entry, folder, try folder.volume.engine.openUnnamedFile())
        do { if entry.size > ReadingStyle.pieceSize { try file.allocate(upTo: entry.size, keepingSize: true) } } catch {
            throw explained(error)
        }
    }

    deinit {
        if let stagedName {
            _ = try? engine.remove(stagedName, in: folder.id, isFolder: false)
            folder.volume.drafts.forget("\(stagedName)")
        }
        try? file.close()
    }

    func write(_ bytes: UnsafeRawBufferPointer, at offset: Int) throws(VolumeError) {
        folder.cardCache.mayHoldFiles = true
        do { try file.writeAll(bytes, at: offset) } catch { throw explained(error) }
        guard (offset + bytes.count) % (Self.clustersPerStage * engine.layout.clusterSize) < bytes.count else { return }
        if stagedName == nil {
            stagedName = FileName(folder.volume.drafts.makeRepeatableName())
            try engine.link(file, as: stagedName!, in: folder.id)
        }
        try engine.sync()
    }

    /// What it replaces has a say in its attributes.
    func finish() {}

    func open() -> CopyReader? { file.fill }

    func publish(as name: FileName, replacing: Bool) throws(VolumeError) {
        var attributes = entry.attributes.union(.archive)
        if replacing, let old = try engine.lookup(name, in: folder.id)?.status {
            defer { engine.forget(old.id) }
            attributes.formUnion(old.attributes.intersection([.hidden, .system]))
        }
        try engine.update(
            file.id, with: FileUpdate(attributes: attributes, modified: folder.volume.clamped(entry.modified)))
        guard let stagedName else { return try engine.link(file, as: name, in: folder.id, mayReplace: replacing) }
        try engine.sync()
        try engine.rename(stagedName, in: folder.id, to: name, in: folder.id, mayReplace: replacing)
    }

    private func explained(_ error: VolumeError) -> VolumeError {
        guard error.kind == .noSpace, let count = try? engine.freeClusterCount(),
            case let free = count * engine.layout.clusterSize, free < entry.size
        else { return error }
        let sizes = "the file takes \(String(byteCount: entry.size)), and \(String(byteCount: free)) are free"
        return VolumeError(kind: .noSpace, "the volume is too full: \(sizes)").advising(
            entry.fate == .overExisting ? .removeOldFile : .makeRoom)
    }
}
