import FATSupport

/// The UTF-16 units of a name. Those of all but long ones lie inline, so that a name costs no allocation.
package struct NameUnits: RandomAccessCollection, Hashable, Sendable {
    private var inline = InlineArray<40, UInt16>(repeating: 0)
    /// Nil unless there are too many for that.
    private var spilled: [UInt16]?
    package private(set) var count = 0

    package var startIndex: Int { 0 }
    package var endIndex: Int { count }
    package subscript(index: Int) -> UInt16 {
        precondition(index < count)
        return isInline ? inline[index] : spilled![index]
    }

    private var isInline: Bool { count <= inline.count }

    /// `fill` gets room for `capacity` units, and returns how many it has set.
    @inline(__always)
    mutating func set(capacity: Int, by fill: (UnsafeMutableBufferPointer<UInt16>) -> Int) {
        if capacity <= inline.count {
            var room = inline.mutableSpan
            count = room.withUnsafeMutableBufferPointer { fill($0) }
        } else {
            var room = [UInt16](repeating: 0, count: capacity)
            count = room.withUnsafeMutableBufferPointer { fill($0) }
            if isInline { for index in 0..<count { inline[index] = room[index] } } else { spilled = room }
        }
    }

    @inline(__always)
    func withUnsafeBufferPointer<Value>(_ body: (UnsafeBufferPointer<UInt16>) -> Value) -> Value {
        let count = count
        guard isInline else { return spilled!.withUnsafeBufferPointer { body($0.extracting(..<count)) } }
        return inline.span.withUnsafeBufferPointer { body($0.extracting(..<count)) }
    }

    /// As `contains(where:)`. With no early end and no `||`, the compiler tests several units at once.
    @inline(__always)
    func hasAny(_ test: (UInt16) -> Bool, or other: (UInt16) -> Bool = { _ in false }) -> Bool {
        withUnsafeBufferPointer { units in
            var hits: UInt16 = 0
            for index in units.indices { hits |= (test(units[index]) ? 1 : 0) | (other(units[index]) ? 1 : 0) }
            return hits != 0
        }
    }

    /// As `last == unit`, which copies the name.
    func ends(in unit: UInt16) -> Bool { count > 0 && self[count - 1] == unit }

    @inline(__always)
    package static func == (left: Self, right: Self) -> Bool {
        left.withUnsafeBufferPointer { left in
            right.withUnsafeBufferPointer { UnsafeRawBufferPointer(left).matches(UnsafeRawBufferPointer($0)) }
        }
    }

    package func hash(into hasher: inout Hasher) {
        hasher.combine(count)
        withUnsafeBufferPointer { hasher.combine(bytes: UnsafeRawBufferPointer($0)) }
    }
}
