import FATFormat
import FATSupport

/// Tells which files share clusters with others. Each of those reads without an error, and only one can be right.
///
/// The first question costs a look at every record. The engine makes no such damage, so that answer stands.
final class CrossLinks {
    private let structures: Structures
    private var shared: ClusterSet?

    init(in structures: Structures) { self.structures = structures }

    func requireNone(in storage: NodeStorage) throws(Halt) {
        guard storage.extents.clusterCount > 0 else { return }
        // The search is too long to start again after each miss.
        let shared = self.shared ?? structures.cache.withMisses(.read, search)
        self.shared = shared
        if !shared.isEmpty, storage.extents.runs.contains(where: shared.overlaps) {
            throw .damaged("it shares clusters with another file or folder")
        }
    }

    /// What a failing card does not give up cannot count against the rest. With too many claims, no file is above doubt.
    private func search() -> ClusterSet {
        let ownership = try? structures.ownership(skippingUnreadable: true) { !$1.metadata.isSuperseded }
        return ownership?.reach.shared ?? ClusterSet([Run(indexes: 0..<structures.layout.clusterCount)])
    }
}
