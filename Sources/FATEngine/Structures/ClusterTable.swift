import FATFormat
import FATSupport

/// The file allocation table on the device, in all its copies.
package final class ClusterTable {
    package typealias Entry = TableFormat.Entry

    /// The clusters that a chain leads through, and why it goes no further.
    package struct Chain {
        package enum Ending: Equatable {
            /// The last cluster has the end mark.
            case mark
            /// As many clusters as were asked for are there, but the last one has no end mark.
            case beyondLimit
            case loop
            case broken
        }

        package var extents = Extents()
        package var ending = Ending.mark
        /// The entry of the last cluster.
        var lastEntry = Entry.end
        /// Why that could not be read.
        package var failure: VolumeError?

        /// Where a chain that is longer than it should be goes on.
        var surplusStart: Cluster? { ending == .beyondLimit ? lastEntry.successor : nil }
    }

    /// Reads entry after entry without going back to the cache for each. Do not keep one across edits.
    package struct Reader {
        private let table: ClusterTable
        private let base: Int
        private var page: (start: Int, bytes: [UInt8]) = (0, [])

        package init(_ table: ClusterTable, copy: Int = 0) {
            self.table = table
            base = table.layout.tableOffsets[copy]
        }

        package mutating func entry(of cluster: Cluster) throws(Halt) -> Entry {
            table.format.meaning(of: try value(at: Int(cluster.number)))
        }

        package mutating func value(at number: Int) throws(Halt) -> UInt32 {
            let span = table.format.span(of: number..<number + 1)
            let (start, end) = (base + span.lowerBound, base + span.upperBound)
            if start < page.start || end > page.start + page.bytes.count {
                page = try table.cache.page(around: start)
                if end > page.start + page.bytes.count { page = (start, try table.cache.bytes(in: start..<end)) }
            }
            return table.format.value(of: number, in: page.bytes, at: start - page.start)
        }
    }

    package let layout: Layout
    package let cache: SectorCache
    package let format: TableFormat

    package init(layout: Layout, cache: SectorCache) {
        (self.layout, self.cache, format) = (layout, cache, TableFormat(layout))
    }

    /// Follows a chain for at most `limit` clusters, of which there is at least one, and as far as it can be read.
    ///
    /// `successor` is asked at each cluster short of the limit, and may end the chain or lead it elsewhere.
    package func chain(
        from first: Cluster, limit: Int, copy: Int = 0,
        successor: (Cluster, Entry) throws(Halt) -> Cluster? = { _, entry in entry.successor }
    ) throws(Halt) -> Chain {
        var (chain, reader, seen) = (Chain(), Reader(self, copy: copy), ClusterSet())
        var next: Cluster? = first
        while let start = next {
            var (run, room) = (start..<start, limit - chain.extents.clusterCount)
            while let cluster = next, cluster == run.upperBound {
                do { chain.lastEntry = try reader.entry(of: cluster) } catch {
                    (chain.failure, chain.lastEntry) = (try error.failureUnlessWaiting(), .invalid)
                }
                (run, room) = (start..<cluster.advanced(by: 1), room - 1)
                next = room > 0 && chain.failure == nil ? try successor(cluster, chain.lastEntry) : nil
            }
            if chain.extents.clusterCount > 0, let repeated = seen.firstMember(in: run) {
                chain.extents.append(start..<repeated)
                chain.ending = .loop
                return chain
            }
            chain.extents.append(run)
            if next != nil { seen.insert(run) }
        }
        chain.ending = chain.lastEntry == .end ? .mark : chain.extents.clusterCount >= limit ? .beyondLimit : .broken
        return chain
    }

    /// Where each copy keeps the entries of `run`.
    func storage(of run: Run) -> [Range<Int>] {
        let span = format.span(of: run)
        return layout.tableOffsets.map { Range(start: $0 + span.lowerBound, count: span.count) }
    }

    // MARK: Editing

    /// Links `runs` into one chain with an end mark.
    package func writeChain(_ runs: [Run]) throws(Halt) {
        for (index, run) in runs.enumerated() {
            let onward = index + 1 < runs.count ? runs[index + 1].lowerBound.number : format.endMark
            try store(run.numbers) { $0 + 1 == run.upperBound.number ? onward : UInt32($0 + 1) }
        }
    }

    package func link(_ cluster: Cluster, to next: Cluster) throws(Halt) { try set(cluster, to: next.number) }
    package func endChain(at cluster: Cluster) throws(Halt) { try set(cluster, to: format.endMark) }

    package func set(_ cluster: Cluster, to value: UInt32) throws(Halt) {
        try store(Range(start: Int(cluster.number), count: 1)) { _ in value }
    }

    /// Sets the entries with these numbers in every copy of the table.
    package func store(_ numbers: Range<Int>, value: (Int) -> UInt32) throws(Halt) {
        for base in layout.tableOffsets {
            try numbers.forEachPiece(of: 16_384) { piece throws(Halt) in
                let span = format.span(of: piece)
                try cache.edit(span.shifted(by: base)) {
                    format.store(piece, in: &$0, value: value)
                }
            }
        }
    }
}
