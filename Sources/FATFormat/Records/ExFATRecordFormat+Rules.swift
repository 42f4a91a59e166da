import FATSupport

extension ExFATRecordFormat {
    func isGarbage(_ record: Record, in layout: Layout) -> Bool { false }

    /// A reader that goes by the padding, and not by the stated length, must see the same name.
    func hasLegalName(_ record: Record) -> Bool {
        let (whole, rest) = record.name.units.count.quotientAndRemainder(dividingBy: Self.unitsPerSlot)
        let (bytes, next) = (record.bytes, (2 + whole + (rest > 0 ? 1 : 0)) * slotSize)
        return record.name.isLegal && (rest == 0 || bytes[Entry.unit(rest), from: (2 + whole) * slotSize] == 0)
            && (next == bytes.count || bytes[next] != Kind.name)
    }

    func comparableNames(of record: Record) -> (name: Int, alias: Int?) { (upcase.key(of: record.name), nil) }
    func clusters(inDots slots: [UInt8]) -> (own: UInt32?, parent: UInt32?) { (nil, nil) }
    func isBenign(_ slot: [UInt8]) -> Bool { slot[0] & Kind.benign != 0 }

    /// Only a set that is too long for one sector can.
    func mayOutgrowFolder(_ slot: [UInt8]) -> Bool { claimedSlotCount(slot) > slotsPerAtom }

    /// If the counts lie, the file and stream entries are enough, and the name is whatever follows them.
    func salvage(_ slots: [UInt8], slotCount: Int, flaw: FolderItem.Flaw) -> (record: Record, slotCount: Int)? {
        if flaw == .wrongChecksum, case let bytes = Array(slots.prefix(slotCount * slotSize)),
            let name = Self.name(in: bytes)
        {
            return (Record(name: name, metadata: Self.metadata(bytes), bytes: bytes), slotCount)
        }
        guard slots.count >= 2 * slotSize, slots[0] == Kind.file, slots[slotSize] == Kind.stream else { return nil }
        let nameSlots = stride(from: 2 * slotSize, to: slots.count, by: slotSize)
            .prefix(FileName.longest.units(of: Self.unitsPerSlot)).prefix { slots[$0] == Kind.name }
        let stored = nameSlots.flatMap { start in (0..<Self.unitsPerSlot).map { slots[Entry.unit($0), from: start] } }
        let units = stored.prefix(slots[Entry.nameLength] > 0 ? slots[int: Entry.nameLength] : stored.count).prefix {
            $0 != 0
        }

        var head = Array(slots.prefix(2 * slotSize))
        head[Entry.nameLength] = 0
        let name = FileName(units: units.isEmpty ? [FileName.underscore] : Array(units))
        let original = Record(name: name, metadata: Self.metadata(head), bytes: head)
        return (try? record(named: name, like: original) { _ in false }).map { ($0, 2 + nameSlots.count) }
    }

    func rehashed(_ record: Record) -> [UInt8] {
        var bytes = record.bytes
        if case let hash = upcase.storedHash(of: record.name), bytes[Entry.nameHash] != hash {
            bytes[Entry.nameHash] = hash
        }
        return bytes
    }

    func withPossibleDates(_ metadata: Metadata) -> Metadata {
        var sound = metadata
        sound.created.makePossible()
        sound.modified.makePossible()
        sound.accessed.makePossible()
        return sound
    }

    func withLegalLabel(_ slot: [UInt8]) -> [UInt8] {
        guard slot[Entry.labelLength] > Self.longestLabel else { return slot }
        var sound = slot
        sound[int: Entry.labelLength] = (0..<Self.longestLabel).prefix { slot[Entry.unit($0)] != 0 }.count
        return sound
    }

    func withoutOtherClusters(_ slots: [UInt8]) -> [UInt8] {
        var sound = slots
        for start in stride(from: 0, to: slots.count, by: slotSize)
        where !allocations(ofOther: Array(slots[start..<start + slotSize])).isEmpty {
            (sound[Entry.firstCluster, from: start], sound[Entry.size, from: start]) = (0, 0)
        }
        if sound != slots { sound[Entry.checksum] = Self.checksum(of: sound) }
        return sound
    }
}
