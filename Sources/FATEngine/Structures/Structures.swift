import FATDisk
import FATFormat
import FATSupport

/// A volume's on-disk structures behind one cache: what files, commits and the checker all work through.
package final class Structures {
    package let layout: Layout
    package let cache: SectorCache
    package let table: ClusterTable
    package let header: VolumeHeader
    package let codePage: CodePage
    let hasFixedRoot: Bool
    package private(set) var records: any RecordFormat
    /// Nil if the bitmap is missing, too short or unreadable.
    package private(set) var ledger: SpaceLedger?
    package private(set) var bitmapFile: SystemFile?
    package private(set) var upcaseFile: SystemFile?
    /// The volume's own up-case table is missing or damaged, and the standard one stands in.
    package private(set) var lacksUpcaseTable = false

    /// Why exFAT's bitmap or up-case table is missing, if it is the device that would not give it.
    package private(set) var systemFileFailure: VolumeError?

    package init(
        device: any BlockDevice, layout: Layout, cacheSize: Int, codePage: CodePage = .standard,
        shortNames: ShortNameStyle = .mixed
    ) {
        (self.layout, self.codePage, hasFixedRoot) = (layout, codePage, layout.rootRegion != nil)
        cache = SectorCache(device: device, byteLimit: cacheSize)
        (table, header) = (ClusterTable(layout: layout, cache: cache), VolumeHeader(layout: layout, cache: cache))
        records = layout.format.recordFormat(codePage: codePage, style: shortNames)
        guard let bitmapSize = layout.bitmapSize else {
            ledger = SpaceLedger(table: table, bitmap: nil)
            return
        }
        // What cannot be read counts as missing, which leaves the volume readable.
        _ = attempt(findSystemFiles)
        if var bitmap = bitmapFile?.allocation, bitmap.size >= bitmapSize {
            bitmap.size = bitmapSize
            ledger = wholeExtents(of: bitmap).map { SpaceLedger(table: table, bitmap: $0) }
        }
        let upcase = storedUpcaseTable()
        lacksUpcaseTable = upcase == nil
        records = layout.format.recordFormat(upcase: upcase ?? .standard)
    }

    /// The clusters of a file, as far as they can be found and no further than its size.
    package func chain(of allocation: Allocation, copy: Int = 0) throws(Halt) -> ClusterTable.Chain {
        let chain = try readableChain(of: allocation, copy: copy)
        if let failure = chain.failure { throw .failure(failure) }
        return chain
    }

    /// The same, but a sector of the FAT that cannot be read only ends the chain.
    func readableChain(of allocation: Allocation, copy: Int = 0) throws(Halt) -> ClusterTable.Chain {
        let needed = layout.clusters(holding: allocation.size)
        let first = layout.cluster(numbered: allocation.firstCluster)
        guard needed > 0 else {
            let start = allocation.isContiguous ? nil : first
            return .init(
                ending: allocation.firstCluster == 0 ? .mark : .beyondLimit, lastEntry: start.map { .next($0) } ?? .end)
        }
        guard let first else { return .init(ending: .broken) }
        guard allocation.isContiguous else { return try table.chain(from: first, limit: needed, copy: copy) }
        let run = layout.run(from: first, count: needed)
        return .init(extents: Extents([run]), ending: run.count == needed ? .mark : .broken)
    }

    /// The clusters of a file or folder. Nil if its chain breaks off, or cannot be read.
    package func wholeChain(of metadata: Metadata) throws(Halt) -> Extents? {
        let allocation = allocation(of: metadata)
        let chain = try readableChain(of: allocation)
        let isWhole =
            metadata.isFolder && !records.foldersHaveSizes
            ? chain.ending == .mark : chain.extents.clusterCount == layout.clusters(holding: allocation.size)
        return isWhole && chain.failure == nil ? chain.extents : nil
    }

    /// The clusters of a file or folder, as far as they can be found.
    package func extents(of metadata: Metadata) throws(Halt) -> Extents {
        try chain(of: allocation(of: metadata)).extents
    }

    /// What a record allots to its file or folder. A folder with no stated size may be as long as any.
    package func allocation(of metadata: Metadata) -> Allocation {
        let stated = records.foldersHaveSizes ? min(metadata.size, layout.largestFolder) : layout.largestFolder
        return Allocation(
            firstCluster: metadata.firstCluster, size: metadata.isFolder ? stated : metadata.size,
            isContiguous: metadata.isContiguous)
    }

    /// Nil if the root lies outside the clusters.
    package var rootAllocation: Allocation? {
        layout.rootCluster.map { Allocation(firstCluster: $0.number, size: layout.largestFolder) }
    }

    /// exFAT's bitmap and up-case table, in that order.
    package var systemFiles: [SystemFile] { [bitmapFile, upcaseFile].compactMap(\.self) }

    /// Theirs, after the root's.
    package var systemAllocations: [Allocation] { [rootAllocation].compactMap(\.self) + systemFiles.map(\.allocation) }

    /// The root folder, as far as its chain can be followed.
    package func rootSlots() throws(Halt) -> FolderSlots {
        slots(in: try rootAllocation.map { root throws(Halt) in try chain(of: root).extents })
    }

    package func slots(in extents: Extents?) -> FolderSlots { FolderSlots(structures: self, extents: extents) }
    package func slots(of cluster: Cluster) -> FolderSlots { slots(in: Extents([Run(cluster)])) }

    /// Marks the slots in a stretch of the device as unused.
    func eraseSlots(at place: Range<Int>) throws(Halt) {
        for start in stride(from: place.lowerBound, to: place.upperBound, by: slotSize) {
            try cache.setBits(.max, to: records.unusedMark(replacing: cache.byte(at: start)), at: start)
        }
    }

    private func findSystemFiles() throws(Halt) {
        func lacksOne(at _: Int) -> Bool { bitmapFile == nil || upcaseFile == nil }
        try rootSlots().forEachItem(while: lacksOne) { slot, item in
            guard case .reserved(let bytes) = item, let file = SystemFile(bytes, at: slot), file.isActive(in: layout)
            else { return }
            if file.kind == .bitmap { bitmapFile = file } else { upcaseFile = file }
        }
    }

    private func attempt<Value>(_ read: () throws(Halt) -> Value) -> Value? {
        do { return try read() } catch {
            if case .failure(let failure) = error, !failure.isDamage { systemFileFailure = failure }
            return nil
        }
    }

    private func storedUpcaseTable() -> UpcaseTable? {
        guard let upcaseFile, (1...UpcaseTable.largestStoredSize).contains(upcaseFile.allocation.size),
            let extents = wholeExtents(of: upcaseFile.allocation),
            case let ranges = extents.locate(0..<upcaseFile.allocation.size, in: layout),
            let bytes = attempt({ () throws(Halt) in try cache.bytes(in: ranges) })
        else { return nil }
        return upcaseFile.upcaseTable(from: bytes)
    }

    private func wholeExtents(of allocation: Allocation) -> Extents? {
        let extents = attempt { () throws(Halt) in try chain(of: allocation).extents }
        return extents?.clusterCount == layout.clusters(holding: allocation.size) ? extents : nil
    }
}

extension Layout {
    /// So many clusters, or as many as the volume has from there on.
    package func run(from first: Cluster, count: Int) -> Run {
        Run(start: first, count: min(count, clusterCount - first.index))
    }

    /// Where a file lies if it is in one piece. A folder without a size counts as one cluster.
    package func straightRun(of metadata: Metadata) -> Run? {
        cluster(numbered: metadata.firstCluster).map { run(from: $0, count: max(clusters(holding: metadata.size), 1)) }
    }
}
