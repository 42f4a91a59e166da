import FATEngine
import FATSupport

/// Goes through a tree of a volume that may be damaged: in stored order, each folder at most once, and only so deep.
struct TreeWalk {
    struct Step {
        let entry: FolderEntry
        /// Nil where the walk starts.
        let parent: NodeID?
        let depth: Int
        fileprivate let base: String

        var path: String { parent == nil ? base : base.appendingPathName("\(entry.name)") }
    }

    /// A folder that has been entered. It holds the entries that it has listed.
    private final class Level {
        /// The volume is locked while it lists.
        private static let batchSize = 256

        let step: Step
        let path: String
        var fault: VolumeError?
        private let engine: LiveVolume
        private var batch: [FolderEntry] = []
        private var (index, keptCount, position, hasMore) = (0, 0, 0, true)

        init(_ step: Step, in engine: LiveVolume) { (self.step, path, self.engine) = (step, step.path, engine) }

        deinit { release() }

        /// With a `keeper`, that holds the entry from here on.
        func next(keeper: PathWalk?) -> FolderEntry? {
            if index == batch.count, hasMore, fault == nil { list() }
            guard index < batch.count else { return nil }
            index += 1
            keeper?.held.append(batch[index - 1].status.id)
            if keeper != nil { keptCount = index }
            return batch[index - 1]
        }

        private func list() {
            release()
            let id = step.entry.status.id
            do throws(VolumeError) {
                try engine.list(id, from: position, holding: true) { entry, next in
                    guard batch.count < Self.batchSize else { return false }
                    batch.append(entry)
                    position = next
                    return true
                }
                hasMore = batch.count == Self.batchSize
                if !hasMore, let count = try? engine.damagedRecordCount(in: id), count > 0 {
                    throw .damaged("\(counted(count, "record")) in it cannot be read")
                }
            } catch {
                fault = error.withoutSubject
            }
        }

        private func release() {
            for entry in batch[keptCount...] { engine.forget(entry.status.id) }
            (batch, index, keptCount) = ([], 0, 0)
        }
    }

    private let engine: LiveVolume
    private let cancellation: Cancellation
    private let keeper: PathWalk?

    /// Each entry is held while it is visited, and with a `keeper` for as long as that lasts.
    init(_ engine: LiveVolume, _ cancellation: Cancellation, holdingIn keeper: PathWalk? = nil) {
        (self.engine, self.cancellation, self.keeper) = (engine, cancellation, keeper)
    }

    /// Visits `top` and all below it. After a folder's content comes `leave`, with the reason why some may be missing.
    func run(
        from top: FolderEntry, at path: String, recursively: Bool = true, visit: (Step) throws(VolumeError) -> Void,
        leave: (Step, _ fault: VolumeError?) throws(VolumeError) -> Void
    ) throws(VolumeError) {
        var (levels, entered) = ([Level](), Set<UInt32>())
        func take(_ step: Step) throws(VolumeError) {
            try cancellation.check()
            try visit(step)
            guard case let status = step.entry.status, status.isFolder, recursively || levels.isEmpty else { return }
            levels.append(Level(step, in: engine))
            if step.depth >= Path.depthLimit {
                levels.last?.fault = .tooDeep
            } else if status.firstCluster != 0, !entered.insert(status.firstCluster).inserted {
                levels.last?.fault = .damaged("it shares its clusters with another folder")
            }
        }
        try take(Step(entry: top, parent: nil, depth: 0, base: path))
        while let level = levels.last {
            if let entry = level.next(keeper: keeper) {
                try take(Step(entry: entry, parent: level.step.entry.status.id, depth: levels.count, base: level.path))
            } else {
                try leave(level.step, levels.removeLast().fault)
            }
        }
    }
}
