import FATFormat
import FATSupport

/// Finds the clusters of files that were deleted before this mount, by us or by any other system, so that they are spared.
///
/// Only their records tell of them. It reads a bounded number of folders, newest first, when space is first needed.
/// It keeps its place across a wait.
final class EarlierDeletions {
    private struct Folder {
        /// Nil for the root.
        var metadata: Metadata?
        var isDeleted = false
        var time = 0
    }

    private static let mostFolders = 256
    private static let mostSlots = 4 * mebibyte / slotSize
    private static let mostChainSteps = 1 << 20
    /// How many clusters are tried for the rest of a deleted folder.
    private static let reach = 64
    /// For a medium as slow as a serial link.
    private static let patience = Duration.milliseconds(500)

    private let structures: Structures
    private let watchesClock: Bool
    private var layout: Layout { structures.layout }

    private var pending = [Folder()]
    private var seen: Set<SIMD2<UInt32>> = []
    private var deleted: [Metadata] = []
    private var located: [(time: Int, runs: [Run])] = []
    private var (foldersLeft, slotsLeft, stepsLeft) = (mostFolders, mostSlots, mostChainSteps)
    private var deadline: Uptime?

    init(_ structures: Structures, watchesClock: Bool) {
        (self.structures, self.watchesClock) = (structures, watchesClock)
    }

    private var isLedgerSmall: Bool { structures.ledger?.byteCount ?? .max <= mebibyte }
    private var isLate: Bool { watchesClock && deadline.map { .now > $0 } == true }

    /// The runs, oldest file first. What cannot be read is passed over.
    func find(with allocator: Allocator) throws(Halt) -> [Run] {
        deadline = deadline ?? .now + Self.patience
        while slotsLeft > 0, !isLate, let next = pending.last {
            var inner: [Folder] = []
            do { inner = try read(next, allocator) } catch { _ = try error.failureUnlessWaiting() }
            foldersLeft -= 1
            pending = (pending.dropLast() + inner).sorted { $0.time < $1.time }.suffix(foldersLeft)
        }
        while let metadata = deleted.last {
            do { located.append((metadata.modified.wallClock, try runs(of: metadata, allocator))) } catch {
                _ = try error.failureUnlessWaiting()
            }
            deleted.removeLast()
        }
        // Hostile records could each name the whole volume.
        var budget = 8 * layout.clusterCount
        return located.reversed().sorted { $0.time < $1.time }.flatMap(\.runs).reversed().prefix {
            budget -= $0.count
            return budget >= 0
        }.reversed()
    }

    /// Returns the folders in it.
    private func read(_ folder: Folder, _ allocator: Allocator) throws(Halt) -> [Folder] {
        guard let slots = try slots(of: folder) else { return [] }
        let range = (0..<slots.count).prefix(max(slotsLeft, 0))
        var found: [(metadata: Metadata, isDeleted: Bool)] = []
        var last: Metadata?
        let end = try slots.forEachTrace(in: range) { trace, _, _, _ in
            guard trace.leadsToData else { return }
            let isDeleted = trace.isErased || folder.isDeleted
            if isDeleted || trace.metadata.isFolder { found.append((trace.metadata, isDeleted)) }
            last = trace.metadata
        }
        if end == nil, folder.isDeleted, !structures.records.foldersHaveSizes, var rest = folder.metadata,
            let tail = slots.extents?.last, let next = try continuation(of: tail, after: last, allocator)
        {
            rest.firstCluster = next.number
            found.append((rest, true))
        }

        slotsLeft -= end ?? range.count
        deleted += found.filter(\.isDeleted).map(\.metadata)
        // The old record of a moved folder must not hide the new one.
        return found.filter {
            $0.metadata.isFolder && seen.insert([$0.metadata.firstCluster, $0.isDeleted ? 1 : 0]).inserted
        }
        .map { Folder(metadata: $0.metadata, isDeleted: $0.isDeleted, time: $0.metadata.modified.wallClock) }
    }

    private func continuation(of tail: Cluster, after last: Metadata?, _ allocator: Allocator) throws(Halt) -> Cluster?
    {
        guard isLedgerSmall else { return nil }
        return try structures.continuation(of: tail, after: last) { start throws(Halt) in
            try allocator.firstFree(from: start, limit: 1)?.first
        } candidates: { start in
            let run = layout.run(from: start, count: Self.reach)
            slotsLeft -= run.count * slotsPerAtom
            return Array(run)
        }
    }

    private func slots(of folder: Folder) throws(Halt) -> FolderSlots? {
        guard let metadata = folder.metadata else { return try structures.rootSlots() }
        guard let first = layout.cluster(numbered: metadata.firstCluster) else { return nil }
        if folder.isDeleted {
            guard try structures.ledger?.isUsed(first) == false, try structures.folderCluster(first) != nil else {
                return nil
            }
            guard structures.records.foldersHaveSizes else { return structures.slots(of: first) }
        }
        return structures.slots(in: try structures.extents(of: metadata))
    }

    /// A closer look than at its first cluster takes the FAT or the bitmap, so there is one only where that costs little.
    private func runs(of metadata: Metadata, _ allocator: Allocator) throws(Halt) -> [Run] {
        guard let stated = layout.straightRun(of: metadata) else { return [] }
        guard stepsLeft > 0, !isLate else { return [stated] }
        guard isLedgerSmall else {
            return try structures.ledger?.isUsed(stated.lowerBound) == true ? [] : [stated]
        }
        guard try allocator.isFree(stated.lowerBound) else { return [] }
        guard !metadata.isContiguous else { return [stated] }
        let count = max(layout.clusters(holding: metadata.size), 1)
        var extents = Extents()
        if layout.allowsUnchainedRuns {
            extents = try structures.table.chain(from: stated.lowerBound, limit: min(count, stepsLeft)).extents
        }
        let chained = extents.clusterCount
        var next = extents.last?.advanced(by: 1) ?? stated.lowerBound
        while extents.clusterCount < count, extents.runs.count < 1024,
            let run = try allocator.firstFree(from: next, limit: count - extents.clusterCount)
        {
            extents.append(run)
            next = run.upperBound
        }
        stepsLeft -= chained + 16 * extents.runs.count
        return extents.runs
    }
}
