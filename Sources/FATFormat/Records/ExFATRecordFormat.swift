import FATSupport

/// The fields of exFAT's entries. Those of the stream count from the start of the set.
enum ExFATEntry {
    static let secondaryCount = Field<UInt8>(1), checksum = Field<UInt16>(2), attributes = Field<UInt16>(4)
    static let encryption = Field<UInt8>(7), created = Field<UInt32>(8), modified = Field<UInt32>(12),
        accessed = Field<UInt32>(16)
    static let createdHundredths = Field<UInt8>(20), modifiedHundredths = Field<UInt8>(21)
    static let createdZone = Field<UInt8>(22), modifiedZone = Field<UInt8>(23), accessedZone = Field<UInt8>(24)
    static let nameLength = Field<UInt8>(slotSize + 3), nameHash = Field<UInt16>(slotSize + 4)
    static let headerPages = Field<UInt8>(slotSize + 6), validSize = Field<UInt64>(slotSize + 8)
    static let labelLength = Field<UInt8>(1)
    // In any entry that can own clusters.
    static let secondaryFlags = Field<UInt8>(1), primaryFlags = Field<UInt8>(4)
    static let firstCluster = Field<UInt32>(20), size = Field<UInt64>(24)

    /// A unit of the text in a name's or a label's entry.
    static func unit(_ index: Int) -> Field<UInt16> { Field(2 + 2 * index) }
}

/// exFAT's entry sets (specification, sections 6 and 7): a file entry, a stream entry, names, and perhaps more.
final class ExFATRecordFormat: RecordFormat {
    typealias Entry = ExFATEntry

    /// The first byte of an entry.
    enum Kind {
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

    init(upcase: UpcaseTable) { self.upcase = upcase }
    var foldersHaveSizes: Bool { true }
    var dotCount: Int { 0 }
    var adoptsFragments: Bool { false }

    // MARK: Reading

    func claimedSlotCount(in page: [UInt8], at start: Int) -> Int {
        page[start] == Kind.file || page[start] & 0xE0 == Kind.inUse | Kind.benign
            ? page[int: Entry.secondaryCount, from: start] + 1 : 1
    }

    func item(in page: [UInt8], at place: Range<Int>) -> FolderItem {
        let start = place.lowerBound
        switch page[start] {
        case 0: return .end
        case ..<Kind.inUse: return .unused
        case SystemFile.Kind.bitmap.rawValue, SystemFile.Kind.upcaseTable.rawValue: return .reserved(Array(page[place]))
        case Kind.label:
            let length = min(page[int: Entry.labelLength, from: start], Self.longestLabel)
            return .label(FileName(units: (0..<length).map { page[Entry.unit($0), from: start] }))
        case (Kind.inUse | Kind.secondary)...: return .fragment
        default: break
        }
        var found = 1
        while found * slotSize < place.count, page[start + found * slotSize] >= Kind.stream { found += 1 }
        guard found == claimedSlotCount(in: page, at: start) else {
            return .damaged(slotCount: found, found * slotSize == place.count ? .cutOff : .malformed)
        }
        if page[start] & Kind.benign != 0 { return .reserved(Array(page[place])) }
        guard page[start] == Kind.file, let name = Self.name(in: page, at: place) else {
            return .damaged(slotCount: found, .malformed)
        }
        guard page[Entry.checksum, from: start] == Self.checksum(of: page, at: place) else {
            return .damaged(slotCount: found, .wrongChecksum)
        }
        return .record(Record(name: name, metadata: Self.metadata(page, at: start), bytes: page, in: place))
    }

    static func name(in page: [UInt8], at place: Range<Int>? = nil) -> FileName? {
        guard case let place = place ?? page.indices, place.count >= 3 * slotSize,
            page[place.lowerBound + slotSize] == Kind.stream,
            case let length = page[int: Entry.nameLength, from: place.lowerBound], length > 0
        else { return nil }
        let first = place.lowerBound + 2 * slotSize
        let starts = stride(from: first, to: first + length.units(of: unitsPerSlot) * slotSize, by: slotSize)
        guard starts.allSatisfy({ $0 < place.upperBound && page[$0] == Kind.name }) else { return nil }
        return FileName(capacity: length) { name in
            var count = 0
            for start in starts {
                let slot = page.span.bytes.extracting(Range(start: start, count: slotSize))
                for index in 0..<min(length - count, unitsPerSlot) {
                    let unit = slot.unsafeLoadUnaligned(fromByteOffset: Entry.unit(index).offset, as: UInt16.self)
                    (name[count], count) = (UInt16(littleEndian: unit), count + 1)
                }
            }
            return count
        }
    }

    /// Reads the two slots at `start`.
    static func metadata(_ page: [UInt8], at start: Int = 0) -> Metadata {
        func field<Value>(_ field: Field<Value>) -> Value { page[field, from: start] }
        let data = allocation(in: page, at: start + slotSize)
        // A file that Windows has encrypted starts with a header that holds its keys. If nothing follows the
        // header, ValidDataLength leaves it out.
        let header = field(Entry.encryption) & 0x80 == 0 ? 0 : min(Int(field(Entry.headerPages)) * 4096, data.size)
        return Metadata(
            size: data.size, validSize: max(page[int: Entry.validSize, from: start], header),
            firstCluster: data.firstCluster,
            created: Stamp(
                packed: field(Entry.created), hundredths: field(Entry.createdHundredths), zone: field(Entry.createdZone)
            ),
            modified: Stamp(
                packed: field(Entry.modified), hundredths: field(Entry.modifiedHundredths),
                zone: field(Entry.modifiedZone)),
            accessed: Stamp(packed: field(Entry.accessed), zone: field(Entry.accessedZone)),
            attributes: FileAttributes(rawValue: field(Entry.attributes)), isContiguous: data.isContiguous)
    }

    /// The clusters of the entry at byte `start`. Primary entries have their flags further on.
    static func allocation(in slots: [UInt8], at start: Int) -> Allocation {
        Allocation(
            firstCluster: slots[Entry.firstCluster, from: start],
            size: slots[int: Entry.size, from: start],
            isContiguous: flags(in: slots, at: start) & noFATChain != 0)
    }

    /// The clusters that the benign entries among `slots` own.
    func allocations(ofOther slots: [UInt8]) -> [Allocation] {
        stride(from: 0, to: slots.count, by: slotSize)
            .filter { slots[$0] & Kind.benign != 0 && Self.flags(in: slots, at: $0) & Self.allocationPossible != 0 }
            .map { Self.allocation(in: slots, at: $0) }
            .filter { $0.size > 0 }
    }

    func alias(of record: Record) -> FileName? { nil }
    func aliasKey(of record: Record) -> Int? { nil }
    func name(in slots: [UInt8]) -> FileName? { Self.name(in: slots) }

    func hasUnknownPart(_ record: Record) -> Bool {
        stride(from: record.place.lowerBound + 2 * slotSize, to: record.place.upperBound, by: slotSize).contains {
            record.page[$0] != Kind.name && record.page[$0] & Kind.benign == 0
        }
    }

    func extraAllocations(of record: Record) -> [Allocation] {
        Self.extras(of: record).isEmpty ? [] : allocations(ofOther: record.bytes)
    }

    static func checksum(of page: [UInt8], at place: Range<Int>? = nil) -> UInt16 {
        var sum = RotatingSum<UInt16>()
        page[place ?? page.indices].withUnsafeBufferPointer {
            sum.add($0.extracting(..<Entry.checksum.offset))
            sum.add($0.extracting(Entry.checksum.end...))
        }
        return sum.value
    }

    private static func flags(in slots: [UInt8], at start: Int) -> UInt8 {
        if slots[start] & Kind.secondary != 0 { return slots[Entry.secondaryFlags, from: start] }
        return slots[start] & Kind.benign != 0 ? slots[Entry.primaryFlags, from: start] : 0
    }

    /// The entries that follow the name.
    private static func extras(of record: Record) -> ArraySlice<UInt8> { extras(in: record.page, at: record.place) }

    private static func extras(in page: [UInt8], at place: Range<Int>) -> ArraySlice<UInt8> {
        let nameLength = page[int: Entry.nameLength, from: place.lowerBound]
        return page[place.dropFirst((2 + nameLength.units(of: unitsPerSlot)) * slotSize)]
    }

    // MARK: Writing

    func spell(_ name: FileName, like original: [UInt8]?, into slots: inout [UInt8], isTaken: (Int) -> Bool)
        throws(VolumeError)
    {
        slots.reset(toZeros: slotCount(for: name) * slotSize)
        if let original {
            slots.put(original.prefix(2 * slotSize), at: 0)
            let extras = Self.extras(in: original, at: original.indices)
            for start in stride(from: extras.startIndex, to: extras.endIndex, by: slotSize)
            where extras[start] != Kind.name {
                slots += extras[start..<start + slotSize]
            }
        }
        guard let secondaries = UInt8(exactly: slots.count / slotSize - 1) else {
            throw VolumeError.nameTooLong("the file's other entries leave no room for so long a name")
        }
        slots[0] = Kind.file
        slots[Entry.secondaryCount] = secondaries
        slots[slotSize] = Kind.stream
        slots[Entry.secondaryFlags, from: slotSize] |= Self.allocationPossible
        slots[int: Entry.nameLength] = name.units.count
        slots[Entry.nameHash] = upcase.storedHash(of: name)
        name.units.withUnsafeBufferPointer { units in
            units.indices.forEachPiece(of: Self.unitsPerSlot) { piece in
                let start = (2 + piece.lowerBound / Self.unitsPerSlot) * slotSize
                slots[start] = Kind.name
                for index in piece { slots[Entry.unit(index - piece.lowerBound), from: start] = units[index] }
            }
        }
    }

    func slotCount(for name: FileName) -> Int { 2 + name.units.count.units(of: Self.unitsPerSlot) }

    func graft(_ source: Record, onto target: Record) -> Record? {
        guard Self.extras(of: source).isEmpty, Self.extras(of: target).isEmpty else { return nil }
        var record = target
        for part in [Entry.secondaryCount.end..<Entry.nameLength.offset, Entry.nameHash.end..<2 * slotSize] {
            record.bytes[part] = source.bytes[part]
        }
        return record
    }

    func store(_ metadata: Metadata, in bytes: inout [UInt8], at place: Range<Int>) {
        let (start, stream) = (place.lowerBound, place.lowerBound + slotSize)
        bytes.change(place) { set in
            set[Entry.attributes] = metadata.attributes.rawValue
            (set[Entry.created], set[Entry.createdZone]) = (metadata.created.packed, metadata.created.zone)
            (set[Entry.modified], set[Entry.modifiedZone]) = (metadata.modified.packed, metadata.modified.zone)
            (set[Entry.accessed], set[Entry.accessedZone]) = (metadata.accessed.packed, metadata.accessed.zone)
            set[Entry.createdHundredths] = metadata.created.hundredths
            set[Entry.modifiedHundredths] = metadata.modified.hundredths
        }
        let old = Self.metadata(bytes, at: start)
        // The stream entry may lie in another sector, so a change of times or attributes must leave it alone.
        if old != metadata {
            let flags = Self.allocationPossible | (metadata.isContiguous ? Self.noFATChain : 0)
            bytes[Entry.secondaryFlags, from: stream] =
                bytes[Entry.secondaryFlags, from: stream] & ~Self.noFATChain | flags
            if old.validSize != metadata.validSize { bytes[int: Entry.validSize, from: start] = metadata.validSize }
            bytes[Entry.firstCluster, from: stream] = metadata.firstCluster
            bytes[int: Entry.size, from: stream] = metadata.size
        }
        bytes[Entry.checksum, from: start] = Self.checksum(of: bytes, at: place)
    }

    func dots(of folder: Metadata, parent: UInt32) -> [UInt8] { [] }
    func repointing(_ slot: [UInt8], atParent parent: UInt32) -> [UInt8]? { nil }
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

    func labelSlot(_ label: String, made: Stamp) throws(VolumeError) -> [UInt8] {
        let units = Array(label.utf16)
        guard units.count <= Self.longestLabel, !units.contains(where: FileName.isForbidden) else {
            throw VolumeError(
                kind: .invalidArgument, "an exFAT label cannot hold the text \"\(label.printable)\"",
                remedy: "Use at most 11 characters, and none of \" * / : < > ? \\ |.")
        }
        var slot = [UInt8](zeros: slotSize)
        (slot[0], slot[int: Entry.labelLength]) = (Kind.label, units.count)
        for (index, unit) in units.enumerated() { slot[Entry.unit(index)] = unit }
        return slot
    }
}
