import FATFormat
import FATSupport

/// Tells which files share clusters with others. Each of those reads without an error, and only one can be right.
///
/// The first question costs a look at every record. The engine makes no such damage, so that answer stands.
package final class CrossLinks: @unchecked Sendable {
    private let volume: LiveVolume
    /// The volume's lock guards this.
    private var shared: ClusterSet?

    package init(in volume: LiveVolume) { self.volume = volume }

    /// Throws if a file or folder that the caller holds is one of them.
    package func requireNone(in id: NodeID) throws(VolumeError) {
        try volume.runner.reading { () throws(Halt) in
            // The search is too long to start again after each miss.
            let shared = self.shared ?? volume.tree.structures.cache.withMisses(.read, search)
            self.shared = shared
            guard !shared.isEmpty else { return }
            let runs = try volume.tree.clusters.storage(of: volume.tree.nodes.node(id)).extents.runs
            guard runs.contains(where: { shared.overlaps($0) }) else { return }
            throw .damaged("it shares clusters with another file or folder")
        }
    }

    /// What a failing card does not give up cannot count against the rest. With too many claims, no file is above doubt.
    private func search() -> ClusterSet {
        let ownership = try? volume.tree.structures.ownership(skippingUnreadable: true) { !$1.metadata.isSuperseded }
        return ownership?.reach.shared ?? ClusterSet([Run(indexes: 0..<volume.layout.clusterCount)])
    }
}
