import FATSupport

/// How a note is laid out in sectors: backward from the end of its area, with a heading in the last.
///
/// Bytes 0 and 11 of every 32 stay zero. So where the area is the unused end of a root folder, every system
/// sees free slots.
package enum NotePages {
    /// What the heading says of the rest.
    package struct Heading {
        package let version: Int
        package let byteCount: Int
        package let checksum: UInt32
        /// The free clusters that hold the note, if the area is too small for it.
        package let overflow: [Run]
        /// Where among the sectors' text the note starts otherwise.
        fileprivate let length: Int
    }

    package static let version = 2
    /// No more than fit into the heading's sector.
    package static let mostOverflowRuns = 40
    package static let largestNote = 8 * mebibyte

    private static let tag = Array("SFAT".utf8)
    /// Where a sector has text. The tag comes before that.
    private static let places = (0..<slotsPerAtom).flatMap { (slot: Int) -> [Range<Int>] in
        let first = slot == 0 ? 1 + tag.count : 1
        return [first..<11, 12..<slotSize].map { $0.shifted(by: slot * slotSize) }
    }
    private static let textSize = places.joined().count
    private static let longestPlainHeading = 24

    /// The longest note that an area of this size holds.
    package static func capacity(ofAreaSize size: Int) -> Int {
        max(size / Layout.atomicSize * textSize - longestPlainHeading, 0)
    }

    /// The sectors that end the area. An empty `note` says only that a commit has begun.
    package static func sectors(for note: [UInt8], overflow: [Run], layout: Layout) -> [UInt8] {
        var writer = NumberWriter()
        writer.append(version)
        writer.append(checksum: layout.serial ?? 0)
        writer.append(note.count)
        writer.append(checksum: CRC32.of(note))
        writer.append(overflow)
        writer.append(checksum: CRC32.of(writer.bytes))
        if overflow.isEmpty { writer.bytes += note }
        var sectors = [UInt8](zeros: writer.bytes.count.units(of: textSize) * Layout.atomicSize)
        sectors.withUnsafeMutableBytes { sectors in writer.bytes.withUnsafeBytes { lay($0, in: sectors) } }
        return sectors
    }

    private static func lay(_ text: UnsafeRawBufferPointer, in sectors: UnsafeMutableRawBufferPointer) {
        var rest = text
        for start in stride(from: sectors.count - Layout.atomicSize, through: 0, by: -Layout.atomicSize) {
            sectors.part(from: start + 1, count: tag.count).copyBytes(from: tag)
            for place in places {
                guard case let count = min(place.count, rest.count), count > 0 else { return }
                sectors.part(from: start + place.lowerBound, count: count).copyMemory(
                    from: rest.part(from: 0, count: count))
                rest = rest.part(from: count, count: rest.count - count)
            }
        }
    }

    package static func isOurs(_ sector: ArraySlice<UInt8>) -> Bool {
        sector.prefix(1 + tag.count).matches([0] + tag[...])
    }

    /// Nil unless `area` ends with a whole heading of a version that we know, for this volume.
    package static func heading(in area: [UInt8], layout: Layout) -> Heading? {
        let text = text(in: Array(area.suffix(Layout.atomicSize)))
        var reader = NumberReader(text)
        do {
            let version = try reader.number(upTo: Self.version)
            guard version > 0, try reader.checksum() == layout.serial ?? 0 else { return nil }
            let (byteCount, checksum) = (try reader.number(upTo: largestNote), try reader.checksum())
            let overflow = try reader.runs(in: layout)
            let sum = CRC32.of(text.dropLast(reader.rest.count))
            guard try reader.checksum() == sum else { return nil }
            return Heading(
                version: version, byteCount: byteCount, checksum: checksum, overflow: overflow,
                length: text.count - reader.rest.count)
        } catch {
            return nil
        }
    }

    package static func note(in area: [UInt8], under heading: Heading) -> [UInt8] {
        Array(text(in: area).dropFirst(heading.length).prefix(heading.byteCount))
    }

    private static func text(in area: [UInt8]) -> [UInt8] {
        stride(from: area.count - Layout.atomicSize, through: 0, by: -Layout.atomicSize)
            .prefix { isOurs(area[$0...]) }
            .flatMap { start in places.flatMap { area[$0.shifted(by: start)] } }
    }
}

extension Layout {
    /// How much of a FAT's unused end a note may take. It is less than ample, so a root folder with room comes first.
    static let tableSpareSize = 2 * kibibyte
    package static let largestSpareArea = 32 * kibibyte

    /// Where a note may go, if it is blank there, best first. The up-case table ends at `upcaseEnd`.
    package func spareAreas(upcaseEnd: Int?) -> [Range<Int>] {
        let largest = Self.largestSpareArea
        func between(_ start: Int, and end: Int) -> Range<Int> { min(max(start, end - largest), end)..<end }
        guard format == .exfat else {
            // FAT32's boot code, and the backups of it, reach up to sector 14.
            let inUse = [infoOffset, backupOffset].map { $0.map { $0 + 3 * sectorSize } ?? 0 }
            let reserved = between(max((format == .fat32 ? 15 : 1) * sectorSize, inUse.max() ?? 0), and: reservedSize)
            guard case .region(let root) = root else { return [reserved] }
            let unused = ((clusterCount + 2) * format.entryBits).units(of: 8).roundedUp(to: sectorSize)
            let tableEnd = between(root.lowerBound - min(tableSize - unused, Self.tableSpareSize), and: root.lowerBound)
            return [reserved, tableEnd, between(root.upperBound - root.count / 2, and: root.upperBound)]
        }
        // Formatters blank only the start of the gap before the FAT.
        let gapStart = 2 * ExFATBootRegion.sectorCount * sectorSize
        let gap = between(gapStart, and: min(reservedSize, gapStart + largest))
        guard let upcaseEnd else { return [gap] }
        return [gap, between(upcaseEnd, and: heapOffset + (upcaseEnd - heapOffset).roundedUp(to: clusterSize))]
    }
}
