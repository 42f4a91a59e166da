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
    package init(_ cluster: Cluster) { self.init(start: cluster, count: 1) }
    package init(indexes: Range<Int>) { self = Cluster(index: indexes.lowerBound)..<Cluster(index: indexes.upperBound) }

    package var indexes: Range<Int> { lowerBound.index..<upperBound.index }
    package var numbers: Range<Int> { Int(lowerBound.number)..<Int(upperBound.number) }
}

extension [Run] {
    package var clusterCount: Int { reduce(0) { $0 + $1.count } }

    /// The same clusters in order, in as few runs as can be.
    package func merged() -> [Run] {
        guard count > 1 else { return self }
        return sorted { $0.lowerBound < $1.lowerBound }.reduce(into: []) { runs, run in
            guard let last = runs.last, run.lowerBound <= last.upperBound else { return runs.append(run) }
            runs[runs.count - 1] = last.lowerBound..<Swift.max(last.upperBound, run.upperBound)
        }
    }
}

/// A set of clusters that takes room only where it has members.
package struct ClusterSet {
    private static let pageLength = 4096
    private var pages: [NumberKey: BitSet] = [:]

    package init(_ runs: [Run] = []) {
        for run in runs { insert(run) }
    }

    package var isEmpty: Bool { pages.values.allSatisfy { $0.setCount == 0 } }

    package func contains(_ cluster: Cluster) -> Bool {
        pages[cluster.index / Self.pageLength]?[cluster.index % Self.pageLength] ?? false
    }

    package func firstMember(in run: Run) -> Cluster? { first(true, in: run) }

    package func overlaps(_ run: Run) -> Bool { firstMember(in: run) != nil }

    /// The parts of `run` that are members, or those that are none.
    package func runs(_ areMembers: Bool, in run: Run) -> [Run] {
        var runs: [Run] = []
        while let start = first(areMembers, in: (runs.last?.upperBound ?? run.lowerBound)..<run.upperBound) {
            runs.append(start..<(first(!areMembers, in: start..<run.upperBound) ?? run.upperBound))
        }
        return runs
    }

    /// The first cluster of `run` that is a member, or the first that is none.
    package func first(_ isMember: Bool, in run: Run) -> Cluster? {
        var index = run.lowerBound.index
        while index < run.upperBound.index {
            let (number, start) = index.quotientAndRemainder(dividingBy: Self.pageLength)
            let base = number * Self.pageLength
            let rest = start..<min(run.upperBound.index - base, Self.pageLength)
            if let bit = pages[number].map({ $0.first(isMember, in: rest) }) ?? (isMember ? nil : start) {
                return Cluster(index: base + bit)
            }
            index = base + Self.pageLength
        }
        return nil
    }

    /// Sets the bit of each member in `bits`, which stand for the clusters from `start` on.
    package func mark(in bits: inout BitSet, from start: Cluster) {
        for run in runs(true, in: Run(start: start, count: bits.count)) {
            bits.set(run.indexes.shifted(by: -start.index), to: true)
        }
    }

    /// Returns how many are new.
    @discardableResult
    package mutating func insert(_ run: Run) -> Int { set(run, to: true) }

    /// Returns how many were members.
    package mutating func remove(_ run: Run) -> Int { set(run, to: false) }

    private mutating func set(_ run: Run, to isMember: Bool) -> Int {
        var changed = 0
        run.indexes.forEachPiece(of: Self.pageLength) { piece in
            let (number, start) = piece.lowerBound.quotientAndRemainder(dividingBy: Self.pageLength)
            guard isMember || pages[number] != nil else { return }
            let bits = Range(start: start, count: piece.count)
            changed += pages[NumberKey(number), default: BitSet(count: Self.pageLength)].set(bits, to: isMember)
        }
        return changed
    }
}
