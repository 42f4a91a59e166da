import FATFormat
import FATSupport

/// A bit for each cluster, set if it cannot be had.
struct SpaceMap {
    private var bits: BitSet
    private(set) var freeCount: Int
    /// Searches go on from here, and so stay linear.
    private var rover = 0
    /// No free run is longer.
    private var longest = Int.max

    init(count: Int, taken: [Run] = []) {
        (bits, freeCount) = (BitSet(count: count), count)
        take(taken)
    }

    var takenRuns: [Run] { runs(taken: true, in: Run(indexes: 0..<bits.count)) }
    var freeRuns: [Run] { runs(taken: false, in: Run(indexes: 0..<bits.count)) }

    func runs(taken: Bool, in run: Run) -> [Run] {
        var found: [Run] = []
        bits.forEachRun(of: taken, in: run.indexes) { found.append(Run(indexes: $0)) }
        return found
    }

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
        guard let runs = freeRun(of: count).map({ [$0] }) ?? find(count, inAtMost: .max) else { return nil }
        take(runs)
        rover = runs.last?.upperBound.index ?? rover
        return runs
    }

    /// The next free clusters, which it does not take.
    func find(_ count: Int, inAtMost mostRuns: Int) -> [Run]? {
        guard count <= freeCount else { return nil }
        var (runs, needed) = ([Run](), count)
        for var rest in [rover..<bits.count, 0..<rover] {
            while needed > 0, runs.count < mostRuns, let start = bits.first(false, in: rest) {
                let most = (start..<rest.upperBound).prefix(needed)
                runs.append(Run(indexes: start..<(bits.first(true, in: most) ?? most.upperBound)))
                (needed, rest) = (
                    needed - runs[runs.count - 1].count, runs[runs.count - 1].upperBound.index..<rest.upperBound
                )
            }
        }
        return needed == 0 ? runs : nil
    }

    private mutating func freeRun(of count: Int) -> Run? {
        guard count <= min(longest, freeCount) else { return nil }
        for var rest in [rover..<bits.count, 0..<bits.count] {
            while let start = bits.first(false, in: rest), start + count <= bits.count {
                guard let obstacle = bits.first(true, in: start..<start + count) else {
                    return Run(indexes: start..<start + count)
                }
                rest = obstacle..<bits.count
            }
        }
        longest = count - 1
        return nil
    }
}
