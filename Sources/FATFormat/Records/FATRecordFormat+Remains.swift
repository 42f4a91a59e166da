import FATSupport

// Deleting overwrites the first byte of each slot: a short name's first letter, and the order of a long name's pieces.
extension FATRecordFormat {
    func trace(at slot: Int, in slots: [UInt8]) -> Trace? {
        let entry = slot * slotSize
        guard slots[entry] != 0, slots[entry] != UInt8(ascii: "."),
            !FileAttributes(rawValue: UInt16(slots[Entry.attributes, from: entry])).contains(.label)
        else { return nil }
        var first = slot
        while first > 0, slot - first < longestRecord - 1, case let piece = (first - 1) * slotSize,
            slots[piece] != 0, Self.isLongPiece(slots, at: piece),
            slots[Entry.nameChecksum, from: piece] == slots[Entry.nameChecksum, from: entry - slotSize]
        {
            first -= 1
        }
        return Trace(
            slots: first..<slot + 1, metadata: metadata(slots, at: entry), isErased: slots[entry] == Self.deleted)
    }

    func remnant(of trace: Trace, in slots: [UInt8], layout: Layout) -> Remnant? {
        let entry = (trace.slots.upperBound - 1) * slotSize
        var short = Array(slots[entry..<entry + slotSize])
        if trace.isErased { short[0] = UInt8(ascii: "_") }
        let metadata = trace.metadata
        guard metadata.attributes.rawValue & 0x40 == 0,
            metadata.size <= (metadata.isFolder ? layout.largestFolder : layout.heapSize),
            Int(metadata.firstCluster) < layout.clusterCount + 2
        else { return nil }
        if let name = longName(of: trace, in: slots, short: short) { return Remnant(name: name) }
        guard Self.isLikelyName(short) else { return nil }
        let name = ShortName(in: short)
        return Remnant(name: name.text(in: codePage, caseFlags: name.caseFlags), lacksFirstLetter: trace.isErased)
    }

    /// Small devices store letters that DOS would not, so only what none does counts against a name.
    private static func isLikelyName(_ short: [UInt8]) -> Bool {
        let name = ShortName.unescaped(Array(short.prefix(ShortName.length)))
        let halves = [name[..<8], name[8...]].map(ShortName.trimmed)
        return name[0] > 0x20 && name.dropFirst().contains { $0 != 0 } && halves.joined().allSatisfy { $0 >= 0x20 }
    }

    /// Some phones store no short names. In their place goes what no program can open: a slash and control characters.
    private static func isStandIn(_ short: some Collection<UInt8>) -> Bool {
        short.prefix(ShortName.length).dropFirst().contains { $0 == UInt8(ascii: "/") || (1..<0x20).contains($0) }
    }

    private func longName(of trace: Trace, in slots: [UInt8], short: [UInt8]) -> FileName? {
        let pieces = trace.slots.dropLast().reversed().map { $0 * slotSize }
        guard let nearest = pieces.first else { return nil }
        let stored = pieces.flatMap { start in (0..<Self.unitsPerSlot).map { slots[Entry.unit($0), from: start] } }
        var units = Array(stored.prefix { $0 != 0 && $0 != 0xFFFF }.prefix(FileName.longest))
        guard let initial = units.first(where: { $0 != FileName.dot && $0 != FileName.space }) else { return nil }

        // Some first letter fits any checksum, so the pieces belong here only if that is the long name's own.
        var name = Array(short.prefix(ShortName.length))
        let isStandIn = Self.isStandIn(name)
        guard isStandIn || Self.isLikelyName(short) else { return nil }
        let letters =
            Self.firstLetters(for: initial)
            + (isStandIn ? (1...0x7F).filter { $0 == 0x7E || !ShortName.allows($0) } : [])
        let fits = (trace.isErased ? letters : [name[0]]).contains { letter in
            name[0] = letter
            return RotatingSum<UInt8>.of(name) == slots[Entry.nameChecksum, from: nearest]
        }
        guard fits else { return nil }

        // The slots with the end of a name are the first to be reused. The short name still has the extension.
        let suffix =
            name[8...].contains { $0 < 0x20 || $0 == UInt8(ascii: "/") } && isStandIn
            ? [] : codePage.decode(ShortName.trimmed(name[8...]))
        if units.count == stored.count, !suffix.isEmpty, suffix.allSatisfy({ $0 < 0x80 && $0 != FileName.underscore }) {
            let own = units.lastIndex(of: FileName.dot).map { units[($0 + 1)...].filter { $0 != FileName.space } }
            if own?.prefix(3).map({ upcase[$0] }) != suffix {
                units = units.prefix(FileName.longest - 5) + Array("~.".utf16) + suffix
            }
        }
        return FileName(units: units)
    }

    /// What an alias may start with, if its long name starts with `initial`.
    private static func firstLetters(for initial: UInt16) -> [UInt8] {
        guard initial < 0x80, ShortName.allows(UInt8(initial)) else { return [0x05] + (0x21...0xFF) }
        return [UInt8(UpcaseTable.standard[initial]), UInt8(initial), UInt8(ascii: "_")]
    }

    /// Windows clears the upper half of the number.
    func possibleStarts(of erased: Metadata, in layout: Layout) -> [Cluster] {
        let end = hasWideClusters && erased.firstCluster < 1 << 16 ? UInt32(layout.clusterCount + 1) : 0
        return stride(from: erased.firstCluster, through: max(end, erased.firstCluster), by: 1 << 16)
            .compactMap(layout.cluster(numbered:))
    }

    func mayBeInFolder(_ slot: UnsafeRawBufferPointer) -> Bool {
        let attributes = slot[Entry.attributes.offset]
        guard slot[0] != 0, attributes & 0x40 == 0 else { return false }
        return attributes == Self.longNameAttributes
            ? slot[Entry.clusterLow.offset] == 0 && slot[Entry.pieceType.offset] == 0
            : (slot[1] >= 0x20 || slot[8] == UInt8(ascii: "/")) && slot[Entry.clusterHigh.offset + 1] < 0x10
    }

    /// With no checksum to go by, every slot must be likely, and one of them must have a cluster or a date.
    func holdsRecords(_ slots: [UInt8], layout: Layout) -> Bool {
        if clusters(inDots: Array(slots.prefix(2 * slotSize))).own != nil { return true }
        var hasSubstance = false
        for start in stride(from: 0, to: slots.count, by: slotSize) {
            let slot = slots[start..<start + slotSize]
            if slots[start] == 0 { return hasSubstance && slot.allSatisfy { $0 == 0 } }
            if slot.elementsEqual(filler) { continue }
            guard slot.withUnsafeBytes(mayBeInFolder) else { return false }
            // A piece of a long name, or the label.
            guard let trace = trace(at: start / slotSize, in: slots) else { continue }
            // Only its long name vouches for a stand-in, and that may lie in the cluster before.
            let isStandIn = Self.isStandIn(slot)
            if isStandIn, start == 0 { continue }
            guard remnant(of: trace, in: slots, layout: layout) != nil,
                withPossibleDates(trace.metadata) == trace.metadata,
                isStandIn
                    ? trace.slots.count > 1
                    : slot.prefix(ShortName.length).allSatisfy({ $0 == 0x20 || $0 == 0x05 || ShortName.allows($0) })
            else { return false }
            hasSubstance = hasSubstance || trace.metadata.firstCluster != 0 || trace.metadata.modified != .unset
        }
        return hasSubstance
    }
}
