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
        func attempt(maySkip: Bool, _ body: () throws(Halt) -> Void) throws(Halt) {
            do { try body() } catch { guard maySkip, try !error.failureUnlessWaiting().isDamage else { throw error } }
        }
        var walker = try TreeWalker(self, root: false)
        while let (maySkip, slots) = walker.next() {
            willEnterFolder()
            try attempt(maySkip: maySkip) { () throws(Halt) in
                try slots.forEachItem { slot, item throws(Halt) in
                    guard case .record(let record) = item else { return }
                    try visit(slots.offset(of: slot), record)
                    guard record.metadata.isFolder else { return }
                    try attempt(maySkip: skippingUnreadable) { () throws(Halt) in
                        let fresh = try walker.reach.own(allocation(of: record.metadata)).fresh
                        walker.enter(fresh, as: skippingUnreadable)
                    }
                }
            }
        }
        return walker.reach.owned
    }

    /// Follows the chains of the records that `counts`, which gets each with its place on the device.
    package func ownership(of counts: (_ offset: Int, Record) -> Bool = { _, _ in true }) throws(Halt) -> Ownership {
        var (found, reach) = (Ownership(), Reach(in: self))
        func own(_ allocation: Allocation, mayBeLeftover: Bool = false) throws(Halt) {
            let chain = try reach.own(allocation).chain
            for run in chain.extents.runs where mayBeLeftover {
                if try ledger?.usedRuns(in: run) != [run] { found.disputed.insert(run) }
            }
            for run in chain.extents.runs where reach.shared.firstMember(in: run) != nil { found.disputed.insert(run) }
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
        found.owned = reach.owned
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
