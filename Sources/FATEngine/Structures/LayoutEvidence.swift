import FATFormat
import FATSupport

/// What a sample of a FAT volume says for and against a layout. It takes a few dozen small reads at most.
///
/// Under a wrong geometry the FATs do not start where they should, folders lack the `.` that names their own
/// cluster, chains do not fit their sizes, and files neither start nor end where their records say. What is blank or
/// unreadable counts for nothing.
struct LayoutEvidence {
    /// The weight of a sign that does not come about by chance. A rival must be that much better.
    private static let proof = 3
    private static let (mostFolders, mostFiles, longestChain) = (4, 6, 4096)

    let layout: Layout
    private(set) var score = 0
    private(set) var tableStarts = 0
    private(set) var recordCount = 0
    /// Some record names a cluster.
    private(set) var hasData = false
    /// A folder beyond the first cluster lies where it should, which proves the heap's start and the cluster size.
    private(set) var isAnchored = false
    /// How many folders and files were found in their places.
    private(set) var sightings = 0
    /// How many folders were not, and how many of those places hold something else.
    private(set) var (missedFolders, displacedFolders) = (0, 0)
    private(set) var hasOddRoot = false
    /// The root starts with its end mark, although the FAT has clusters in use.
    private(set) var lacksRoot = false
    /// It has met something that no sound volume has.
    private(set) var isContradicted = false
    private var missedFiles = 0
    private var hasDataInRoot = false

    private let table: ClusterTable
    private let records: any RecordFormat

    init(for layout: Layout, in cache: SectorCache) {
        self.layout = layout
        (table, records) = (ClusterTable(layout: layout, cache: cache), layout.format.recordFormat())
        weighReservedSectors()
        let files = weighFolders()
        for (name, metadata, first) in files { weighFile(name, metadata, at: first) }
        if isAnchored { score += 4 * Self.mostFiles }
        weighSizes()
    }

    var missingTableStarts: Int { layout.tableOffsets.count - tableStarts }

    /// Only then may a rival be heard. Seeing more than this layout does is no argument by itself.
    var isInDoubt: Bool { isContradicted || sightings == 0 && missedFiles > 1 }

    /// Whether so much is out of place that no other damage would explain it.
    var isRefuted: Bool {
        sightings == 0 && (displacedFolders > 1 || hasDataInRoot && hasData || hasOddRoot && missingTableStarts > 0)
    }

    /// Whether it is clearly better than `rival`, and not by looking where there is nothing to find fault with.
    func beats(_ rival: Self?) -> Bool {
        guard score >= (rival?.score ?? 0) + Self.proof, !hasOddRoot else { return false }
        guard let rival else { return true }
        return missingTableStarts <= rival.missingTableStarts
            && (recordCount > 0 || rival.recordCount == 0 && (!rival.hasOddRoot || tableStarts > rival.tableStarts))
    }

    private func bytes(at offset: Int, count: Int = Layout.atomicSize) -> [UInt8]? {
        try? table.cache.bytes(in: Range(start: offset, count: count))
    }

    private mutating func expect(_ isFound: Bool, worth weight: Int, orLose loss: Int = 0) {
        score += isFound ? weight : -loss
        isContradicted = isContradicted || !isFound
    }

    private mutating func weighReservedSectors() {
        for offset in layout.tableOffsets {
            let isThere = bytes(at: offset).map { BootVariants.startsTable($0[...]) }
            if isThere != false { tableStarts += 1 }
            if let isThere { expect(isThere, worth: Self.proof) }
        }
        if let sector = layout.summaryPlace.flatMap({ bytes(at: $0.lowerBound) }), layout.summary(in: sector) != nil {
            score += 1
        }
        if layout.backupPlace.flatMap({ bytes(at: $0.lowerBound) }).map(Layout.isBootSector) == true { score += 1 }
    }

    /// Erased flash reads as end marks in a FAT and as nonsense in a folder, but is only blank.
    private static func isErased(_ bytes: ArraySlice<UInt8>) -> Bool { bytes.allSatisfy { $0 == 0xFF } }

    /// The live records in `slots`, or nil if most of those are nonsense.
    private func listing(_ slots: [UInt8]) -> [(name: FileName, metadata: Metadata)]? {
        var (live, balance) = ([(name: FileName, metadata: Metadata)](), 0)
        for start in stride(from: 0, to: slots.count, by: slotSize).prefix(while: { slots[$0] != 0 }).prefix(64) {
            let slot = slots[start..<start + slotSize]
            guard records.isInUse(slots, at: start), !Self.isErased(slot) else { continue }
            guard let trace = records.trace(at: start / slotSize, in: slots) else {
                if !slot.withUnsafeBytes(records.mayBeInFolder) { balance -= 1 }
                continue
            }
            let name = records.remnant(of: trace, in: slots, layout: layout)?.name
            balance += name == nil ? -1 : 1
            if let name { live.append((name, trace.metadata)) }
        }
        return balance < 0 ? nil : live
    }

    /// The cluster that the `.` in `slots` names. Some systems put a long name before it.
    private func dot(in slots: [UInt8]) -> UInt32? {
        [0, slotSize].lazy.compactMap { records.clusters(inDots: Array(slots[$0..<$0 + 2 * slotSize])).own }.first
    }

    /// Returns the first few files.
    private mutating func weighFolders() -> [(FileName, Metadata, Cluster)] {
        let root = layout.rootRegion ?? layout.rootCluster.map { layout.range(of: Run($0)) } ?? 0..<0
        guard let slots = bytes(at: root.lowerBound, count: min(root.count, 2048)), slots.count >= 3 * slotSize else {
            return []
        }
        guard var pending = listing(slots)?[...], layout.rootCluster == nil || dot(in: slots) == nil else {
            hasOddRoot = true
            expect(false, worth: 0, orLose: Self.proof)
            return []
        }
        recordCount = pending.count
        if slots[0] == 0 { weighEmptyRoot() }
        score += min(recordCount, Self.proof)
        var (files, folderCount) = ([(FileName, Metadata, Cluster)](), 0)
        while let (name, metadata) = pending.popFirst() {
            guard let first = layout.cluster(numbered: metadata.firstCluster) else { continue }
            hasData = true
            guard metadata.isFolder else {
                if metadata.size > 0, files.count < Self.mostFiles { files.append((name, metadata, first)) }
                continue
            }
            guard folderCount < Self.mostFolders, !isAnchored || files.count < Self.mostFiles else { continue }
            folderCount += 1
            guard let slots = bytes(at: layout.offset(of: first), count: min(layout.clusterSize, 2048)) else {
                continue
            }
            let (isThere, inner) = (dot(in: slots) == first.number, listing(slots))
            expect(isThere, worth: Self.proof)
            if isThere {
                (sightings, isAnchored) = (sightings + 1, isAnchored || first.index > 0)
                pending += inner ?? []
            } else {
                (missedFolders, displacedFolders) = (missedFolders + 1, displacedFolders + (inner == nil ? 1 : 0))
            }
        }
        return files
    }

    private mutating func weighFile(_ name: FileName, _ metadata: Metadata, at first: Cluster) {
        let needed = layout.clusters(holding: metadata.size)
        var extents = Extents([layout.run(from: first, count: needed)])
        var fits: Bool?
        let sector = table.format.span(of: Run(first)).lowerBound.roundedDown(to: Layout.atomicSize)
        for (copy, start) in layout.tableOffsets.enumerated() where fits != true && tableStarts > 0 {
            guard let entries = bytes(at: start + sector), !Self.isErased(entries[8...]),
                let chain = try? table.chain(from: first, limit: min(needed, Self.longestChain), copy: copy),
                chain.failure == nil, chain.lastEntry != .free || missingTableStarts == 0,
                needed <= Self.longestChain || chain.ending != .beyondLimit
            else { continue }
            fits = chain.ending == .mark && chain.extents.clusterCount == needed
            if fits == true { extents = chain.extents }
        }
        if let fits { expect(fits, worth: 1, orLose: 1) }
        guard !isAnchored else { return }

        var isSeen: Bool?
        if let type = FileType(named: name), type != .text, let start = bytes(at: layout.offset(of: first)) {
            isSeen = FileType(signatureIn: start) == type
        }
        // Most systems fill a file's last sector with zeros.
        let used = metadata.size % Layout.atomicSize
        if isSeen != true, (1..<Layout.atomicSize - 8).contains(used), extents.clusterCount == needed,
            let end = bytes(at: extents.locate(metadata.size - used, in: layout))
        {
            isSeen = end.lastIndex { $0 != 0 } == used - 1
        }
        if isSeen == true { (sightings, score) = (sightings + 1, score + 2) }
        if isSeen == false { missedFiles += 1 }
    }

    private mutating func weighEmptyRoot() {
        guard tableStarts > 0 else { return }
        var reader = ClusterTable.Reader(table)
        let used = Run(indexes: 0..<min(layout.clusterCount, 64)).filter { cluster in
            (try? reader.entry(of: cluster)).map { $0 != .free && $0 != .bad } ?? false
        }
        lacksRoot = used.contains { $0 != layout.rootCluster }
        expect(!lacksRoot, worth: 0)
    }

    private mutating func weighSizes() {
        let deviceSize = table.cache.device.size
        if layout.outgrowsTable, !isAnchored || layout.volumeSize > deviceSize {
            expect(false, worth: 0, orLose: 2 * Self.proof)
        }
        if !isAnchored, let root = layout.rootRegion, !BootVariants.usualRootSlots.contains(root.count / slotSize) {
            // A root that is too long has files in it.
            let starts = BootVariants.usualRootSlots.map { ($0 * slotSize).roundedUp(to: Layout.atomicSize) }
            let last = (root.count - 1).roundedDown(to: Layout.atomicSize)
            hasDataInRoot = (starts + [last]).filter { (1..<root.count).contains($0) }.contains {
                bytes(at: root.lowerBound + $0).map { listing($0) == nil } ?? false
            }
            expect(!hasDataInRoot, worth: 0, orLose: Self.proof)
        }
        // While a resize has made one FAT of two, the second half still has the other's chains.
        let isMerged = bytes(at: 0).map { Outline(layout, bootSector: $0).missingTable == .within } == true
        let entryCount = table.format.entryCount(inBytes: layout.tableSize / (isMerged ? 2 : 1))
        let end = min(entryCount, (deviceSize - layout.heapOffset) / layout.clusterSize + 2)
        let beyond = layout.clusterCount + 2..<max(end, layout.clusterCount + 2)
        expect(!hasChains(among: beyond.prefix(1 << 16)), worth: 0, orLose: Self.proof)
    }

    /// Some formatters fill what is left of a FAT with one value. That makes no chain.
    private func hasChains(among numbers: Range<Int>) -> Bool {
        var (reader, previous) = (ClusterTable.Reader(table), UInt32(0))
        for number in numbers {
            guard let value = try? reader.value(at: number) else { break }
            if Int(value) == number + 1 || value == 0 && previous > table.format.badMark { return true }
            previous = value
        }
        return false
    }
}
