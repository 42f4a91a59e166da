/// The checksum of Ethernet, zip and GPT.
package enum CRC32 {
    /// Eight tables of 256 entries: table n gives the effect of a byte that has n more after it.
    nonisolated(unsafe) private static let tables: UnsafePointer<UInt32> = {
        let tables = UnsafeMutablePointer<UInt32>.allocate(capacity: 8 * 256)
        for index in 0..<8 * 256 {
            let start = index < 256 ? UInt32(index) : tables[index - 256]
            tables[index] = (0..<8).reduce(start) { value, _ in value >> 1 ^ (value & 1) * 0xEDB8_8320 }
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
        var (value, left) = (Int(~earlier), buffer.count)
        let tables = tables
        while left >= 8 {
            var sum = tables[7 * 256 + (value ^ Int(next[0])) & 0xFF]
            sum ^= tables[6 * 256 + (value &>> 8 ^ Int(next[1])) & 0xFF]
            sum ^= tables[5 * 256 + (value &>> 16 ^ Int(next[2])) & 0xFF]
            sum ^= tables[4 * 256 + (value &>> 24 ^ Int(next[3])) & 0xFF]
            sum ^= tables[3 * 256 + Int(next[4])] ^ tables[2 * 256 + Int(next[5])]
            sum ^= tables[256 + Int(next[6])] ^ tables[Int(next[7])]
            (value, next, left) = (Int(sum), next + 8, left - 8)
        }
        for index in 0..<left { value = value >> 8 ^ Int(tables[(value ^ Int(next[index])) & 0xFF]) }
        return ~UInt32(value)
    }
}
