import FATFormat

/// The clusters of deleted files, which new ones take only when there are no others.
final class SparedSpace {
    private static let mostRuns = 1 << 16

    private(set) var clusters = ClusterSet()
    private(set) var count = 0
    /// Some deleted files that are still whole are no longer among them.
    private(set) var hasGivenUp = false
    /// Oldest first.
    private var runs: [Run] = []

    private let isWanted: Bool
    /// Nil once they are known.
    private var earlier: EarlierDeletions?

    /// Without `earlier`, it spares nothing at all.
    init(_ earlier: EarlierDeletions?) { (self.earlier, isWanted) = (earlier, earlier != nil) }

    /// The first time, takes in the files that were deleted before this mount, and returns where the last of all ends.
    func complete(with allocator: Allocator) throws(Halt) -> Cluster? {
        guard let older = try earlier?.find(with: allocator) else { return nil }
        earlier = nil
        // Old records often name clusters that a later file has had since. Those are that file's, and go when it does.
        var own: [Run] = []
        for run in older.reversed() {
            own += clusters.runs(false, in: run)
            count += clusters.insert(run)
        }
        runs = own.reversed() + runs
        limitRuns()
        return runs.lazy.map { $0.upperBound }.max()
    }

    func add(_ newer: [Run]) {
        guard isWanted else { return }
        for run in newer { count += clusters.insert(run) }
        runs += newer
        limitRuns()
    }

    private func limitRuns() {
        guard runs.count > Self.mostRuns else { return }
        // Neighbours that went one after the other lose only their order.
        runs = Extents(runs).runs
        while runs.count > Self.mostRuns / 2 { giveUpOlderHalf() }
    }

    func remove(_ run: Run) {
        if count > 0 { count -= clusters.remove(run) }
    }

    /// By halves, so that a volume which fills up is searched only a few times. False if nothing was left.
    @discardableResult
    func giveUpOlderHalf() -> Bool {
        guard !runs.isEmpty else { return false }
        let half = runs.count.units(of: 2)
        for run in runs.prefix(half) { remove(run) }
        runs.removeFirst(half)
        hasGivenUp = true
        return true
    }
}
