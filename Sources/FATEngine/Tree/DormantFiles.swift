import FATFormat

/// Files that somebody holds and that are just as their records say, kept as no more than a count.
///
/// The kernel holds every file that it has listed, and a node for each of a million would take too much memory.
struct DormantFiles {
    /// The files whose records start in one sector.
    private struct Group {
        var holders = SIMD16<UInt8>()
        let folder: Node
        let firstSlot: Int32
    }

    private var groups: [UInt64: Group] = [:]

    /// `place` is where on the device the node's record starts, counted in slots. False if it cannot be kept so.
    mutating func add(_ node: Node, at place: UInt64) -> Bool {
        guard let folder = node.parent, let holders = UInt8(exactly: node.holders) else { return false }
        let (key, index) = Self.locate(place)
        var group = groups[key] ?? Group(folder: folder, firstSlot: node.slot - Int32(index))
        // On a damaged volume, two folders can share a sector.
        guard group.folder === folder, group.firstSlot + Int32(index) == node.slot else { return false }
        group.holders[index] = holders
        groups[key] = group
        return true
    }

    subscript(place: UInt64) -> (folder: Node, slot: Int, holders: Int)? {
        let (key, index) = Self.locate(place)
        guard !groups.isEmpty, let group = groups[key], group.holders[index] > 0 else { return nil }
        return (group.folder, Int(group.firstSlot) + index, Int(group.holders[index]))
    }

    mutating func release(_ place: UInt64, count: Int) {
        let (key, index) = Self.locate(place)
        guard var group = groups[key] else { return }
        group.holders[index] -= UInt8(min(count, Int(group.holders[index])))
        groups[key] = group.holders == .zero ? nil : group
    }

    private static func locate(_ place: UInt64) -> (key: UInt64, index: Int) {
        (place / UInt64(slotsPerAtom), Int(place % UInt64(slotsPerAtom)))
    }
}
