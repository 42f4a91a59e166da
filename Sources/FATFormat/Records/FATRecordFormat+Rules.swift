extension FATRecordFormat {
    /// OS/2 gave these files their odd names on purpose.
    private static let systemNames = ["EA DATA. SF", "WP ROOT. SF"].map { Array($0.utf8) }

    /// FAT has no checksum, so any bytes read as a record. These have an illegal name and impossible numbers too.
    func isGarbage(_ record: Record, in layout: Layout) -> Bool {
        guard record.slotCount == 1, !hasLegalShortName(record) else { return false }
        let metadata = record.metadata
        return metadata.attributes.rawValue & 0xC0 != 0 || metadata.size > (metadata.isFolder ? 0 : layout.heapSize)
            || metadata.firstCluster != 0 && layout.cluster(numbered: metadata.firstCluster) == nil
    }

    /// Windows drops a long name whose slots have other attributes, a type or a cluster.
    func hasLegalName(_ record: Record) -> Bool {
        let bytes = record.bytes
        return record.name.isLegal && hasLegalShortName(record)
            && stride(from: 0, to: bytes.count - slotSize, by: slotSize).allSatisfy {
                bytes[Entry.attributes, from: $0] == Self.longNameAttributes && bytes[Entry.pieceType, from: $0] == 0
                    && bytes[Entry.clusterLow, from: $0] == 0
            }
    }

    private func hasLegalShortName(_ record: Record) -> Bool {
        let name = ShortName.unescaped(ShortName(of: record).bytes)
        // In a double-byte code page, the byte after a high one may look like any letter or sign.
        var (previous, isLegal): (UInt8, Bool) = (0, name[0] != UInt8(ascii: " "))
        for byte in name {
            let isOdd = FileName.isForbidden(UInt16(byte)) || byte == 0x2E || byte == 0x7F || 0x61...0x7A ~= byte
            if isOdd, previous < 0x80 || byte < 0x40 { isLegal = false }
            previous = byte
        }
        return isLegal || Self.systemNames.contains(name)
    }

    /// The volume does not say its code page, so short names beyond ASCII are the same only if their bytes are.
    func comparableNames(of record: Record) -> (name: Int, alias: Int?) {
        let (name, stored) = (upcase.key(of: record.name), record.bytes.suffix(slotSize).prefix(ShortName.length))
        let isPlain = stored.allSatisfy { $0 < 0x80 && $0 != 0x05 }
        let short = isPlain ? aliasKey(of: record) ?? name : stored.hashValue
        return record.slotCount == 1 ? (short, nil) : (name, short == name ? nil : short)
    }

    func clusters(inDots slots: [UInt8]) -> (own: UInt32?, parent: UInt32?) {
        func cluster(in slot: [UInt8], named name: [UInt8]) -> UInt32? {
            slot.starts(with: name) && metadata(slot).isFolder ? metadata(slot).firstCluster : nil
        }
        return (
            cluster(in: Array(slots.prefix(slotSize)), named: ShortName.dot),
            cluster(in: slots.suffix(slotSize), named: ShortName.dotDot)
        )
    }

    func isBenign(_ slot: [UInt8]) -> Bool { false }
    func mayOutgrowFolder(_ slot: [UInt8]) -> Bool { false }
    func salvage(_ slots: [UInt8], slotCount: Int, flaw: FolderItem.Flaw) -> (record: Record, slotCount: Int)? { nil }
    func rehashed(_ record: Record) -> [UInt8] { record.bytes }

    /// Old systems keep other things in the two later stamps.
    func withPossibleDates(_ metadata: Metadata) -> Metadata {
        var sound = metadata
        sound.modified.makePossible()
        return sound
    }

    func withLegalLabel(_ slot: [UInt8]) -> [UInt8] {
        var sound = slot
        let name = ShortName.unescaped(Array(slot.prefix(ShortName.length)))
        let length = ShortName.trimmed(name[...]).count
        for index in name.indices where index == 0 || name[index - 1] < 0x80 {
            if index >= max(length, 1) {
                sound[index] = UInt8(ascii: " ")
            } else if !ShortName.allows(name[index]), index == 0 || name[index] != UInt8(ascii: " ") {
                sound[index] = UInt8(ascii: "_")
            }
        }
        return sound
    }

    func withoutOtherClusters(_ slots: [UInt8]) -> [UInt8] {
        guard !allocations(ofOther: slots).isEmpty else { return slots }
        var label = slots
        label[Entry.attributes] = UInt8(FileAttributes.label.rawValue)
        (label[Entry.clusterHigh], label[Entry.clusterLow], label[Entry.size]) = (0, 0, 0)
        return label
    }
}
