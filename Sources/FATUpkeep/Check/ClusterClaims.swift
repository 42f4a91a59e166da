import FATEngine
import FATFormat
import FATSupport

/// Who owns which cluster.
///
/// Each is claimed by the first record to reach it and is not followed again, so the time is linear however chains
/// are tangled.
final class ClusterClaims: StructuresUser {
    private struct Claim {
        var extents = Extents()
        var tableCopy = 0
        var fault: FaultKind?
    }

    /// The clusters that some record reaches within its size.
    var owned: BitSet
    private(set) var folderClusters = ClusterSet()
    /// How many more clusters may be followed in the second FAT, where nothing is claimed on the way.
    private var spareSteps: Int
    private let tree: FolderTree
    private let faults: FaultList
    var structures: Structures { tree.structures }

    init(_ tree: FolderTree, faults: FaultList) {
        (self.tree, self.faults) = (tree, faults)
        owned = BitSet(count: tree.structures.layout.clusterCount)
        spareSteps = 2 * tree.structures.layout.clusterCount
    }

    func claimRoot() throws(Halt) {
        guard let allocation = structures.rootAllocation else { return tree.add(.init()) }
        let claim = try claim(allocation, isOpenEnded: true)
        adopt(claim, at: nil, isContiguous: false)
        report(claim, at: Place(folder: FolderTree.root))
    }

    /// exFAT's bitmap and up-case table.
    func claimSystemFiles() throws(Halt) {
        guard layout.bitmapSize != nil else { return }
        let files = [
            (FaultKind.badBitmap, structures.bitmapFile, structures.ledger != nil),
            (FaultKind.badUpcaseTable, structures.upcaseFile, !structures.lacksUpcaseTable),
        ]
        for (kind, file, isUsable) in files {
            // A file that is not usable may point anywhere, so it gets no clusters.
            guard let file, isUsable else {
                // One that the device will not give is not damaged: the device is failing.
                if let failure = structures.systemFileFailure { throw .failure(failure) }
                faults.note(kind)
                continue
            }
            let claim = try claim(file.allocation, isOpenEnded: false)
            if claim.fault == .longChain { report(claim, at: nil) } else if claim.fault != nil { faults.note(kind) }
        }
    }

    /// Claims the clusters of a file or folder.
    func claim(_ metadata: Metadata, at place: Place) throws(Halt) {
        var allocation = structures.allocation(of: metadata)
        let trueSize = metadata.isFolder ? try sizeOfInflatedFolder(allocation) : nil
        allocation.size = trueSize ?? allocation.size
        var claim = try claim(allocation, isOpenEnded: metadata.isFolder && !records.foldersHaveSizes)
        if trueSize != nil, claim.fault == nil { claim.fault = .inflatedFolder }
        if metadata.isFolder { adopt(claim, at: place, isContiguous: metadata.isContiguous) }
        report(claim, at: place)
    }

    func claimVendorData(_ allocations: [Allocation], at place: Place) throws(Halt) {
        var isSound = true
        for allocation in allocations where try claim(allocation, isOpenEnded: false).fault != nil { isSound = false }
        if !isSound { faults.note(.badVendorData, at: place) }
    }

    func isUnowned(_ extents: Extents) -> Bool { extents.runs.allSatisfy { owned.first(true, in: $0.indexes) == nil } }

    /// Whether the size must be a lie, since the clusters would have to go on past the last one.
    func overrunsVolume(_ allocation: Allocation) -> Bool {
        allocation.isContiguous
            && layout.clusters(holding: allocation.size) > layout.clusterCount + 2 - Int(allocation.firstCluster)
    }

    /// With no chain to go by, a folder whose size is wrong would take the files behind it for its empty end, and a
    /// repair would clear them. So past its end mark it keeps only what holds records, or is blank and marked used.
    private func sizeOfInflatedFolder(_ allocation: Allocation) throws(Halt) -> Int? {
        guard allocation.isContiguous, allocation.size > layout.clusterSize,
            let run = try structures.chain(of: allocation).extents.runs.first
        else { return nil }
        var hasEnded = false
        for cluster in run {
            guard hasEnded else {
                hasEnded = try structures.holdsEndMark(cluster)
                continue
            }
            let first = try cache.bytes(at: layout.offset(of: cluster), count: slotSize)
            if first.withUnsafeBytes(records.mayBeInFolder) { continue }
            if first.allSatisfy({ $0 == 0 }), try structures.ledger?.isUsed(cluster) != false { continue }
            return run.lowerBound.distance(to: cluster) * layout.clusterSize
        }
        return nil
    }

    private func adopt(_ claim: Claim, at place: Place?, isContiguous: Bool) {
        guard let first = claim.extents.first else { return }
        for run in claim.extents.runs { folderClusters.insert(run) }
        tree.add(
            .init(
                place: place, first: first, clusterCount: Int32(claim.extents.clusterCount), isContiguous: isContiguous,
                tableCopy: UInt8(claim.tableCopy)))
    }

    private func report(_ claim: Claim, at place: Place?) {
        guard let kind = claim.fault else { return }
        let count = kind == .badInFirstTable ? claim.tableCopy : claim.extents.clusterCount
        faults.note(kind, at: place, cluster: claim.extents.last, count: count)
    }

    /// An open-ended chain has no size to go by: `allocation` then gives the most that it may hold.
    private func claim(_ allocation: Allocation, isOpenEnded: Bool) throws(Halt) -> Claim {
        let needed = layout.clusters(holding: allocation.size)
        guard needed > 0 else { return Claim(fault: allocation.firstCluster == 0 ? nil : .emptyWithClusters) }
        guard let first = layout.cluster(numbered: allocation.firstCluster) else { return Claim(fault: .shortChain) }
        if allocation.isContiguous {
            return try claimRun(from: first, count: needed, isLie: overrunsVolume(allocation))
        }

        guard !owned[first.index] else { return Claim(fault: .crossLink) }
        let (claim, failure) = try claimChain(from: first, needed: needed, isOpenEnded: isOpenEnded)
        if failure != nil || claim.fault?.gravity == .hazard,
            let spare = spareChain(for: claim, from: first, needed: needed, isOpenEnded: isOpenEnded)
        {
            return spare
        }
        if let failure { throw .failure(failure) }
        return claim
    }

    private func claimRun(from first: Cluster, count: Int, isLie: Bool) throws(Halt) -> Claim {
        let wanted = layout.run(from: first, count: count).indexes
        var run = Run(indexes: first.index..<(owned.first(true, in: wanted) ?? wanted.upperBound))
        // A size that is a lie counts only as far as the clusters are marked used.
        if isLie, spareSteps > 0, let ledger = structures.ledger {
            let used = try ledger.usedRuns(in: run).first { $0.lowerBound == first } ?? first..<first
            spareSteps -= (run.count - used.count) / 64
            run = used
        }
        owned.set(run.indexes, to: true)
        return Claim(extents: Extents([run]), fault: isLie ? .shortChain : run.count < wanted.count ? .crossLink : nil)
    }

    /// Claims a chain up to the first cluster that has an owner, and says why it could not be read if so.
    private func claimChain(from first: Cluster, needed: Int, isOpenEnded: Bool) throws(Halt) -> (Claim, VolumeError?) {
        var contested: Cluster?
        owned[first.index] = true
        let chain = try table.chain(from: first, limit: needed) { _, entry in
            guard let next = entry.successor else { return nil }
            if owned[next.index] { contested = next }
            owned[next.index] = true
            return contested == nil ? next : nil
        }
        var claim = Claim(extents: chain.extents)
        let isWhole = chain.extents.clusterCount == needed
        if let contested {
            claim.fault = chain.extents.runs.contains { $0.contains(contested) } ? .loopingChain : .crossLink
        } else if chain.ending == .mark, isWhole || isOpenEnded, let last = chain.extents.last {
            var reader = ClusterTable.Reader(table)
            if try !table.format.isProperEnd(reader.value(at: Int(last.number))) { claim.fault = .longChain }
        } else {
            claim.fault = !isWhole ? .shortChain : isOpenEnded ? .folderTooLong : .longChain
        }
        return (claim, chain.failure)
    }

    /// Trades a broken claim for the chain in another FAT, if that one has all the clusters and crosses no other.
    private func spareChain(for broken: Claim, from first: Cluster, needed: Int, isOpenEnded: Bool) -> Claim? {
        for copy in layout.tableOffsets.indices.dropFirst() where spareSteps > 0 {
            guard let chain = try? table.chain(from: first, limit: needed, copy: copy), chain.failure == nil
            else { continue }
            let count = chain.extents.clusterCount
            spareSteps -= count
            guard isOpenEnded ? chain.ending == .mark && count >= broken.extents.clusterCount : count == needed else {
                continue
            }
            for run in broken.extents.runs { owned.set(run.indexes, to: false) }
            let isFree = isUnowned(chain.extents)
            for run in (isFree ? chain.extents : broken.extents).runs { owned.set(run.indexes, to: true) }
            if isFree { return Claim(extents: chain.extents, tableCopy: copy, fault: .badInFirstTable) }
        }
        return nil
    }
}
