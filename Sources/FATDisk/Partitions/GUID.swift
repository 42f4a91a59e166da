import FATSupport

/// The 128 bits that name a GPT disk, a partition or a type of partition.
package struct GUID: Hashable, Sendable, CustomStringConvertible {
    /// The first three groups are stored with their lowest byte first.
    private static let storedOrder = [3, 2, 1, 0, 5, 4, 7, 6] + Array(8..<16)

    /// The digits as they are written.
    private let value: UInt128

    package init(_ value: UInt128) { self.value = value }

    /// One of version 4, which has six fixed bits and takes the others from `bits`.
    init(randomBits bits: UInt128) { value = bits & ~(0xF << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62 }

    init(in bytes: [UInt8], at offset: Int) {
        value = Self.storedOrder.reduce(0) { $0 << 8 | UInt128(bytes[offset + $1]) }
    }

    var bytes: [UInt8] { Self.storedOrder.map { UInt8(truncatingIfNeeded: value >> (120 - 8 * $0)) } }

    package var description: String {
        let digits = Array(String(hex: value, digits: 32))
        return [0..<8, 8..<12, 12..<16, 16..<20, 20..<32].map { String(digits[$0]) }.joined(separator: "-")
    }
}
