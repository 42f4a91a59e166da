import FATEngine
import FATSupport

/// Goes through a tree of a volume that may be damaged: in stored order, each folder at most once, and only so deep.
struct TreeWalk {
    struct Step {
        let entry: FolderEntry
        /// Nil where the walk starts.
        let parent: NodeID?
        let depth: Int
        /// Where among its `held` the keeper has the entry, if the walk holds files.
        let index: Int
        fileprivate let base: String

        var path: String { parent == nil ? base : base.appendingPathName(entry.name.description) }
    }

    /// The walk that has just found the top.
    let origin: PathWalk
    let cancellation: Cancellation
    /// `origin` is the keeper of what is held. Otherwise each entry is held only while it is visited.
    var keepsEntries = false
    /// Without this, the ids of plain files are of no use.
    var holdsFiles = true
    /// What is neither visited nor entered.
    var skips: (Step) -> Bool = { _ in false }

    /// Visits `top` and all below it. After a folder's content comes `leave`, with the reason why some may be missing.
    func run(
        from top: FolderEntry, at path: String, recursively: Bool = true, visit: (Step) throws(VolumeError) -> Void,
        leave: (Step, _ fault: VolumeError?) throws(VolumeError) -> Void
    ) throws(VolumeError) {
        let engine = origin.engine
        var entered: Set<UInt32> = []
        // Recursion as deep as the limit could overflow a thread's stack.
        var levels: [(step: Step, path: String, listing: FolderListing)] = []
        func take(_ step: Step) throws(VolumeError) {
            try cancellation.check()
            guard !skips(step) else { return }
            try visit(step)
            guard case let folder = step.entry.status, folder.isFolder, recursively || step.depth == 0 else { return }
            guard step.depth < Path.depthLimit else { return try leave(step, .tooDeep) }
            guard folder.firstCluster == 0 || entered.insert(folder.firstCluster).inserted else {
                return try leave(step, .damaged("it shares its clusters with another folder"))
            }
            let listing = FolderListing(
                of: folder.id, in: engine, keeper: keepsEntries ? origin : nil, holdsFiles: holdsFiles)
            levels.append((step, step.path, listing))
        }
        try take(Step(entry: top, parent: nil, depth: 0, index: origin.held.count - 1, base: path))
        while let (_, path, listing) = levels.last {
            let depth = levels.count
            while levels.count == depth, let (entry, index) = listing.next() {
                try take(Step(entry: entry, parent: listing.folder, depth: depth, index: index, base: path))
            }
            guard levels.count == depth else { continue }
            let step = levels.removeLast().step
            let count = listing.fault == nil ? (try? engine.damagedRecordCount(in: listing.folder)) ?? 0 : 0
            try leave(
                step,
                count > 0 ? .damaged("\(counted(count, "record")) in it cannot be read") : listing.fault?.withoutSubject
            )
        }
    }
}

/// A folder's entries. They come in batches, since the volume is locked while it lists.
final class FolderListing {
    private static let batchSize = 256

    let folder: NodeID
    /// What has cut the listing short.
    private(set) var fault: VolumeError?
    private let engine: LiveVolume
    private let keeper: PathWalk?
    private let holdsFiles: Bool
    private var holder: PathWalk?
    private var batch: [FolderEntry] = []
    private var (position, firstIndex, takenCount, hasMore) = (0, 0, 0, true)

    /// Folders and links are always held. Without a `keeper`, that lasts only until the next batch.
    init(of folder: NodeID, in engine: LiveVolume, keeper: PathWalk? = nil, holdsFiles: Bool = false) {
        (self.folder, self.engine, self.keeper, self.holdsFiles) = (folder, engine, keeper, holdsFiles)
    }

    @inline(__always)
    func next() -> (entry: FolderEntry, heldIndex: Int)? {
        if takenCount == batch.count, hasMore { fetch() }
        guard takenCount < batch.count else { return nil }
        defer { takenCount += 1 }
        return (batch[takenCount], firstIndex + takenCount)
    }

    private func fetch() {
        batch.removeAll(keepingCapacity: true)
        let holder = keeper ?? PathWalk(engine: engine)
        (self.holder, firstIndex, takenCount) = (holder, holder.held.count, 0)
        func isHeld(_ status: FileStatus) -> Bool { holdsFiles || status.isFolder || status.isLink }
        do throws(VolumeError) {
            try engine.list(folder, from: position, holding: isHeld) { entry, next in
                guard batch.count < Self.batchSize else { return false }
                batch.append(entry)
                if isHeld(entry.status) { holder.held.append(entry.status.id) }
                position = next
                return true
            }
        } catch { fault = error }
        hasMore = fault == nil && batch.count == Self.batchSize
    }
}
