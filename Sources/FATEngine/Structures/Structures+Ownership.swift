import FATFormat
import FATSupport

/// What the records of a volume lay claim to.
package struct Ownership {
    /// The clusters that they reach within their sizes.
    package fileprivate(set) var owned = ClusterSet()
    /// Runs that two of them reach in part, or that are free although what may be a leftover record names them.
    fileprivate(set) var disputed = ClusterSet()
    /// Where chains go on past their sizes.
    fileprivate var surplusStarts: [Cluster] = []
}

// Questions about a cluster that only a look at every record can answer.
extension Structures {
    /// Visits every record that a path leads to, with its place on the device. Returns the folders' clusters.
    ///
    /// Time is linear in the size of the folders. `willEnterFolder` is called before the records of each.
    @discardableResult
    package func forEachRecord(
        skippingUnreadable: Bool = false, _ visit: (_ offset: Int, Record) throws(Halt) -> Void,
        willEnterFolder: () -> Void = {}
    ) throws(Halt) -> ClusterSet {
        var (pending, folders, budget) = ([Allocation](), ClusterSet(), StepBudget(layout))
        func read(_ slots: FolderSlots) throws(Halt) {
            willEnterFolder()
            for run in slots.extents?.runs ?? [] { folders.insert(run) }
            try slots.forEachItem { slot, item throws(Halt) in
                guard case .record(let record) = item else { return }
                try visit(slots.offset(of: slot), record)
                guard record.metadata.isFolder, let first = layout.cluster(numbered: record.metadata.firstCluster),
                    !folders.contains(first)
                else { return }
                folders.insert(Run(start: first, count: 1))
                pending.append(allocation(of: record.metadata))
            }
        }
        try read(rootSlots())
        while let folder = pending.popLast() {
            do { try read(slots(in: budget.spend(on: chain(of: folder)).extents)) } catch {
                guard skippingUnreadable, try !error.failureUnlessWaiting().isDamage else { throw error }
            }
        }
        return folders
    }

    /// Follows the chains of the records that `counts`, which gets each with its place on the device.
    package func ownership(of counts: (_ offset: Int, Record) -> Bool = { _, _ in true }) throws(Halt) -> Ownership {
        var (found, budget) = (Ownership(), StepBudget(layout))
        func own(_ allocation: Allocation, mayBeLeftover: Bool = false) throws(Halt) {
            let chain = try budget.spend(on: chain(of: allocation))
            for run in chain.extents.runs {
                if found.owned.insert(run) < run.count { found.disputed.insert(run) }
                if mayBeLeftover, try ledger?.usedRuns(in: run) != [run] { found.disputed.insert(run) }
            }
            if let start = chain.surplusStart { found.surplusStarts.append(start) }
        }
        for case let allocation? in [rootAllocation, bitmapFile?.allocation, upcaseFile?.allocation] {
            try own(allocation)
        }
        try forEachRecord { offset, record throws(Halt) in
            guard counts(offset, record) else { return }
            try own(allocation(of: record.metadata), mayBeLeftover: record.metadata.mayBeLeftover)
            for allocation in records.extraAllocations(of: record) { try own(allocation) }
        }
        return found
    }

    /// For each chain that goes on past its size, by the cluster at which it does, the part that is nobody else's.
    func surplusChains() throws(Halt) -> [Cluster: [Run]] {
        let ownership = try ownership()
        var (owned, starts) = (ownership.owned, ownership.surplusStarts)
        var (chains, reader) = ([Cluster: [Run]](), ClusterTable.Reader(table))
        func claim(_ cluster: Cluster?) throws(Halt) -> Cluster? {
            guard let cluster, !owned.contains(cluster), try ledger?.isUsed(cluster) == true,
                try reader.entry(of: cluster) != .bad
            else { return nil }
            owned.insert(Run(start: cluster, count: 1))
            return cluster
        }
        while let start = starts.popLast() {
            guard try claim(start) != nil else { continue }
            chains[start] = try table.chain(from: start, limit: .max) { _, entry throws(Halt) in
                try claim(entry.successor)
            }.extents.runs
        }
        return chains
    }
}

/// Ends a walk that cross-linked chains would lead over the same clusters again and again.
private struct StepBudget {
    private var rest: Int

    init(_ layout: Layout) { rest = 4 * layout.clusterCount }

    mutating func spend(on chain: ClusterTable.Chain) throws(Halt) -> ClusterTable.Chain {
        rest -= chain.extents.clusterCount
        guard rest >= 0 else { throw .damaged("many files or folders share their clusters") }
        return chain
    }
}
