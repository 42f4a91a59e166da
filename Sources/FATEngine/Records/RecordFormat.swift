import FATSupport

/// How FAT or exFAT spells the contents of a folder.
protocol RecordFormat: Sendable {
    var upcase: UpcaseTable { get }
    /// Whether a folder's record gives its size. If not, the folder is as long as its chain, and starts with dots.
    var foldersHaveSizes: Bool { get }

    /// How many slots the item that starts with `slot` claims to have.
    func claimedSlotCount(_ slot: [UInt8]) -> Int
    /// Reads the item at the start of `slots`, which are as many as it claims unless the folder ends sooner.
    func item(_ slots: [UInt8]) -> FolderItem

    /// Spells a record for a valid name. Whatever else another system kept in `original` carries over.
    func record(named name: FileName, like original: Record?, isTaken: (FileName) -> Bool) throws(VolumeError) -> Record
    /// Makes the record `target` describe the file of `source` under its own name, if one sector write can.
    func graft(_ source: Record, onto target: Record) -> Record?
    func store(_ metadata: Metadata, in bytes: inout [UInt8])
    /// Cuts the times down to what the format can hold.
    func roundTimes(of metadata: inout Metadata)
    /// Whether a record has a part that a driver must understand before it changes the file, and we do not.
    func hasUnknownPart(_ record: Record) -> Bool
    /// Clusters that a record owns besides those of its data.
    func extraAllocations(of record: Record) -> [Allocation]

    /// The slots of a record that ``store(_:in:)`` changes. The first of them is the one that makes it exist.
    func head(ofSlotCount count: Int) -> Range<Int>
    /// The first slot from `slot` on at which a new record may start.
    func alignedStart(from slot: Int, slotCount: Int) -> Int
    /// The first byte of a slot once it has been given up.
    func unusedMark(replacing firstByte: UInt8) -> UInt8

    /// The slot that holds a label. Throws if the format cannot hold that text.
    func labelSlot(_ label: String) throws(VolumeError) -> [UInt8]
}

/// How many slots a device is trusted to write at once.
let slotsPerAtom = Layout.atomicSize / slotSize

extension RecordFormat {
    /// Whether a record's size and checksum are in one sector. Windows does not always see to that.
    func isRewritable(at slot: Int, slotCount: Int) -> Bool {
        let head = head(ofSlotCount: slotCount)
        return (slot + head.lowerBound) / slotsPerAtom == (slot + head.upperBound - 1) / slotsPerAtom
    }
}
