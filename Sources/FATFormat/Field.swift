import FATSupport

/// A little-endian number at a fixed place within a boot sector or an entry.
struct Field<Value: FixedWidthInteger & BitwiseCopyable> {
    let offset: Int

    init(_ offset: Int) { self.offset = offset }

    var end: Int { offset + MemoryLayout<Value>.size }
}

extension UnsafeMutableRawBufferPointer {
    /// For setting many fields, where an array would make sure at each that it is not shared.
    subscript<Value>(field: Field<Value>) -> Value {
        get {
            precondition(field.end <= count)
            return Value(littleEndian: loadUnaligned(fromByteOffset: field.offset, as: Value.self))
        }
        nonmutating set {
            precondition(field.end <= count)
            storeBytes(of: newValue.littleEndian, toByteOffset: field.offset, as: Value.self)
        }
    }
}

extension [UInt8] {
    /// Lends out the slots or sector at `place`.
    mutating func change(_ place: Range<Int>, by change: (UnsafeMutableRawBufferPointer) -> Void) {
        precondition(place.lowerBound >= 0 && place.upperBound <= count)
        withUnsafeMutableBytes { change($0.part(from: place.lowerBound, count: place.count)) }
    }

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
