import FATFormat
import FATSupport

/// The records that the next commit gives a folder, by their first slots.
///
/// Their bytes lie end to end, so that none takes an allocation. Those of one that is taken back stay until the commit.
struct DraftRecords {
    private struct Draft {
        let place: Range<Int>
        let metadata: Metadata
    }

    private var drafts: [NumberKey: Draft] = [:]
    private var bytes: [UInt8] = []

    var byteCount: Int { bytes.count }

    func has(_ slot: Int) -> Bool { drafts[slot] != nil }

    /// The slots that each is to have.
    var slots: some Sequence<Range<Int>> {
        drafts.lazy.map { Range(start: $0.key.number, count: $0.value.place.count / slotSize) }
    }

    func record(at slot: Int, as records: any RecordFormat) -> Record? {
        guard let draft = drafts[slot], case let slots = Array(bytes[draft.place]) else { return nil }
        return records.name(in: slots).map { Record(name: $0, metadata: draft.metadata, bytes: slots) }
    }

    mutating func add(_ slots: ArraySlice<UInt8>, saying metadata: Metadata, at slot: Int) {
        drafts[slot] = Draft(place: Range(start: bytes.count, count: slots.count), metadata: metadata)
        bytes += slots
    }

    /// Makes a draft's slots say what `metadata` does, and lends them out.
    mutating func store(_ metadata: Metadata, at slot: Int, as records: any RecordFormat) -> ArraySlice<UInt8>? {
        guard let place = drafts[slot]?.place else { return nil }
        records.store(metadata, in: &bytes, at: place)
        return bytes[place]
    }

    mutating func remove(at slot: Int) { if !drafts.isEmpty { drafts[slot] = nil } }

    /// Where each change is a commit, the room for one serves again.
    mutating func removeAll() {
        drafts.removeAll(keepingCapacity: drafts.capacity <= 1)
        bytes.removeAll(keepingCapacity: bytes.capacity <= 256)
    }
}
