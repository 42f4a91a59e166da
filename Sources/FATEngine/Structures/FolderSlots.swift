import FATFormat
import FATSupport

/// A folder's slots, numbered from zero, wherever on the device they lie. As with the cache, its owner provides the locking.
package final class FolderSlots {
    package let structures: Structures
    /// Nil for a root that has a region of its own.
    package let extents: Extents?
    package let count: Int
    let records: any RecordFormat
    /// The slots that lie side by side with the last that was asked for, and where on the device they start.
    private var stretch = (slots: 0..<0, offset: 0)

    private var layout: Layout { structures.layout }

    init(structures: Structures, extents: Extents?) {
        (self.structures, self.extents, records) = (structures, extents, structures.records)
        let region = structures.layout.rootRegion ?? 0..<0
        count = (extents.map { $0.clusterCount * structures.layout.clusterSize } ?? region.count) / slotSize
        if extents == nil { stretch = (0..<count, region.lowerBound) }
    }

    package func offset(of slot: Int) -> Int {
        if !stretch.slots.contains(slot) { findStretch(around: slot) }
        return stretch.offset + (slot - stretch.slots.lowerBound) * slotSize
    }

    @inline(never)
    private func findStretch(around slot: Int) {
        let length = layout.clusterSize / slotSize
        guard let (run, start) = extents?.run(around: slot / length) else { return }
        stretch = (Range(start: start * length, count: run.count * length), layout.offset(of: run.lowerBound))
    }

    /// Where slots lie if they do so side by side, as nearly all do. That takes no list, as finding the first sets `stretch`.
    private func place(of slots: Range<Int>) -> Range<Int>? {
        guard !slots.isEmpty, case let start = offset(of: slots.lowerBound),
            slots.upperBound <= stretch.slots.upperBound
        else { return nil }
        return Range(start: start, count: slots.count * slotSize)
    }

    package func ranges(of slots: Range<Int>) -> [Range<Int>] {
        extents?.locate(slots.lowerBound * slotSize..<slots.upperBound * slotSize, in: layout)
            ?? [Range(start: offset(of: slots.lowerBound), count: slots.count * slotSize)]
    }

    package func bytes(of slots: Range<Int>) throws(Halt) -> [UInt8] {
        if let place = place(of: slots) { return try structures.cache.bytes(in: place) }
        return try structures.cache.bytes(in: ranges(of: slots))
    }

    package func item(at slot: Int) throws(Halt) -> FolderItem {
        guard slot < count else { throw Halt(kind: .inputOutput, "the rest of a folder cannot be found") }
        let start = offset(of: slot)
        let page = try structures.cache.page(around: start)
        let slots = slot..<min(slot + records.claimedSlotCount(in: page.bytes, at: start - page.start), count)
        guard let place = place(of: slots)?.shifted(by: -page.start), place.upperBound <= page.bytes.count else {
            return records.item(try bytes(of: slots))
        }
        return records.item(in: page.bytes, at: place)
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

    package func write(_ bytes: [UInt8], at slot: Int) throws(Halt) {
        let slots = Range(start: slot, count: bytes.count / slotSize)
        if let place = place(of: slots) { return try structures.cache.write(bytes, at: place.lowerBound) }
        try structures.cache.write(bytes, over: ranges(of: slots))
    }

    /// Marks slots as unused.
    package func erase(_ slots: Range<Int>) throws(Halt) {
        for slot in slots { try structures.eraseSlots(at: Range(start: offset(of: slot), count: slotSize)) }
    }

    /// False if ``blank(_:)`` may have work to do.
    func isBlank(_ slots: Range<Int>) throws(Halt) -> Bool {
        guard !slots.isEmpty else { return true }
        guard let place = place(of: slots.lowerBound..<endOfSector(after: slots)) else { return false }
        return try structures.cache.isZeros(in: place)
    }

    private func endOfSector(after slots: Range<Int>) -> Int {
        min(slots.upperBound.roundedUp(to: structures.cache.device.sectorSize / slotSize), count)
    }

    /// Zeroes slots that lie past the end mark, and with them whatever a note has left in the rest of their sector.
    func blank(_ slots: Range<Int>) throws(Halt) {
        let end = endOfSector(after: slots)
        let bytes = try bytes(of: slots.lowerBound..<end)
        for (slot, start) in zip(slots.lowerBound..<end, stride(from: 0, to: bytes.count, by: slotSize))
        where (slots.contains(slot) || records.isEnd(bytes, at: start))
            && !bytes[start..<start + slotSize].isZeros
        {
            try write([UInt8](zeros: slotSize), at: slot)
        }
    }

    /// Brings slots into the cache, as far as the folder has them.
    package func load(_ slots: Range<Int>) throws(Halt) {
        guard case let slots = slots.clamped(to: 0..<count), !slots.isEmpty else { return }
        if let place = place(of: slots) { return try structures.cache.load(place) }
        for range in ranges(of: slots) { try structures.cache.load(range) }
    }

    /// Where `..` is, and what it becomes under another parent. It belongs second, but some put a long name before it.
    func parentLink(to parent: UInt32) throws(Halt) -> (slot: Int, bytes: [UInt8])? {
        for slot in 0..<(records.dotCount > 0 ? count : 0) {
            let bytes = try bytes(of: slot..<slot + 1)
            if let link = records.repointing(bytes, atParent: parent) { return (slot, link) }
            if records.isEnd(bytes) { break }
        }
        return nil
    }

    package func setParent(_ parent: UInt32) throws(Halt) {
        if let (slot, bytes) = try parentLink(to: parent) { try write(bytes, at: slot) }
    }

    /// The slots of the sector whose write makes the record in `slots` appear or vanish.
    func decisiveSector(of slots: Range<Int>) -> Range<Int> {
        let head = slots.lowerBound + records.head(ofSlotCount: slots.count).lowerBound
        return Range(start: head.roundedDown(to: slotsPerAtom), count: slotsPerAtom)
    }

    /// Those of them that the record has.
    func decisiveSlots(of slots: Range<Int>) -> Range<Int> { slots.clamped(to: decisiveSector(of: slots)) }

    /// Stores a changed record over itself, touching only the slots that differ.
    func rewrite(_ new: [UInt8], at slot: Int) throws(Halt) {
        for index in records.head(ofSlotCount: new.count / slotSize) {
            try structures.cache.update(
                new[Range(start: index * slotSize, count: slotSize)], at: offset(of: slot + index))
        }
    }
}
