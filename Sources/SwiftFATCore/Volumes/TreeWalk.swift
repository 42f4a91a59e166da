import FATEngine
import FATSupport

/// Goes through a tree of a volume that may be damaged: in stored order, each folder at most once, and only so deep.
struct TreeWalk {
    struct Step {
        let entry: FolderEntry
        /// Nil where the walk starts.
        let parent: NodeID?
        let depth: Int
        /// Where among its `held` the keeper has the entry.
        let index: Int
        fileprivate let base: String

        var path: String { parent == nil ? base : base.appendingPathName("\(entry.name)") }
    }

    /// The walk that has just found the top.
    let origin: PathWalk
    let cancellation: Cancellation
    /// `origin` is the keeper of all entries. Otherwise each is held only while it is visited.
    var keepsEntries = false

    /// Visits `top` and all below it. After a folder's content comes `leave`, with the reason why some may be missing.
    func run(
        from top: FolderEntry, at path: String, recursively: Bool = true, visit: (Step) throws(VolumeError) -> Void,
        leave: (Step, _ fault: VolumeError?) throws(VolumeError) -> Void
    ) throws(VolumeError) {
        let engine = origin.engine
        var entered: Set<UInt32> = []
        func take(_ step: Step) throws(VolumeError) {
            try cancellation.check()
            try visit(step)
            guard case let folder = step.entry.status, folder.isFolder, recursively || step.depth == 0 else { return }
            guard step.depth < Path.depthLimit else { return try leave(step, .tooDeep) }
            guard folder.firstCluster == 0 || entered.insert(folder.firstCluster).inserted else {
                return try leave(step, .damaged("it shares its clusters with another folder"))
            }
            let base = step.path
            var fault = try engine.forEachEntry(in: folder.id, heldBy: keepsEntries ? origin : PathWalk(engine: engine))
            {
                entry, index throws(VolumeError) in
                try take(Step(entry: entry, parent: folder.id, depth: step.depth + 1, index: index, base: base))
            }
            if fault == nil, let count = try? engine.damagedRecordCount(in: folder.id), count > 0 {
                fault = .damaged("\(counted(count, "record")) in it cannot be read")
            }
            try leave(step, fault?.withoutSubject)
        }
        try take(Step(entry: top, parent: nil, depth: 0, index: origin.held.count - 1, base: path))
    }
}

extension LiveVolume {
    /// Visits a folder's entries, and returns the error that has cut their listing short.
    ///
    /// They come in batches, since the volume is locked while it lists. `holder` is asked anew for each.
    func forEachEntry(
        in folder: NodeID, heldBy holder: @autoclosure () -> PathWalk?,
        visit: (FolderEntry, _ heldIndex: Int) throws(VolumeError) -> Void
    ) throws(VolumeError) -> VolumeError? {
        let batchSize = 256
        var position = 0
        while true {
            var batch: [FolderEntry] = []
            let holder = holder()
            defer { withExtendedLifetime(holder) {} }
            let listing = Result { () throws(VolumeError) in
                try list(folder, from: position, holding: holder != nil) { entry, next in
                    guard batch.count < batchSize else { return false }
                    batch.append(entry)
                    position = next
                    return true
                }
            }
            let firstIndex = holder?.held.count ?? 0
            holder?.held += batch.lazy.map(\.status.id)
            for (index, entry) in zip(firstIndex..., batch) { try visit(entry, index) }
            if case .failure(let error) = listing { return error }
            guard batch.count == batchSize else { return nil }
        }
    }
}
