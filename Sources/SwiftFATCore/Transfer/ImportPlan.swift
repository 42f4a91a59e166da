import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// A file or folder of this machine, and the name that it is to have on a volume.
struct Arrival {
    let item: Manifest.Item
    let manifest: Manifest
    let name: FileName

    var origin: String { manifest.path(of: item) }

    /// Whether both are one file of this machine, named twice.
    func repeats(_ other: Arrival) -> Bool {
        var (own, others) = (stat(), stat())
        return name == other.name && lstat(origin, &own) == 0 && lstat(other.origin, &others) == 0
            && FileIdentity(own) == FileIdentity(others)
    }
}

extension Manifest {
    var arrivals: some Collection<Arrival> {
        items.lazy.map { Arrival(item: $0, manifest: self, name: self.shownName(of: $0)) }
    }
}

/// What is to go into one folder of a volume, and all that stands in its way. Making one changes nothing.
struct ImportPlan {
    private(set) var arrivals: [Arrival] = []
    /// Those that come from one source cannot collide any more.
    private var sourceCount = 0
    private var scan: HostScan
    private let engine: LiveVolume
    private let meter: Meter

    init(for engine: LiveVolume, image: FileIdentity?, meter: Meter) {
        (self.engine, self.meter) = (engine, meter)
        scan = HostScan(rules: engine.fileRules, image: image, cancellation: meter.cancellation)
    }

    /// Without a `name` it keeps its own. As for cp, `folder/.` then means what is in it.
    mutating func add(_ source: String, named name: String?) throws(VolumeError) {
        let path = source.withoutTrailingSlashes
        // As for cp, `link/` means where the link leads.
        guard let manifest = try scan.single(path, following: path != source) else { return }
        sourceCount += 1
        meter.totalBytes += manifest.byteCount
        if name == nil, ["", ".", ".."].contains(path.lastPathName), let content = manifest.items[0].content {
            arrivals += content.arrivals
            return
        }
        do {
            let name = try engine.fileRules.validated(FileName(name ?? path.lastPathName))
            arrivals.append(Arrival(item: manifest.items[0], manifest: manifest, name: name))
        } catch {
            scan.note(error.about(source.printable))
        }
    }

    mutating func requireNoProblems(in folder: NodeID, at path: String) throws(VolumeError) {
        if sourceCount > 1 { noteRivals(among: arrivals) }
        noteOccupants(of: arrivals, in: folder, at: path)
        try scan.requireNoProblems()
    }

    /// Folders of one name are merged, but no file may replace another of the same copy.
    private mutating func noteRivals(among arrivals: [Arrival]) {
        let rules = engine.fileRules
        for rivals in Dictionary(grouping: arrivals, by: { rules.key(of: $0.name) }).values where rivals.count > 1 {
            let folders = rivals.compactMap(\.item.content)
            if folders.count == rivals.count {
                noteRivals(among: folders.flatMap(\.arrivals))
            } else {
                let error = VolumeError(
                    EEXIST, "it would replace \(rivals[0].origin.printable)", remedy: "Copy only one of them.")
                for rival in rivals.dropFirst() where !rival.repeats(rivals[0]) {
                    scan.note(error.about(rival.origin.printable))
                }
            }
        }
    }

    private mutating func noteOccupants(of arrivals: some Collection<Arrival>, in folder: NodeID, at base: String) {
        for arrival in arrivals {
            var path: String { base.appendingPathName("\(arrival.name)") }
            do {
                guard let old = try engine.occupant(of: arrival.name, in: folder, isFolder: arrival.item.content != nil)
                else { continue }
                if let content = arrival.item.content { noteOccupants(of: content.arrivals, in: old.id, at: path) }
                engine.forget(old.id)
            } catch {
                scan.note(error.withoutSubject.about(path.printable))
                guard [.alreadyExists, .notAFolder, .isAFolder].contains(error.kind) else { return }
            }
        }
    }
}

extension LiveVolume {
    /// Holds what has this name, and throws unless a copy may replace it or merge with it.
    func occupant(of name: FileName, in folder: NodeID, isFolder: Bool) throws(VolumeError) -> FileStatus? {
        guard let old = try lookup(name, in: folder) else { return nil }
        let isAlias = fileRules.key(of: old.name) != fileRules.key(of: name)
        guard isAlias || old.status.isFolder != isFolder else { return old.status }
        forget(old.status.id)
        if isAlias { throw .collision(with: "the short name of \(old.name)") }
        throw VolumeError(
            isFolder ? ENOTDIR : EISDIR, "a \(isFolder ? "file" : "folder") has this name", remedy: "Remove it first.")
    }
}
