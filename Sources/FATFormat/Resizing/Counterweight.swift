import FATSupport

/// Forty bytes of padding in exFAT's boot code, chosen so that a changed sector 0 adds up as the old one did.
///
/// The checksum lies in another sector. If that had to change too, a cut could leave a volume that nothing mounts.
struct Counterweight {
    private static let tag = Array("SFAT".utf8)
    private static let (saltLength, bitCount) = (4, 32)
    private static let length = tag.count + saltLength + bitCount
    private static let (codeStart, tableStart, signatureStart) = (120, 446, 510)

    private let start: Int
    private let wanted: UInt32

    /// Nil if the boot code has no padding.
    init?(in sector: [UInt8]) {
        // Bytes where an MBR has its entries must not come to read as partitions. Windows starts those with FF.
        let end = sector[Self.tableStart] & 0x7F == 0 ? Self.tableStart : Self.signatureStart
        let starts = (Self.codeStart + 1...end - Self.length).reversed().filter {
            !Range(start: $0, count: Self.length).contains(Self.tableStart)
        }
        guard
            let start = starts.first(where: { sector[$0...].starts(with: Self.tag) })
                ?? starts.first(where: { at in sector[at..<at + Self.length].allSatisfy { $0 == sector[at - 1] } })
        else { return nil }
        (self.start, wanted) = (start, Self.sum(of: sector, upTo: start + Self.length).value)
    }

    /// `sector` differs from the old one only before the boot code.
    func balancing(_ sector: [UInt8]) -> [UInt8]? {
        var sector = sector
        // A change that takes back all earlier ones needs no weight.
        sector.put(repeatElement(sector[start - 1], count: Self.length), at: start)
        var salt: UInt32 = 0
        while Self.sum(of: sector, upTo: start + Self.length).value != wanted {
            guard salt < 1 << 16 else { return nil }
            salt += 1
            sector.put(Self.tag, at: start)
            sector[at: start + Self.tag.count, as: UInt32.self] = salt &* 0x9E37_79B9
            // The sum rotates, so each byte sets one bit of it. The last may carry into the first, so try that too.
            let aim = wanted &- salt % 2 * 2
            let first = start + Self.length - Self.bitCount
            var sum = Self.sum(of: sector, upTo: first)
            for index in 0..<Self.bitCount {
                sector[first + index] = UInt8((sum.value >> 1 ^ aim >> ((index + 1) % Self.bitCount)) & 1)
                sum.add(sector[first + index])
            }
        }
        return sector
    }

    private static func sum(of sector: [UInt8], upTo end: Int) -> RotatingSum<UInt32> {
        ExFATBootRegion.sum(of: sector[..<end])
    }
}
