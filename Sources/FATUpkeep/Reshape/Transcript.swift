import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// A volume's structures for a heap that starts later: the FAT, every folder, and exFAT's system files.
///
/// Files stay where they are, under lower numbers. The rest goes to clusters that are free under both outlines.
struct Transcript {
    private let holdings: Holdings
    private let watcher: Watcher
    private let layout: Layout
    private let records: any RecordFormat
    /// How much lower the numbers are.
    private let shift: Int
    private var folders: [Int: [Run]] = [:]
    private var systemFiles: [(file: SystemFile, runs: [Run], size: Int)] = []

    var rootCluster: Cluster? { folders[Holdings.root]?.first?.lowerBound }

    private var old: Structures { holdings.structures }
    private var bad: [Run] { renumbered(holdings.badRuns) }
    private var device: any BlockDevice { old.cache.device }

    /// No file lies before the new heap, or in the clusters that the root and the system files get at its start.
    init(of holdings: Holdings, as outline: Outline, watcher: Watcher) throws(Halt) {
        let old = holdings.structures
        var outline = outline
        outline.rootCluster = outline.format.hasFixedRoot ? nil : Cluster(index: 0)
        (self.holdings, self.watcher, layout) = (holdings, watcher, try old.layout(as: outline))
        records = layout.format.recordFormat()
        shift = (layout.heapOffset - old.layout.heapOffset) / layout.clusterSize

        var space = SpaceMap(count: layout.clusterCount, taken: renumbered(holdings.space.takenRuns))
        func take(_ byteCount: Int) throws(Halt) -> [Run] {
            guard let runs = space.take(max(byteCount.units(of: old.layout.clusterSize), 1)) else {
                throw .failure(VolumeError(kind: .noSpace, "there is no room for a copy of the folders"))
            }
            return runs
        }
        // In this order, since small systems take the bitmap to be in the first cluster.
        for file in old.systemFiles {
            let size = file.kind == .bitmap ? layout.bitmapSize ?? 0 : file.allocation.size
            systemFiles.append((file, try take(size), size))
        }
        for (id, folder) in holdings.all.enumerated() where folder.isFolder {
            guard id != Holdings.root || layout.rootRegion == nil else { continue }
            let size =
                folder.runs.isEmpty ? holdings.rootSlotCount * slotSize : folder.clusterCount * layout.clusterSize
            folders[id] = try take(size)
        }
    }

    func write() throws(Halt) {
        try writeTables()
        for (id, folder) in holdings.all.enumerated() where folder.isFolder {
            let ranges = folders[id]?.map(layout.range) ?? [(layout.rootRegion?.lowerBound ?? 0)..<layout.heapOffset]
            try write(content(of: id), over: ranges) { holdings.path(of: id) }
        }
        for (file, runs, size) in systemFiles {
            let bytes =
                try file.kind == .bitmap
                ? bitmap()
                : old.cache.bytes(in: old.chain(of: file.allocation).extents.locate(0..<size, in: old.layout))
            try write(bytes, over: runs.map(layout.range)) { "the bitmap" }
        }
    }

    private func renumbered(_ runs: [Run]) -> [Run] {
        runs.filter { $0.upperBound.index > shift }.map {
            Run(indexes: max($0.lowerBound.index - shift, 0)..<$0.upperBound.index - shift)
        }
    }

    private func runs(of id: Int) -> [Run] { holdings[id].isFolder ? folders[id] ?? [] : renumbered(holdings[id].runs) }
    private func isContiguous(_ id: Int) -> Bool {
        layout.allowsUnchainedRuns && id != Holdings.root && runs(of: id).count == 1
    }

    private func write(_ bytes: [UInt8], over ranges: [Range<Int>], of name: () -> String) throws(Halt) {
        for (range, part) in bytes.spread(over: ranges) {
            try halting(try device.writeSparsely(Array(part), over: range))
            try halting(try watcher.advance(range.count, name))
        }
    }

    private func content(of folder: Int) throws(Halt) -> [UInt8] {
        let slots = holdings.slots(of: folder)
        let children = Dictionary(uniqueKeysWithValues: holdings[folder].children.map { (holdings[$0].slot, $0) })
        var bytes: [UInt8] = []
        try slots.forEachItem { slot, item throws(Halt) in
            let stored = try slots.bytes(of: Range(start: slot, count: item.slotCount))
            if case .record(var record) = item {
                record.metadata.firstCluster = children[slot].map { runs(of: $0)[0].lowerBound.number } ?? 0
                record.metadata.isContiguous = children[slot].map(isContiguous) ?? record.metadata.isContiguous
                bytes += records.bytes(of: record)
            } else if case .unused = item {
                // A deleted file's record would lead to other clusters than its own.
                bytes += [stored[0]] + [UInt8](zeros: slotSize - 1)
            } else if folder == Holdings.root,
                let (file, runs, size) = systemFiles.first(where: { $0.file.slot == slot })
            {
                bytes += SystemFile.entry(file.bytes, at: runs[0].lowerBound, size: size)
            } else {
                bytes += stored
            }
        }
        guard folder != Holdings.root, records.dotCount > 0 else { return bytes }
        var (metadata, parent) = (try holdings.record(of: folder).metadata, holdings[folder].parent)
        metadata.firstCluster = runs(of: folder)[0].lowerBound.number
        bytes.put(
            records.dots(of: metadata, parent: parent == Holdings.root ? 0 : runs(of: parent)[0].lowerBound.number),
            at: 0)
        return bytes
    }

    private func bitmap() -> [UInt8] {
        let used = holdings.all.indices.flatMap(runs) + systemFiles.flatMap(\.runs) + bad
        return SpaceMap(count: layout.clusterCount, taken: used).bits.bytes
    }

    private func writeTables() throws(Halt) {
        let format = TableFormat(layout)
        let chains = holdings.all.indices.filter { !isContiguous($0) }.map(runs) + systemFiles.map(\.runs)
        // Each run's entries lead to the next cluster, and its last to `last`. Nil stands for bad clusters.
        var links: [(numbers: Range<Int>, last: UInt32?)] = bad.map { ($0.numbers, nil) }
        for chain in chains {
            links += zip(chain, chain.dropFirst().map(\.lowerBound.number) + [format.endMark]).map { ($0.numbers, $1) }
        }
        var rest = links.sorted { $0.numbers.lowerBound < $1.numbers.lowerBound }[...]
        let media = format.soundStart(bootSector: try old.cache.bytes(in: 0..<Layout.atomicSize))
        try (0..<format.entryCount(inBytes: layout.tableSize)).forEachPiece(of: 1 << 18) { piece throws(Halt) in
            var values = piece.lowerBound == 0 ? [layout.format == .exfat ? 0xFFFF_FFF8 : media, format.endMark] : []
            while let (numbers, last) = rest.first, numbers.lowerBound < piece.upperBound {
                let part = numbers.clamped(to: piece)
                values += repeatElement(0, count: part.lowerBound - piece.lowerBound - values.count)
                values += part.map { last == nil ? format.badMark : UInt32($0 + 1) }
                guard numbers.upperBound <= piece.upperBound else { break }
                values[values.count - 1] = last ?? format.badMark
                rest.removeFirst()
            }
            let (span, stored) = (format.span(of: piece), piece.prefix(values.count))
            var bytes = [UInt8](zeros: format.span(of: stored).count)
            format.store(stored, in: &bytes) { values[$0 - piece.lowerBound] }
            for base in layout.tableOffsets {
                let range = Range(start: base + span.lowerBound, count: span.count.roundedUp(to: layout.sectorSize))
                try write(bytes, over: [range]) { "the FAT" }
            }
        }
    }
}
