import FATEngine
import FATFormat
import FATSupport

/// The clusters that are marked used and belong to no file, sorted back into chains and folders.
struct LostSpace: SurveyUser {
    let survey: Survey
    private var lost: BitSet
    /// The clusters that a lost one points to.
    private var followers = ClusterSet()
    private let spared: ClusterSet
    /// What cannot be read costs only itself. A repair must not go by such a partial view.
    private var passesFailures = false

    init(_ survey: Survey, spared: ClusterSet) throws(Halt) {
        (self.survey, self.spared) = (survey, spared)
        lost = BitSet(count: survey.layout.clusterCount)
        var reader = ClusterTable.Reader(survey.structures.table)
        try survey.volume.compareSpace { run throws(Halt) in
            lost.set(run.indexes, to: true)
            for cluster in run {
                if case .next(let next) = try reader.entry(of: cluster) { followers.insert(Run(next)) }
            }
        }
    }

    /// For a failing card. If that does not say which clusters are used, any may be that has no known owner.
    init(salvaging survey: Survey) {
        let known = survey.structures.ledger == nil ? nil : try? Self(survey, spared: ClusterSet())
        (self.survey, spared, passesFailures) = (survey, ClusterSet(), true)
        (lost, followers) = (known?.lost ?? Self.unowned(in: survey), known?.followers ?? ClusterSet())
    }

    private static func unowned(in survey: Survey) -> BitSet {
        let owned = survey.claims.owned
        let usage = usageAtUsualPlace(in: survey)
        var unowned = usage ?? BitSet(count: owned.count)
        if usage == nil { unowned.set(0..<owned.count, to: true) }
        owned.forEachRun(of: true, in: 0..<owned.count) { unowned.set($0, to: false) }
        return unowned
    }

    /// A bitmap whose record cannot be read is all but always in the first clusters. It spares a search of them all.
    private static func usageAtUsualPlace(in survey: Survey) -> BitSet? {
        let (layout, owned) = (survey.layout, survey.claims.owned)
        guard let size = layout.bitmapSize,
            case let place = layout.run(from: Cluster(index: 0), count: layout.clusters(holding: size)),
            survey.claims.isUnowned(Extents([place])),
            let bytes = try? survey.structures.cache.uncachedBytes(in: layout.range(of: place).prefix(size)),
            bytes.count == size
        else { return nil }
        let usage = BitSet(count: layout.clusterCount, bytes: bytes)
        var fits = usage.first(false, in: place.indexes) == nil
        owned.forEachRun(of: true, in: 0..<owned.count) { fits = fits && usage.first(false, in: $0) == nil }
        return fits ? usage : nil
    }

    mutating func takeChains(_ visit: (Extents) throws(Halt) -> Void) throws(Halt) {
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
    /// It tries each cluster that no chain leads to, which on exFAT is nearly all. The files of a folder that it has
    /// found are passed over, so few are read. `checkpoint` is told which share of the volume has been searched.
    func folders(checkpoint: (Double) throws(VolumeError) -> Void = { _ in }) throws(Halt) -> [Extents] {
        var (rest, starts, cursor, sieve) = (self, [Cluster](), 0, FolderSieve(structures))
        var (found, inner) = ([Extents](), Set<Cluster>())
        func nextStart() throws(Halt) -> Cluster? {
            if let start = starts.popLast() { return start }
            while let index = rest.lost.first(true, in: cursor..<lost.count) {
                if index / 4096 != cursor / 4096 {
                    survey.volume.progress("Looking for folders: \(index * 100 / lost.count)%")
                }
                try halting(try checkpoint(Double(index) / Double(lost.count)))
                cursor = index + 1
                let cluster = Cluster(index: index)
                guard !followers.contains(cluster) else { continue }
                do { if try sieve.passes(cluster) { return cluster } } catch {
                    guard passesFailures else { throw error }
                }
            }
            return nil
        }
        while found.count < Survey.limit, let start = try nextStart() {
            guard let folder = try passesFailures ? try? rest.takeFolder(at: start) : rest.takeFolder(at: start) else {
                continue
            }
            var isStale = false
            try forEachRecord(in: folder) { record throws(Halt) in
                guard let first = layout.cluster(numbered: record.metadata.firstCluster) else { return }
                // It was deleted long ago if its files' clusters have gone to others.
                if survey.claims.owned[first.index] { isStale = true }
                if record.metadata.isFolder {
                    inner.insert(first)
                    starts.append(first)
                } else if layout.allowsUnchainedRuns {
                    try rest.takeFile(record.metadata, at: first)
                }
            }
            if !isStale { found.append(folder) }
        }
        let outer = found.filter { !inner.contains($0[0]) }
        return outer.isEmpty ? Array(found.prefix(1)) : outer
    }

    private func forEachRecord(in folder: Extents, _ visit: (Record) throws(Halt) -> Void) throws(Halt) {
        let slots = structures.slots(in: folder)
        guard !passesFailures else { return try slots.forEachReadableRecord { try? visit($1) } }
        try slots.forEachItem { _, item throws(Halt) in if case .record(let record) = item { try visit(record) } }
    }

    private mutating func takeFile(_ metadata: Metadata, at first: Cluster) throws(Halt) {
        let count = min(layout.clusters(holding: metadata.size), lost.count - first.index)
        guard lost[first.index], count > 0 else { return }
        if !metadata.isContiguous {
            _ = try takeChain(from: first, limit: count)
        } else if let indexes = lost.firstRun(of: true, in: Range(start: first.index, count: count)) {
            lost.set(indexes, to: false)
        }
    }

    private mutating func takeFolder(at first: Cluster) throws(Halt) -> Extents? {
        guard lost[first.index] else { return nil }
        let (structures, limit) = (structures, layout.largestFolder / layout.clusterSize)
        if records.dotCount > 0 {
            // The rest of a folder whose start is gone has no dots, and only its files vouch for it.
            let piece = try FolderPiece(first, in: structures)
            let isPart =
                try structures.folderCluster(first) == .part
                && piece.children.contains {
                    lost[$0.run.lowerBound.index] || spared.contains($0.run.lowerBound)
                }
            return piece.isStart || isPart ? try takeChain(from: first, limit: limit) : nil
        }
        guard try structures.looksLikeFolder(first) else { return nil }
        return try takeChain(from: first, limit: limit) { cluster, next throws(Halt) in
            guard try !structures.holdsEndMark(cluster) else { return false }
            return try structures.looksLikeFolder(next)
        }
    }

    private mutating func takeChain(
        from first: Cluster, limit: Int, goesOn: (Cluster, Cluster) throws(Halt) -> Bool = { _, _ in true }
    ) throws(Halt) -> Extents {
        lost[first.index] = false
        let chain = try table.chain(from: first, limit: limit) { cluster, entry throws(Halt) in
            guard let next = successor(of: cluster, entry: entry), try goesOn(cluster, next) else { return nil }
            lost[next.index] = false
            return next
        }
        if let failure = chain.failure, !passesFailures { throw .failure(failure) }
        return chain.extents
    }

    private func successor(of cluster: Cluster, entry: ClusterTable.Entry) -> Cluster? {
        if case .next(let next) = entry, lost[next.index] { return next }
        // Most exFAT files lie in one piece, and have no chain.
        let neighbour = cluster.advanced(by: 1)
        guard layout.allowsUnchainedRuns, entry != .end, neighbour.index < lost.count else { return nil }
        return lost[neighbour.index] && !followers.contains(neighbour) ? neighbour : nil
    }
}
