import FATFormat
import FATSupport

// Questions about a cluster that only a look at every record can answer.
extension Structures {
    /// Visits every record that a path leads to, with its place on the device. Returns the folders' clusters.
    ///
    /// Time is linear in the size of the folders.
    @discardableResult
    package func forEachRecord(skippingUnreadable: Bool = false, _ visit: (_ offset: Int, Record) throws(Halt) -> Void)
        throws(Halt) -> ClusterSet
    {
        var (pending, folders, budget) = ([Allocation](), ClusterSet(), StepBudget(layout))
        func read(_ slots: FolderSlots) throws(Halt) {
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

    /// The clusters that records reach within their sizes, and where their chains go on past those.
    func ownership(countingSuperseded: Bool) throws(Halt) -> (owned: ClusterSet, surplusStarts: [Cluster]) {
        var (owned, starts, budget) = (ClusterSet(), [Cluster](), StepBudget(layout))
        func own(_ allocation: Allocation) throws(Halt) {
            let chain = try budget.spend(on: chain(of: allocation))
            for run in chain.extents.runs { owned.insert(run) }
            if let start = chain.surplusStart { starts.append(start) }
        }
        for case let allocation? in [rootAllocation, bitmapFile?.allocation, upcaseFile?.allocation] {
            try own(allocation)
        }
        try forEachRecord { _, record throws(Halt) in
            guard countingSuperseded || !record.metadata.isSuperseded else { return }
            for allocation in [allocation(of: record.metadata)] + records.extraAllocations(of: record) {
                try own(allocation)
            }
        }
        return (owned, starts)
    }

    /// For each chain that goes on past its size, by the cluster at which it does, the part that is nobody else's.
    func surplusChains() throws(Halt) -> [Cluster: [Run]] {
        var (owned, starts) = try ownership(countingSuperseded: true)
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
