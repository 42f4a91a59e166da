import FATDisk
import FATFormat
import FATSupport

/// Takes free clusters that cannot be written out of use, so that the next mount does not fail at the same spot.
enum BadClusters {
    /// A write that fails can take seconds, so the search ends after this many.
    private static let mostFailures = 64

    /// Tries the free clusters within `failedWrites` again, and returns how many it has marked as bad.
    ///
    /// It goes by the device, since the commit that failed has left the volume's cache ahead of that.
    static func mark(among failedWrites: [Range<Int>], on device: any BlockDevice, layout: Layout) throws(Halt)
        -> Int
    {
        let structures = Structures(device: device, layout: layout, cacheSize: mebibyte)
        guard let ledger = structures.ledger else { return 0 }
        let suspects = failedWrites.map(layout.clusters(touching:)).filter { !$0.isEmpty }
        var bad: [Cluster] = []
        for cluster in suspects.merged().joined() where bad.count < mostFailures {
            guard try !ledger.isUsed(cluster) else { continue }
            let range = layout.range(of: Run(cluster))
            // A disk image fails for want of room on its host, and nothing is wrong with the cluster.
            do { try device.write([UInt8](zeros: range.count), at: range.lowerBound) } catch {
                if error.kind == .inputOutput { bad.append(cluster) } else { return 0 }
            }
        }
        // In this order, a cut leaves no cluster that is used and is neither bad nor a file's.
        for cluster in bad { try structures.table.set(cluster, to: structures.table.format.badMark) }
        try structures.cache.barrier()
        for cluster in bad { try ledger.markUsed(Run(cluster)) }
        try structures.cache.barrier()
        return bad.count
    }
}
