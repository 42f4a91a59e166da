import FATFormat
import FATSupport

/// What a cluster's own bytes say of the folder that it was part of.
package enum FolderCluster: Equatable {
    /// The first of a folder, which names itself and its parent.
    case start(parent: UInt32?)
    /// A later one. In a format without dots, any one.
    case part
}

extension Structures {
    /// Nil if `cluster`, which starts with `sample`, was no folder's on a volume of this layout.
    private func folderCluster(_ cluster: Cluster, startingWith sample: [UInt8]) -> FolderCluster? {
        guard records.holdsRecords(sample, layout: layout) else { return nil }
        let dots = records.clusters(inDots: Array(sample.prefix(2 * slotSize)))
        guard let own = dots.own else { return .part }
        return own == cluster.number ? .start(parent: dots.parent) : nil
    }

    package func folderCluster(_ cluster: Cluster) throws(Halt) -> FolderCluster? {
        try folderCluster(
            cluster, startingWith: cache.bytes(at: layout.offset(of: cluster), count: layout.folderSampleSize))
    }

    /// Whether `cluster`, which starts with `sample`, was a folder's. It is quick for nearly all other data.
    package func wasFolder(_ cluster: Cluster, startingWith sample: UnsafeRawBufferPointer) -> Bool {
        records.mayBeInFolder(sample)
            && folderCluster(cluster, startingWith: Array(sample.prefix(sample.count.roundedDown(to: slotSize)))) != nil
    }

    /// Whether a deleted folder that started at `cluster` may still be there.
    package func startsFolder(_ cluster: Cluster) throws(Halt) -> Bool {
        try folderCluster(cluster).map { $0 != .part || records.dotCount == 0 } ?? false
    }

    /// Where a folder whose chain is lost went on after `tail`, in which `lastFile` is the last record with data.
    ///
    /// A folder grows as a record is added. So its next cluster follows the data of the file before, or that of the
    /// new file, which is then the first that it lists. `candidates` gives the clusters to try from a place on.
    package func continuation(
        of tail: Cluster, after lastFile: Metadata?, firstFree: (Cluster) throws(Halt) -> Cluster?,
        candidates: (Cluster) -> [Cluster]
    ) throws(Halt) -> Cluster? {
        var ends: [Cluster] = []
        if let lastFile {
            let count = max(layout.clusters(holding: lastFile.size), 1)
            for start in records.possibleStarts(of: lastFile, in: layout).prefix(16)
            where count < layout.clusterCount - start.index {
                if let end = try firstFree(start.advanced(by: count)) { ends.append(end) }
            }
        }
        for case let next? in ends + [try firstFree(tail.advanced(by: 1))] where try folderCluster(next) == .part {
            return next
        }
        guard let end = ends.min(by: { abs($0.distance(to: tail)) < abs($1.distance(to: tail)) }) else { return nil }
        for next in candidates(end) {
            guard try folderCluster(next) == .part, try firstFree(next) == next else { continue }
            var first: UInt32?
            try slots(of: next).forEachTrace(in: 0..<layout.folderSampleSize / slotSize) { trace, _, _, _ in
                if trace.metadata.firstCluster != 0 { first = first ?? trace.metadata.firstCluster }
            }
            if first.map({ $0 & 0xFFFF }) == end.number & 0xFFFF { return next }
        }
        return nil
    }
}
