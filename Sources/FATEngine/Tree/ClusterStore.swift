import FATFormat
import FATSupport

/// Which clusters a node has, and giving it more or fewer.
final class ClusterStore {
    /// Nil if the volume's ledger cannot be found, which makes it read-only.
    let allocator: Allocator?
    /// How many clusters are out of reach until a commit, or a discard, is done.
    var returningCount = 0

    private let structures: Structures
    private let changes: Changes
    private let damage: DamageLog
    private let foldersHaveSizes: Bool
    private let layout: Layout
    /// Removed files that somebody still holds.
    private var lingering: [NodeID: NodeStorage] = [:]
    /// The parts of chains that lie past their files' sizes, once one of those files has had to change.
    private var surplusChains: [Cluster: [Run]]?
    /// Known once a read-only file has had to give up clusters.
    private var ownership: Ownership?

    init(_ structures: Structures, hint: SpaceSummary?, changes: Changes, damage: DamageLog, options: VolumeOptions) {
        (self.structures, self.changes, self.damage, layout) = (structures, changes, damage, structures.layout)
        foldersHaveSizes = structures.records.foldersHaveSizes
        let spared = SparedSpace(
            options.sparesDeleted ? EarlierDeletions(structures, watchesClock: options.commitsByTheClock) : nil)
        allocator = structures.ledger.map { Allocator(structures.layout, usage: $0.usage, hint: hint, sparing: spared) }
    }

    // MARK: Reading chains

    func storage(of node: Node) throws(Halt) -> NodeStorage {
        if let storage = node.storage { return storage }
        if node.isRemoved { throw Halt(kind: .notFound) }
        let storage = try readChain(of: node)
        node.storage = storage
        return storage
    }

    /// The storage of a node that is about to gain or lose clusters.
    func soundStorage(of node: Node) throws(Halt) -> NodeStorage {
        let storage = try storage(of: node)
        if !node.isFolder { try completeChain(of: node, storage) }
        if let fault = storage.fault { throw .failure(fault) }
        return storage
    }

    /// Tries again for the rest of a file's chain, if it was the device that ended it.
    func completeChain(of node: Node, _ old: NodeStorage) throws(Halt) {
        guard old.fault?.isDamage == false else { return }
        let new = try readChain(of: node)
        if let fault = new.fault, !fault.isDamage { throw .failure(fault) }
        (old.extents, old.storedClusterCount) = (new.extents, new.storedClusterCount)
        old.checkedCount = new.checkedCount
        (old.fault, old.lacksEndMark, old.surplusStart) = (new.fault, new.lacksEndMark, new.surplusStart)
    }

    /// If the first FAT breaks off, another copy may know the rest.
    func readChain(of node: Node) throws(Halt) -> NodeStorage {
        guard let allocation = node.id == .root ? structures.rootAllocation : structures.allocation(of: node.metadata)
        else {
            return NodeStorage()
        }
        let needed = hasSize(node) ? layout.clusters(holding: allocation.size) : nil
        func isWhole(_ chain: ClusterTable.Chain) -> Bool {
            needed.map { chain.extents.clusterCount == $0 } ?? (chain.ending == .mark)
        }
        var best = try structures.readableChain(of: allocation)
        var fault = best.failure
        if fault == nil, !isWhole(best) {
            fault = node.damage("its chain of clusters is broken")
            for copy in layout.tableOffsets.indices.dropFirst() where !isWhole(best) {
                let spare = try structures.readableChain(of: allocation, copy: copy)
                if isWhole(spare) { best = spare }
            }
        } else if best.lastEntry == .free, structures.ledger?.bitmap == nil {
            fault = node.damage("its last cluster is marked free")
        }
        if let fault, fault.isDamage { damage.note(fault) }
        let storage = NodeStorage(extents: best.extents, size: node.metadata.size)
        (storage.fault, storage.lacksEndMark) = (fault, best.ending == .beyondLimit)
        storage.surplusStart = best.surplusStart
        return storage
    }

    /// Whether a size says how much of the node's chain counts.
    func hasSize(_ node: Node) -> Bool { !node.isFolder || foldersHaveSizes && node.id != .root }

    // MARK: Taking

    /// Reserves clusters until there are `count`. If the volume runs out, those that were found stay reserved.
    func reserve(_ count: Int, for storage: NodeStorage, inOnePiece: Bool = false) throws(Halt) {
        guard let allocator, storage.extents.clusterCount < count else { return }
        if inOnePiece,
            let run = try allocator.takeContiguous(count - storage.extents.clusterCount, after: storage.extents.last)
        {
            storage.extents.append(run)
        }
        while storage.extents.clusterCount < count {
            let held = storage.extents.clusterCount
            // A file that has grown this far is likely to grow as far again.
            let isStreaming = storage.index == nil && held * layout.clusterSize >= 128 * kibibyte
            let room = isStreaming ? min(max(2 * held * layout.clusterSize, 8 * mebibyte), 256 * mebibyte) : 0
            guard
                let run = try allocator.take(
                    upTo: count - held, after: storage.extents.last, elbowRoom: room / layout.clusterSize)
            else { throw lackOfSpace() }
            storage.extents.append(run)
        }
    }

    /// Gives a folder its `count`th cluster.
    func extendFolder(_ storage: NodeStorage, to count: Int) throws(Halt) {
        let format = structures.table.format
        guard format.hasTearingEntries else { return try reserve(count, for: storage) }
        guard let run = try allocator?.takeOne(where: { format.suitsFolder($0, after: storage.extents.last) }) else {
            throw lackOfSpace()
        }
        storage.extents.append(run)
    }

    /// Reads the entries that a chain through newly reserved clusters needs, where the allocator has not done so.
    /// A sector that cannot be read must fail this operation, and not the commit that others share.
    func requireChainable(_ node: Node, _ storage: NodeStorage) throws(Halt) {
        let (extents, known) = (storage.extents, storage.checkedCount)
        let hasChain = storage.storedClusterCount > 0 && !node.metadata.isContiguous
        if layout.allowsUnchainedRuns, known < extents.clusterCount, hasChain || extents.runs.count > 1 {
            let start = !hasChain && known <= extents.runs[0].count ? 0 : max(known - 1, 0)
            do throws(Halt) {
                for range in extents.runs(in: start..<extents.clusterCount).flatMap(structures.table.storage) {
                    try structures.cache.load(range)
                }
            } catch {
                if case .failure = error { dropReservation(of: storage, pastSize: known * layout.clusterSize) }
                throw error
            }
        }
        storage.checkedCount = extents.clusterCount
    }

    /// Space that is on its way back is waited for. A removed file that is not open has only a forget to come.
    private func lackOfSpace() -> Halt {
        for (id, storage) in lingering where !storage.isOpen {
            cut(storage, to: 0)
            (storage.isReclaimed, lingering[id]) = (true, nil)
        }
        if returningCount > 0 { return .wait(.commit) }
        return lingering.values.contains(where: \.isGettingZeros)
            ? .wait(.otherThread) : Halt(kind: .noSpace, "the volume is full")
    }

    /// Whether a close could give space back.
    var hasRemovedOpenFiles: Bool { !lingering.isEmpty }

    /// How many clusters nobody has a use for any more, although they are not free yet.
    var spareCount: Int { lingering.values.reduce(returningCount) { $0 + ($1.isOpen ? 0 : $1.extents.clusterCount) } }

    // MARK: Giving back

    /// Reads what it takes to free `runs`, so that the commit which does so cannot fail for it.
    func prepareToFree(_ runs: [Run]) throws(Halt) {
        for run in runs { try allocator?.keepInMemory(run) }
    }

    /// Whether a read-only node may be what a cut has left of another, on a volume that has lost every other trace of
    /// that. Its clusters are then not ours to free.
    func isDisputed(_ node: Node, _ storage: NodeStorage) throws(Halt) -> Bool {
        guard node.metadata.mayBeLeftover, !node.isRemoved, storage.storedClusterCount > 0 else { return false }
        // The walk is too long to start again after each miss.
        ownership = ownership ?? structures.cache.withMisses(.read) { try? structures.ownership() }
        return ownership.map { storage.extents.runs.contains(where: $0.disputes) } ?? true
    }

    /// Gives up clusters that are on the disk, and are no node's.
    func free(_ runs: [Run]) {
        guard !runs.isEmpty else { return }
        changes.freed += runs
        release(runs)
    }

    /// Gives up all but the first `count` clusters.
    func cut(_ storage: NodeStorage, to count: Int) {
        guard count < storage.extents.clusterCount else { return }
        disown(storage, from: count)
        release(storage.extents.runs(in: count..<storage.extents.clusterCount))
        storage.truncate(to: count)
    }

    /// Gives back clusters that were reserved and never written, which needs no commit.
    func dropReservation(of storage: NodeStorage, pastSize size: Int) {
        guard case let count = size.units(of: layout.clusterSize), count < storage.extents.clusterCount else { return }
        for run in storage.extents.runs(in: count..<storage.extents.clusterCount).reversed() { allocator?.release(run) }
        storage.truncate(to: count)
    }

    /// The disk frees a removed node's clusters with the next commit. Whoever still holds a file can go on using them.
    func didRemove(_ node: Node, _ storage: NodeStorage) {
        if let start = storage.surplusStart.take() { surplusChains?[start] = nil }
        storage.owesZeros = false
        disown(storage, from: 0)
        if node.isFolder || node.holders == 0 { cut(storage, to: 0) } else { linger(node, storage) }
    }

    /// Takes a removed node's clusters from it without freeing them. For whoever still holds it, it is empty.
    func abandon(_ node: Node) {
        (node.metadata.size, node.metadata.validSize) = (0, 0)
        guard let storage = node.storage else { return }
        storage.truncate(to: 0)
        (storage.storedClusterCount, storage.storedSize, storage.surplusStart, storage.owesZeros) = (0, 0, nil, false)
        if !node.isFolder, node.holders > 0 { linger(node, storage) }
    }

    /// The clusters of a file with no name are its own until its last holder lets go.
    func linger(_ node: Node, _ storage: NodeStorage) { lingering[node.id] = storage }
    func stopLingering(_ node: Node) { lingering[node.id] = nil }

    /// The last holder has let go of a removed node.
    func didForget(_ node: Node) {
        if let storage = lingering.removeValue(forKey: node.id) { cut(storage, to: 0) }
    }

    /// For the end of the volume's use, when no holder will let go any more.
    func forgetAllRemoved() { for storage in exchange(&lingering, with: [:]).values { cut(storage, to: 0) } }

    /// Clusters come back that a commit has freed, or a discard has held.
    func didReturn(_ runs: [Run]) {
        for run in runs { allocator?.release(run) }
        returningCount -= runs.clusterCount
    }

    /// Clusters that the disk does not count as used come back with the next commit.
    func release(_ runs: [Run]) {
        changes.released += runs
        returningCount += runs.clusterCount
    }

    /// Has the next commit free the clusters from `position` on, while they stay reserved in memory.
    private func disown(_ storage: NodeStorage, from position: Int) {
        guard position < storage.storedClusterCount else { return }
        changes.freed += storage.extents.runs(in: position..<storage.storedClusterCount)
        changes.freedChains.append(
            (storage.extents[storage.storedClusterCount - 1], storage.storedClusterCount - position))
        (storage.storedClusterCount, storage.needsEndMark) = (position, position > 0)
    }

    // MARK: Chains that others left too long

    /// The clusters past the node's size, as far as they are no other file's.
    func surplus(of storage: NodeStorage) throws(Halt) -> [Run] {
        guard let start = storage.surplusStart else { return [] }
        if surplusChains == nil { surplusChains = try structures.surplusChains() }
        return surplusChains?[start] ?? []
    }

    /// Has the next commit end a chain where its size does.
    func dropSurplus(of node: Node) throws(Halt) {
        let storage = try soundStorage(of: node)
        guard storage.lacksEndMark, !node.isRemoved else { return }
        let runs = try surplus(of: storage)
        try prepareToFree(runs)
        free(runs)
        if let start = storage.surplusStart.take() { surplusChains?[start] = nil }
        (storage.lacksEndMark, storage.wasResized, storage.needsEndMark) = (false, true, storage.storedClusterCount > 0)
        changes.note(node)
    }
}
