import FATFormat
import FATSupport

/// Hands out clusters. It knows more than the disk does: a cluster is taken here long before a commit says so,
/// and stays taken until the commit that frees it is durable.
///
/// The disk's ledger is read a group at a time, when first needed, and always before a commit edits that group.
package final class Allocator {
    /// One bit for each cluster of a run, set if it is not to be had.
    package typealias Usage = (Run) throws(Halt) -> BitSet

    static let groupLength = 32_768

    private let layout: Layout
    private let usage: Usage

    /// For each group, how many clusters are free, once that is known.
    private var freeCounts: [UInt16?]
    /// The bits of groups that may differ from the disk. Full and empty groups need none.
    private var changedGroups: [NumberKey: BitSet] = [:]
    private var lastRead: (group: Int, bits: BitSet)?
    private var knownFree = 0
    private var uncountedClusters: Int
    private let hint: SpaceSummary?
    /// Net clusters taken since mounting: here, and on the disk.
    private var taken = 0
    private var takenOnDisk = 0

    /// Where the search for free clusters starts.
    private(set) var cursor: Cluster
    private var lastGrantEnd: Cluster?
    private let spared: SparedSpace

    /// It takes the first clusters that are free, and spares none.
    package convenience init(_ layout: Layout, usage: @escaping Usage) {
        self.init(layout, usage: usage, hint: nil, sparing: SparedSpace(nil))
    }

    init(_ layout: Layout, usage: @escaping Usage, hint: SpaceSummary?, sparing spared: SparedSpace) {
        (self.layout, self.usage, self.spared) = (layout, usage, spared)
        freeCounts = Array(repeating: nil, count: layout.clusterCount.units(of: Self.groupLength))
        uncountedClusters = layout.clusterCount
        self.hint = hint
        cursor = hint?.nextFree ?? Cluster(index: 0)
    }

    // MARK: Sparing deleted files

    func spare(_ runs: [Run]) { spared.add(runs) }

    /// At most so many of the free clusters are spared.
    func sparedCount() throws(Halt) -> Int {
        try completeSpared()
        return spared.count
    }

    private func completeSpared() throws(Halt) {
        // Where the volume does not say how far writing had come, it was at least past what has been deleted.
        guard let end = try spared.complete(with: self), hint?.nextFree == nil else { return }
        if end.index < layout.clusterCount { cursor = max(cursor, end) }
    }

    /// As ``firstFree(from:limit:)``, but may pass over what is spared.
    private func firstFree(from first: Cluster, limit: Int, sparing: Bool) throws(Halt) -> Run? {
        var start = first
        while let run = try firstFree(from: start, limit: limit) {
            guard sparing, spared.count > 0, let member = spared.clusters.firstMember(in: run) else { return run }
            if member > run.lowerBound { return run.lowerBound..<member }
            guard let next = spared.clusters.first(false, in: member..<Cluster(index: layout.clusterCount)) else {
                break
            }
            start = next
        }
        return nil
    }

    private func finder(sparing: Bool) -> FreeClusters.Finder<Halt> {
        { start, limit throws(Halt) in try self.firstFree(from: start, limit: limit, sparing: sparing) }
    }

    /// Searches again and again, each time with fewer clusters spared.
    private func sparingMost(_ search: () throws(Halt) -> Run?) throws(Halt) -> Run? {
        repeat {
            if let run = try search() { return run }
            // With nothing free at all, a commit is waited for, and what it frees is still to be spared.
        } while try firstFree(from: Cluster(index: 0), limit: 1) != nil && spared.giveUpOlderHalf()
        return nil
    }

    // MARK: Counting

    var isCounted: Bool { uncountedClusters == 0 }
    var leastFreeCount: Int { knownFree }

    /// Exact once all is counted. Until then it follows the volume's hint, unless what has been seen refutes that.
    var freeCount: Int? {
        if isCounted { return knownFree }
        return hint?.freeCount.flatMap {
            (knownFree...knownFree + uncountedClusters).contains($0 - taken) ? $0 - taken : nil
        }
    }

    var summary: SpaceSummary {
        let free = freeCount.map { min(max($0 + taken - takenOnDisk, 0), layout.clusterCount) }
        return .init(freeCount: free, nextFree: cursor)
    }

    /// The next stretch that a census has to read, of at most `groupCount` whole groups.
    func uncounted(from start: Cluster, groupCount: Int) -> Run? {
        guard let first = freeCounts[start.index.units(of: Self.groupLength)...].firstIndex(of: nil) else { return nil }
        let groups = (first..<freeCounts.count).prefix(groupCount).prefix { freeCounts[$0] == nil }
        return clusters(in: first).lowerBound..<clusters(in: groups.upperBound - 1).upperBound
    }

    /// Takes in what a census has read. Groups that were loaded meanwhile know better.
    func noteUsage(_ bits: BitSet, of run: Run) {
        run.indexes.forEachPiece(of: Self.groupLength) { piece in
            let used = bits.setCount(in: piece.shifted(by: -run.lowerBound.index))
            noteCount(piece.count - used, of: piece.lowerBound / Self.groupLength)
        }
    }

    private func noteCount(_ free: Int, of group: Int) {
        guard freeCounts[group] == nil else { return }
        freeCounts[group] = UInt16(free)
        knownFree += free
        uncountedClusters -= clusters(in: group).count
    }

    // MARK: Finding

    /// The first free clusters from `start` on, at most `limit` of them, and all in one group.
    ///
    /// A few groups that cannot be read are passed over, so that one bad sector does not stop all writing.
    func firstFree(from start: Cluster, limit: Int) throws(Halt) -> Run? {
        var failures: [VolumeError] = []
        for group in start.index / Self.groupLength..<freeCounts.count where freeCounts[group] != 0 {
            let base = group * Self.groupLength
            let bits: BitSet
            do { bits = try self.bits(of: group) } catch {
                failures.append(try error.failureUnlessWaiting())
                if failures.count > 4 { throw error } else { continue }
            }
            guard let first = bits.first(false, in: min(max(start.index - base, 0), bits.count)..<bits.count) else {
                continue
            }
            let bound = first + min(limit, bits.count - first)
            return Run(indexes: base + first..<base + (bits.first(true, in: first..<bound) ?? bound))
        }
        if start.index == 0, let failure = failures.first { throw .failure(failure) }
        return nil
    }

    func isFree(_ cluster: Cluster) throws(Halt) -> Bool {
        guard cluster.index < layout.clusterCount else { return false }
        return try !bits(of: cluster.index / Self.groupLength)[cluster.index % Self.groupLength]
    }

    // MARK: Taking and giving back

    /// Takes up to `count` clusters, straight after `tail` if they are free. Nil means that the volume is full.
    ///
    /// If another writer got there first, the next `elbowRoom` clusters are passed over for this one to grow into.
    package func take(upTo count: Int, after tail: Cluster?, elbowRoom: Int = 0) throws(Halt) -> Run? {
        try completeSpared()
        let next = tail?.advanced(by: 1)
        if let next, try isFree(next), !spared.clusters.contains(next),
            let run = try firstFree(from: next, limit: count, sparing: true)
        {
            return try grant(run, cursor: run.contains(cursor) ? run.upperBound : cursor)
        }
        let found = try sparingMost { () throws(Halt) in
            if let run = try firstFree(from: cursor, limit: count, sparing: true) { return run }
            return try firstFree(from: Cluster(index: 0), limit: count, sparing: true)
        }
        guard let run = found else { return nil }
        let room = next == nil || next == lastGrantEnd ? 0 : min(elbowRoom, layout.clusterCount - run.upperBound.index)
        return try grant(run, cursor: run.upperBound.advanced(by: room))
    }

    /// Takes `count` clusters in one piece, if there is such a gap.
    package func takeContiguous(_ count: Int, after tail: Cluster?) throws(Halt) -> Run? {
        try completeSpared()
        // A file in pieces is the lesser evil, for as long as they need be none of a deleted one.
        let mustSpare = spared.count > 0 && (freeCount ?? layout.clusterCount) - spared.count >= count
        for start in [tail?.advanced(by: 1) ?? cursor, Cluster(index: 0)] {
            let gap = try FreeClusters.gap(of: count, from: start, by: finder(sparing: mustSpare))
            if let gap { return try grant(gap, cursor: max(cursor, gap.upperBound)) }
        }
        return nil
    }

    /// Takes the first free cluster that passes a test.
    package func takeOne(where isSuitable: (Cluster) -> Bool) throws(Halt) -> Run? {
        try completeSpared()
        let found = try sparingMost { () throws(Halt) in
            var start = Cluster(index: 0)
            while let run = try firstFree(from: start, limit: Self.groupLength, sparing: true) {
                if let cluster = run.first(where: isSuitable) { return Run(cluster) }
                start = run.upperBound
            }
            return nil
        }
        guard let found else { return nil }
        return try grant(found, cursor: cursor)
    }

    /// Borrows `count` clusters for a note. Nil if there are too few, or if they lie in more than `limit` runs.
    ///
    /// The volume's last are the least likely to hold a deleted file. But where one may have to suffer, they are those
    /// that data would get next: a file that has lost its start shows it, and one that has lost its end may not.
    func borrow(_ count: Int, inAtMost limit: Int, mayTakeSpared: Bool) throws(Halt) -> [Run]? {
        try completeSpared()
        func next(sparing: Bool) throws(Halt) -> [Run]? {
            let end = Cluster(index: layout.clusterCount)
            return try FreeClusters.next(count, inAtMost: limit, from: cursor, end: end, by: finder(sparing: sparing))
        }
        var found = spared.hasGivenUp ? try next(sparing: true) : try last(count, inAtMost: limit)
        if found == nil, mayTakeSpared { found = try next(sparing: false) }
        // Where the way ahead is in small pieces, the note counts for more.
        if found == nil, spared.hasGivenUp { found = try last(count, inAtMost: limit) }
        guard let runs = found else { return nil }
        for run in runs { try keepInMemory(run) }
        for run in runs { mark(run, asUsed: true) }
        return runs.merged()
    }

    private func last(_ count: Int, inAtMost limit: Int) throws(Halt) -> [Run]? {
        var (runs, rest) = ([Run](), count)
        for group in freeCounts.indices.reversed() where freeCounts[group] != 0 && rest > 0 && runs.count <= limit {
            var bits = try bits(of: group)
            spared.clusters.mark(in: &bits, from: clusters(in: group).lowerBound)
            for gap in bits.runs(of: false, in: 0..<bits.count).reversed() where rest > 0 {
                runs.append(Run(indexes: gap.suffix(rest).shifted(by: group * Self.groupLength)))
                rest -= min(gap.count, rest)
            }
        }
        return rest == 0 && runs.count <= limit ? runs : nil
    }

    /// Takes exactly these clusters, which are free.
    package func take(_ run: Run) throws(Halt) {
        try keepInMemory(run)
        mark(run, asUsed: true)
    }

    /// Makes `run` available again. It was taken here, or has been through ``keepInMemory(_:)``.
    package func release(_ run: Run) {
        mark(run, asUsed: false)
        if run.upperBound == cursor, !spared.clusters.contains(run.lowerBound) { cursor = run.lowerBound }
    }

    /// Notes that a commit marks this many more clusters as used on the disk.
    func noteTakenOnDisk(_ count: Int) { takenOnDisk += count }

    private func grant(_ run: Run, cursor newCursor: Cluster) throws(Halt) -> Run {
        try take(run)
        spared.remove(run)
        cursor = newCursor.index < layout.clusterCount ? newCursor : Cluster(index: 0)
        lastGrantEnd = run.upperBound
        return run
    }

    // MARK: Groups

    private func clusters(in group: Int) -> Run {
        Run(indexes: group * Self.groupLength..<min((group + 1) * Self.groupLength, layout.clusterCount))
    }

    private func isUniform(_ group: Int) -> Bool {
        freeCounts[group] == 0 || freeCounts[group] == UInt16(clusters(in: group).count)
    }

    private func uniformBits(of group: Int) -> BitSet? {
        guard isUniform(group) else { return nil }
        var bits = BitSet(count: clusters(in: group).count)
        if freeCounts[group] == 0 { bits.set(0..<bits.count, to: true) }
        return bits
    }

    private func bits(of group: Int) throws(Halt) -> BitSet {
        if let bits = changedGroups[group] ?? uniformBits(of: group) { return bits }
        if let lastRead, lastRead.group == group { return lastRead.bits }
        let bits = try usage(clusters(in: group))
        noteCount(bits.count - bits.setCount, of: group)
        lastRead = (group, bits)
        return bits
    }

    /// Reads what it takes to change the state of `run`, so that doing so cannot fail.
    func keepInMemory(_ run: Run) throws(Halt) {
        for group in run.lowerBound.index / Self.groupLength..<run.upperBound.index.units(of: Self.groupLength)
        where changedGroups[group] == nil && !isUniform(group) {
            let bits = try bits(of: group)
            if !isUniform(group) { changedGroups[group] = bits }
        }
    }

    private func mark(_ run: Run, asUsed isUsed: Bool) {
        lastRead = nil
        run.indexes.forEachPiece(of: Self.groupLength) { piece in
            let (group, start) = piece.lowerBound.quotientAndRemainder(dividingBy: Self.groupLength)
            guard var bits = changedGroups.removeValue(forKey: NumberKey(group)) ?? uniformBits(of: group),
                let oldFree = freeCounts[group]
            else { preconditionFailure("a group was changed before it was read") }
            let change = bits.set(Range(start: start, count: piece.count), to: isUsed) * (isUsed ? 1 : -1)
            let free = Int(oldFree) - change
            freeCounts[group] = UInt16(free)
            knownFree -= change
            taken += change
            if free > 0, free < bits.count { changedGroups[group] = bits }
        }
    }
}
