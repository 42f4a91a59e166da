import FATSupport

/// The clusters of a file or folder, in order, with neighbours joined.
package struct Extents {
    package private(set) var runs: [Run] = []
    /// For each run but the first, how many clusters come before it. So a file in one run takes no second list.
    private var starts: [Int] = []
    package private(set) var clusterCount = 0

    package init() {}

    package init(_ runs: [Run]) {
        for run in runs { append(run) }
    }

    package var first: Cluster? { runs.first?.lowerBound }
    package var last: Cluster? { runs.last?.last }

    /// The cluster that holds the `position`th cluster's worth of the file.
    package subscript(position: Int) -> Cluster {
        let (run, start) = run(around: position)
        return run.lowerBound.advanced(by: position - start)
    }

    package func runs(in positions: Range<Int>) -> [Run] {
        guard !positions.isEmpty else { return [] }
        guard positions != 0..<clusterCount else { return runs }
        return (runIndex(of: positions.lowerBound)...runIndex(of: positions.upperBound - 1)).map { index in
            let wanted = positions.clamped(to: Range(start: countBefore(run: index), count: runs[index].count))
            return Run(
                start: runs[index].lowerBound.advanced(by: wanted.lowerBound - countBefore(run: index)),
                count: wanted.count)
        }
    }

    /// The whole run that holds a position, and the position at which that starts.
    package func run(around position: Int) -> (run: Run, start: Int) {
        let index = runIndex(of: position)
        return (runs[index], countBefore(run: index))
    }

    /// Where on the device the file's bytes in `range` lie.
    package func locate(_ range: Range<Int>, in layout: Layout) -> [Range<Int>] {
        guard !range.isEmpty else { return [] }
        let size = layout.clusterSize
        return (runIndex(of: range.lowerBound / size)...runIndex(of: (range.upperBound - 1) / size)).map { index in
            let wanted = range.clamped(
                to: Range(start: countBefore(run: index) * size, count: runs[index].count * size))
            let offset = layout.offset(of: runs[index].lowerBound) + wanted.lowerBound - countBefore(run: index) * size
            return Range(start: offset, count: wanted.count)
        }
    }

    /// Where on the device the file's byte at `offset` lies.
    package func locate(_ offset: Int, in layout: Layout) -> Int {
        layout.offset(of: self[offset / layout.clusterSize]) + offset % layout.clusterSize
    }

    package mutating func append(_ run: Run) {
        guard !run.isEmpty else { return }
        if let tail = runs.last, tail.upperBound == run.lowerBound {
            runs[runs.count - 1] = tail.lowerBound..<run.upperBound
        } else {
            if !runs.isEmpty { starts.append(clusterCount) }
            runs.append(run)
        }
        clusterCount += run.count
    }

    package mutating func truncate(to count: Int) {
        guard count < clusterCount else { return }
        let kept = count == 0 ? 0 : runIndex(of: count - 1) + 1
        runs.removeLast(runs.count - kept)
        starts.removeLast(starts.count - max(kept - 1, 0))
        if kept > 0 {
            runs[kept - 1] = Run(start: runs[kept - 1].lowerBound, count: count - countBefore(run: kept - 1))
        }
        clusterCount = count
    }

    private func runIndex(of position: Int) -> Int {
        precondition(0 <= position && position < clusterCount)
        return starts.firstIndex(past: { $0 <= position })
    }

    private func countBefore(run index: Int) -> Int { index == 0 ? 0 : starts[index - 1] }
}
