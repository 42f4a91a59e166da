import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// Reads all free space for clusters that look like a folder's.
struct FreeSpaceScan: StructuresUser {
    private static let pieceSize = mebibyte
    /// From this size on, it is quicker to read only the start of each cluster.
    private static let largeCluster = 128 * kibibyte
    private static let mostClusters = 1 << 20
    /// A failing card can take seconds over each.
    private static let mostFailures = 256

    private(set) var clusters: [Cluster] = []
    /// The first error, if some free space could not be read.
    private(set) var failure: VolumeError?

    let structures: Structures
    private let buffer = AlignedBuffer(count: pieceSize)
    private var failuresLeft = mostFailures

    /// `progress` gets the bytes that have just been passed, and all that there are.
    init(_ structures: Structures, free: FreeSpace, progress: (Int, Int) throws(VolumeError) -> Void)
        throws(VolumeError)
    {
        self.structures = structures
        let layout = structures.layout
        // An image may be shorter than its volume.
        let present = (structures.cache.device.size - layout.heapOffset) / layout.clusterSize
        let all = Run(indexes: 0..<max(min(present, layout.clusterCount), 0))
        func forEachRun(limit: Int, _ visit: (Run) throws(VolumeError) -> Bool) throws(VolumeError) {
            var start = all.lowerBound
            while let run = free.run(from: start, limit: limit)?.clamped(to: all), !run.isEmpty, try visit(run) {
                start = run.upperBound
            }
        }
        var total = 0
        try forEachRun(limit: 1 << 20) { run throws(VolumeError) in
            total += run.count * layout.clusterSize
            try progress(0, 0)
            return true
        }
        let limit = layout.clusterSize >= Self.largeCluster ? 1 : Self.pieceSize / layout.clusterSize
        try forEachRun(limit: limit) { run throws(VolumeError) in
            try scan(run)
            try progress(run.count * layout.clusterSize, total)
            return failuresLeft > 0 && clusters.count < Self.mostClusters
        }
        if clusters.count >= Self.mostClusters {
            failure = VolumeError(kind: .tooLarge, "free space holds more folders than can be kept track of")
        }
    }

    private mutating func scan(_ run: Run) throws(VolumeError) {
        let wanted = layout.range(of: run).dropLast(layout.clusterSize - layout.folderSampleSize)
        let bytes = buffer.bytes.part(from: 0, count: wanted.count)
        do { try cache.device.fill(bytes, startingAt: wanted.lowerBound) } catch {
            guard error.kind == .inputOutput else { throw error }
            guard run.count > 1 else {
                (failure, failuresLeft) = (failure ?? error, failuresLeft - 1)
                return
            }
            let middle = run.lowerBound.advanced(by: run.count / 2)
            for half in [run.lowerBound..<middle, middle..<run.upperBound] where failuresLeft > 0 { try scan(half) }
            return
        }
        for (cluster, start) in zip(run, stride(from: 0, to: bytes.count, by: layout.clusterSize)) {
            let sample = UnsafeRawBufferPointer(bytes).part(from: start, count: layout.folderSampleSize)
            if structures.wasFolder(cluster, startingWith: sample) { clusters.append(cluster) }
        }
    }
}
