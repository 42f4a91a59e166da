import FATSupport

/// A little-endian number at a fixed place within a boot sector or an entry.
struct Field<Value: FixedWidthInteger & BitwiseCopyable> {
    let offset: Int

    init(_ offset: Int) { self.offset = offset }

    var end: Int { offset + MemoryLayout<Value>.size }
}

extension [UInt8] {
    /// A field of the structure that begins at `start`.
    subscript<Value>(field: Field<Value>, from start: Int = 0) -> Value {
        get { self[at: start + field.offset, as: Value.self] }
        set { self[at: start + field.offset, as: Value.self] = newValue }
    }

    /// The same as an `Int`. One that is too large for that reads as the largest.
    subscript<Value>(int field: Field<Value>, from start: Int = 0) -> Int {
        get { Int(clamping: self[field, from: start]) }
        set { self[field, from: start] = Value(newValue) }
    }
}
