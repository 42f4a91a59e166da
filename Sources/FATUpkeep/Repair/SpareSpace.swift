import FATEngine
import FATFormat
import FATSupport

/// Hands out clusters that neither the record of free space nor any file lays claim to.
final class SpareSpace {
    private let survey: Survey
    private var structures: Structures { survey.structures }
    /// No cluster before this index is free.
    private var cursor = 0

    private let spared: ClusterSet

    init(_ survey: Survey, sparing spared: ClusterSet) { (self.survey, self.spared) = (survey, spared) }

    /// Nil if there are too few. The clusters come chained and marked used.
    func allocate(_ count: Int, where suits: (Cluster) -> Bool = { _ in true }) throws(Halt) -> Extents? {
        let total = survey.layout.clusterCount
        var extents = Extents()
        var firstFree: Int?
        var start = cursor.roundedDown(to: 8)
        while start < total, extents.clusterCount < count {
            let piece = start..<min(start + 1024, total)
            let usage = try structures.ledger?.usage(of: Run(indexes: piece))
            for index in piece where !survey.owned[index] && usage?[index - start] != true {
                firstFree = firstFree ?? index
                let cluster = Cluster(index: index)
                if extents.clusterCount < count, suits(cluster), !spared.contains(cluster) {
                    extents.append(Run(start: cluster, count: 1))
                }
            }
            start = piece.upperBound
        }
        cursor = firstFree ?? total
        guard extents.clusterCount == count else { return nil }
        try occupy(extents)
        return extents
    }

    /// Zeroed clusters that suit a folder, after its last one if it has any.
    func allocateFolder(_ count: Int, after tail: Cluster? = nil) throws(Halt) -> Extents? {
        let extents = try allocate(count) { structures.table.format.suitsFolder($0, after: tail) }
        for run in extents?.runs ?? [] { try zero(survey.layout.range(of: run)) }
        return extents
    }

    func zero(_ range: Range<Int>) throws(Halt) {
        try range.forEachPiece(of: mebibyte) { piece throws(Halt) in
            try structures.cache.writeZeros(piece)
            try structures.cache.spill()
        }
    }

    func occupy(_ extents: Extents) throws(Halt) {
        reserve(extents)
        try structures.table.writeChain(extents.runs)
        for run in extents.runs { try structures.ledger?.markUsed(run) }
    }

    /// Keeps clusters from being handed out.
    func reserve(_ extents: Extents) {
        for run in extents.runs { survey.owned.set(run.indexes, to: true) }
    }

    func isUnowned(_ extents: Extents) -> Bool {
        extents.runs.allSatisfy { survey.owned.first(true, in: $0.indexes) == nil }
    }

    func write(_ bytes: [UInt8], to extents: Extents, at offset: Int = 0) throws(Halt) {
        try structures.cache.write(
            bytes, over: extents.locate(Range(start: offset, count: bytes.count), in: survey.layout))
        try structures.cache.spill()
    }
}
