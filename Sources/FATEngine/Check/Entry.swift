import FATSupport

/// A record as the checker takes it: whole, or pieced together from a damaged exFAT set.
struct Entry {
    var record: Record
    /// The slots that it has on the disk. A salvaged record may need more or fewer.
    var slots: Range<Int>
    var isSalvaged = false

    var metadata: Metadata { record.metadata }
    var isMarked: Bool { metadata.attributes.contains(.superseded) }
}

extension FolderSlots {
    /// The file or folder that `item`, which was read at `slot`, stands for.
    func entry(for item: FolderItem, at slot: Int) throws(VolumeError) -> Entry? {
        switch item {
        case .record(let record):
            return Entry(record: record, slots: Range(start: slot, count: record.slotCount))
        case .damaged(let count, let flaw):
            let bytes = try bytes(of: Range(start: slot, count: count))
            guard flaw == .wrongChecksum, let name = ExFATRecordFormat.name(in: bytes) else {
                return try salvage(at: slot)
            }
            let record = Record(name: name, metadata: ExFATRecordFormat.metadata(bytes), bytes: bytes)
            return Entry(record: record, slots: Range(start: slot, count: count), isSalvaged: true)
        default: return nil
        }
    }

    /// Rebuilds a set whose counts lie. The file and stream entries are enough; the name is whatever follows them.
    private func salvage(at slot: Int) throws(VolumeError) -> Entry? {
        typealias Kind = ExFATRecordFormat.Kind
        let mostSlots = 2 + FileName.longest.units(of: ExFATRecordFormat.unitsPerSlot)
        let bytes = try bytes(of: slot..<min(slot + mostSlots, count))
        guard bytes.count >= 2 * slotSize, bytes[0] == Kind.file, bytes[slotSize] == Kind.stream else { return nil }
        let nameSlots = stride(from: 2 * slotSize, to: bytes.count, by: slotSize).prefix { bytes[$0] == Kind.name }
        var units = nameSlots.flatMap { start in
            (1...ExFATRecordFormat.unitsPerSlot).map { bytes[at: start + 2 * $0, as: UInt16.self] }
        }
        let statedLength = Int(bytes[slotSize + 3])
        units = Array(units.prefix(statedLength > 0 ? statedLength : units.count).prefix { $0 != 0 })

        var head = Array(bytes.prefix(2 * slotSize))
        head[slotSize + 3] = 0
        let name = FileName(units: units.isEmpty ? [FileName.underscore] : units)
        let original = Record(name: name, metadata: ExFATRecordFormat.metadata(head), bytes: head)
        let record = try structures.records.record(named: name, like: original) { _ in false }
        return Entry(record: record, slots: Range(start: slot, count: 2 + nameSlots.count), isSalvaged: true)
    }

    /// The slots from `start` to the last one whose first byte passes `test`, or nil if none does.
    func span(from start: Int, toLast test: (UInt8) -> Bool) throws(VolumeError) -> Range<Int>? {
        var last: Int?
        try (start..<count).forEachPiece(of: 2048) { piece throws(VolumeError) in
            let bytes = try bytes(of: piece)
            last = piece.last { test(bytes[($0 - piece.lowerBound) * slotSize]) } ?? last
        }
        return last.map { start..<$0 + 1 }
    }
}

extension RecordFormat {
    func isInUse(firstByte: UInt8) -> Bool { firstByte != 0 && unusedMark(replacing: firstByte) != firstByte }

    /// Keys for a record's name, and for its alias if that is another.
    ///
    /// The volume does not say its code page, so short names beyond ASCII are the same only if their bytes are.
    func comparableNames(of record: Record) -> (name: Int, alias: Int?) {
        let name = upcase.key(of: record.name)
        guard !foldersHaveSizes else { return (name, nil) }
        let stored = record.bytes.suffix(slotSize).prefix(ShortName.length)
        let isPlain = stored.allSatisfy { $0 < 0x80 && $0 != 0x05 }
        let short = isPlain ? record.alias.map(upcase.key) ?? name : stored.hashValue
        return record.alias == nil ? (short, nil) : (name, short == name ? nil : short)
    }
}
