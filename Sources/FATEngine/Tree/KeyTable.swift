/// Slots by the keys of their names. Those are hashes already, which a `Dictionary` would hash again.
struct KeyTable {
    private static let vacant: Int32 = -1

    /// A key lies at the place that its low bits name, or at the next ones with no vacant place between.
    private var keys: [Int] = []
    private var slots: [Int32] = []
    private var count = 0

    subscript(key: Int) -> Int32? {
        get {
            guard count > 0, case let slot = slots[place(of: key)], slot != Self.vacant else { return nil }
            return slot
        }
        set {
            remove(key)
            if let newValue { _ = insert(newValue, unlessTaken: key) }
        }
    }

    /// False if the key has a slot already, which it keeps.
    mutating func insert(_ slot: Int32, unlessTaken key: Int) -> Bool {
        if 4 * count >= 3 * slots.count { grow() }
        guard case let place = place(of: key), slots[place] == Self.vacant else { return false }
        (keys[place], slots[place], count) = (key, slot, count + 1)
        return true
    }

    private mutating func remove(_ key: Int) {
        guard self[key] != nil else { return }
        var (hole, next) = (place(of: key), place(of: key))
        // Those that had to pass the hole move up, or no search would reach them.
        while true {
            next = wrapped(next + 1)
            if slots[next] == Self.vacant { break }
            guard wrapped(next &- keys[next]) >= wrapped(next - hole) else { continue }
            (keys[hole], slots[hole], hole) = (keys[next], slots[next], next)
        }
        (slots[hole], count) = (Self.vacant, count - 1)
    }

    /// Where it is, or would go.
    private func place(of key: Int) -> Int {
        var place = wrapped(key)
        while slots[place] != Self.vacant, keys[place] != key { place = wrapped(place + 1) }
        return place
    }

    private func wrapped(_ place: Int) -> Int { place & (slots.count - 1) }

    private mutating func grow() {
        let (old, capacity) = (zip(keys, slots), max(2 * slots.count, 8))
        (keys, slots, count) = (Array(repeating: 0, count: capacity), Array(repeating: Self.vacant, count: capacity), 0)
        for (key, slot) in old where slot != Self.vacant { _ = insert(slot, unlessTaken: key) }
    }
}
