import FATFormat
import FATSupport

/// Files that somebody holds and that are just as their records say, kept as no more than a count. Each anchors its folder.
///
/// The kernel holds every file that it has listed, and a node for each of a million would take too much memory.
struct DormantFiles {
    /// The files whose records start in one sector.
    private struct Group {
        var holders = SIMD16<UInt8>()
        let folder: Node
        let firstSlot: Int32

        mutating func hold(_ index: Int, count: Int, at slot: Int, in folder: Node) -> Bool {
            // On a damaged volume, two folders can share a sector.
            guard self.folder === folder, Int(firstSlot) + index == slot,
                let sum = UInt8(exactly: Int(holders[index]) + count)
            else { return false }
            if holders[index] == 0 { folder.anchors += 1 }
            holders[index] = sum
            return true
        }

        mutating func release(_ index: Int, count: Int) -> Node? {
            guard holders[index] > 0 else { return nil }
            holders[index] -= UInt8(min(count, Int(holders[index])))
            guard holders[index] == 0 else { return nil }
            folder.anchors -= 1
            return folder
        }
    }

    private var groups: [NumberKey: Group] = [:]

    /// `place` is where on the device the record starts, counted in slots. False if the file cannot be kept so.
    mutating func hold(_ place: UInt64, count: Int, at slot: Int, in folder: Node) -> Bool {
        guard (1...Int(UInt8.max)).contains(count) else { return false }
        let (key, index) = Self.locate(place)
        return groups[NumberKey(key), default: Group(folder: folder, firstSlot: Int32(slot - index))].hold(
            index, count: count, at: slot, in: folder)
    }

    subscript(place: UInt64) -> (folder: Node, slot: Int, holders: Int)? {
        let (key, index) = Self.locate(place)
        guard !groups.isEmpty, let group = groups[key], group.holders[index] > 0 else { return nil }
        return (group.folder, Int(group.firstSlot) + index, Int(group.holders[index]))
    }

    /// Returns the file's folder if that was its last holder.
    @discardableResult
    mutating func release(_ place: UInt64, count: Int) -> Node? {
        let (key, index) = Self.locate(place)
        guard let entry = groups.index(forKey: NumberKey(key)),
            let folder = groups.values[entry].release(index, count: count)
        else { return nil }
        if groups.values[entry].holders == .zero { groups.remove(at: entry) }
        return folder
    }

    private static func locate(_ place: UInt64) -> (key: Int, index: Int) {
        (Int(place / UInt64(slotsPerAtom)), Int(place % UInt64(slotsPerAtom)))
    }
}
