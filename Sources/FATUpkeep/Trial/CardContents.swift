import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// What a whole card holds, as far as a test cares: where it may write, and what lies beyond a fake's real size.
package struct CardContents {
    private typealias Site = (partition: Int?, range: Range<Int>)

    /// What a person would miss, such as "files". Nil if nothing of the kind shows.
    package private(set) var valuables: String?
    private(set) var spare: SpareSpace
    private let device: any BlockDevice
    private let codePage: CodePage
    private let table: PartitionTable?
    private var volumes: [Site] = []

    /// `unknownData` says what a card holds on which neither a table nor a volume shows, or nil if that is blank.
    package init(of device: any BlockDevice, codePage: CodePage, unknownData: () -> String?) {
        (self.device, self.codePage) = (device, codePage)
        spare = SpareSpace(size: device.size, sectorSize: device.sectorSize)
        let isBare = (try? VolumeLocation(on: device, partition: nil))?.range == 0..<device.size
        table = isBare ? nil : try? PartitionTable(probing: device)
        let sites: [Site] = table?.partitions.map { ($0.number, $0.range) } ?? [(nil, 0..<device.size)]
        // Boot loaders live before the first partition.
        if let end = table?.partitions.map(\.range.upperBound).max(), end < device.size {
            spare.insert(end..<device.size)
        }
        for site in sites {
            do throws(VolumeError) {
                let structures = try structures(at: site)
                volumes.append(site)
                try withoutWaiting { () throws(Halt) in try takeStock(of: structures, at: site.range) }
            } catch {
                valuables = valuables ?? (table == nil ? unknownData() : "a partition that may have files")
                if valuables == nil { spare.insert(site.range) } else { spare.remove(site.range) }
            }
        }
        if sites.isEmpty { spare.insert(min(mebibyte, device.size)..<device.size) }
        for range in table?.ownRanges ?? [] { spare.remove(range) }
    }

    private func structures(at site: Site) throws(VolumeError) -> Structures {
        let part = device.slice(site.range)
        return Structures(device: part, layout: try Layout(probing: part), cacheSize: 2 * mebibyte, codePage: codePage)
    }

    private mutating func takeStock(of structures: Structures, at place: Range<Int>) throws(Halt) {
        let layout = structures.layout
        func onCard(_ range: Range<Int>) -> Range<Int> { range.shifted(by: place.lowerBound).clamped(to: place) }
        var hasFiles = false
        try structures.rootSlots().forEachItem { _, item in if case .record = item { hasFiles = true } }
        if hasFiles { valuables = "files" }
        guard let ledger = structures.ledger else { throw .damaged("its record of free space is lost") }
        spare.insert(onCard(layout.heapOffset..<max(place.count, layout.heapOffset)))
        try (0..<layout.clusterCount).forEachPiece(of: 1 << 16) { piece throws(Halt) in
            for run in try ledger.usedRuns(in: Run(indexes: piece)) { spare.remove(onCard(layout.range(of: run))) }
        }
    }

    /// The volumes that reach past the card's real size.
    func overhangs(beyond realSize: Int, wraps: Bool) -> [TestReport.Overhang] {
        volumes.compactMap { site in
            let room = max(realSize - site.range.lowerBound, 0)
            guard site.range.upperBound > realSize, let structures = try? structures(at: site),
                site.partition != nil || structures.layout.volumeSize > room
            else { return nil }
            var overhang = TestReport.Overhang(partition: site.partition)
            let size = room.roundedDown(to: room >= 16 * mebibyte ? mebibyte : 4 * kibibyte)
            let obstacle = obstacle(toShrinking: structures, at: site, to: size, wraps: wraps)
            do throws(VolumeError) {
                try withoutWaiting { () throws(Halt) in
                    let holdings = try Holdings(structures)
                    overhang.lostPaths = Self.dropFiles(beyond: room, from: holdings)
                    _ = try ResizePlan(holdings, start: site.range.lowerBound, size: size, format: nil)
                }
                (overhang.obstacle, overhang.fittingSize) = (obstacle, obstacle == nil ? size : nil)
            } catch {
                overhang.obstacle = obstacle ?? error.context
            }
            return overhang
        }
    }

    /// Returns their paths.
    private static func dropFiles(beyond end: Int, from holdings: Holdings) -> [String] {
        let lost = holdings.all.indices.filter { id in
            holdings[id].runs.contains { holdings.layout.range(of: $0).upperBound > end }
        }
        for id in lost { holdings.space.release(holdings[id].runs) }
        return lost.map { holdings.path(of: $0) + (holdings[$0].isFolder && $0 != Holdings.root ? "/" : "") }.sorted()
    }

    private func obstacle(toShrinking structures: Structures, at site: Site, to size: Int, wraps: Bool) -> String? {
        let layout = structures.layout
        let system = structures.systemAllocations.flatMap { (try? structures.chain(of: $0).extents.runs) ?? [] }
        guard layout.heapOffset < size, system.allSatisfy({ layout.range(of: $0).upperBound <= size }) else {
            return "the volume's own structures lie beyond the real size"
        }
        if wraps, table?.scheme == .gpt { return "its GPT keeps a copy at the card's end, which may land on a file" }
        do throws(VolumeError) {
            // It refuses a volume that has errors.
            _ = try Reshaper(
                on: device.slice(site.range), codePage: codePage, wipes: false, isDryRun: true,
                watcher: Watcher(expect: { _ in }, advance: { _, _ in }))
            return nil
        } catch {
            return error.context
        }
    }
}
