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
            let structures = volume.tree.structures
            // The search is too long to start again after each miss.
            let shared = try structures.cache.withMisses(.read) { () throws(Halt) in
                if let known = self.shared { known } else { try search(structures) }
            }
            self.shared = shared
            guard !shared.isEmpty else { return }
            let runs = try volume.tree.clusters.storage(of: volume.tree.nodes.node(id)).extents.runs
            guard runs.contains(where: { shared.firstMember(in: $0) != nil }) else { return }
            throw .damaged("it shares clusters with another file or folder")
        }
    }

    private func search(_ structures: Structures) throws(Halt) -> ClusterSet {
        var (reach, isTangled) = (Reach(in: structures), false)
        // What a failing card does not give up cannot count against the rest.
        func attempt(_ body: () throws(Halt) -> Void) throws(Halt) {
            do { try body() } catch { if try error.failureUnlessWaiting().isDamage { isTangled = true } }
        }
        func own(_ allocation: Allocation) throws(Halt) { try attempt { () throws(Halt) in try reach.own(allocation) } }
        if let root = structures.rootAllocation { try own(root) }
        try attempt { () throws(Halt) in
            try structures.forEachRecord(skippingUnreadable: true) { _, record throws(Halt) in
                if !record.metadata.isSuperseded { try own(structures.allocation(of: record.metadata)) }
            }
        }
        // With so many claims, no file is above doubt.
        return isTangled ? ClusterSet([Run(indexes: 0..<structures.layout.clusterCount)]) : reach.shared
    }
}
