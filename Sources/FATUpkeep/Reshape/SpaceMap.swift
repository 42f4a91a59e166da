import FATEngine
import FATFormat
import FATSupport

/// A bit for each cluster, set if it cannot be had. It is a value, so that a plan can try things on a copy.
struct SpaceMap {
    private(set) var bits: BitSet
    private(set) var freeCount: Int
    /// Searches go on from here, and so stay linear.
    private var rover = Cluster(index: 0)
    /// No free run is longer.
    private var longest = Int.max

    init(count: Int, taken: [Run] = []) {
        (bits, freeCount) = (BitSet(count: count), count)
        take(taken)
    }

    var takenRuns: [Run] { runs(taken: true, in: Run(indexes: 0..<bits.count)) }
    var freeRuns: [Run] { runs(taken: false, in: Run(indexes: 0..<bits.count)) }

    func runs(taken: Bool, in run: Run) -> [Run] { bits.runs(of: taken, in: run.indexes).map(Run.init(indexes:)) }

    func isFree(_ indexes: Range<Int>) -> Bool {
        indexes.lowerBound >= 0 && indexes.upperBound <= bits.count && bits.first(true, in: indexes) == nil
    }

    mutating func take(_ runs: [Run]) {
        for run in runs { freeCount -= bits.set(run.indexes, to: true) }
    }

    mutating func release(_ runs: [Run]) {
        for run in runs { freeCount += bits.set(run.indexes, to: false) }
        longest = .max
    }

    /// Takes clusters that lie side by side if there are such, and otherwise any. Nil if there are too few.
    mutating func take(_ count: Int) -> [Run]? {
        guard let runs = count == 0 ? [] : freeRun(of: count).map({ [$0] }) ?? find(count, inAtMost: .max) else {
            return nil
        }
        take(runs)
        rover = runs.last?.upperBound ?? rover
        return runs
    }

    /// The next free clusters, which it does not take.
    func find(_ count: Int, inAtMost mostRuns: Int) -> [Run]? {
        guard count <= freeCount else { return nil }
        return FreeClusters.next(count, inAtMost: mostRuns, from: rover, end: Cluster(index: bits.count), by: firstFree)
    }

    private func firstFree(from start: Cluster, limit: Int) -> Run? {
        bits.first(false, in: start.index..<bits.count).flatMap {
            bits.firstRun(of: false, in: ($0..<bits.count).prefix(limit)).map(Run.init(indexes:))
        }
    }

    private mutating func freeRun(of count: Int) -> Run? {
        guard count <= min(longest, freeCount) else { return nil }
        for start in [rover, Cluster(index: 0)] {
            if let gap = FreeClusters.gap(of: count, from: start, by: firstFree) { return gap }
        }
        longest = count - 1
        return nil
    }
}
