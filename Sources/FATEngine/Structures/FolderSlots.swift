import FATFormat
import FATSupport

/// A folder's slots, numbered from zero, wherever on the device they lie.
package struct FolderSlots {
    package let structures: Structures
    /// Nil for a root that has a region of its own.
    package let extents: Extents?

    private var layout: Layout { structures.layout }

    package var count: Int {
        (extents.map { $0.clusterCount * layout.clusterSize } ?? layout.rootRegion?.count ?? 0) / slotSize
    }

    package func offset(of slot: Int) -> Int {
        extents?.locate(slot * slotSize, in: layout) ?? (layout.rootRegion?.lowerBound ?? 0) + slot * slotSize
    }

    package func ranges(of slots: Range<Int>) -> [Range<Int>] {
        extents?.locate(slots.lowerBound * slotSize..<slots.upperBound * slotSize, in: layout)
            ?? [Range(start: offset(of: slots.lowerBound), count: slots.count * slotSize)]
    }

    package func bytes(of slots: Range<Int>) throws(Halt) -> [UInt8] {
        if slots.lowerBound / slotsPerAtom == (slots.upperBound - 1) / slotsPerAtom {
            return try structures.cache.bytes(at: offset(of: slots.lowerBound), count: slots.count * slotSize)
        }
        return try structures.cache.bytes(in: ranges(of: slots))
    }

    package func item(at slot: Int) throws(Halt) -> FolderItem {
        guard slot < count else { throw Halt(kind: .inputOutput, "the rest of a folder cannot be found") }
        // Most items end within their sector, so one read will do.
        var slots = try bytes(of: slot..<min((slot + 1).roundedUp(to: slotsPerAtom), count))
        let end = min(slot + structures.records.claimedSlotCount(slots), count)
        let surplus = slots.count - (end - slot) * slotSize
        if surplus >= 0 { slots.removeLast(surplus) } else { slots = try bytes(of: slot..<end) }
        return structures.records.item(slots)
    }

    /// The record that is known to be at `slot`.
    package func record(at slot: Int) throws(Halt) -> Record {
        guard case .record(let record) = try item(at: slot) else {
            throw .damaged("a folder has changed on the device while it was in use")
        }
        return record
    }

    /// Visits every item before the end mark, and returns the slot of that mark, or ``count`` if there is none.
    @discardableResult
    package func forEachItem(
        while goesOn: (_ slot: Int) -> Bool = { _ in true }, _ visit: (Int, FolderItem) throws(Halt) -> Void
    )
        throws(Halt) -> Int
    {
        var slot = 0
        let count = count
        while slot < count, goesOn(slot) {
            let item = try item(at: slot)
            if case .end = item { break }
            try visit(slot, item)
            slot += item.slotCount
        }
        return slot
    }

    package typealias Failures = [(slot: Int, error: VolumeError)]

    /// The item at `slot`, or else the first whole one after it that the device gives, to which `slot` then moves.
    /// Nil at the end.
    package func readableItem(from slot: inout Int, failures: inout Failures) throws(Halt) -> FolderItem? {
        let earlierCount = failures.count
        // A failing card can take seconds over each.
        while slot < count, failures.count < 256 {
            do {
                let item = try item(at: slot)
                if case .end = item { break }
                guard failures.count > earlierCount, case .fragment = item else { return item }
                slot += item.slotCount
            } catch {
                failures.append((slot, try error.failureUnlessWaiting()))
                slot = (slot + 1).roundedUp(to: slotsPerAtom)
            }
        }
        return nil
    }

    package func write(_ bytes: some Collection<UInt8>, at slot: Int) throws(Halt) {
        try structures.cache.write(Array(bytes), over: ranges(of: Range(start: slot, count: bytes.count / slotSize)))
    }

    /// Marks slots as unused.
    package func erase(_ slots: Range<Int>) throws(Halt) {
        for range in ranges(of: slots) { try structures.cache.edit(range) { structures.records.erase(&$0) } }
    }

    /// Zeroes slots that lie past the end mark, and with them whatever a note has left in the rest of their sector.
    func blank(_ slots: Range<Int>) throws(Halt) {
        guard !slots.isEmpty else { return }
        let end = min(slots.upperBound.roundedUp(to: structures.cache.device.sectorSize / slotSize), count)
        let bytes = try bytes(of: slots.lowerBound..<end)
        for (slot, start) in zip(slots.lowerBound..<end, stride(from: 0, to: bytes.count, by: slotSize))
        where (slots.contains(slot) || structures.records.isEnd(bytes[start...]))
            && bytes[start..<start + slotSize].contains(where: { $0 != 0 })
        {
            try write([UInt8](zeros: slotSize), at: slot)
        }
    }

    /// Brings slots into the cache, as far as the folder has them.
    package func load(_ slots: Range<Int>) throws(Halt) {
        for range in ranges(of: slots.clamped(to: 0..<count)) { try structures.cache.load(range) }
    }

    /// Where `..` is, and what it becomes under another parent. It belongs second, but some put a long name before it.
    func parentLink(to parent: UInt32) throws(Halt) -> (slot: Int, bytes: [UInt8])? {
        for slot in 0..<(structures.records.dotCount > 0 ? count : 0) {
            let bytes = try bytes(of: slot..<slot + 1)
            if let link = structures.records.repointing(bytes, atParent: parent) { return (slot, link) }
            if structures.records.isEnd(bytes) { break }
        }
        return nil
    }

    package func setParent(_ parent: UInt32) throws(Halt) {
        if let (slot, bytes) = try parentLink(to: parent) { try write(bytes, at: slot) }
    }

    /// The slots of the sector whose write makes the record in `slots` appear or vanish.
    func decisiveSector(of slots: Range<Int>) -> Range<Int> {
        let head = slots.lowerBound + structures.records.head(ofSlotCount: slots.count).lowerBound
        return Range(start: head.roundedDown(to: slotsPerAtom), count: slotsPerAtom)
    }

    /// Those of them that the record has.
    func decisiveSlots(of slots: Range<Int>) -> Range<Int> { slots.clamped(to: decisiveSector(of: slots)) }

    /// Stores a changed record over itself, touching only the slots that differ.
    func rewrite(_ new: [UInt8], at slot: Int) throws(Halt) {
        let old = try bytes(of: Range(start: slot, count: new.count / slotSize))
        for index in structures.records.head(ofSlotCount: new.count / slotSize) {
            let range = Range(start: index * slotSize, count: slotSize)
            if old[range] != new[range] { try write(new[range], at: slot + index) }
        }
    }
}
