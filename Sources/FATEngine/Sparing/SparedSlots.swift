import FATFormat
import FATSupport

/// The records of one folder's deleted files, whose slots new records take last. To the index they count as used.
final class SparedSlots {
    private static let mostSlots = 2048

    /// The folder came with unused slots, and nobody has yet looked at what they hold.
    var mayHoldEarlier = false
    /// Oldest first.
    private var records: ArraySlice<Range<Int>> = []
    private var slotCount = 0

    func add(_ slots: Range<Int>) {
        records.append(slots)
        slotCount += slots.count
    }

    /// Where a record of `count` slots goes: not over a deleted one while the folder has other slots, or `mayGrow`.
    func gap(of count: Int, in index: FolderIndex, mayGrow: (Range<Int>) throws(Halt) -> Bool) throws(Halt) -> Range<
        Int
    > {
        if mayHoldEarlier { try findEarlier(in: index) }
        // Files that come and go all the time must not make their folder grow for ever. Giving up many at once keeps
        // the files that come next in the order of their coming, which players go by.
        if slotCount > Self.mostSlots { giveUp(in: index, keeping: Self.mostSlots / 2) }
        // The second half of a root that cannot grow may be the only place for the note.
        let isFixed = index.slots.extents == nil
        let room = isFixed ? max(index.used.count / 2 - 1, index.end) : index.used.count
        // If as many files come again and do not fit behind the deleted ones, the last would end up first.
        if isFixed, isEmptied(index), index.end + slotCount > room { giveUp(in: index, keeping: 0) }
        var gap = index.gap(of: count)
        guard gap.upperBound > room, slotCount > 0 else { return gap }
        if !isFixed, try mayGrow(gap) { return gap }
        while gap.upperBound > room, giveUpOldest(in: index) { gap = index.gap(of: count) }
        return gap
    }

    private func findEarlier(in index: FolderIndex) throws(Halt) {
        var earlier: [Range<Int>] = []
        try index.slots.forEachTrace(in: 0..<index.storedEnd) { trace, _, base, _ in
            guard trace.isErased, trace.leadsToData else { return }
            earlier.append(Range(start: base + trace.slots.lowerBound, count: trace.slots.count))
        }
        earlier.removeAll { range in
            guard range.upperBound <= index.storedEnd, index.used.first(true, in: range) == nil else { return true }
            index.occupy(range)
            slotCount += range.count
            return false
        }
        (records, mayHoldEarlier) = (earlier[...] + records, false)
    }

    /// Nearly all that it held has been deleted.
    private func isEmptied(_ index: FolderIndex) -> Bool { records.count > 4 * index.recordCount }

    /// False if none is left.
    private func giveUpOldest(in index: FolderIndex) -> Bool {
        guard let oldest = records.popFirst() else { return false }
        index.free(oldest)
        slotCount -= oldest.count
        return true
    }

    private func giveUp(in index: FolderIndex, keeping count: Int) {
        // A folder that is filled afresh must get its slots back in one piece, or a short name would jump the queue.
        if isEmptied(index) { records.sort { $0.lowerBound < $1.lowerBound } }
        while slotCount > count, giveUpOldest(in: index) {}
        index.restartSearch()
    }
}
