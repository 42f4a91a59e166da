import FATSupport

/// A folder's slots, numbered from zero, wherever on the device they lie.
struct FolderSlots {
    enum Place {
        /// The root of FAT12 or FAT16.
        case region(Range<Int>)
        case clusters(Extents)
    }

    let structures: Structures
    let place: Place

    var count: Int {
        switch place {
        case .region(let range): range.count / slotSize
        case .clusters(let extents): extents.clusterCount * structures.layout.clusterSize / slotSize
        }
    }

    func offset(of slot: Int) -> Int {
        switch place {
        case .region(let range): range.lowerBound + slot * slotSize
        case .clusters(let extents): extents.locate(slot * slotSize, in: structures.layout)
        }
    }

    func ranges(of slots: Range<Int>) -> [Range<Int>] {
        switch place {
        case .region: [Range(start: offset(of: slots.lowerBound), count: slots.count * slotSize)]
        case .clusters(let extents):
            extents.locate(slots.lowerBound * slotSize..<slots.upperBound * slotSize, in: structures.layout)
        }
    }

    func bytes(of slots: Range<Int>) throws(VolumeError) -> [UInt8] {
        if slots.lowerBound / slotsPerAtom == (slots.upperBound - 1) / slotsPerAtom {
            return try structures.cache.bytes(
                in: Range(start: offset(of: slots.lowerBound), count: slots.count * slotSize))
        }
        var bytes: [UInt8] = []
        for range in ranges(of: slots) { try structures.cache.append(range, to: &bytes) }
        return bytes
    }

    func item(at slot: Int) throws(VolumeError) -> FolderItem {
        // Most items end within their sector, so one read will do.
        var slots = try bytes(of: slot..<min((slot + 1).roundedUp(to: slotsPerAtom), count))
        let end = min(slot + structures.records.claimedSlotCount(slots), count)
        let surplus = slots.count - (end - slot) * slotSize
        if surplus >= 0 { slots.removeLast(surplus) } else { slots = try bytes(of: slot..<end) }
        return structures.records.item(slots)
    }

    /// Visits every item before the end mark, and returns the slot of that mark, or ``count`` if there is none.
    @discardableResult
    func forEachItem(_ visit: (Int, FolderItem) throws(VolumeError) -> Void) throws(VolumeError) -> Int {
        var slot = 0
        let count = count
        while slot < count {
            let item = try item(at: slot)
            if case .end = item { break }
            try visit(slot, item)
            slot += item.slotCount
        }
        return slot
    }

    func write(_ bytes: some Collection<UInt8>, at slot: Int) throws(VolumeError) {
        var rest = Array(bytes)[...]
        for range in ranges(of: Range(start: slot, count: rest.count / slotSize)) {
            try structures.cache.write(Array(rest.prefix(range.count)), at: range.lowerBound)
            rest = rest.dropFirst(range.count)
        }
    }

    /// Marks slots as unused.
    func erase(_ slots: Range<Int>) throws(VolumeError) {
        for range in ranges(of: slots) {
            try structures.cache.edit(range) { piece, _ in
                for start in stride(from: 0, to: piece.count, by: slotSize) {
                    piece[start] = structures.records.unusedMark(replacing: piece[start])
                }
            }
        }
    }

    /// Zeroes slots that lie past the end mark, and with them whatever a note has left in the rest of their sector.
    func blank(_ slots: Range<Int>) throws(VolumeError) {
        guard !slots.isEmpty else { return }
        let end = min(slots.upperBound.roundedUp(to: structures.cache.device.sectorSize / slotSize), count)
        let bytes = try bytes(of: slots.lowerBound..<end)
        for (slot, start) in zip(slots.lowerBound..<end, stride(from: 0, to: bytes.count, by: slotSize))
        where (slots.contains(slot) || bytes[start] == 0)
            && bytes[start..<start + slotSize].contains(where: { $0 != 0 })
        {
            try write([UInt8](zeros: slotSize), at: slot)
        }
    }

    /// Brings slots into the cache, as far as the folder has them.
    func load(_ slots: Range<Int>) throws(VolumeError) {
        for range in ranges(of: slots.clamped(to: 0..<count)) { try structures.cache.load(range) }
    }

    /// FAT: where `..` is. It belongs in slot 1, but some systems put a long name before it.
    func parentSlot() throws(VolumeError) -> Int? {
        for slot in 0..<count {
            let bytes = try bytes(of: slot..<slot + 1)
            if bytes.starts(with: FATRecordFormat.dotDot) { return slot }
            if bytes[0] == 0 { break }
        }
        return nil
    }

    /// Of the record in `slots`, those in the sector whose write makes it appear or vanish.
    func decisiveSlots(of slots: Range<Int>) -> Range<Int> {
        let head = slots.lowerBound + structures.records.head(ofSlotCount: slots.count).lowerBound
        return slots.clamped(to: Range(start: head.roundedDown(to: slotsPerAtom), count: slotsPerAtom))
    }

    /// Stores a changed record over itself, touching only the slots that differ.
    func rewrite(_ new: [UInt8], at slot: Int) throws(VolumeError) {
        let old = try bytes(of: Range(start: slot, count: new.count / slotSize))
        for index in structures.records.head(ofSlotCount: new.count / slotSize) {
            let range = Range(start: index * slotSize, count: slotSize)
            if old[range] != new[range] { try write(new[range], at: slot + index) }
        }
    }
}
