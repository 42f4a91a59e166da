import FATFormat
import FATSupport

/// Commits that are sealed and not yet durable. They go out strictly in turn, and are numbered from one.
final class CommitQueue {
    private(set) var waiting: [Commit] = []
    private(set) var doneCount = 0
    /// A commit has gone out, and the free count and the clean flag have yet to follow.
    private(set) var isUnsettled = false
    /// Once a commit has failed, none may follow.
    private(set) var failure: VolumeError?
    /// The data cache's ticket after the last write whose size is in the tree.
    var dataTicket = 0

    let notebook: Notebook
    let policy: CommitPolicy
    /// What the dirty flags say between commits: clean, unless the volume came to us dirty or has none.
    let atRest: VolumeHeader.State
    private let tree: Tree
    private let largestWeight: Int
    private var sealedDataTicket = 0
    /// The notebook's, as of the last commit that is done, less what a fixed root has taken up to `rootEnd`.
    private var areas: [Range<Int>] { didSet { noteRoom = Self.room(in: areas) } }
    private var noteRoom: Int
    private var rootEnd: Int?

    init(_ tree: Tree, notebook: Notebook, policy: CommitPolicy, state: VolumeHeader.State, cacheSize: Int) {
        (self.tree, self.notebook, self.policy, largestWeight) = (tree, notebook, policy, cacheSize / 4)
        (areas, noteRoom) = (notebook.areas, Self.room(in: notebook.areas))
        atRest = state == .interruptedHere ? .dirtyElsewhere : state
    }

    var sealedCount: Int { doneCount + waiting.count }
    var byteCount: Int { waiting.reduce(0) { $0 + $1.byteCount } }
    var hasUnsealedChanges: Bool { !tree.changes.isEmpty || hasUnsealedData }
    var hasOnlyClustersToRelease: Bool { !tree.changes.touchesDisk && !hasUnsealedData && waiting.isEmpty }
    private var hasUnsealedData: Bool { dataTicket != sealedDataTicket }

    /// Whether so much is waiting that operations should let the device catch up.
    func isBacklogged() throws(Halt) -> Bool {
        let weight = tree.changes.weight
        if weight + tree.changes.removalWeight > largestWeight || waiting.count > 16 { return true }
        // On a volume with hardly a free cluster, a commit is kept so small that its note needs none.
        fitAreasToRoot()
        guard policy.keepsWrites, weight / 2 > noteRoom, let allocator = tree.clusters.allocator else { return false }
        let sparedCount = try allocator.sparedCount()
        guard var free = allocator.freeCount else { return false }
        // Only new data may cost a deleted file. Those of this commit are spared, but not yet free.
        if !tree.changes.freed.isEmpty || !hasUnsealedData {
            free -= max(sparedCount - tree.clusters.returningCount, 0)
        }
        return weight > free * tree.layout.clusterSize
    }

    /// A fixed root may have grown into one of the places for the note.
    private func fitAreasToRoot() {
        guard tree.structures.hasFixedRoot, let end = tree.nodes.root.storage?.index?.end, end != rootEnd else {
            return
        }
        (areas, rootEnd) = (Notebook.areas(areas, pastRootEnd: end, in: tree.structures), end)
    }

    private static func room(in areas: [Range<Int>]) -> Int { Notebook.best(of: areas)?.count ?? .max }

    /// Closes the current commit and queues it. Whatever happens from here on lands strictly after it.
    func seal() throws(VolumeError) {
        try requireNoFailure()
        guard hasUnsealedChanges else { return }
        let (builder, touchesDisk) = (CommitBuilder(tree), tree.changes.touchesDisk)
        let raisesFlags = touchesDisk && !isUnsettled && atRest != .unknown
        try withoutWaiting(builder.load)
        fitAreasToRoot()
        let commit = try editing { () throws(Halt) in
            try builder.build(
                raising: raisesFlags ? atRest == .clean ? .interruptedHere : atRest : nil,
                noteAreas: policy.keepsWrites ? areas : nil, mayBeQuiet: touchesDisk && mayStayClean)
        }
        commit.dataTicket = hasUnsealedData ? dataTicket : nil
        commit.filePlaces = policy.gate?.places(of: tree.changes, areFinal: true) ?? []
        waiting.append(commit)
        (sealedDataTicket, isUnsettled) = (dataTicket, isUnsettled || touchesDisk && !commit.isQuiet)
        commit.nodes = tree.changes.didSeal()
    }

    /// A volume that is damaged, or that loses data, must say so.
    private var mayStayClean: Bool {
        policy.changeSettles && atRest == .clean && !isUnsettled && tree.damage.first == nil && !hasUnsealedData
    }

    /// Seals, and then queues the free count and the clean flags. `force` stores the count of a clean volume too.
    func settle(force: Bool = false) throws(VolumeError) {
        try seal()
        guard isUnsettled || force else { return }
        let (header, cache, isSound) = (tree.structures.header, tree.structures.cache, tree.damage.first == nil)
        let lowersFlags = isUnsettled && atRest == .clean
        try withoutWaiting(header.load)
        try editing { () throws(Halt) in
            if let allocator = tree.clusters.allocator { header.store(allocator.summary) }
            if lowersFlags, isSound { try header.setTableFlag(isDirty: false) }
            // A count in the flag's own sector is written with the flag.
            let summary = tree.layout.summaryPlace?.lowerBound == 0 ? nil : cache.takeBatch()
            if lowersFlags { try header.setBootFlag(isSound ? .clean : .dirtyElsewhere) }
            let commit = Commit()
            commit.steps = [(.summarize, summary), (.conclude, cache.takeBatch())]
            waiting.append(commit)
        }
        isUnsettled = false
    }

    /// Notes that the oldest commit is durable.
    func finishFirst() {
        let commit = waiting.removeFirst()
        (doneCount, areas, rootEnd) = (doneCount + 1, notebook.areas, nil)
        for case (_, let batch?) in commit.steps { tree.structures.cache.retire(batch) }
        tree.clusters.didReturn(commit.released)
        for node in commit.nodes {
            node.anchors -= 1
            tree.nodes.dropIfUnused(node)
        }
    }

    /// Throws if the device has failed, so that changes which were accepted are lost.
    func requireNoFailure() throws(VolumeError) {
        if let failure { throw failure.asLoss }
    }

    /// Stops all writing for good, and says what has not reached the device.
    func fail(_ error: VolumeError) {
        guard failure == nil else { return }
        failure = error
        tree.damage.log("\(error.context). The volume is now read-only.")
        tree.damage.alert(.lostChanges)
        let lost = lostFiles
        guard !lost.isEmpty else { return }
        let listed = lost.prefix(20).map(\.printable).joined(separator: ", ")
        tree.damage.log(
            "The latest changes to these are lost: \(listed)\(lost.count > 20 ? " and \(lost.count - 20) more" : "")")
    }

    /// The paths whose changes the failure has cost. A folder is among them only if nothing in it is.
    var lostFiles: [String] {
        guard failure != nil else { return [] }
        let nodes = (waiting.flatMap(\.nodes) + tree.changes.anchoredNodes).filter { !$0.isRemoved }
        var seen = Set(nodes.flatMap { $0.lineage.dropFirst().map(\.id) })
        return nodes.filter { seen.insert($0.id).inserted }.map(\.path)
    }

    /// A commit that is half built cannot be started over.
    private func editing<Value>(_ edit: () throws(Halt) -> Value) throws(VolumeError) -> Value {
        do { return try withoutWaiting(edit) } catch {
            fail(error)
            throw error.asLoss
        }
    }
}

extension VolumeError {
    /// A failure of the device, as those see it whose changes it has cost.
    package var asLoss: Self {
        Self(kind: kind == .noSpace ? kind : .inputOutput, context, remedy: "The latest changes are lost.")
    }
}
