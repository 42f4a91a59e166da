import FATDisk
import FATFormat
import FATSupport

/// Keeps the note of the current commit on the device, in sectors for which no system has a use.
///
/// Only the thread that is writing a commit changes it.
package final class Notebook {
    /// An area this large holds the notes of ordinary commits, so no other is looked at.
    static let ampleSize = 4 * kibibyte
    private static let blank = [UInt8](zeros: Layout.largestSpareArea)

    /// The stretches that are blank or hold a note, and have not refused a write, best first.
    private(set) var areas: [Range<Int>] = []
    private let device: any BlockDevice
    private let layout: Layout
    /// The last area that was found to end with a note of ours, whole or not.
    private var found: [UInt8]?
    /// What is not blank.
    private var written: [Range<Int>] = []
    /// An old note could not be erased.
    package private(set) var isStuck = false

    package init(_ structures: Structures) {
        (device, layout) = (structures.cache.device, structures.layout)
        let upcase = structures.lacksUpcaseTable ? nil : structures.upcaseFile?.allocation
        let upcaseEnd = upcase.flatMap {
            try? structures.chain(of: $0).extents.locate($0.size - 1, in: structures.layout) + 1
        }
        for spare in layout.spareAreas(upcaseEnd: upcaseEnd) where areas.last?.count ?? 0 < Self.ampleSize {
            let end = spare.upperBound.roundedDown(to: device.sectorSize)
            let start = min(spare.lowerBound.roundedUp(to: device.sectorSize), end)
            guard start < end, let bytes = try? device.bytes(in: start..<end) else { continue }
            let blank = Self.blank[..<Layout.atomicSize]
            let usable = stride(from: bytes.count - blank.count, through: 0, by: -blank.count)
                .prefix { bytes[$0...].prefix(blank.count).matches(blank) || NotePages.isOurs(bytes[$0...]) }
            let area = (start + (usable.last ?? bytes.count)).roundedUp(to: device.sectorSize)..<end
            guard !area.isEmpty else { continue }
            areas.append(area)
            guard let first = usable.last(where: { NotePages.isOurs(bytes[$0...]) }) else { continue }
            written.append(max((start + first).roundedDown(to: device.sectorSize), area.lowerBound)..<end)
            if NotePages.isOurs(bytes.suffix(blank.count)) { found = bytes }
        }
    }

    static func best(of areas: [Range<Int>]) -> Range<Int>? {
        areas.first { $0.count >= ampleSize } ?? areas.max { $0.count < $1.count }
    }

    /// What is left of `areas` while a fixed root has its end mark in the slot `end`.
    static func areas(_ areas: [Range<Int>], pastRootEnd end: Int, in structures: Structures) -> [Range<Int>] {
        guard let region = structures.layout.rootRegion else { return areas }
        let inUse = (region.lowerBound + (end + 1) * slotSize).roundedUp(to: structures.cache.device.sectorSize)
        return areas.map { $0.overlaps(region) ? $0.clamped(to: inUse ..< .max) : $0 }.filter { !$0.isEmpty }
    }

    /// Whether a commit of ours was under way when the volume was last put down.
    package var hasNote: Bool { found != nil }

    /// Nil if the note that was found is torn, overwritten or not this volume's.
    package func note() throws(VolumeError) -> CommitNote? {
        guard let found, let heading = NotePages.heading(in: found, layout: layout) else { return nil }
        var bytes = NotePages.note(in: found, under: heading)
        if !heading.overflow.isEmpty {
            let extents = Extents(heading.overflow)
            guard extents.clusterCount == layout.clusters(holding: heading.byteCount) else { return nil }
            bytes = try device.bytes(in: extents.locate(0..<heading.byteCount, in: layout))
        }
        guard CRC32.of(bytes) == heading.checksum else { return nil }
        return CommitNote(bytes: bytes, version: heading.version, layout: layout)
    }

    /// Puts a note at the end of `area`, and blanks what earlier ones left elsewhere.
    ///
    /// An area that cannot be written must not keep the volume from being used, so it is given up.
    package func write(_ note: [UInt8], in area: Range<Int>?, overflow: [Run] = []) throws(VolumeError) {
        erase(sparing: area ?? 0..<0)
        guard let area, areas.contains(where: { $0.upperBound == area.upperBound }) else { return }
        for (range, part) in overflow.isEmpty ? [] : note.spread(over: overflow.map(layout.range)) {
            try device.writePadded(Array(part), at: range.lowerBound)
        }
        var sectors = NotePages.sectors(for: note, overflow: overflow, layout: layout)
        let range = (area.upperBound - sectors.count).roundedDown(to: device.sectorSize)..<area.upperBound
        written.append(min(written.popLast()?.lowerBound ?? .max, range.lowerBound)..<range.upperBound)
        if sectors.count < range.count { sectors = [UInt8](zeros: range.count - sectors.count) + sectors }
        do { try device.write(sectors, at: range.lowerBound) } catch {
            areas.removeAll { $0.upperBound == area.upperBound }
            erase()
        }
    }

    private func holdsNote(before end: Int) -> Bool {
        (try? device.bytes(in: end - Layout.atomicSize..<end)).map { NotePages.isOurs($0[...]) } ?? true
    }

    package func erase(sparing kept: Range<Int> = 0..<0) {
        var spared: Range<Int>?
        while let range = written.popLast() {
            let isSpared = range.upperBound == kept.upperBound
            if isSpared { spared = range.clamped(to: kept) }
            let end = isSpared ? max(kept.lowerBound, range.lowerBound) : range.upperBound
            guard range.lowerBound < end else { continue }
            let zeros = Self.blank
            do {
                try device.write(zeros.span.bytes.extracting(first: end - range.lowerBound), at: range.lowerBound)
            } catch {
                if holdsNote(before: range.upperBound) { isStuck = true }
            }
        }
        if let spared { written.append(spared) }
        found = nil
    }
}
