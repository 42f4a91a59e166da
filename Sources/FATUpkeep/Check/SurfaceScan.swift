import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// Finds the files that the device does not give in full.
///
/// It sweeps the used clusters in the device's order, as fast as that reads. Only the files that lie where the sweep
/// has failed are then read on their own, each up to its first error.
struct SurfaceScan: SurveyUser {
    /// Is told of the bytes that have just been passed, and of all that there are. What it throws ends the scan.
    typealias Progress = (_ passed: Int, _ total: Int) throws(VolumeError) -> Void

    private static let pieceSize = 4 * mebibyte
    /// Reading a gap of this size costs about as much as one more command.
    private static let harmlessGap = 32 * kibibyte

    let survey: Survey
    private let progress: Progress
    private let total: Int
    private let buffer = AlignedBuffer(count: pieceSize, alignment: 2 * mebibyte)
    private var device: any BlockDevice { cache.device }

    init(_ survey: Survey, progress: @escaping Progress) {
        (self.survey, self.progress) = (survey, progress)
        total = survey.claims.owned.setCount * survey.layout.clusterSize
        buffer.preferHugePages()
    }

    /// Adds a fault to the survey for each such file.
    func run() throws(Halt) {
        let suspects = try halting(try sweep())
        guard !suspects.isEmpty else { return }
        let known = Set(survey.faults(.unreadable).compactMap(\.place))
        for folder in tree.folders.indices {
            try (try? tree.slots(of: folder))?.forEachReadableRecord { slot, record throws(Halt) in
                let place = Place(folder: folder, slots: Range(start: slot, count: record.slotCount))
                guard !record.metadata.isFolder, !known.contains(place), survey.faults.count < Survey.limit,
                    try halting(try !isReadable(record.metadata, among: suspects))
                else { return }
                survey.list.note(.unreadable, at: place)
            }
        }
    }

    /// Returns the clusters that are not known to be readable.
    private func sweep() throws(VolumeError) -> ClusterSet {
        let (owned, clusterSize) = (survey.claims.owned, layout.clusterSize)
        let longest = max(Self.pieceSize / clusterSize, 1)
        var (suspects, next, leap) = (ClusterSet(), 0, 0)
        while let start = owned.first(true, in: next..<owned.count) {
            let limit = min(start + longest, owned.count)
            next = start
            while let run = owned.firstRun(of: true, in: next..<limit),
                (run.lowerBound - next) * clusterSize <= Self.harmlessGap
            {
                next = run.upperBound
            }
            if try canRead(layout.range(of: Run(indexes: start..<next))) {
                leap = 0
            } else {
                // A card can take seconds over each failure, so ever more of a long bad stretch is left to its files.
                (next, leap) = (min(next + leap, owned.count), 2 * leap + longest)
                _ = suspects.insert(Run(indexes: start..<next))
            }
            try progress(owned.setCount(in: start..<next) * clusterSize, total)
        }
        return suspects
    }

    private func isReadable(_ file: Metadata, among suspects: ClusterSet) throws(VolumeError) -> Bool {
        guard let extents = try? structures.extents(of: file) else { return true }  // The survey has told of that.
        let size = min(file.size, file.validSize, extents.clusterCount * layout.clusterSize)
        for stored in extents.locate(0..<size, in: layout) {
            for suspect in suspects.runs(true, in: layout.clusters(touching: stored)) {
                guard try canRead(layout.range(of: suspect).clamped(to: stored)) else { return false }
            }
        }
        return true
    }

    private func canRead(_ range: Range<Int>) throws(VolumeError) -> Bool {
        for piece in range.pieces(of: Self.pieceSize) {
            try progress(0, total)
            do { try device.fill(buffer.bytes.part(from: 0, count: piece.count), startingAt: piece.lowerBound) } catch {
                guard !device.hasGone(trying: layout.tableOffsets) else { throw .gone }
                return false
            }
        }
        return true
    }
}
