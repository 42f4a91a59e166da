import FATSupport

/// The clusters of a file or folder, in order, with neighbours joined.
package struct Extents {
    package private(set) var runs: [Run] = []
    /// For each run, how many clusters come before it.
    private var starts: [Int] = []
    package private(set) var clusterCount = 0

    package init(_ runs: [Run] = []) {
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
        return (runIndex(of: positions.lowerBound)...runIndex(of: positions.upperBound - 1)).map { index in
            let wanted = positions.clamped(to: Range(start: starts[index], count: runs[index].count))
            return Run(
                start: runs[index].lowerBound.advanced(by: wanted.lowerBound - starts[index]), count: wanted.count)
        }
    }

    /// The whole run that holds a position, and the position at which that starts.
    package func run(around position: Int) -> (run: Run, start: Int) {
        let index = runIndex(of: position)
        return (runs[index], starts[index])
    }

    /// Where on the device the file's bytes in `range` lie.
    package func locate(_ range: Range<Int>, in layout: Layout) -> [Range<Int>] {
        guard !range.isEmpty else { return [] }
        let size = layout.clusterSize
        return (runIndex(of: range.lowerBound / size)...runIndex(of: (range.upperBound - 1) / size)).map { index in
            let wanted = range.clamped(to: Range(start: starts[index] * size, count: runs[index].count * size))
            let offset = layout.offset(of: runs[index].lowerBound) + wanted.lowerBound - starts[index] * size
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
            runs.append(run)
            starts.append(clusterCount)
        }
        clusterCount += run.count
    }

    package mutating func truncate(to count: Int) {
        guard count < clusterCount else { return }
        let kept = count == 0 ? 0 : runIndex(of: count - 1) + 1
        runs.removeLast(runs.count - kept)
        starts.removeLast(starts.count - kept)
        if kept > 0 { runs[kept - 1] = Run(start: runs[kept - 1].lowerBound, count: count - starts[kept - 1]) }
        clusterCount = count
    }

    private func runIndex(of position: Int) -> Int {
        precondition(position < clusterCount)
        return starts.firstIndex(past: { $0 <= position }) - 1
    }
}
