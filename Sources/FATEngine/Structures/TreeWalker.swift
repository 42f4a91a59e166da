import FATFormat
import FATSupport

/// The clusters that some records reach within their sizes.
package struct Reach {
    package private(set) var owned = ClusterSet()
    /// Those that more than one of them reaches.
    private(set) var shared = ClusterSet()
    private let structures: Structures
    /// Cross-linked chains would lead over the same clusters again and again.
    private var stepsLeft: Int

    package init(in structures: Structures) {
        (self.structures, stepsLeft) = (structures, 4 * structures.layout.clusterCount)
    }

    /// Returns the chain, and its clusters up to the first that was reached before. What can be read of it counts even
    /// if the rest throws.
    @discardableResult
    package mutating func own(_ allocation: Allocation) throws(Halt) -> (chain: ClusterTable.Chain, fresh: Extents) {
        guard stepsLeft >= 0 else { throw .damaged("many files or folders share their clusters") }
        let chain = try structures.readableChain(of: allocation)
        stepsLeft -= chain.extents.clusterCount
        var (fresh, isShared) = (Extents(), false)
        for run in chain.extents.runs {
            let taken = owned.runs(true, in: run)
            if !isShared { fresh.append(run.lowerBound..<(taken.first?.lowerBound ?? run.upperBound)) }
            for part in taken { shared.insert(part) }
            isShared = isShared || !taken.isEmpty
            owned.insert(run)
        }
        if let failure = chain.failure { throw .failure(failure) }
        return (chain, fresh)
    }
}

/// Lends out a volume's folders one by one. It does not recurse, and no cluster comes twice, however they are tangled.
///
/// The caller reads each as it likes, and says which of its records to enter. `Tag` is how it knows them again.
package struct TreeWalker<Tag> {
    /// The folders' clusters, and whatever else the caller has it own.
    package var reach: Reach
    private let structures: Structures
    private var pending: [(tag: Tag, extents: Extents?)]

    package init(_ structures: Structures, root tag: Tag) throws(Halt) {
        (self.structures, reach, pending) = (structures, Reach(in: structures), [(tag, nil)])
        if let root = structures.rootAllocation { pending[0].extents = try reach.own(root).fresh }
    }

    /// `fresh` is what ``reach`` has given for the folder.
    package mutating func enter(_ fresh: Extents, as tag: Tag) {
        if fresh.clusterCount > 0 { pending.append((tag, fresh)) }
    }

    package mutating func next() -> (tag: Tag, slots: FolderSlots)? {
        pending.popLast().map { ($0.tag, FolderSlots(structures: structures, extents: $0.extents)) }
    }
}
