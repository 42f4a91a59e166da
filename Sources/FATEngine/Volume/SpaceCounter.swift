import FATFormat
import FATSupport

/// Counts free clusters, when the volume's own figure will not do. It is used with the lock held.
final class SpaceCounter {
    /// The free count that we wrote rests on the volume's own hint, and is to be verified when there is time.
    private(set) var owesCensus = false

    private let allocator: Allocator?
    private let ledger: SpaceLedger?
    private let lock: VolumeLock
    private let policy: CommitPolicy

    init(_ tree: Tree, lock: VolumeLock, policy: CommitPolicy) {
        (allocator, ledger, self.lock, self.policy) = (tree.clusters.allocator, tree.structures.ledger, lock, policy)
    }

    /// What cannot be read is not counted, as it cannot be written either.
    func freeCount() -> Int {
        guard let allocator else { return 0 }
        if allocator.freeCount == nil || isCensusCheap { takeCensus() }
        return allocator.freeCount ?? allocator.leastFreeCount
    }

    func prepareToStoreCount() {
        guard let allocator, !allocator.isCounted else { return }
        if isCensusCheap { takeCensus() }
        owesCensus = policy.recountsLater && !allocator.isCounted && ledger?.table.layout.storesFreeCount == true
    }

    /// One step of a census in the background. True once the count is exact.
    func continueCensus() -> Bool {
        owesCensus = (try? countSome(from: Cluster(index: 0))) != nil
        return !owesCensus && allocator?.isCounted == true
    }

    /// Whether reading the whole ledger takes so little time that it is not worth trusting a hint.
    private var isCensusCheap: Bool {
        guard let ledger else { return false }
        let isWanted = allocator?.freeCount == nil && ledger.bitmap == nil
        return ledger.byteCount <= (isWanted ? 32 * mebibyte : policy.quickLedgerSize)
    }

    private func takeCensus() {
        var next: Cluster? = Cluster(index: 0)
        while let start = next { next = try? countSome(from: start) }
    }

    /// Reads a stretch of the ledger, around the cache and without the lock. Returns where the stretch ended.
    private func countSome(from start: Cluster) throws(VolumeError) -> Cluster? {
        guard let allocator, let ledger else { return nil }
        let groupCount = mebibyte * 8 / (ledger.bitmap == nil ? 32 : 1) / Allocator.groupLength
        guard let run = allocator.uncounted(from: start, groupCount: groupCount) else { return nil }
        let usage = try lock.whileDeviceWorks { () throws(VolumeError) in
            ledger.usage(of: run, from: try ledger.table.cache.device.bytes(in: ledger.storage(of: run)))
        }
        allocator.noteUsage(usage, of: run)
        return run.upperBound
    }
}
