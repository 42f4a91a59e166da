import FATEngine
import FATFormat
import FATSupport

/// A cluster that holds records, known by its content alone.
struct FolderPiece {
    let cluster: Cluster
    /// It has a `.` of its own.
    private(set) var isStart = false
    /// It has no end mark, so its folder may go on.
    private(set) var isFull = false
    private(set) var isEmpty = true
    /// Its live records that have clusters, in order.
    private(set) var children: [(run: Run, metadata: Metadata)] = []

    init(_ cluster: Cluster, in structures: Structures) throws(Halt) {
        self.cluster = cluster
        let slots = structures.slots(of: cluster)
        isStart = structures.records.clusters(inDots: try slots.bytes(of: 0..<2)).own == cluster.number
        let end = try slots.forEachItem { slot, item throws(Halt) in
            if case .fragment = item { isEmpty = false }
            guard let metadata = try slots.entry(for: item, at: slot)?.metadata else { return }
            isEmpty = false
            if let run = structures.layout.straightRun(of: metadata) { children.append((run, metadata)) }
        }
        isFull = end >= slots.count
    }

    /// Which of `parts` follows each of `tails`, where the FAT no longer tells.
    ///
    /// A folder grows as files are added, so its next cluster lies near its last one or behind the last file in that,
    /// and lists the files that were written next. The nearest pairs are made first.
    static func successors(of tails: [Self], among parts: [Self]) -> [Cluster: Cluster] {
        typealias Key = (Self) -> Int?
        let dataEnd: Key = { $0.children.last?.run.upperBound.index }
        let neighbourhoods: [(from: Key, to: Key)] = [
            (dataEnd, { $0.children.first?.run.lowerBound.index }), ({ $0.cluster.index + 1 }, { $0.cluster.index }),
            (dataEnd, { $0.cluster.index }),
        ]
        var pairs: [(cost: Int, tail: Cluster, part: Cluster)] = []
        for (rank, (from, to)) in neighbourhoods.enumerated() {
            let targets = parts.compactMap { part in to(part).map { (place: $0, cluster: part.cluster) } }
                .sorted { $0.place < $1.place }
            for tail in tails {
                guard let place = from(tail) else { continue }
                let next = targets.firstIndex(past: { $0.place < place })
                for part in targets[max(next - 1, 0)...].prefix(4) where part.cluster != tail.cluster {
                    let gap = part.place - place
                    pairs.append(((gap < 0 ? -8 * gap : gap) + rank, tail.cluster, part.cluster))
                }
            }
        }
        var (successors, taken) = ([Cluster: Cluster](), Set<Cluster>())
        for (_, tail, part) in pairs.sorted(by: <) where successors[tail] == nil && taken.insert(part).inserted {
            successors[tail] = part
        }
        return successors
    }
}

/// Tells folders' clusters from files' data, quickly enough to try a whole volume in ascending order.
struct FolderSieve: StructuresUser {
    /// Below this size, reading many clusters whole is quicker than reading the start of each.
    private static let largeCluster = 32 * kibibyte

    let structures: Structures
    private var window: (start: Int, bytes: [UInt8]) = (0, [])

    init(_ structures: Structures) { self.structures = structures }

    /// What cannot be read is no folder.
    mutating func passes(_ cluster: Cluster) throws(Halt) -> Bool {
        let offset = layout.offset(of: cluster)
        if !Range(start: window.start, count: window.bytes.count).contains(offset) {
            let isSweep = layout.clusterSize < Self.largeCluster && offset == window.start + window.bytes.count
            let wanted = Range(start: offset, count: isSweep ? 256 * kibibyte : min(layout.clusterSize, 16 * kibibyte))
            let range = layout.clusterSize < Self.largeCluster ? wanted : wanted.prefix(Layout.atomicSize)
            window = (offset, (try? cache.uncachedBytes(in: range.clamped(to: layout.heap))) ?? [])
        }
        let first = window.bytes.dropFirst(offset - window.start).prefix(Layout.atomicSize)
        guard !first.isEmpty, first.withUnsafeBytes(records.mayBeInFolder) else { return false }
        if try structures.folderCluster(cluster) != nil { return true }
        // A folder's last cluster may hold no more than the end of a record.
        let rest = stride(from: first.startIndex, to: first.endIndex, by: slotSize).drop {
            guard case .fragment = records.item(Array(first[$0..<$0 + slotSize])) else { return false }
            return true
        }
        return rest.first { _ in true }.map { $0 > first.startIndex && first[$0...].allSatisfy { $0 == 0 } } ?? false
    }
}
