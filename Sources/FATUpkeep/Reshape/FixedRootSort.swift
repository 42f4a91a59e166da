import FATEngine
import FATFormat
import FATSupport

/// Sorts the root of FAT12 or FAT16. It lies where it must, so its records move within it, as renames do.
struct FixedRootSort {
    private typealias Hop = (index: Int, from: Range<Int>, to: Range<Int>)

    private let listing: Listing
    private let records: [Record]
    /// Each is one commit.
    private var rounds: [[Hop]] = []
    private var places: [Range<Int>]
    private var targets: [Range<Int>] = []
    private var used: BitSet

    /// Only plans. Throws if the root has too few free slots.
    init(of holdings: Holdings, by order: RecordOrder) throws(Halt) {
        let slots = holdings.slots(of: Holdings.root)
        listing = try Listing(slots)
        let sorted = order.sorted(listing.records, isRoot: true)
        records = sorted.map(\.record)
        places = sorted.map { $0.record.slots(at: $0.slot) }
        used = BitSet(count: slots.count)
        for range in places + listing.fixtures { used.set(range, to: true) }
        for place in places {
            let next = Range(start: targets.last?.upperBound ?? 0, count: place.count)
            let label = listing.fixtures.first(where: next.overlaps)
            targets.append(label.map { Range(start: $0.upperBound, count: place.count) } ?? next)
        }
        while places != targets {
            let hops = targets.last?.upperBound ?? 0 <= used.count ? nextRound() : []
            guard !hops.isEmpty else {
                throw Halt(
                    kind: .noSpace, "the root folder is too full for its records to be moved safely",
                    remedy: "Move some of its files into a folder.")
            }
            for hop in hops { used.set(hop.from, to: false) }
            rounds.append(hops)
        }
    }

    /// All records whose places are free go there. If there is none, those in the way of the next ones go aside.
    private mutating func nextRound() -> [Hop] {
        let waiting = places.indices.filter { places[$0] != targets[$0] }
        var hops: [Hop] = []
        func hop(_ index: Int, to place: Range<Int>) {
            hops.append((index, places[index], place))
            used.set(place, to: true)
            places[index] = place
        }
        for index in waiting where used.first(true, in: targets[index]) == nil { hop(index, to: targets[index]) }
        guard hops.isEmpty, let first = waiting.first, let end = targets.last?.upperBound else { return hops }
        for index in waiting.sorted(by: { places[$0].lowerBound < places[$1].lowerBound })
        where places[index].lowerBound < end && places[index].upperBound > targets[first].lowerBound {
            let isUrgent = places[index].overlaps(targets[first])
            guard
                let place = freeSlots(places[index].count, from: end)
                    ?? (isUrgent ? freeSlots(places[index].count, from: targets[first].upperBound) : nil)
            else { break }
            hop(index, to: place)
        }
        return hops
    }

    private func freeSlots(_ count: Int, from start: Int) -> Range<Int>? {
        used.runs(of: false, in: start..<used.count).first { $0.count >= count }?.prefix(count)
    }

    func perform(with mover: Mover) throws(Halt) {
        let holdings = mover.holdings
        let reach = rounds.joined().reduce(listing.end) { max($0, $1.to.upperBound) }
        holdings.rootSlotCount = reach
        try mover.commit()
        try mover.reload()
        let (slots, format) = (holdings.slots(of: Holdings.root), holdings.structures.records)
        var children = Dictionary(
            uniqueKeysWithValues: holdings[Holdings.root].children.map { (holdings[$0].slot, $0) })
        // No end mark may stand before a record, and no piece of an old name.
        try clear(0..<reach, in: slots, keeping: listing.records.map { $0.record.slots(at: $0.slot) }) {
            format.isInUse($0) || format.isEnd($0) ? format.filler : $0
        }
        for hops in rounds {
            try mover.commit { edits, note in
                for (index, from, to) in hops {
                    let (record, child) = (records[index], children.removeValue(forKey: from.lowerBound))
                    if let child { (children[to.lowerBound], holdings[child].slot) = (child, to.lowerBound) }
                    let runs = child.map { holdings[$0].runs } ?? []
                    let move = edits.move(record, owning: runs, from: from.lowerBound, to: to.lowerBound, in: slots)
                    if let move { note.moves?.append(move) }
                }
            }
        }
        // What the records have left behind would pass for deleted files.
        let end = (targets + listing.fixtures).reduce(0) { max($0, $1.upperBound) }
        try mover.settle()
        try clear(0..<end, in: slots, keeping: targets) { _ in format.filler }
        try clear(end..<reach, in: slots, keeping: []) { _ in [UInt8](zeros: slotSize) }
    }

    private func clear(
        _ range: Range<Int>, in slots: FolderSlots, keeping kept: [Range<Int>], _ replacement: ([UInt8]) -> [UInt8]
    ) throws(Halt) {
        var isKept = BitSet(count: slots.count)
        for place in kept + listing.fixtures { isKept.set(place, to: true) }
        for slot in range where !isKept[slot] {
            try slots.structures.cache.edit(Range(start: slots.offset(of: slot), count: slotSize)) {
                $0 = replacement($0)
            }
        }
        try slots.structures.cache.barrier()
    }
}
