import FATEngine
import FATFormat
import FATSupport

/// Removes and renames on a volume. Images get shipped, so on one of those it sees that nothing of the old stays.
///
/// The clusters that a commit frees are zeroed by a `WipingDevice`, as soon as that commit is durable.
struct Eraser {
    let crossLinks: CrossLinks
    private let engine: LiveVolume
    /// Nil unless the volume is wiped.
    private let residue: Residue?

    init(for engine: LiveVolume, wiping: Bool) {
        (self.engine, crossLinks, residue) = (engine, CrossLinks(in: engine), wiping ? Residue(in: engine) : nil)
    }

    /// `isFolderKept` is false if the folder is about to go too, and its records with it.
    func remove(_ entry: FolderEntry, from folder: NodeID, isFolderKept: Bool = true) throws(VolumeError) {
        try willFree(entry.status)
        if isFolderKept { try residue?.note(entry.name, in: folder) }
        try engine.remove(entry.name, in: folder, isFolder: entry.status.isFolder)
    }

    func removeTree(_ path: String, through walk: PathWalk, until cancellation: Cancellation) throws(VolumeError) {
        let (top, folder) = try concerning(path) { () throws(VolumeError) in
            _ = try Path(path).requireName()
            return (try walk.entry(at: Path(path)), try walk.folder(at: Path(path).parent))
        }
        func take(_ step: TreeWalk.Step, fault: VolumeError?) throws(VolumeError) {
            do throws(VolumeError) {
                if let fault { throw fault }
                try remove(step.entry, from: step.parent ?? folder, isFolderKept: step.parent == nil)
            } catch {
                throw error.withoutSubject.about(step.path.printable)
            }
        }
        try TreeWalk(origin: walk, cancellation: cancellation).run(
            from: top, at: path,
            visit: { step throws(VolumeError) in if !step.entry.status.isFolder { try take(step, fault: nil) } },
            leave: take)
    }

    func rename(_ name: FileName, in folder: NodeID, to newName: FileName, in newFolder: NodeID, replacing: Bool)
        throws(VolumeError) -> Renaming
    {
        if replacing, residue != nil, let old = try engine.lookup(newName, in: newFolder) {
            defer { engine.forget(old.status.id) }
            try willFree(old.status)
        }
        try residue?.note(name, in: folder)
        return try engine.rename(name, in: folder, to: newName, in: newFolder, mayReplace: replacing)
    }

    func resize(_ id: NodeID, to size: Int) throws(VolumeError) {
        if let residue, case let old = try engine.status(of: id), size < old.size {
            try willFree(old)
            try residue.noteTail(of: id)
        }
        try engine.file(id).resize(to: size)
    }

    /// Refuses what would take another file's bytes with it.
    func willFree(_ item: FileStatus) throws(VolumeError) {
        if residue != nil { try crossLinks.requireNone(in: item.id) }
    }

    /// Closes the engine, and wipes what had to wait for that.
    func close() throws(VolumeError) {
        try engine.close()
        try residue?.wipe()
    }
}
