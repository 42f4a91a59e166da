import FATEngine
import FATFormat
import FATSupport

/// Works out where each deleted file lay, and what speaks against that.
struct Locator: StructuresUser {
    /// A guess is worth little by then.
    private static let mostFilesToGoAround = 64

    private let finds: Finds
    let structures: Structures
    private let free: FreeSpace
    private var content: ContentCheck
    private var claims = Claims()
    /// Deleted files whose own first bytes are still there, by their first cluster.
    private var intact: [Cluster: Int32] = [:]
    private var intactStarts = ClusterSet()
    /// Hostile records could each lead over the whole volume.
    private var probesLeft = 1 << 20
    private var runsLeft = 1 << 21
    private var stepsLeft: Int

    init(_ finds: Finds, on structures: Structures, free: FreeSpace, content: ContentCheck) {
        (self.finds, self.structures, self.free, self.content) = (finds, structures, free, content)
        stepsLeft = 16 * structures.layout.clusterCount + (1 << 24)
    }

    /// Some files could not be given their places.
    var isExhausted: Bool { runsLeft <= 0 || stepsLeft <= 0 }

    mutating func locateAll(checkpoint: () throws(VolumeError) -> Void) throws(VolumeError) {
        let files = finds.items.indices.filter { finds.items[$0].isDistinct && !finds.items[$0].metadata.isFolder }
        for index in files {
            try checkpoint()
            guard let stated = layout.cluster(numbered: finds.items[index].metadata.firstCluster) else { continue }
            content.learn(from: finds.items[index], at: stated)
        }
        var starts: [Cluster?] = []
        for index in files {
            try checkpoint()
            starts.append(settleStart(of: index))
        }
        for case (let index, let start?) in zip(files, starts) {
            try checkpoint()
            place(index, from: start)
        }
        // Whatever took a folder's cluster has overwritten any older file there.
        for index in finds.items.indices where finds.items[index].metadata.isFolder {
            let folder = finds.items[index]
            guard folder.isDistinct, !folder.isConfirmed,
                let first = layout.cluster(numbered: folder.metadata.firstCluster),
                free.contains(first), intact[first] == nil
            else { continue }
            claims.add([Run(first)], for: index)
        }
        claims.forEachRivalry { [finds] in finds.items[$0].note(.rival($1)) }
    }

    private func clusterCount(of find: Find) -> Int { layout.clusters(holding: find.metadata.size) }

    // MARK: The first cluster

    private mutating func settleStart(of index: Int) -> Cluster? {
        let find = finds.items[index]
        guard find.metadata.size > 0 else {
            // Some systems clear the size as they delete.
            if find.metadata.firstCluster != 0 { finds.items[index].note(.sizeCleared) }
            return nil
        }
        let candidates = find.possibleStarts(on: structures)
        guard var start = candidates.first else {
            finds.items[index].note(.noPlace)
            return nil
        }
        var isGuess = false
        if candidates.count > 1 || start.number != find.metadata.firstCluster {
            (start, isGuess) = choose(among: candidates, for: find)
        }
        if isGuess { finds.items[index].note(.guessedUpperHalf) }
        guard !free.owned.contains(start) else { return start }
        let (doubt, isConfirmed) = content.judge(start, for: find)
        if let doubt { finds.items[index].note(doubt) }
        finds.items[index].isConfirmed = isConfirmed
        if isConfirmed, !isGuess, free.contains(start), intact[start] == nil {
            intact[start] = Int32(index)
            intactStarts.insert(Run(start))
        }
        return start
    }

    /// Tries each upper half that the number of the first cluster may have had.
    private mutating func choose(among candidates: [Cluster], for find: Find) -> (start: Cluster, isGuess: Bool) {
        enum Fit: Comparable { case none, possible, startsRight, startsAndEndsRight }
        probesLeft -= candidates.count
        guard probesLeft > 0 else { return (candidates[0], true) }
        let fits = candidates.map { start -> Fit in
            guard free.contains(start) else { return .none }
            let (doubt, isConfirmed) = content.judge(start, for: find)
            guard isConfirmed else { return doubt == nil ? .possible : .none }
            var confirmed = find
            confirmed.isConfirmed = true
            let runs = [layout.run(from: start, count: clusterCount(of: find))]
            return content.judgeEnd(of: runs, for: confirmed, isGuess: true).isConfirmed
                ? .startsAndEndsRight : .startsRight
        }
        guard let best = fits.max(), best != .none else { return (candidates[0], false) }
        let tied = zip(candidates, fits).filter { $1 == best }.map(\.0)
        let isStated = tied[0].number == find.metadata.firstCluster
        switch best {
        case .startsAndEndsRight: return (tied[0], tied.count > 1)
        case .startsRight: return (tied[0], tied.count > 1 || !isStated)
        // It may just as well have lain where another file is now.
        default: return (tied[0], tied.count > 1 || !isStated || !candidates.allSatisfy(free.contains))
        }
    }

    // MARK: The rest

    private mutating func place(_ index: Int, from start: Cluster) {
        let find = finds.items[index]
        guard !isExhausted else { return finds.items[index].note(.searchIncomplete) }
        let (runs, doubt, isGuess) = runs(of: find, from: start)
        runsLeft -= runs.count
        stepsLeft -= runs.clusterCount / 64
        finds.items[index].runs = runs
        if let doubt { finds.items[index].note(doubt) }
        claim(runs, for: index, from: start)
        if let stated = layout.cluster(numbered: find.metadata.firstCluster), stated != start, !find.isConfirmed {
            claim(guess(clusterCount(of: find), from: stated, for: nil), for: index, from: stated)
        }
        guard finds.items[index].verdict == .whole else { return }
        let end = content.judgeEnd(of: runs, for: find, isGuess: isGuess)
        if let doubt = end.doubt { finds.items[index].note(doubt) }
        if isGuess, !end.isConfirmed, runs.clusterCount > 1, find.metadata.wasChangedLater {
            finds.items[index].note(.grewLater)
        }
    }

    private mutating func runs(of find: Find, from start: Cluster) -> (runs: [Run], doubt: Doubt?, isGuess: Bool) {
        let count = clusterCount(of: find)
        // Where the FAT is the ledger, a chain survives only while it is marked as used.
        var chain = ClusterTable.Chain?.none
        if layout.allowsUnchainedRuns || !free.contains(start) && !free.owned.contains(start) {
            chain = try? structures.chain(
                of: Allocation(
                    firstCluster: start.number, size: find.metadata.size, isContiguous: find.metadata.isContiguous))
            if !find.metadata.isContiguous { stepsLeft -= chain?.extents.clusterCount ?? 0 }
        }
        let known = chain?.extents.runs ?? []
        if find.metadata.isContiguous || chain?.ending == .mark && known.clusterCount == count {
            guard known.clusterCount == count else { return (known, .noPlace, false) }
            guard !known.allSatisfy(free.contains) else { return (known, nil, false) }
            let isUnfreed = known.allSatisfy { free.first(isFree: true, in: $0) == nil && isLost($0) }
            return (known, isUnfreed ? .stillAllocated : free.contains(start) ? .partTaken : .startTaken, false)
        }

        let straight = layout.run(from: start, count: count)
        guard free.contains(start) else { return ([straight], .startTaken, true) }
        // A chain that ends too soon or goes on too long has become another file's. One that breaks off may be its own.
        var runs = chain?.ending == .broken && known.allSatisfy(free.contains) ? Extents(known) : Extents()
        for run in guess(count - runs.clusterCount, from: runs.last?.advanced(by: 1) ?? start, for: find) {
            runs.append(run)
        }
        guard runs.clusterCount == count else { return ([straight], .noRoom, true) }
        let doubt: Doubt? = layout.allowsUnchainedRuns ? .chainLost : runs.runs.count > 1 ? .betweenOthers : nil
        return (runs.runs, doubt, true)
    }

    private func isLost(_ run: Run) -> Bool {
        free.owned.firstMember(in: run) == nil && (try? structures.ledger?.usedRuns(in: run)) == [run]
    }

    /// The first `count` free clusters from `start` on, wrapping at the end, as most systems hand them out.
    ///
    /// It goes around the deleted files that are still intact, and were there before `find` was last written.
    private mutating func guess(_ count: Int, from start: Cluster, for find: Find?) -> [Run] {
        var (extents, next, hasWrapped, passed) = (Extents(), start, false, 0)
        while extents.clusterCount < count, extents.runs.count < runsLeft {
            guard var run = free.run(from: next, limit: count - extents.clusterCount) else {
                if hasWrapped { break }
                (next, hasWrapped) = (Cluster(index: 0), true)
                continue
            }
            if hasWrapped { run = run.clamped(to: Cluster(index: 0)..<start) }
            guard !run.isEmpty else { break }
            next = run.upperBound
            if let find, passed < Self.mostFilesToGoAround, let other = firstIntact(in: run, besides: start),
                other.find.metadata.created.wallClock <= find.metadata.modified.wallClock
            {
                (run, next, passed) = (run.lowerBound..<other.run.lowerBound, other.run.upperBound, passed + 1)
            }
            extents.append(run)
        }
        return extents.runs
    }

    /// With the clusters that it has for certain: those up to the first that it cannot have.
    private func firstIntact(in run: Run, besides own: Cluster) -> (find: Find, run: Run)? {
        let rest = run.lowerBound == own ? run.dropFirst() : run
        guard let start = intactStarts.firstMember(in: rest), let index = intact[start] else { return nil }
        let find = finds.items[Int(index)]
        return free.run(from: start, limit: clusterCount(of: find)).map { (find, $0) }
    }

    /// Another file's first bytes would be gone if this one had been written over them, so there it has no claim.
    private mutating func claim(_ runs: [Run], for index: Int, from start: Cluster) {
        var own: [Run] = []
        for var rest in runs {
            while stepsLeft > 0, let other = firstIntact(in: rest, besides: start) {
                own.append(rest.lowerBound..<other.run.lowerBound)
                rest = min(other.run.upperBound, rest.upperBound)..<rest.upperBound
                finds.items[index].note(.crossesOther)
                stepsLeft -= 16
            }
            own.append(rest)
        }
        own.removeAll(where: \.isEmpty)
        runsLeft -= max(own.count - runs.count, 0)
        claims.add(own, for: index)
    }
}

extension Metadata {
    /// Whether more time lies between its making and its last change than any copy or recording of its size takes.
    fileprivate var wasChangedLater: Bool {
        created != .unset && modified.wallClock - created.wallClock > 10 + size / (64 * kibibyte)
    }
}
