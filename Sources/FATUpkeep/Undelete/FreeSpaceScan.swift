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
        let device = cache.device
        let start = layout.offset(of: run.lowerBound)
        let wanted = start..<layout.offset(of: run.upperBound) - layout.clusterSize + layout.folderSampleSize
        // A device may have larger sectors than its volume.
        let lead = start % device.sectorSize
        let length = (lead + wanted.count).roundedUp(to: device.sectorSize)
        guard length <= buffer.bytes.count else { return try scanInHalves(run) }
        do { try device.read(into: buffer.bytes.part(from: 0, count: length), at: start - lead) } catch {
            guard error.kind == .inputOutput else { throw error }
            guard run.count == 1 else { return try scanInHalves(run) }
            (failure, failuresLeft) = (failure ?? error, failuresLeft - 1)
            return
        }
        let bytes = UnsafeRawBufferPointer(buffer.bytes)
        for position in 0..<run.count {
            let sample = bytes.part(from: lead + position * layout.clusterSize, count: layout.folderSampleSize)
            guard records.mayBeInFolder(sample) else { continue }
            let cluster = run.lowerBound.advanced(by: position)
            if structures.folderCluster(cluster, startingWith: Array(sample)) != nil { clusters.append(cluster) }
        }
    }

    private mutating func scanInHalves(_ run: Run) throws(VolumeError) {
        for half in [run.prefix(run.count / 2), run.dropFirst(run.count / 2)] where failuresLeft > 0 { try scan(half) }
    }
}
