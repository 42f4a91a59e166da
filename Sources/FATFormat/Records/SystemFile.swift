import FATSupport

/// An exFAT root entry for the allocation bitmap or the up-case table (specification, sections 7.1 and 7.2).
package struct SystemFile {
    package enum Kind: UInt8 {
        case bitmap = 0x81
        case upcaseTable = 0x82
    }

    private static let bitmapNumber = Field<UInt8>(1), checksum = Field<UInt32>(4)

    package let kind: Kind
    package let slot: Int
    package let bytes: [UInt8]

    /// Nil if the reserved entry in `bytes` is something else.
    package init?(_ bytes: [UInt8], at slot: Int) {
        guard let kind = Kind(rawValue: bytes[0]) else { return nil }
        (self.kind, self.slot, self.bytes) = (kind, slot, bytes)
    }

    /// The entry for a bitmap, or for the standard up-case table.
    package static func entry(_ kind: Kind, at first: Cluster, size: Int) -> [UInt8] {
        var slot = [kind.rawValue] + [UInt8](zeros: slotSize - 1)
        if kind == .upcaseTable { slot[checksum] = UpcaseTable.standardChecksum }
        return entry(slot, at: first, size: size)
    }

    /// An entry like `old`, for other clusters or another size.
    package static func entry(_ old: [UInt8], at first: Cluster, size: Int) -> [UInt8] {
        var slot = old
        (slot[ExFATEntry.firstCluster], slot[int: ExFATEntry.size]) = (first.number, size)
        return slot
    }

    package static func allocation(in slot: [UInt8]) -> Allocation { ExFATRecordFormat.allocation(in: slot, at: 0) }
    package var allocation: Allocation { Self.allocation(in: bytes) }

    /// TexFAT has two bitmaps, of which one is stale.
    package func isActive(in layout: Layout) -> Bool {
        kind != .bitmap || layout.transactionalIndex.map { $0 == bytes[int: Self.bitmapNumber] & 1 } ?? true
    }

    /// The table that the file's `content` spells, unless that does not match its checksum.
    package func upcaseTable(from content: [UInt8]) -> UpcaseTable? {
        let checksum = bytes[Self.checksum]
        if checksum == UpcaseTable.standardChecksum, content[...].matches(UpcaseTable.standardBytes[...]) {
            return .standard
        }
        return RotatingSum<UInt32>.of(content) == checksum ? UpcaseTable(stored: content) : nil
    }
}
