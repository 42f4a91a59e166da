import FATEngine
import FATFormat
import FATSupport

/// The outlines through which a volume goes on its way to another size. Each is reached with one sector.
package struct ResizePlan {
    /// What decides where a volume can go next.
    fileprivate struct Stage {
        var outline: Outline
        /// The bytes of exFAT's system files and of its root's start. Those are not moved, only copied.
        var system: [Range<Int>]
        /// How many clusters exFAT's bitmap has bits for, without growing.
        var bitmapRoom: Int
    }

    /// A FAT can grow only by as much as there is room to move files out of its way, so a small volume takes several steps.
    private static let mostSteps = 3

    /// The room that the volume is to fill.
    package private(set) var size = 0
    package private(set) var format: VolumeFormat
    private(set) var outlines: [Outline] = []
    /// About how much is moved or written anew.
    package private(set) var byteCount = 0
    /// The files with the system attribute that are in the way.
    package private(set) var systemFiles: [String] = []

    private let holdings: Holdings
    private let start: Int
    private let first: Stage
    private let badRanges: [Range<Int>]
    private let folderClusterCount: Int
    private let usedCount: Int
    private let leastSize: Int

    /// `start` is where the volume lies on its disk. Without a `size` it becomes as small as it can.
    init(_ holdings: Holdings, start: Int, size wanted: Int?, format wantedFormat: VolumeFormat?) throws(Halt) {
        let (structures, layout) = (holdings.structures, holdings.layout)
        (self.holdings, self.start, format) = (holdings, start, wantedFormat ?? layout.format)
        let outline = try structures.outline()
        let rootStart = layout.bitmapSize == nil ? [] : holdings[Holdings.root].runs.prefix(1)
        first = Stage(
            outline: outline.completed ?? outline, system: (holdings.systemRuns + rootStart).map(layout.range),
            bitmapRoom: structures.bitmapFile.map { $0.allocation.size.roundedUp(to: layout.clusterSize) * 8 } ?? .max)
        badRanges = holdings.badRuns.map(layout.range)
        folderClusterCount = holdings.all.lazy.filter(\.isFolder).reduce(0) { $0 + $1.clusterCount }
        usedCount = layout.clusterCount - holdings.space.freeCount + Self.workingRoom(in: holdings)
        // A bad cluster that comes to lie past the end is no loss.
        let fixed = holdings.hasForeignParts ? holdings.strays : holdings.systemRuns
        let pinned = holdings.all.filter(\.isPinned).flatMap(\.runs) + fixed
        leastSize = first.outline.leastSize(for: pinned.reduce(usedCount) { max($0, $1.upperBound.index) })
        guard format == layout.format || layout.format.hasFixedRoot && [.fat16, .fat32].contains(format) else {
            let finding = "\(layout.format.title) cannot be changed into \(format.title) where it lies"
            throw .failure(VolumeError(kind: .invalidArgument, finding).advising(.moveToNewVolume))
        }
        size =
            wanted?.roundedDown(to: layout.sectorSize)
            ?? (format == layout.format ? min(leastSize, layout.volumeSize) : smallest(in: kibibyte) ?? 0)
        guard let route = route(to: size) else { throw .failure(refusal()) }
        outlines = route
        guard let last = route.last else { return }
        _ = try structures.layout(as: first.outline)
        let front = Self.frontCount(of: holdings, as: format, clusterCount: last.clusterCount) * layout.clusterSize
        let zone = layout.clusters(
            touching: last.heapOffset > layout.heapOffset ? 0..<last.heapOffset + front : last.heapEnd..<Int.max)
        byteCount = holdings.space.runs(taken: true, in: zone).clusterCount * layout.clusterSize
        systemFiles = holdings.all.indices.filter {
            holdings[$0].isSystemFile && holdings[$0].runs.contains(where: zone.overlaps)
        }
        .map(holdings.path)
        for (old, new) in zip([first.outline] + route, route) where new.heapOffset != old.heapOffset {
            byteCount += folderClusterCount * layout.clusterSize + new.tableSize * (format == .exfat ? 1 : 2)
        }
    }

    /// How many clusters at the start of a new heap go to the root and to exFAT's system files.
    static func frontCount(of holdings: Holdings, as format: VolumeFormat, clusterCount: Int) -> Int {
        let layout = holdings.layout
        guard !format.hasFixedRoot else { return 0 }
        let root = max(
            holdings[Holdings.root].clusterCount, layout.clusters(holding: holdings.rootSlotCount * slotSize), 1)
        guard let upcase = holdings.structures.upcaseFile else { return root }
        return root + layout.clusters(holding: upcase.allocation.size)
            + layout.clusters(holding: clusterCount.units(of: 8))
    }

    /// The free clusters that moving takes, besides those that it fills.
    private static func workingRoom(in holdings: Holdings) -> Int {
        let folders = Set(holdings.all.lazy.filter(\.isStraddling).map(\.parent)).map { holdings[$0].clusterCount }
        let growth = folders.reduce(0) { $0 + $1.units(of: slotsPerAtom - 1) }
        return growth + (folders.max() ?? 0) + (holdings.structures.table.format.hasTearingEntries ? 2 : 0)
    }

    private func route(to size: Int) -> [Outline]? {
        let outline = first.outline
        if format == outline.format, size == outline.volumeSize {
            return route(from: first, to: size, steps: 1, orStay: true)
        }
        guard size >= leastSize else { return nil }
        return (1...Self.mostSteps).lazy.compactMap { route(from: first, to: size, steps: $0) }.first
    }

    private func route(from stage: Stage, to size: Int, steps: Int, orStay: Bool = false) -> [Outline]? {
        let outline = stage.outline
        guard steps > 1 else {
            let stretched = outline.format == format ? outline.stretched(to: size, limit: stage.bitmapRoom) : nil
            let plain = orStay || stretched == outline ? [] : stretched.map { [$0] }
            // A volume that has come to one FAT gets its second back if it can.
            guard plain == nil || outline.missingTable != nil else { return plain }
            return shift(stage, to: size, as: format)?.outlines ?? plain
        }
        let sizes = sequence(first: 2 * outline.volumeSize) { 2 * $0 }.prefix { $0 < size }
        let detours =
            [stretch(stage, upTo: size)]
            + sizes.flatMap { size in [outline.format, format].map { shift(stage, to: size, as: $0) } }
        for case (let outlines, let next)? in detours {
            if let rest = route(from: next, to: size, steps: steps - 1) { return outlines + rest }
        }
        return nil
    }

    /// As far as the volume goes with no file moved. One FAT in the place of two serves twice the clusters.
    private func stretch(_ stage: Stage, upTo size: Int) -> (outlines: [Outline], next: Stage)? {
        let merged = stage.outline.merged
        let base = merged ?? stage.outline
        let most = base.heapOffset + min(base.capacity, stage.bitmapRoom) * base.clusterSize
        guard let stretched = base.stretched(to: min(most, size), limit: stage.bitmapRoom),
            stretched.clusterCount > base.clusterCount
        else { return nil }
        var next = stage
        next.outline = stretched
        return ([merged, stretched].compactMap(\.self), next)
    }

    private func shift(_ stage: Stage, to size: Int, as format: VolumeFormat) -> (outlines: [Outline], next: Stage)? {
        let (old, clusterSize) = (stage.outline, stage.outline.clusterSize)
        func front(_ count: Int) -> Int { Self.frontCount(of: holdings, as: format, clusterCount: count) }
        guard !holdings.hasForeignParts,
            let new = old.shifted(
                to: size, as: format, start: start, obstacles: stage.system + badRanges,
                front: { front($0) * clusterSize }),
            case let frontCount = front(new.clusterCount),
            usedCount + (new.heapOffset - old.heapOffset) / clusterSize + frontCount <= old.clusterCount,
            usedCount + folderClusterCount + frontCount <= new.clusterCount
        else { return nil }
        let merged = new.tableOffset < old.heapOffset ? old.merged : nil
        let bitmapSize = new.clusterCount.units(of: 8).roundedUp(to: clusterSize)
        let next = Stage(
            outline: new.completed ?? new,
            system: format == .exfat ? [Range(start: new.heapOffset, count: frontCount * clusterSize)] : [],
            bitmapRoom: format == .exfat ? bitmapSize * 8 : .max)
        return ([merged, new, new.completed].compactMap(\.self), next)
    }

    /// The least multiple of `unit` that it can be given.
    private func smallest(in unit: Int) -> Int? {
        let layout = holdings.layout
        let least = format == layout.format ? leastSize : format.clusterCounts.lowerBound * layout.clusterSize
        let step = format == layout.format ? unit : (least / 256).roundedUp(to: unit)
        return (0..<64).lazy.map { least.roundedUp(to: unit) + $0 * step }.first { route(to: $0) != nil }
    }

    /// Says why there is no way to ``size``, and which size is the nearest that has one.
    private func refusal() -> VolumeError {
        let (layout, counts) = (holdings.layout, format.clusterCounts)
        let unit = size >= 64 * mebibyte ? mebibyte : kibibyte
        func offer(_ size: Int) -> String { "\(size / unit)\(unit == mebibyte ? "M" : "K")" }
        let kind = "\(format.title) with clusters of \(String(byteCount: layout.clusterSize))"
        let smallest = smallest(in: unit)
        let least = format == layout.format ? leastSize : counts.lowerBound * layout.clusterSize
        if size < max(least, smallest ?? 0), format != layout.format || size < layout.volumeSize {
            let isByFormat = format != layout.format || leastSize == first.outline.leastSize(for: 0)
            return VolumeError(
                kind: .noSpace, "\(String(byteCount: size)) is too small for \(isByFormat ? kind : "its files")",
                remedy: smallest.map { "The nearest size that it can have is \(offer($0))." })
        }
        let start = max(smallest ?? 0, layout.volumeSize) / unit
        let beyond = (start + 1..<max(size / unit, start) + 1).firstIndex(past: { route(to: $0 * unit) != nil })
        let largest = (beyond - 1) * unit
        let nearest = largest > layout.volumeSize ? "The nearest size that it can have is \(offer(largest))." : nil
        let wider = [VolumeFormat.fat12, .fat16, .fat32].first {
            size / layout.clusterSize <= $0.clusterCounts.upperBound && size / layout.sectorSize <= UInt32.max
        }
        if format != .exfat, wider == nil || size / layout.clusterSize > counts.upperBound {
            let reach = nearest == nil ? "no further" : offer(largest)
            let error = VolumeError(
                kind: .tooLarge, "\(String(byteCount: size)) is too large for \(kind), which reaches \(reach)")
            return error.advising(wider.map { .widen(to: $0.rawValue) } ?? .moveToNewVolume)
        }
        let cause =
            holdings.hasForeignParts
            ? "another system keeps entries on it that we could not renumber"
            : !badRanges.isEmpty
                ? "bad clusters, or files that have nowhere to go, lie where the larger FAT belongs"
                : first.outline.usedTable.upperBound / layout.sectorSize > UInt16.max && format != .exfat
                    ? "its FAT is too long for a new one to be written behind it"
                    : "it is too full to move files out of the larger FAT's way"
        return VolumeError(kind: .noSpace, "it cannot grow to \(String(byteCount: size)): \(cause)", remedy: nearest)
    }
}
