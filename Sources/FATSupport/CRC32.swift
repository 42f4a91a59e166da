/// The checksum of Ethernet, zip and GPT.
package enum CRC32 {
    private static let width = 16
    /// Tables of 256 entries: table n gives the effect of a byte that has n more after it.
    nonisolated(unsafe) private static let tables: UnsafePointer<UInt32> = {
        let tables = UnsafeMutablePointer<UInt32>.allocate(capacity: width * 256)
        for index in 0..<256 {
            tables[index] = (0..<8).reduce(UInt32(index)) { value, _ in value >> 1 ^ (value & 1) * 0xEDB8_8320 }
        }
        for index in 256..<width * 256 {
            tables[index] = tables[index - 256] >> 8 ^ tables[Int(tables[index - 256] & 0xFF)]
        }
        return UnsafePointer(tables)
    }()

    package static func of(_ bytes: [UInt8]) -> UInt32 { of(bytes[...]) }

    /// `earlier` is the checksum of whatever came before `bytes`.
    package static func of(_ bytes: ArraySlice<UInt8>, after earlier: UInt32 = 0) -> UInt32 {
        bytes.withUnsafeBytes { of($0, after: earlier) }
    }

    package static func of(_ buffer: UnsafeRawBufferPointer, after earlier: UInt32 = 0) -> UInt32 {
        guard var next = buffer.baseAddress?.assumingMemoryBound(to: UInt8.self) else { return earlier }
        var value = ~earlier
        let tables = tables
        for _ in 0..<buffer.count / width {
            let head = value ^ UInt32(littleEndian: UnsafeRawPointer(next).loadUnaligned(as: UInt32.self))
            value = 0
            for index in 0..<width {
                let byte = index < 4 ? UInt8(truncatingIfNeeded: head &>> (8 * index)) : next[index]
                value ^= (tables + (width - 1 - index) * 256)[Int(byte)]
            }
            next += width
        }
        for index in 0..<buffer.count % width { value = value >> 8 ^ tables[Int(value & 0xFF) ^ Int(next[index])] }
        return ~value
    }
}
