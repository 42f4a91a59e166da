import FATFormat
import FATSupport

/// What the records of a volume lay claim to.
package struct Ownership {
    fileprivate(set) var reach: Reach
    /// Runs that are free although what may be a leftover record names them.
    fileprivate var unallocated = ClusterSet()
    /// Where chains go on past their sizes.
    fileprivate var surplusStarts: [Cluster] = []

    package var owned: ClusterSet { reach.owned }

    /// Whether freeing `run` could take it from another file.
    func disputes(_ run: Run) -> Bool { reach.shared.firstMember(in: run) ?? unallocated.firstMember(in: run) != nil }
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
    package func ownership(
        skippingUnreadable: Bool = false, of counts: (_ offset: Int, Record) -> Bool = { _, _ in true }
    ) throws(Halt) -> Ownership {
        var found = Ownership(reach: Reach(in: self))
        func own(_ allocation: Allocation, mayBeLeftover: Bool = false) throws(Halt) {
            try attempt(maySkip: skippingUnreadable) { () throws(Halt) in
                let chain = try found.reach.own(allocation).chain
                for run in chain.extents.runs where mayBeLeftover {
                    if try ledger?.usedRuns(in: run) != [run] { found.unallocated.insert(run) }
                }
                if let start = chain.surplusStart { found.surplusStarts.append(start) }
            }
        }
        for allocation in systemAllocations { try own(allocation) }
        try attempt(maySkip: skippingUnreadable) { () throws(Halt) in
            try forEachRecord(skippingUnreadable: skippingUnreadable) { offset, record throws(Halt) in
                guard counts(offset, record) else { return }
                try own(allocation(of: record.metadata), mayBeLeftover: record.metadata.mayBeLeftover)
                for allocation in records.extraAllocations(of: record) { try own(allocation) }
            }
        }
        return found
    }

    private func attempt(maySkip: Bool, _ body: () throws(Halt) -> Void) throws(Halt) {
        do { try body() } catch { guard maySkip, try !error.failureUnlessWaiting().isDamage else { throw error } }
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
            owned.insert(Run(cluster))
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
