import FATSupport

/// What a test writes: noise in which every 512 bytes start with a salt and their own address.
///
/// The salt is new each time, so a mark proves which test wrote it, on which card, and that nothing has replaced it.
struct Marks {
    static let unit = 512

    let salt: UInt64
    private var noise = [UInt8](zeros: 64 * kibibyte)

    init(salt: UInt64 = .random(in: 1...UInt64.max - 1)) {
        self.salt = salt
        var state = salt | 1
        for offset in stride(from: 0, to: noise.count, by: 8) {
            state ^= state << 13
            state ^= state >> 7
            state ^= state << 17
            noise[at: offset, as: UInt64.self] = state
        }
    }

    func bytes(for range: Range<Int>) -> [UInt8] {
        var bytes: [UInt8] = []
        range.forEachPiece(of: noise.count) { bytes += noise[($0.lowerBound % noise.count)...].prefix($0.count) }
        for offset in stride(from: 0, to: bytes.count, by: Self.unit) {
            bytes[at: offset, as: UInt64.self] = salt
            bytes[at: offset + 8, as: Int.self] = range.lowerBound + offset
        }
        return bytes
    }

    /// The address for which the mark at `offset` was made. Nil unless a whole mark is there.
    func address(in bytes: [UInt8], at offset: Int = 0) -> Int? {
        guard bytes[at: offset, as: UInt64.self] == salt, case let address = bytes[at: offset + 8, as: Int.self],
            (0..<Int.max / 2).contains(address), address % Self.unit == 0,
            bytes[offset + 16..<offset + Self.unit].matches(
                noise[(address % noise.count + 16)...].prefix(Self.unit - 16))
        else { return nil }
        return address
    }

    func appear(in bytes: [UInt8]) -> Bool {
        stride(from: 0, to: bytes.count, by: Self.unit).contains { bytes[at: $0, as: UInt64.self] == salt }
    }
}

extension [UInt8] {
    /// Whether all bytes are the same, as in flash that is erased, or is not there.
    var isUniform: Bool { withUnsafeBytes { $0.isUniform } }
}
