import FATFormat
import FATSupport

/// Tells which files share clusters with others. Each of those reads without an error, and only one can be right.
///
/// The first question costs a look at every record. The engine makes no such damage, so that answer stands.
package final class CrossLinks: @unchecked Sendable {
    private let volume: LiveVolume
    /// The volume's lock guards this.
    private var shared: (clusters: ClusterSet, isEmpty: Bool)?

    package init(in volume: LiveVolume) { self.volume = volume }

    /// Throws if a file or folder that the caller holds is one of them.
    package func requireNone(in id: NodeID) throws(VolumeError) {
        try volume.runner.reading { () throws(Halt) in
            let shared = if let shared { shared } else { try search(volume.tree.structures) }
            self.shared = shared
            guard !shared.isEmpty else { return }
            let runs = try volume.tree.clusters.storage(of: volume.tree.nodes.node(id)).extents.runs
            guard runs.contains(where: { shared.clusters.firstMember(in: $0) != nil }) else { return }
            throw .damaged("it shares clusters with another file or folder")
        }
    }

    private func search(_ structures: Structures) throws(Halt) -> (clusters: ClusterSet, isEmpty: Bool) {
        let layout = structures.layout
        var (owned, shared, isEmpty, budget) = (ClusterSet(), ClusterSet(), true, 4 * layout.clusterCount)
        func own(_ allocation: Allocation) throws(Halt) {
            guard budget >= 0 else { return }
            for run in try structures.readableChain(of: allocation).extents.runs {
                var rest = run
                while let first = owned.firstMember(in: rest) {
                    rest = (owned.first(false, in: first..<rest.upperBound) ?? rest.upperBound)..<rest.upperBound
                    shared.insert(first..<rest.lowerBound)
                    isEmpty = false
                }
                owned.insert(run)
                budget -= run.count
            }
        }
        do throws(Halt) {
            if let root = structures.rootAllocation { try own(root) }
            try structures.forEachRecord(skippingUnreadable: true) { _, record throws(Halt) in
                if !record.metadata.isSuperseded { try own(structures.allocation(of: record.metadata)) }
            }
        } catch {
            // What a failing card does not give up cannot count against the rest.
            _ = try error.failureUnlessWaiting()
        }
        // With so many claims, no file is above doubt.
        if budget < 0 { shared.insert(Run(indexes: 0..<layout.clusterCount)) }
        return (shared, isEmpty)
    }
}
