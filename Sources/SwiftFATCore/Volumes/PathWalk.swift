import FATEngine
import FATFormat
import FATSupport
import Glibc

/// Follows paths for one operation, on one thread, and holds every node that it meets until it goes.
final class PathWalk: @unchecked Sendable {
    let engine: LiveVolume
    var held: [NodeID] = []

    init(engine: LiveVolume) { self.engine = engine }

    deinit { engine.forget(held) }

    func entry(at path: Path) throws(VolumeError) -> FolderEntry {
        guard let name = path.names.last else {
            return FolderEntry(name: FileName(""), status: try engine.status(of: .root))
        }
        return try child(FileName(name), of: folder(at: path.parent))
    }

    func folder(at path: Path) throws(VolumeError) -> NodeID {
        var folder = NodeID.root
        for name in path.names {
            let status = try child(FileName(name), of: folder).status
            guard status.isFolder else { throw VolumeError(ENOTDIR) }
            folder = status.id
        }
        return folder
    }

    func storedSpelling(of path: Path) throws(VolumeError) -> String {
        var (folder, spelling) = (NodeID.root, "/")
        for name in path.names {
            let entry = try child(FileName(name), of: folder)
            (folder, spelling) = (entry.status.id, spelling.appendingPathName("\(entry.name)"))
        }
        return spelling
    }

    func paths(matching pattern: String) throws(VolumeError) -> [String] {
        let names = try Path(pattern).names
        var (found, isComplete) = ([(path: pattern.hasPrefix("/") ? "/" : "", id: NodeID.root)], true)
        for (index, name) in names.enumerated() {
            let needsFolder = index < names.count - 1 || pattern.hasSuffix("/")
            found = found.flatMap { path, folder in
                var matches: [(path: String, id: NodeID)] = []
                // Brackets are common in names.
                let own = try? child(FileName(name), of: folder)
                let listing = FolderListing(of: folder, in: engine, keeper: needsFolder ? self : nil)
                while own == nil, let (entry, _) = listing.next() {
                    guard entry.status.isFolder || !needsFolder,
                        Wildcards.match("\(entry.name)", name, ignoringCase: true)
                    else { continue }
                    matches.append((path.appendingPathName("\(entry.name)"), entry.status.id))
                }
                if let own, own.status.isFolder || !needsFolder {
                    matches = [(path.appendingPathName(name), own.status.id)]
                }
                if listing.fault != nil { isComplete = false }
                return matches
            }
        }
        return found.map(\.path) + (found.isEmpty || !isComplete ? [pattern] : [])
    }

    /// Makes the folder, and those that lead to it, as far as they are missing.
    func makeFolders(_ path: String) throws(VolumeError) {
        try concerning(path) { () throws(VolumeError) in
            var folder = NodeID.root
            for name in try Path(path).names.map(FileName.init) {
                do throws(VolumeError) { folder = try child(name, of: folder).status.id } catch {
                    guard error.kind == .notFound else { throw error }
                    folder = try create(name, in: folder, attributes: .folder).status.id
                }
            }
        }
    }

    func create(_ path: Path, attributes: FileAttributes = []) throws(VolumeError) -> FolderEntry {
        guard let name = path.names.last else { throw VolumeError(EEXIST) }
        return try create(FileName(name), in: folder(at: path.parent), attributes: attributes)
    }

    func create(_ name: FileName, in folder: NodeID, attributes: FileAttributes) throws(VolumeError) -> FolderEntry {
        let entry = try engine.create(name, in: folder, attributes: attributes)
        held.append(entry.status.id)
        return entry
    }

    func child(_ name: FileName, of folder: NodeID) throws(VolumeError) -> FolderEntry {
        guard let entry = try engine.lookup(name, in: folder) else { throw VolumeError(ENOENT) }
        held.append(entry.status.id)
        return entry
    }
}

extension PathWalk {
    func remove(_ entry: FolderEntry, from folder: NodeID) throws(VolumeError) {
        try engine.remove(entry.name, in: folder, isFolder: entry.status.isFolder)
    }

    func removeTree(_ path: String, until cancellation: Cancellation) throws(VolumeError) {
        let (top, folder) = try concerning(path) { () throws(VolumeError) in
            _ = try Path(path).requireName()
            return (try entry(at: Path(path)), try self.folder(at: Path(path).parent))
        }
        func take(_ step: TreeWalk.Step, fault: VolumeError?) throws(VolumeError) {
            do throws(VolumeError) {
                if let fault { throw fault }
                try remove(step.entry, from: step.parent ?? folder)
            } catch {
                throw error.withoutSubject.about(step.path.printable)
            }
        }
        try TreeWalk(origin: self, cancellation: cancellation).run(
            from: top, at: path,
            visit: { step throws(VolumeError) in if !step.entry.status.isFolder { try take(step, fault: nil) } },
            leave: take)
    }
}
