import FATSupport

/// The clusters that are marked used and belong to no file, sorted back into chains and folders.
struct LostSpace {
    private let survey: Survey
    private var structures: Structures { survey.structures }
    private var layout: Layout { survey.layout }
    private var lost: BitSet
    /// The clusters that a lost one points to.
    private var followers = ClusterSet()

    init(_ survey: Survey) throws(VolumeError) {
        self.survey = survey
        lost = BitSet(count: survey.layout.clusterCount)
        var reader = ClusterTable.Reader(survey.structures.table)
        try survey.compareSpace { run throws(VolumeError) in
            lost.set(run.indexes, to: true)
            for cluster in run {
                if case .next(let next) = try reader.entry(of: cluster) { followers.insert(Run(start: next, count: 1)) }
            }
        }
    }

    mutating func takeChains(_ visit: (Extents) throws(VolumeError) -> Void) throws(VolumeError) {
        // What is left after the chains that have a start are the circles.
        for takesAny in [false, true] {
            var index = 0
            while let start = lost.first(true, in: index..<lost.count) {
                index = start + 1
                guard takesAny || !followers.contains(Cluster(index: start)) else { continue }
                try visit(takeChain(from: Cluster(index: start), limit: layout.largestFile / layout.clusterSize))
            }
        }
    }

    /// The lost folders that no other lost folder holds.
    ///
    /// Reading every lost cluster would take too long. So it looks where a chain starts, and, since exFAT has no
    /// chains to tell neighbours apart, just after each file and folder that it has placed.
    func folders() throws(VolumeError) -> [Extents] {
        var (rest, starts) = (self, [Cluster]())
        try rest.takeChains { starts.append($0[0]) }
        starts.reverse()
        rest = self
        var (found, inner) = ([Extents](), Set<Cluster>())
        while let start = starts.popLast(), found.count < Survey.limit {
            guard let folder = try rest.takeFolder(at: start) else { continue }
            var isStale = false
            starts += folder.runs.map(\.upperBound)
            try slots(in: folder).forEachItem { _, item throws(VolumeError) in
                guard case .record(let record) = item,
                    let first = layout.cluster(numbered: record.metadata.firstCluster)
                else { return }
                // It was deleted long ago if its files' clusters have gone to others.
                if survey.owned[first.index] { isStale = true }
                if record.metadata.isFolder {
                    inner.insert(first)
                    starts.append(first)
                } else if layout.format == .exfat {
                    starts += try rest.takeFile(record.metadata, at: first).map(\.upperBound)
                }
            }
            if !isStale { found.append(folder) }
        }
        let outer = found.filter { !inner.contains($0[0]) }
        return outer.isEmpty ? Array(found.prefix(1)) : outer
    }

    private mutating func takeFile(_ metadata: Metadata, at first: Cluster) throws(VolumeError) -> [Run] {
        let count = min(layout.clusters(holding: metadata.size), lost.count)
        guard lost[first.index], count > 0 else { return [] }
        guard metadata.isContiguous else { return try takeChain(from: first, limit: count).runs }
        guard let indexes = lost.firstRun(of: true, in: first.index..<min(first.index + count, lost.count)) else {
            return []
        }
        lost.set(indexes, to: false)
        return [Run(indexes: indexes)]
    }

    private mutating func takeFolder(at first: Cluster) throws(VolumeError) -> Extents? {
        guard first.index < lost.count, lost[first.index] else { return nil }
        let (structures, limit) = (structures, layout.largestFolder / layout.clusterSize)
        if let format = structures.records as? FATRecordFormat {
            let dot = try structures.cache.bytes(in: Range(start: layout.offset(of: first), count: slotSize))
            guard dot.starts(with: FATRecordFormat.dot), format.metadata(dot).firstCluster == first.number else {
                return nil
            }
            return try takeChain(from: first, limit: limit)
        }
        guard try structures.looksLikeFolder(first) else { return nil }
        return try takeChain(from: first, limit: limit) { cluster, next throws(VolumeError) in
            let lastSlot = structures.layout.offset(of: cluster.advanced(by: 1)) - slotSize
            guard try structures.cache.bytes(in: Range(start: lastSlot, count: 1)) != [0] else { return false }
            return try structures.looksLikeFolder(next)
        }
    }

    private mutating func takeChain(
        from first: Cluster, limit: Int, goesOn: (Cluster, Cluster) throws(VolumeError) -> Bool = { _, _ in true }
    ) throws(VolumeError) -> Extents {
        var reader = ClusterTable.Reader(structures.table)
        var (extents, cluster) = (Extents(), first)
        while true {
            lost[cluster.index] = false
            extents.append(Run(start: cluster, count: 1))
            guard extents.clusterCount < limit, let next = successor(of: cluster, entry: try reader.entry(of: cluster)),
                try goesOn(cluster, next)
            else { return extents }
            cluster = next
        }
    }

    private func successor(of cluster: Cluster, entry: ClusterTable.Entry) -> Cluster? {
        if case .next(let next) = entry, lost[next.index] { return next }
        // Most exFAT files lie in one piece, and have no chain.
        let neighbour = cluster.advanced(by: 1)
        guard layout.format == .exfat, entry != .end, neighbour.index < lost.count else { return nil }
        return lost[neighbour.index] && !followers.contains(neighbour) ? neighbour : nil
    }

    private func slots(in extents: Extents) -> FolderSlots {
        FolderSlots(structures: structures, place: .clusters(extents))
    }
}
