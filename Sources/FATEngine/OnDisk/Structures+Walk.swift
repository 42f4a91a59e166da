import FATSupport

// Questions about a cluster that only a look at every record can answer.
extension Structures {
    /// Visits every record that a path leads to, with its place on the device. Time is linear in the folders' size.
    func forEachRecord(_ visit: (_ offset: Int, Record) throws(VolumeError) -> Void) throws(VolumeError) {
        var (pending, seen) = ([Allocation](), ClusterSet())
        var budget = StepBudget(layout)
        var slots = try rootSlots()
        while true {
            try slots.forEachItem { slot, item throws(VolumeError) in
                guard case .record(let record) = item else { return }
                try visit(slots.offset(of: slot), record)
                guard record.metadata.isFolder, let first = layout.cluster(numbered: record.metadata.firstCluster),
                    !seen.contains(first)
                else { return }
                seen.insert(Run(start: first, count: 1))
                pending.append(allocation(of: record.metadata))
            }
            guard let folder = pending.popLast() else { return }
            let extents = try chain(of: folder).extents
            try budget.spend(extents.clusterCount)
            slots = FolderSlots(structures: self, place: .clusters(extents))
        }
    }

    /// The first cluster of a chain that goes on past what `allocation` needs, given the clusters that it does need.
    func surplusStart(of allocation: Allocation, after extents: Extents) throws(VolumeError) -> Cluster? {
        guard !allocation.isContiguous else { return nil }
        guard let last = extents.last else { return layout.cluster(numbered: allocation.firstCluster) }
        var reader = ClusterTable.Reader(table)
        if case .next(let next) = try reader.entry(of: last) { return next } else { return nil }
    }

    /// For each chain that goes on past its size, by ``surplusStart(of:after:)``, the part that is nobody else's.
    func surplusChains() throws(VolumeError) -> [Cluster: [Run]] {
        var (owned, starts) = (ClusterSet(), [Cluster]())
        var budget = StepBudget(layout)
        func own(_ allocation: Allocation) throws(VolumeError) {
            let extents = try chain(of: allocation).extents
            try budget.spend(extents.clusterCount)
            for run in extents.runs { owned.insert(run) }
            if let start = try surplusStart(of: allocation, after: extents) { starts.append(start) }
        }
        if case .clusters(let root) = try rootSlots().place { for run in root.runs { owned.insert(run) } }
        for case let file? in [bitmapFile, upcaseFile] { try own(file.allocation) }
        try forEachRecord { _, record throws(VolumeError) in
            for allocation in [allocation(of: record.metadata)] + records.extraAllocations(of: record) {
                try own(allocation)
            }
        }

        var chains: [Cluster: [Run]] = [:]
        var reader = ClusterTable.Reader(table)
        for start in starts where chains[start] == nil {
            var (extents, cluster) = (Extents(), start)
            while !owned.contains(cluster), try ledger?.isUsed(cluster, in: cache) == true,
                case let entry = try reader.entry(of: cluster), entry != .bad
            {
                owned.insert(Run(start: cluster, count: 1))
                extents.append(Run(start: cluster, count: 1))
                if case .next(let next) = entry { cluster = next }
            }
            chains[start] = extents.runs
        }
        return chains
    }
}

/// Ends a walk that cross-linked chains would lead over the same clusters again and again.
private struct StepBudget {
    private var rest: Int

    init(_ layout: Layout) { rest = 4 * layout.clusterCount }

    mutating func spend(_ steps: Int) throws(VolumeError) {
        rest -= steps
        if rest < 0 { throw .damaged("many files or folders share their clusters") }
    }
}
