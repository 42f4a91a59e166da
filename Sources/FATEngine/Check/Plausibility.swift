import FATSupport

// The rules by which the checker judges a single record.

extension Structures {
    /// FAT has no checksum, so any bytes read as a record. These have an illegal name and impossible numbers too.
    func isGarbage(_ record: Record) -> Bool {
        guard layout.format != .exfat, record.alias == nil, !record.hasLegalShortName else { return false }
        let metadata = record.metadata
        return metadata.attributes.rawValue & 0xC0 != 0 || metadata.size > (metadata.isFolder ? 0 : layout.heapSize)
            || metadata.firstCluster != 0 && layout.cluster(numbered: metadata.firstCluster) == nil
    }

    func hasLegalName(_ record: Record) -> Bool {
        record.name.isLegal
            && (layout.format == .exfat ? record.nameEndsAsStated : record.hasLegalShortName && record.hasSoundPieces)
    }

    /// `metadata` with its sizes and flags made to agree with each other.
    func withConsistentSizes(_ metadata: Metadata) -> Metadata {
        var sound = metadata
        if sound.isFolder {
            sound.size = records.foldersHaveSizes ? allocation(of: sound).size.roundedUp(to: layout.clusterSize) : 0
        }
        sound.validSize = sound.isFolder ? sound.size : min(sound.validSize, sound.size)
        if sound.size == 0 { sound.isContiguous = false }
        return sound
    }

    /// `metadata` with impossible dates made possible. Old systems keep other things in FAT's two later stamps.
    func withPossibleDates(_ metadata: Metadata) -> Metadata {
        var sound = metadata
        sound.modified.makePossible()
        if layout.format == .exfat {
            sound.created.makePossible()
            sound.accessed.makePossible()
        }
        return sound
    }

    /// A label's slot, with a length that fits and no character that a label cannot hold.
    func withLegalLabel(_ slot: [UInt8]) -> [UInt8] {
        var sound = slot
        if layout.format == .exfat {
            guard slot[1] > ExFATRecordFormat.longestLabel else { return slot }
            sound[1] = UInt8(
                (1...ExFATRecordFormat.longestLabel).prefix { slot[at: 2 * $0, as: UInt16.self] != 0 }.count)
            return sound
        }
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

    /// Whether a cluster holds a piece of a folder, and not a file's data.
    func looksLikeFolder(_ cluster: Cluster) throws(VolumeError) -> Bool {
        var (good, bad) = (0, 0)
        let slots = FolderSlots(structures: self, place: .clusters(Extents([Run(start: cluster, count: 1)])))
        try slots.forEachItem { _, item in
            switch item {
            case .record(let record): if hasLegalName(record) { good += 1 } else { bad += 1 }
            case .reserved: if layout.format == .exfat { bad += 1 } else { good += 1 }
            case .end, .unused, .fragment, .damaged(_, .cutOff): break
            case .label, .damaged: bad += 1
            }
        }
        return good > 4 * bad
    }
}

extension FileName {
    var isLegal: Bool { !units.isEmpty && !isDotOrDotDot && !units.contains(where: Self.isForbidden) }
}

extension Record {
    /// OS/2 gave these files their odd names on purpose.
    private static let systemNames = ["EA DATA. SF", "WP ROOT. SF"].map { Array($0.utf8) }

    /// exFAT only. A reader that goes by the padding, and not by the stated length, would see another name.
    fileprivate var nameEndsAsStated: Bool {
        let (whole, rest) = name.units.count.quotientAndRemainder(dividingBy: ExFATRecordFormat.unitsPerSlot)
        let next = (2 + whole + (rest > 0 ? 1 : 0)) * slotSize
        return (rest == 0 || bytes[at: (2 + whole) * slotSize + 2 + 2 * rest, as: UInt16.self] == 0)
            && (next == bytes.count || bytes[next] != ExFATRecordFormat.Kind.name)
    }

    /// FAT only. Windows drops a long name whose slots have other attributes, a type or a cluster.
    fileprivate var hasSoundPieces: Bool {
        stride(from: 0, to: bytes.count - slotSize, by: slotSize).allSatisfy {
            bytes[at: $0 + 11, as: UInt16.self] == 0x0F && bytes[at: $0 + 26, as: UInt16.self] == 0
        }
    }

    /// FAT only.
    fileprivate var hasLegalShortName: Bool {
        let name = ShortName.unescaped(ShortName(slot: bytes.suffix(slotSize)).bytes)
        // In a double-byte code page, the byte after a high one may look like any letter or sign.
        var (previous, isLegal): (UInt8, Bool) = (0, name[0] != UInt8(ascii: " "))
        for byte in name {
            let isOdd = FileName.isForbidden(UInt16(byte)) || byte == 0x2E || byte == 0x7F || 0x61...0x7A ~= byte
            if isOdd, previous < 0x80 || byte < 0x40 { isLegal = false }
            previous = byte
        }
        return isLegal || Self.systemNames.contains(name)
    }
}

extension Stamp {
    /// A month or day of zero is let pass: devices with no clock write it, and every system reads it.
    fileprivate mutating func makePossible() {
        let (month, day) = (packed >> 21 & 15, packed >> 16 & 31)
        let isOrdinary = month <= 12 && day <= 28 && packed >> 11 & 31 < 24 && packed >> 5 & 63 < 60 && packed & 31 < 30
        hundredths = min(hundredths, 199)
        if !isOrdinary {
            let normal = Stamp(wallClock: Stamp(packed: packed).wallClock, nanoseconds: 0, utcOffset: nil)
            packed = normal.packed
        }
    }
}
