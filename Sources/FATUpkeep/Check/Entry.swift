import FATEngine
import FATFormat
import FATSupport

/// A record as the checker takes it: whole, or pieced together from a damaged exFAT set.
struct Entry {
    var record: Record
    /// The slots that it has on the disk. A salvaged record may need more or fewer.
    var slots: Range<Int>
    var isSalvaged = false

    var metadata: Metadata { record.metadata }
}

extension FolderSlots {
    /// The file or folder that `item`, which was read at `slot`, stands for.
    func entry(for item: FolderItem, at slot: Int) throws(Halt) -> Entry? {
        switch item {
        case .record(let record):
            return Entry(record: record, slots: record.slots(at: slot))
        case .damaged(let count, let flaw):
            let bytes = try bytes(of: slot..<min(slot + max(count, longestRecord), self.count))
            return structures.records.salvage(bytes, slotCount: count, flaw: flaw).map {
                Entry(record: $0.record, slots: Range(start: slot, count: $0.slotCount), isSalvaged: true)
            }
        default: return nil
        }
    }

    /// Visits the files and folders whose records can be read.
    func forEachReadableRecord(_ visit: (_ slot: Int, Record) throws(Halt) -> Void) throws(Halt) {
        var (slot, failures) = (0, Failures())
        while let item = try readableItem(from: &slot, failures: &failures) {
            if case .record(let record) = item { try visit(slot, record) }
            slot += item.slotCount
        }
    }

    /// The slots from `start` to the last one that passes `test`, or nil if none does.
    func span(from start: Int, toLast test: ([UInt8], _ start: Int) -> Bool) throws(Halt) -> Range<Int>? {
        var last: Int?
        try (start..<count).forEachPiece(of: 2048) { piece throws(Halt) in
            let bytes = try bytes(of: piece)
            last = piece.last { test(bytes, ($0 - piece.lowerBound) * slotSize) } ?? last
        }
        return last.map { start..<$0 + 1 }
    }
}

extension Structures {
    /// `metadata` with its sizes and flags made to agree with each other.
    func withConsistentSizes(_ metadata: Metadata) -> Metadata {
        var sound = metadata
        if sound.isFolder {
            sound.size = records.foldersHaveSizes ? allocation(of: sound).size.roundedUp(to: layout.clusterSize) : 0
        }
        sound.validSize = sound.isFolder ? sound.size : min(sound.validSize, sound.size)
        if sound.size == 0 { sound.isContiguous = false }
        return sound
    }

    /// Whether a folder's cluster has room to spare, so that the folder ends there.
    func holdsEndMark(_ cluster: Cluster) throws(Halt) -> Bool {
        try records.isEnd(cache.bytes(at: layout.offset(of: cluster.advanced(by: 1)) - slotSize, count: slotSize))
    }

    /// Whether a cluster holds a piece of a folder, and not a file's data.
    func looksLikeFolder(_ cluster: Cluster) throws(Halt) -> Bool {
        var (good, bad) = (0, 0)
        try slots(of: cluster).forEachItem { _, item in
            switch item {
            case .record(let record): if records.hasLegalName(record) { good += 1 } else { bad += 1 }
            case .reserved: if records.dotCount > 0 { good += 1 } else { bad += 1 }
            case .end, .unused, .fragment, .damaged(_, .cutOff): break
            case .label, .damaged: bad += 1
            }
        }
        return good > 4 * bad
    }
}
