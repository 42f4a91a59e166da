import FATDisk
import FATSupport

/// A volume's on-disk structures behind one cache: what files, commits and the checker all work through.
final class Structures {
    /// An exFAT root entry for the bitmap or the up-case table.
    struct SystemFile {
        let slot: Int
        let bytes: [UInt8]

        var allocation: Allocation { ExFATRecordFormat.allocation(in: bytes, at: 0) }
    }

    let layout: Layout
    let cache: SectorCache
    let table: ClusterTable
    private(set) var records: any RecordFormat
    /// Nil if exFAT's bitmap is missing or too short.
    private(set) var ledger: (any SpaceLedger)?
    private(set) var bitmapFile: SystemFile?
    private(set) var upcaseFile: SystemFile?
    /// exFAT's up-case table is missing or damaged, and the standard one stands in.
    private(set) var lacksUpcaseTable = false

    var header: VolumeHeader { VolumeHeader(table: table) }

    init(
        device: any BlockDevice, layout: Layout, cacheSize: Int, codePage: CodePage = .standard,
        shortNames: ShortNameStyle = .mixed
    ) throws(VolumeError) {
        self.layout = layout
        cache = SectorCache(device: device, byteLimit: cacheSize)
        table = ClusterTable(layout: layout, cache: cache)
        if layout.format == .exfat {
            records = ExFATRecordFormat(upcase: .standard)
            findSystemFiles()
        } else {
            records = FATRecordFormat(hasWideClusters: layout.format == .fat32, codePage: codePage, style: shortNames)
            ledger = table
        }
    }

    /// The clusters of a file, as far as they can be found and no further than its size.
    func chain(of allocation: Allocation, copy: Int = 0) throws(VolumeError) -> ClusterTable.Chain {
        let chain = try readableChain(of: allocation, copy: copy)
        if let failure = chain.failure { throw failure }
        return chain
    }

    /// The same, but a sector of the FAT that cannot be read only ends the chain.
    func readableChain(of allocation: Allocation, copy: Int = 0) throws(VolumeError) -> ClusterTable.Chain {
        let needed = layout.clusters(holding: allocation.size)
        guard needed > 0 else { return .init(ending: allocation.firstCluster == 0 ? .mark : .beyondLimit) }
        guard let first = layout.cluster(numbered: allocation.firstCluster) else { return .init(ending: .broken) }
        guard allocation.isContiguous else { return try table.chain(from: first, limit: needed, copy: copy) }
        let count = min(needed, layout.clusterCount - first.index)
        return .init(extents: Extents([Run(start: first, count: count)]), ending: count == needed ? .mark : .broken)
    }

    /// What a record allots to its file or folder. A folder with no stated size may be as long as any.
    func allocation(of metadata: Metadata) -> Allocation {
        let stated = records.foldersHaveSizes ? min(metadata.size, layout.largestFolder) : layout.largestFolder
        return Allocation(
            firstCluster: metadata.firstCluster, size: metadata.isFolder ? stated : metadata.size,
            isContiguous: metadata.isContiguous)
    }

    /// The root folder, as far as its chain can be followed.
    func rootSlots() throws(VolumeError) -> FolderSlots {
        switch layout.root {
        case .region(let range): return FolderSlots(structures: self, place: .region(range))
        case .chain(let first):
            let chain = try table.chain(from: first, limit: layout.clusters(holding: layout.largestFolder))
            if let failure = chain.failure { throw failure }
            return FolderSlots(structures: self, place: .clusters(chain.extents))
        }
    }

    /// What cannot be read counts as missing, which leaves the volume readable.
    private func findSystemFiles() {
        guard let root = try? rootSlots() else {
            lacksUpcaseTable = true
            return
        }
        var slot = 0
        while slot < root.count, bitmapFile == nil || upcaseFile == nil {
            guard let item = try? root.item(at: slot) else { break }
            if case .end = item { break }
            if case .reserved(let bytes) = item {
                let isActive = Int(bytes[1] & 1) == layout.transactionalIndex ?? Int(bytes[1] & 1)
                if bytes[0] == ExFATRecordFormat.Kind.bitmap, isActive { bitmapFile = .init(slot: slot, bytes: bytes) }
                if bytes[0] == ExFATRecordFormat.Kind.upcase { upcaseFile = .init(slot: slot, bytes: bytes) }
            }
            slot += item.slotCount
        }
        if var bitmap = bitmapFile?.allocation, bitmap.size >= layout.clusterCount.units(of: 8) {
            bitmap.size = layout.clusterCount.units(of: 8)
            ledger = wholeExtents(of: bitmap).map { AllocationBitmap(layout: layout, cache: cache, extents: $0) }
        }
        let upcase = storedUpcaseTable()
        lacksUpcaseTable = upcase == nil
        records = ExFATRecordFormat(upcase: upcase ?? .standard)
    }

    private func storedUpcaseTable() -> UpcaseTable? {
        guard let upcaseFile, (1...UpcaseTable.largestStoredSize).contains(upcaseFile.allocation.size),
            let extents = wholeExtents(of: upcaseFile.allocation)
        else { return nil }
        var bytes: [UInt8] = []
        for range in extents.locate(0..<upcaseFile.allocation.size, in: layout) {
            guard (try? cache.append(range, to: &bytes)) != nil else { return nil }
        }
        let checksum = upcaseFile.bytes[at: 4, as: UInt32.self]
        if checksum == UpcaseTable.standardChecksum, bytes[...].matches(UpcaseTable.standardBytes[...]) {
            return .standard
        }
        return RotatingSum<UInt32>.of(bytes) == checksum ? .init(stored: bytes) : nil
    }

    private func wholeExtents(of allocation: Allocation) -> Extents? {
        let extents = try? chain(of: allocation).extents
        return extents?.clusterCount == layout.clusters(holding: allocation.size) ? extents : nil
    }
}
