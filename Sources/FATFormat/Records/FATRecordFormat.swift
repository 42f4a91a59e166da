import FATSupport

/// The fields of FAT's short entry, and those of a long name's piece.
enum FATEntry {
    static let base = Field<UInt64>(0), suffixAndAttributes = Field<UInt32>(8)
    static let attributes = Field<UInt8>(11), caseFlags = Field<UInt8>(12), createdHundredths = Field<UInt8>(13)
    static let created = Field<UInt32>(14), accessedDate = Field<UInt16>(18), clusterHigh = Field<UInt16>(20)
    static let modified = Field<UInt32>(22), clusterLow = Field<UInt16>(26), size = Field<UInt32>(28)
    static let pieceType = Field<UInt8>(12), nameChecksum = Field<UInt8>(13)

    /// A unit of the name in a piece. They lie around the other fields.
    static func unit(_ index: Int) -> Field<UInt16> { Field(2 * index + (index < 5 ? 1 : index < 11 ? 4 : 6)) }
}

/// FAT's records: the pieces of a long name, last piece first, and then the short entry with all the rest.
final class FATRecordFormat: RecordFormat {
    typealias Entry = FATEntry

    static let deleted: UInt8 = 0xE5
    static let unitsPerSlot = 13
    static let longNameAttributes: UInt8 = 0x0F
    private static let lastPiece: UInt8 = 0x40

    let hasWideClusters: Bool
    let codePage: CodePage
    let style: ShortNameStyle

    init(hasWideClusters: Bool, codePage: CodePage, style: ShortNameStyle) {
        (self.hasWideClusters, self.codePage, self.style) = (hasWideClusters, codePage, style)
    }
    let upcase = UpcaseTable.standard
    var foldersHaveSizes: Bool { false }
    var dotCount: Int { 2 }
    var adoptsFragments: Bool { true }

    // MARK: Reading

    func claimedSlotCount(in page: [UInt8], at start: Int) -> Int {
        Self.isLongPiece(page, at: start) && (0x41...0x54).contains(page[start])
            ? Int(page[start] - Self.lastPiece) + 1 : 1
    }

    func item(in page: [UInt8], at place: Range<Int>) -> FolderItem {
        let start = place.lowerBound
        if page[start] == 0 { return .end }
        if page[start] == Self.deleted { return .unused }
        if Self.isLongPiece(page, at: start) { return longRecord(in: page, at: place) }
        let short = ShortName(in: page, at: start)
        if short.isDots { return .reserved(Array(page[place])) }
        if FileAttributes(rawValue: UInt16(page[Entry.attributes, from: start])).contains(.label) {
            return .label(FileName(units: codePage.decode(ShortName.trimmed(ShortName.unescaped(short.bytes)[...]))))
        }
        let flags =
            style == .lower ? ShortName.lowerBase | ShortName.lowerExtension : style == .win95 ? 0 : short.caseFlags
        return .record(
            Record(
                name: short.text(in: codePage, caseFlags: flags), metadata: metadata(page, at: start), bytes: page,
                in: place))
    }

    static func isLongPiece(_ slots: [UInt8], at start: Int) -> Bool {
        slots[Entry.attributes, from: start] & 0x3F == longNameAttributes
    }

    /// A long name counts only if all its pieces are there and belong to the short entry after them.
    private func longRecord(in page: [UInt8], at place: Range<Int>) -> FolderItem {
        let pieces = claimedSlotCount(in: page, at: place.lowerBound) - 1
        let entry = place.lowerBound + pieces * slotSize
        guard pieces > 0, place.upperBound == entry + slotSize, page[entry] != 0, page[entry] != Self.deleted,
            !FileAttributes(rawValue: UInt16(page[Entry.attributes, from: entry])).contains(.label)
        else { return .fragment }
        let short = ShortName(in: page, at: entry)
        let checksum = short.checksum
        for ordinal in 1...pieces {
            let start = entry - ordinal * slotSize
            guard Self.isLongPiece(page, at: start), page[Entry.nameChecksum, from: start] == checksum,
                page[start] == UInt8(ordinal) | (ordinal == pieces ? Self.lastPiece : 0)
            else { return .fragment }
        }
        let name = FileName(capacity: pieces * Self.unitsPerSlot) { units in
            for piece in 0..<pieces {
                let slot = page.span.bytes.extracting(Range(start: entry - (piece + 1) * slotSize, count: slotSize))
                for index in 0..<Self.unitsPerSlot {
                    let unit = slot.unsafeLoadUnaligned(fromByteOffset: Entry.unit(index).offset, as: UInt16.self)
                    if unit == 0 { return piece * Self.unitsPerSlot + index }
                    units[piece * Self.unitsPerSlot + index] = UInt16(littleEndian: unit)
                }
            }
            return pieces * Self.unitsPerSlot
        }
        guard (1...FileName.longest).contains(name.units.count), !short.isDots else { return .fragment }
        return .record(Record(name: name, metadata: metadata(page, at: entry), bytes: page, in: place))
    }

    /// Reads the short entry, which is the last of `slots`.
    func metadata(_ slots: [UInt8]) -> Metadata { metadata(slots, at: slots.count - slotSize) }

    func metadata(_ slots: [UInt8], at entry: Int) -> Metadata {
        let size = slots[int: Entry.size, from: entry]
        let high = hasWideClusters ? UInt32(slots[Entry.clusterHigh, from: entry]) << 16 : 0
        return Metadata(
            size: size, validSize: size, firstCluster: high | UInt32(slots[Entry.clusterLow, from: entry]),
            created: Stamp(
                packed: slots[Entry.created, from: entry], hundredths: slots[Entry.createdHundredths, from: entry]),
            modified: Stamp(packed: slots[Entry.modified, from: entry]),
            accessed: Stamp(packed: UInt32(slots[Entry.accessedDate, from: entry]) << 16),
            attributes: FileAttributes(rawValue: UInt16(slots[Entry.attributes, from: entry])))
    }

    func alias(of record: Record) -> FileName? {
        record.slotCount > 1 ? ShortName(of: record).text(in: codePage, caseFlags: 0) : nil
    }

    func aliasKey(of record: Record) -> Int? { record.slotCount > 1 ? key(of: ShortName(of: record)) : nil }

    private func key(of short: ShortName) -> Int { short.key(in: codePage, by: upcase) }

    func name(in slots: [UInt8]) -> FileName? { if case .record(let record) = item(slots) { record.name } else { nil } }

    func hasUnknownPart(_ record: Record) -> Bool { false }
    func extraAllocations(of record: Record) -> [Allocation] { [] }

    /// The clusters that the dots name are not theirs. A label should name none.
    func allocations(ofOther slots: [UInt8]) -> [Allocation] {
        let label = metadata(slots)
        guard !ShortName(in: slots).isDots, label.attributes.contains(.label),
            label.firstCluster != 0 || label.size != 0 || label.isFolder
        else {
            return []
        }
        return [Allocation(firstCluster: label.firstCluster, size: label.size)]
    }

    // MARK: Writing

    func spell(_ name: FileName, like original: [UInt8]?, into slots: inout [UInt8], isTaken: (Int) -> Bool) {
        let fitting = ShortName(fitting: name)
        let standsAlone = fitting.map { suffices($0, for: name) } == true
        let short =
            fitting ?? ShortName(spelling: name, in: codePage)
            ?? ShortName(aliasFor: name, codePage: codePage) { isTaken(key(of: $0)) }
        let pieces = standsAlone ? 0 : name.units.count.units(of: Self.unitsPerSlot)
        slots.reset(toZeros: (pieces + 1) * slotSize)
        if pieces > 0 { Self.put(name, inPieces: pieces, of: &slots, checksum: short.checksum) }
        if let original { slots.put(original.suffix(slotSize), at: pieces * slotSize) }
        Self.rename(&slots, to: short, caseFlags: standsAlone ? short.caseFlags : 0)
    }

    func slotCount(for name: FileName) -> Int {
        if let short = ShortName(fitting: name), suffices(short, for: name) { return 1 }
        return name.units.count.units(of: Self.unitsPerSlot) + 1
    }

    private func suffices(_ short: ShortName, for name: FileName) -> Bool {
        short.caseFlags == 0 && style != .lower
            || style == .winnt && short.text(in: codePage, caseFlags: short.caseFlags) == name
    }

    func graft(_ source: Record, onto target: Record) -> Record? {
        let short = ShortName(of: target)
        var record = target
        record.bytes.put(source.bytes.suffix(slotSize), at: record.bytes.count - slotSize)
        Self.rename(&record.bytes, to: short, caseFlags: short.caseFlags)
        return record
    }

    /// Windows marks encrypted files in the other bits of the case byte.
    private static func rename(_ slots: inout [UInt8], to name: ShortName, caseFlags: UInt8) {
        slots.change(slots.count - slotSize..<slots.count) { entry in
            name.store(in: entry)
            entry[Entry.caseFlags] =
                entry[Entry.caseFlags] & ~(ShortName.lowerBase | ShortName.lowerExtension) | caseFlags
        }
    }

    private static func put(_ name: FileName, inPieces pieces: Int, of slots: inout [UInt8], checksum: UInt8) {
        name.units.withUnsafeBufferPointer { units in
            slots.withUnsafeMutableBytes { slots in
                for ordinal in 1...pieces {
                    let slot = slots.part(from: (pieces - ordinal) * slotSize, count: slotSize)
                    let rest = units.extracting((ordinal - 1) * unitsPerSlot..<units.count)
                    slot[0] = UInt8(ordinal) | (ordinal == pieces ? lastPiece : 0)
                    (slot[Entry.attributes.offset], slot[Entry.nameChecksum.offset]) = (longNameAttributes, checksum)
                    for index in 0..<unitsPerSlot {
                        let unit = index < rest.count ? rest[index] : index == rest.count ? 0 : 0xFFFF
                        slot.storeBytes(of: unit.littleEndian, toByteOffset: Entry.unit(index).offset, as: UInt16.self)
                    }
                }
            }
        }
    }

    func store(_ metadata: Metadata, in bytes: inout [UInt8], at place: Range<Int>) {
        bytes.change(place.upperBound - slotSize..<place.upperBound) { entry in
            entry[Entry.attributes] = UInt8(truncatingIfNeeded: metadata.attributes.rawValue)
            (entry[Entry.created], entry[Entry.createdHundredths]) = (
                metadata.created.packed, metadata.created.hundredths
            )
            (entry[Entry.modified], entry[Entry.accessedDate]) = (
                metadata.modified.packed, UInt16(metadata.accessed.packed >> 16)
            )
            if hasWideClusters { entry[Entry.clusterHigh] = UInt16(metadata.firstCluster >> 16) }
            entry[Entry.clusterLow] = UInt16(metadata.firstCluster & 0xFFFF)
            entry[Entry.size] = metadata.isFolder ? 0 : UInt32(metadata.size)
        }
    }

    func roundTimes(of metadata: inout Metadata) {
        metadata.modified.hundredths = 0
        metadata.accessed = Stamp(packed: metadata.accessed.packed & 0xFFFF_0000)
    }

    func dots(of folder: Metadata, parent: UInt32) -> [UInt8] {
        [(ShortName.dot, folder.firstCluster), (ShortName.dotDot, parent)].flatMap { name, cluster in
            var slot = name + [UInt8](zeros: slotSize - name.count)
            var metadata = folder
            (metadata.attributes, metadata.firstCluster) = (.folder, cluster)
            store(metadata, in: &slot)
            return slot
        }
    }

    func repointing(_ slot: [UInt8], atParent parent: UInt32) -> [UInt8]? {
        guard slot.starts(with: ShortName.dotDot) else { return nil }
        var (slot, metadata) = (slot, metadata(slot))
        metadata.firstCluster = parent
        store(metadata, in: &slot)
        return slot
    }

    func head(ofSlotCount count: Int) -> Range<Int> { count - 1..<count }
    func alignedStart(from slot: Int, slotCount: Int) -> Int { slot }
    func unusedMark(replacing firstByte: UInt8) -> UInt8 { Self.deleted }

    /// Letter case is kept, as by Linux's tools, though Windows would store capitals.
    func labelSlot(_ label: String, made: Stamp) throws(VolumeError) -> [UInt8] {
        var bytes: [UInt8] = []
        for unit in label.utf16 {
            guard let encoded = codePage.encode(unit),
                unit >= 0x80 || unit == FileName.space || ShortName.allows(encoded[0])
            else {
                throw VolumeError(
                    kind: .invalidArgument, "a FAT label cannot hold the text \"\(label.printable)\"",
                    remedy: "Use letters of code page \(codePage.number), digits, spaces, - and _.")
            }
            bytes += encoded
        }
        guard bytes.count <= ShortName.length, bytes.first != UInt8(ascii: " ") else {
            throw VolumeError(
                kind: .invalidArgument, "a FAT label has at most 11 characters, and does not start with a space")
        }
        var slot = ShortName.escaped(bytes + repeatElement(UInt8(ascii: " "), count: ShortName.length - bytes.count))
        slot += [UInt8](zeros: slotSize - slot.count)
        (slot[Entry.attributes], slot[Entry.modified]) = (UInt8(FileAttributes.label.rawValue), made.packed)
        if label.isEmpty { erase(&slot) }
        return slot
    }
}
