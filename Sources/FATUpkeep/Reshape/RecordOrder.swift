import FATEngine
import FATFormat
import FATSupport

/// The order in which a folder is to store its records. Folders always come before files.
public struct RecordOrder: Hashable, Sendable {
    /// What records are compared by.
    public enum Key: String, CaseIterable, Sendable {
        /// Letter case aside, and numbers by their value, so that `2` comes before `10`.
        case name
        /// The time of the last change, oldest first, and then the name.
        case time
    }

    /// What records are compared by.
    public var key: Key
    /// The last comes first.
    public var isReversed: Bool

    /// Makes an order.
    public init(by key: Key = .name, reversed: Bool = false) { (self.key, isReversed) = (key, reversed) }

    /// DOS boots only if its system files are the first of the root, so those keep their order at the front.
    func sorted(_ records: [Listing.Entry], isRoot: Bool) -> [Listing.Entry] {
        let keys = records.map { entry in
            let metadata = entry.record.metadata
            let rank = metadata.isFolder ? 1 : isRoot && metadata.attributes.contains(.system) ? 0 : 2
            return (rank: rank, time: key == .time ? metadata.modified.wallClock : 0, name: entry.record.name.utf8[...])
        }
        return records.indices.sorted { one, other in
            guard keys[one].rank == keys[other].rank else { return keys[one].rank < keys[other].rank }
            guard keys[one].rank > 0 else { return one < other }
            let (left, right) = isReversed ? (keys[other], keys[one]) : (keys[one], keys[other])
            guard left.time == right.time else { return left.time < right.time }
            return left.name.withUnsafeBytes { name in right.name.withUnsafeBytes { NaturalOrder.precedes(name, $0) } }
        }
        .map { records[$0] }
    }
}

/// What a folder holds, slot by slot.
struct Listing {
    typealias Entry = (slot: Int, record: Record)

    private(set) var records: [Entry] = []
    /// The label, the dots, and exFAT's own entries.
    private(set) var fixtures: [Range<Int>] = []
    /// Where the end mark is.
    private(set) var end = 0

    init(_ slots: FolderSlots) throws(Halt) {
        end = try slots.forEachItem { slot, item in
            switch item {
            case .record(let record): records.append((slot, record))
            case .label, .reserved: fixtures.append(Range(start: slot, count: item.slotCount))
            case .end, .unused, .fragment, .damaged: break
            }
        }
    }
}
