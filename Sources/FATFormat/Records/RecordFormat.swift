import FATSupport

/// How FAT or exFAT spells the contents of a folder.
package protocol RecordFormat: AnyObject, RecordRules, RecordRemains {
    var upcase: UpcaseTable { get }
    /// Whether a folder's record gives its size. If not, the folder is as long as its chain.
    var foldersHaveSizes: Bool { get }
    /// How many slots `.` and `..` take at the start of every folder but the root.
    var dotCount: Int { get }
    /// Whether a record of one slot would take a fragment just before it for its name.
    var adoptsFragments: Bool { get }

    /// How many slots the item at `start` claims to have.
    func claimedSlotCount(in page: [UInt8], at start: Int) -> Int
    /// Reads the item whose slots are at `place`. They are as many as it claims, unless the folder ends sooner.
    func item(in page: [UInt8], at place: Range<Int>) -> FolderItem
    /// FAT: the 8.3 name, if a long name stands before it.
    func alias(of record: Record) -> FileName?
    /// Its ``UpcaseTable/key(of:)``.
    func aliasKey(of record: Record) -> Int?
    /// The name in a record's slots, whose checksum may be out of date.
    func name(in slots: [UInt8]) -> FileName?
    /// Makes `slots` those of a record for a valid name. Whatever else another system kept in the slots `original`
    /// carries over. `isTaken` is asked for the key of each alias that is tried.
    func spell(_ name: FileName, like original: [UInt8]?, into slots: inout [UInt8], isTaken: (Int) -> Bool)
        throws(VolumeError)
    /// How many slots a new record for a valid name takes.
    func slotCount(for name: FileName) -> Int
    /// Makes the record `target` describe the file of `source` under its own name, if one sector write can.
    func graft(_ source: Record, onto target: Record) -> Record?
    /// Changes the record whose slots are at `place`.
    func store(_ metadata: Metadata, in bytes: inout [UInt8], at place: Range<Int>)
    /// Cuts the times down to what the format can hold.
    func roundTimes(of metadata: inout Metadata)
    /// Whether a record has a part that a driver must understand before it changes the file, and we do not.
    func hasUnknownPart(_ record: Record) -> Bool
    /// Clusters that a record owns besides those of its data.
    func extraAllocations(of record: Record) -> [Allocation]
    /// Clusters that belong to slots which are reserved, or hold the label.
    func allocations(ofOther slots: [UInt8]) -> [Allocation]

    /// The ``dotCount`` slots that start a folder. `parent` is 0 for the root.
    func dots(of folder: Metadata, parent: UInt32) -> [UInt8]
    /// `slot` pointed at another parent, or nil if it is not `..`.
    func repointing(_ slot: [UInt8], atParent parent: UInt32) -> [UInt8]?

    /// The slots of a record that ``store(_:in:)`` changes. The first of them is the one that makes it exist.
    func head(ofSlotCount count: Int) -> Range<Int>
    /// The first slot from `slot` on at which a new record may start.
    func alignedStart(from slot: Int, slotCount: Int) -> Int
    /// The first byte of a slot once it has been given up.
    func unusedMark(replacing firstByte: UInt8) -> UInt8

    /// The slot that holds a label. Throws if the format cannot hold that text.
    func labelSlot(_ label: String, made: Stamp) throws(VolumeError) -> [UInt8]
}

/// How many slots a device is trusted to write at once.
@usableFromInline package let slotsPerAtom = Layout.atomicSize / slotSize

extension VolumeFormat {
    /// `upcase` is the volume's own table, where it has one.
    package func recordFormat(
        upcase: UpcaseTable = .standard, codePage: CodePage = .standard, style: ShortNameStyle = .mixed
    ) -> any RecordFormat {
        self == .exfat
            ? ExFATRecordFormat(upcase: upcase)
            : FATRecordFormat(hasWideClusters: self == .fat32, codePage: codePage, style: style)
    }
}

extension RecordFormat {
    package func claimedSlotCount(_ slot: [UInt8]) -> Int { claimedSlotCount(in: slot, at: 0) }
    package func item(_ slots: [UInt8]) -> FolderItem { item(in: slots, at: slots.indices) }

    package func store(_ metadata: Metadata, in slots: inout [UInt8]) { store(metadata, in: &slots, at: slots.indices) }

    /// As ``spell(_:like:into:isTaken:)``.
    package func record(named name: FileName, like original: Record?, isTaken: (Int) -> Bool) throws(VolumeError)
        -> Record
    {
        var slots: [UInt8] = []
        try spell(name, like: original?.bytes, into: &slots, isTaken: isTaken)
        return Record(name: name, metadata: original?.metadata ?? Metadata(), bytes: slots)
    }

    /// A slot that holds nothing, and does not end its folder.
    package var filler: [UInt8] { [unusedMark(replacing: 0)] + [UInt8](zeros: slotSize - 1) }

    package func isEnd(_ slots: [UInt8], at start: Int = 0) -> Bool { slots[start] == 0 }
    package func isInUse(_ slots: [UInt8], at start: Int = 0) -> Bool {
        slots[start] != 0 && unusedMark(replacing: slots[start]) != slots[start]
    }

    /// Gives up every slot in `slots`.
    package func erase(_ slots: inout [UInt8]) {
        for start in stride(from: 0, to: slots.count, by: slotSize) {
            slots[start] = unusedMark(replacing: slots[start])
        }
    }

    /// The record without its long name, if it has a short one.
    package func shortened(_ record: Record) -> Record? {
        alias(of: record).map { Record(name: $0, metadata: record.metadata, bytes: record.bytes.suffix(slotSize)) }
    }

    /// The slots of `record` as they are to be stored.
    package func bytes(of record: Record) -> [UInt8] {
        var bytes = record.bytes
        store(record.metadata, in: &bytes)
        return bytes
    }

    /// Whether a record's size and checksum are in one sector. Windows does not always see to that.
    package func isRewritable(at slot: Int, slotCount: Int) -> Bool {
        let head = head(ofSlotCount: slotCount)
        return (slot + head.lowerBound) / slotsPerAtom == (slot + head.upperBound - 1) / slotsPerAtom
    }
}
