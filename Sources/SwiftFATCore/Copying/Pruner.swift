import FATEngine
import FATFormat
import FATSupport
import FATUpkeep

/// Removes from the folders that a copy has filled whatever their sources lack.
struct Pruner {
    private struct Level {
        /// Several folders of one name may have been merged.
        let sources: [FileName: [Entry]]
        var isKept: Bool
        var hasLost = false
    }

    let volume: Volume
    let exclusions: Exclusions
    let cancellation: Cancellation
    private(set) var removedCount = 0

    /// `entries` were copied into the folder at `path`. Unless `isWhole`, that may hold others, which stay.
    mutating func prune(_ path: String, to entries: [Entry], isWhole: Bool) throws(VolumeError) {
        let (rules, walk) = (volume.engine.fileRules, PathWalk(engine: volume.engine))
        var (levels, count) = ([Level](), 0)
        defer { removedCount += count }
        func sources(of step: TreeWalk.Step) -> [Entry]? { levels.last?.sources[rules.key(of: step.entry.name)] }
        func remove(_ step: TreeWalk.Step) throws(VolumeError) {
            try concerning(step.path) { () throws(VolumeError) in
                try walk.remove(step.entry, from: step.parent!)
            }
            (levels[levels.count - 1].hasLost, count) = (true, count + 1)
        }
        var tree = TreeWalk(origin: walk, cancellation: cancellation)
        tree.skips = { [exclusions] step in
            guard step.depth > 0, sources(of: step) == nil,
                step.depth == 1 && !isWhole
                    || exclusions.has(step.path, below: path, isFolder: step.entry.status.isFolder, ignoringCase: true)
            else { return false }
            levels[levels.count - 1].isKept = true
            return true
        }
        try tree.run(from: walk.entry(at: Path(path)), at: path) { step throws(VolumeError) in
            let own = sources(of: step)
            guard step.entry.status.isFolder else { return own == nil ? try remove(step) : () }
            let inner = step.depth == 0 ? entries : own?.flatMap { $0.content?.entries ?? [] }
            levels.append(
                Level(sources: Dictionary(grouping: inner ?? []) { rules.key(of: $0.name) }, isKept: inner != nil))
        } leave: { step, fault throws(VolumeError) in
            if let fault { throw fault.about(step.path.printable) }
            guard case let level = levels.removeLast(), step.depth > 0 else { return }
            guard level.isKept else { return try remove(step) }
            levels[levels.count - 1].isKept = true
            if level.hasLost {
                try volume.engine.update(step.entry.status.id, with: FileUpdate(modified: step.entry.status.modified))
            }
        }
    }
}
