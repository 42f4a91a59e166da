import FATSupport

/// A cluster that is known to exist on the volume, or the bound just past a ``Run``.
package struct Cluster: Hashable, Strideable {
    /// The number by which the disk knows it. The first cluster is number 2.
    package let number: UInt32

    package init(index: Int) { number = UInt32(index + 2) }

    /// Its position among the volume's clusters.
    package var index: Int { Int(number) - 2 }

    package func distance(to other: Self) -> Int { other.index - index }
    package func advanced(by count: Int) -> Self { Self(index: index + count) }
    package static func < (left: Self, right: Self) -> Bool { left.number < right.number }
    package static func == (left: Self, right: Self) -> Bool { left.number == right.number }
}

/// Clusters that lie side by side.
package typealias Run = Range<Cluster>

extension Run {
    package init(start: Cluster, count: Int) { self = start..<start.advanced(by: count) }
    package init(indexes: Range<Int>) { self = Cluster(index: indexes.lowerBound)..<Cluster(index: indexes.upperBound) }

    package var indexes: Range<Int> { lowerBound.index..<upperBound.index }
    package var numbers: Range<Int> { Int(lowerBound.number)..<Int(upperBound.number) }
}

extension [Run] {
    package var clusterCount: Int { reduce(0) { $0 + $1.count } }

    /// The same clusters in order, in as few runs as can be.
    package func merged() -> [Run] {
        sorted { $0.lowerBound < $1.lowerBound }.reduce(into: []) { runs, run in
            guard let last = runs.last, run.lowerBound <= last.upperBound else { return runs.append(run) }
            runs[runs.count - 1] = last.lowerBound..<Swift.max(last.upperBound, run.upperBound)
        }
    }
}

/// A set of clusters that takes room only where it has members.
package struct ClusterSet {
    private static let pageLength = 4096
    private var pages: [Int: BitSet] = [:]

    package init() {}

    package func contains(_ cluster: Cluster) -> Bool {
        pages[cluster.index / Self.pageLength]?[cluster.index % Self.pageLength] ?? false
    }

    package func firstMember(in run: Run) -> Cluster? {
        var found: Cluster?
        run.indexes.forEachPiece(of: Self.pageLength) { piece in
            let (number, start) = piece.lowerBound.quotientAndRemainder(dividingBy: Self.pageLength)
            if found == nil, let bit = pages[number]?.first(true, in: Range(start: start, count: piece.count)) {
                found = Cluster(index: number * Self.pageLength + bit)
            }
        }
        return found
    }

    package mutating func insert(_ run: Run) {
        run.indexes.forEachPiece(of: Self.pageLength) { piece in
            let (number, start) = piece.lowerBound.quotientAndRemainder(dividingBy: Self.pageLength)
            pages[number, default: BitSet(count: Self.pageLength)].set(
                Range(start: start, count: piece.count), to: true)
        }
    }
}
