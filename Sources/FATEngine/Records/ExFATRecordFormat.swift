import FATSupport
import Glibc

/// exFAT's entry sets (specification, sections 6 and 7): a file entry, a stream entry, names, and perhaps more.
struct ExFATRecordFormat: RecordFormat {
    /// The first byte of an entry.
    enum Kind {
        static let bitmap: UInt8 = 0x81
        static let upcase: UInt8 = 0x82
        static let label: UInt8 = 0x83
        static let file: UInt8 = 0x85
        static let stream: UInt8 = 0xC0
        static let name: UInt8 = 0xC1

        static let inUse: UInt8 = 0x80
        static let secondary: UInt8 = 0x40
        /// A reader that does not know the entry may pass over it.
        static let benign: UInt8 = 0x20
    }

    static let unitsPerSlot = 15
    static let longestLabel = 11
    private static let allocationPossible: UInt8 = 0x01
    private static let noFATChain: UInt8 = 0x02

    let upcase: UpcaseTable
    var foldersHaveSizes: Bool { true }

    // MARK: Reading

    func claimedSlotCount(_ slot: [UInt8]) -> Int {
        slot[0] == Kind.file || slot[0] & 0xE0 == Kind.inUse | Kind.benign ? Int(slot[1]) + 1 : 1
    }

    func item(_ slots: [UInt8]) -> FolderItem {
        switch slots[0] {
        case 0: return .end
        case ..<Kind.inUse: return .unused
        case Kind.bitmap, Kind.upcase: return .reserved(slots)
        case Kind.label:
            return .label(FileName(units: Self.units(slots, at: 2, count: min(Int(slots[1]), Self.longestLabel))))
        case (Kind.inUse | Kind.secondary)...: return .fragment
        default: break
        }
        var found = 1
        while found * slotSize < slots.count, slots[found * slotSize] >= Kind.stream { found += 1 }
        guard found == claimedSlotCount(slots) else {
            return .damaged(slotCount: found, found * slotSize == slots.count ? .cutOff : .malformed)
        }
        if slots[0] & Kind.benign != 0 { return .reserved(slots) }
        guard slots[0] == Kind.file, let name = Self.name(in: slots) else {
            return .damaged(slotCount: found, .malformed)
        }
        guard slots[at: 2, as: UInt16.self] == Self.checksum(of: slots) else {
            return .damaged(slotCount: found, .wrongChecksum)
        }
        return .record(Record(name: name, metadata: Self.metadata(slots), bytes: slots))
    }

    static func name(in slots: [UInt8]) -> FileName? {
        guard slots.count >= 3 * slotSize, slots[slotSize] == Kind.stream, slots[slotSize + 3] > 0 else { return nil }
        var name: [UInt16] = []
        let length = Int(slots[slotSize + 3])
        name.reserveCapacity(length)
        var start = 2 * slotSize
        while name.count < length {
            guard start < slots.count, slots[start] == Kind.name else { return nil }
            for index in 0..<min(length - name.count, unitsPerSlot) {
                name.append(slots[at: start + 2 + 2 * index, as: UInt16.self])
            }
            start += slotSize
        }
        return FileName(units: name)
    }

    /// Reads the first two of `slots`.
    static func metadata(_ slots: [UInt8]) -> Metadata {
        let data = allocation(in: slots, at: slotSize)
        // A file that Windows has encrypted starts with a header that holds its keys. If nothing follows the
        // header, ValidDataLength leaves it out.
        let header = slots[7] & 0x80 == 0 ? 0 : min(Int(slots[slotSize + 6]) * 4096, data.size)
        return Metadata(
            size: data.size, validSize: max(Int(clamping: slots[at: slotSize + 8, as: UInt64.self]), header),
            firstCluster: data.firstCluster,
            created: Stamp(packed: slots[at: 8, as: UInt32.self], hundredths: slots[20], zone: slots[22]),
            modified: Stamp(packed: slots[at: 12, as: UInt32.self], hundredths: slots[21], zone: slots[23]),
            accessed: Stamp(packed: slots[at: 16, as: UInt32.self], zone: slots[24]),
            attributes: FileAttributes(rawValue: slots[at: 4, as: UInt16.self]), isContiguous: data.isContiguous)
    }

    /// The clusters of the entry at byte `start`. Primary entries have their flags further on.
    static func allocation(in slots: [UInt8], at start: Int) -> Allocation {
        Allocation(
            firstCluster: slots[at: start + 20, as: UInt32.self],
            size: Int(clamping: slots[at: start + 24, as: UInt64.self]),
            isContiguous: flags(in: slots, at: start) & noFATChain != 0)
    }

    /// The clusters that the benign entries among `slots` own.
    static func benignAllocations(in slots: [UInt8]) -> [Allocation] {
        stride(from: 0, to: slots.count, by: slotSize)
            .filter { slots[$0] & Kind.benign != 0 && flags(in: slots, at: $0) & allocationPossible != 0 }
            .map { allocation(in: slots, at: $0) }
            .filter { $0.size > 0 }
    }

    func hasUnknownPart(_ record: Record) -> Bool {
        stride(from: 2 * slotSize, to: record.bytes.count, by: slotSize).contains {
            record.bytes[$0] != Kind.name && record.bytes[$0] & Kind.benign == 0
        }
    }

    func extraAllocations(of record: Record) -> [Allocation] {
        Self.extras(of: record).isEmpty ? [] : Self.benignAllocations(in: record.bytes)
    }

    static func checksum(of slots: [UInt8]) -> UInt16 {
        var sum = RotatingSum<UInt16>()
        slots.withUnsafeBufferPointer {
            sum.add($0[..<2])
            sum.add($0[4...])
        }
        return sum.value
    }

    private static func flags(in slots: [UInt8], at start: Int) -> UInt8 {
        if slots[start] & Kind.secondary != 0 { return slots[start + 1] }
        return slots[start] & Kind.benign != 0 ? slots[start + 4] : 0
    }

    private static func units(_ slots: [UInt8], at start: Int, count: Int) -> [UInt16] {
        (0..<count).map { slots[at: start + 2 * $0, as: UInt16.self] }
    }

    /// The entries that follow the name.
    private static func extras(of record: Record) -> ArraySlice<UInt8> {
        record.bytes[((2 + Int(record.bytes[slotSize + 3]).units(of: unitsPerSlot)) * slotSize)...]
    }

    // MARK: Writing

    func record(
        named name: FileName, like original: Record?, isTaken: (FileName) -> Bool
    ) throws(VolumeError) -> Record {
        var slots = [UInt8](zeros: (2 + name.units.count.units(of: Self.unitsPerSlot)) * slotSize)
        if let original {
            slots.put(original.bytes.prefix(2 * slotSize), at: 0)
            let extras = Self.extras(of: original)
            for start in stride(from: extras.startIndex, to: extras.endIndex, by: slotSize)
            where extras[start] != Kind.name {
                slots += extras[start..<start + slotSize]
            }
        }
        guard let secondaries = UInt8(exactly: slots.count / slotSize - 1) else {
            throw VolumeError(ENAMETOOLONG, "the file's other entries leave no room for so long a name")
        }
        slots[0] = Kind.file
        slots[1] = secondaries
        slots[slotSize] = Kind.stream
        slots[slotSize + 1] |= Self.allocationPossible
        slots[slotSize + 3] = UInt8(name.units.count)
        slots[at: slotSize + 4, as: UInt16.self] = upcase.storedHash(of: name)
        for (index, unit) in name.units.enumerated() {
            let start = (2 + index / Self.unitsPerSlot) * slotSize
            slots[start] = Kind.name
            slots[at: start + 2 + index % Self.unitsPerSlot * 2, as: UInt16.self] = unit
        }
        return Record(name: name, metadata: original?.metadata ?? Metadata(), bytes: slots)
    }

    func graft(_ source: Record, onto target: Record) -> Record? {
        guard Self.extras(of: source).isEmpty, Self.extras(of: target).isEmpty else { return nil }
        var record = target
        record.bytes.put(source.bytes[2..<slotSize + 3], at: 2)
        record.bytes.put(source.bytes[slotSize + 6..<2 * slotSize], at: slotSize + 6)
        return record
    }

    func store(_ metadata: Metadata, in bytes: inout [UInt8]) {
        bytes[at: 4, as: UInt16.self] = metadata.attributes.rawValue
        bytes[at: 8, as: UInt32.self] = metadata.created.packed
        bytes[at: 12, as: UInt32.self] = metadata.modified.packed
        bytes[at: 16, as: UInt32.self] = metadata.accessed.packed
        (bytes[20], bytes[21]) = (metadata.created.hundredths, metadata.modified.hundredths)
        (bytes[22], bytes[23], bytes[24]) = (metadata.created.zone, metadata.modified.zone, metadata.accessed.zone)
        let stream = slotSize
        let old = Self.metadata(bytes)
        // The stream entry may lie in another sector, so a change of times or attributes must leave it alone.
        if old != metadata {
            let flags = Self.allocationPossible | (metadata.isContiguous ? Self.noFATChain : 0)
            bytes[stream + 1] = bytes[stream + 1] & ~Self.noFATChain | flags
            bytes[at: stream + 8, as: UInt64.self] = UInt64(metadata.validSize)
            bytes[at: stream + 20, as: UInt32.self] = metadata.firstCluster
            bytes[at: stream + 24, as: UInt64.self] = UInt64(metadata.size)
        }
        bytes[at: 2, as: UInt16.self] = Self.checksum(of: bytes)
    }

    func roundTimes(of metadata: inout Metadata) { metadata.accessed.hundredths = 0 }

    func head(ofSlotCount count: Int) -> Range<Int> { 0..<2 }

    /// Keeps a set within a sector if it fits in one. Longer sets start on a sector, so that they span the fewest.
    func alignedStart(from slot: Int, slotCount: Int) -> Int {
        slot % slotsPerAtom + slotCount <= slotsPerAtom ? slot : slot.roundedUp(to: slotsPerAtom)
    }

    /// A slot that was never used must not be left at zero, which would end the folder.
    func unusedMark(replacing firstByte: UInt8) -> UInt8 {
        firstByte & ~Kind.inUse == 0 ? Kind.name & ~Kind.inUse : firstByte & ~Kind.inUse
    }

    func labelSlot(_ label: String) throws(VolumeError) -> [UInt8] {
        let units = Array(label.utf16)
        guard units.count <= Self.longestLabel, !units.contains(where: FileName.isForbidden) else {
            throw VolumeError(
                EINVAL, "an exFAT label cannot hold the text \"\(label.printable)\"",
                remedy: "Use at most 11 characters, and none of \" * / : < > ? \\ |.")
        }
        var slot = [UInt8](zeros: slotSize)
        (slot[0], slot[1]) = (Kind.label, UInt8(units.count))
        for (index, unit) in units.enumerated() { slot[at: 2 + 2 * index, as: UInt16.self] = unit }
        return slot
    }
}
