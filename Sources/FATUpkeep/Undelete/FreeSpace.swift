import FATEngine
import FATFormat
import FATSupport

/// The clusters that nothing uses: the ledger calls them free, and no live record leads to them.
final class FreeSpace {
    /// The ledger is read in parts of so many clusters, as they are needed.
    private static let partLength = 1 << 15

    /// What live files and folders reach. On a damaged volume, the ledger may call some of it free.
    let owned: ClusterSet
    private let end: Cluster
    private let structures: Structures
    private var used: ClusterSet
    /// For each part that has been read, whether nothing in it was free.
    private var isFull: [Bool?]

    init(_ structures: Structures, owned: ClusterSet) {
        (self.structures, self.owned, used) = (structures, owned, owned)
        end = Cluster(index: structures.layout.clusterCount)
        isFull = Array(repeating: nil, count: end.index.units(of: Self.partLength))
    }

    func contains(_ cluster: Cluster) -> Bool { contains(Run(cluster)) }
    func contains(_ run: Run) -> Bool { run.upperBound <= end && first(isFree: false, in: run) == nil }

    /// The first free clusters from `start` on, at most `limit` of them.
    func run(from start: Cluster, limit: Int) -> Run? {
        guard start < end, let first = first(isFree: true, in: start..<end) else { return nil }
        let most = Run(start: first, count: min(limit, first.distance(to: end)))
        return first..<(self.first(isFree: false, in: most) ?? most.upperBound)
    }

    /// For clusters that are known to hold no deleted file's data.
    func take(_ run: Run) { used.insert(run) }

    func first(isFree: Bool, in run: Run) -> Cluster? {
        for number in run.lowerBound.index / Self.partLength..<run.upperBound.index.units(of: Self.partLength) {
            let part = Run(
                indexes: Range(start: number * Self.partLength, count: Self.partLength).clamped(to: 0..<end.index))
            if isFull[number] == nil {
                // Where the ledger cannot be read, the records alone decide.
                for run in (try? structures.ledger?.usedRuns(in: part)) ?? [] { used.insert(run) }
                isFull[number] = used.first(false, in: part) == nil
            }
            if isFree, isFull[number] == true { continue }
            if let found = used.first(!isFree, in: run.clamped(to: part)) { return found }
        }
        return nil
    }
}
