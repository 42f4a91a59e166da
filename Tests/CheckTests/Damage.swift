import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// One way to damage a furnished specimen, and what must come of it.
struct Damage: CustomTestStringConvertible, Sendable {
    typealias Contents = [String: [UInt8]?]

    let testDescription: String
    let kind: FaultKind
    let formats: [VolumeFormat]
    /// Turns what the volume held before the damage into what it must hold after repair, FOUND folders aside.
    let outcome: @Sendable (inout Contents) -> Void
    let inflict: @Sendable (Specimen) throws -> Void

    init(
        _ name: String, _ kind: FaultKind, on formats: [VolumeFormat] = VolumeFormat.allCases,
        inflict: @escaping @Sendable (Specimen) throws -> Void,
        outcome: @escaping @Sendable (inout Contents) -> Void = { _ in }
    ) {
        (testDescription, self.kind, self.formats, self.inflict, self.outcome) = (name, kind, formats, inflict, outcome)
    }

    static let all = ofChains + ofRecords + ofVolume
    private static let fat: [VolumeFormat] = [.fat12, .fat16, .fat32]
    private static let (notes, picture) = ("/notes.txt", "/photos/B.JPG")
    private static let long = "/photos/A long name for a picture.jpeg"

    private static func cut(_ path: String, to size: Int) -> @Sendable (inout Contents) -> Void {
        { $0[path] = Array($0[path]!!.prefix(size)) }
    }

    private static func remove(_ path: String) -> @Sendable (inout Contents) -> Void {
        { contents in contents = contents.filter { !$0.key.hasPrefix(path) } }
    }

    private static func rename(_ path: String, to new: String) -> @Sendable (inout Contents) -> Void {
        { $0[new] = $0.removeValue(forKey: path) }
    }

    private static let ofChains: [Damage] = [
        Damage("a lost chain", .lostClusters) { try $0.store([UInt8](repeating: 9, count: 1200), isScattered: true) },
        Damage("a chain past the size", .longChain) {
            try $0.change(notes) { ($0.size, $0.validSize) = (600, 600) }
        } outcome: {
            cut(notes, to: 600)(&$0)
        },
        Damage("a broken chain that the bitmap bridges", .shortChain, on: [.exfat]) {
            try $0.table.set($0.item(notes).extents[1], to: 0)
        },
        Damage("a chain in one piece with a wrong entry", .shortChain, on: fat) {
            try $0.table.set($0.item(long).extents[1], to: 1)
        },
        Damage("blank FATs", .shortChain, on: [.exfat]) {
            try $0.structures.cache.writeZeros($0.layout.tables[0])
        },
        Damage("a folder whose size takes in files", .inflatedFolder, on: [.exfat]) {
            try $0.change("/photos") { ($0.size, $0.validSize) = (mebibyte, mebibyte) }
        },
        Damage("a broken chain", .shortChain, on: fat) {
            try $0.table.set($0.item(notes).extents[1], to: 0)
        } outcome: {
            cut(notes, to: 1024)(&$0)
        },
        Damage("a loop", .loopingChain) {
            try $0.table.link($0.item(notes).extents[2], to: $0.item(notes).extents[0])
        } outcome: {
            cut(notes, to: 1536)(&$0)
        },
        Damage("an empty file with a chain", .emptyWithClusters) {
            try $0.change(notes) { ($0.size, $0.validSize) = (0, 0) }
        } outcome: {
            cut(notes, to: 0)(&$0)
        },
        Damage("two files on one chain", .crossLink) {
            try $0.link("/other/second", to: $0.item(long).record.metadata)
        } outcome: {
            $0["/other/second"] = $0[long]
        },
        Damage("a chain that joins another", .crossLink) {
            try $0.table.link($0.item(picture).extents[0], to: $0.item(notes).extents[1])
        } outcome: {
            $0[picture] = Array($0[picture]!![..<512] + $0[notes]!![512..<1500])
        },
        Damage("a folder inside itself", .crossLink) {
            try $0.link("/photos/old/again", to: $0.item("/photos").record.metadata)
        } outcome: {
            $0["/photos/old/again"] = .some(nil)
        },
        Damage("a folder in a file's clusters", .crossLink) {
            let first = try $0.item(notes).record.metadata.firstCluster
            try $0.change("/photos/old") { $0.firstCluster = first }
        } outcome: {
            remove("/photos/old/")(&$0)
        },
        Damage("a folder whose cluster is marked free", .markedFree) {
            try $0.structures.ledger?.markFree(Run(start: $0.item("/photos/old").extents[0], count: 1))
        },
        Damage("a chain that only the second FAT has", .badInFirstTable, on: fat) {
            let span = try $0.table.format.span(of: Run(start: $0.item(notes).extents[1], count: 1))
            try $0.structures.cache.write([0], at: $0.layout.tableOffsets[0] + span.lowerBound)
        },
        Damage("a chain that only the second FAT has, without its end mark", .badInFirstTable, on: fat) {
            try $0.table.set($0.item(notes).extents[3], to: 1)
            let span = try $0.table.format.span(of: Run(start: $0.item(notes).extents[1], count: 1))
            try $0.structures.cache.write([0], at: $0.layout.tableOffsets[0] + span.lowerBound)
        },
        Damage("a size past the volume's end", .shortChain, on: [.exfat]) {
            try $0.change("/photos/old/C.JPG") { $0.size = 1 << 50 }
        } outcome: {
            $0["/photos/old/C.JPG"] = $0["/photos/old/C.JPG"]!! + [UInt8](zeros: 324)
        },
        Damage("an end mark that only Linux takes", .longChain, on: [.exfat]) {
            try $0.table.set($0.item(notes).extents[3], to: 0xFFFF_FFFE)
        },
    ]

    private static let ofRecords: [Damage] = [
        Damage("a half-done rename", .twin) {
            try $0.halfRename(notes, to: "/other/n")
        } outcome: {
            rename(notes, to: "/other/n")(&$0)
        },
        Damage("a record without its head", .fragment) {
            let item = try $0.link("/other/never finished", to: Metadata())
            let head = item.slot + $0.structures.records.head(ofSlotCount: item.slots.count).lowerBound
            try item.parent.erase(head..<head + 1)
        },
        Damage("an end mark before a file", .entriesPastEnd) {
            let item = try $0.item(long)
            try item.parent.write([UInt8](zeros: item.record.bytes.count), at: item.slot)
        } outcome: {
            remove(long)(&$0)
        },
        Damage("a ghost after the end mark", .entriesPastEnd) {
            try $0.link("/other/ghost", to: $0.item(notes).record.metadata, gap: 3)
        },
        Damage("a name used twice", .duplicateName) {
            let item = try $0.item(notes)
            try $0.link("/photos/b.jpg", to: item.record.metadata)
            try item.parent.erase(item.slots)
        } outcome: {
            rename(notes, to: "/photos/b~1.jpg")(&$0)
        },
        Damage("a forbidden character", .badName) {
            let item = try $0.item(notes)
            try $0.link("/what? a long name*.txt", to: item.record.metadata)
            try item.parent.erase(item.slots)
        } outcome: {
            rename(notes, to: "/what_ a long name_.txt")(&$0)
        },
        Damage("a short name in lower case", .badName, on: fat) {
            try $0.patch(picture) { $0[0] = UInt8(ascii: "b") }
        } outcome: {
            rename(picture, to: "/photos/b.JPG")(&$0)
        },
        Damage("a long name with a cluster", .badName, on: fat) { try $0.patch(long) { $0[26] = 1 } },
        Damage("a label with a size", .labelWithClusters, on: fat) {
            var label = try $0.structures.records.labelSlot("LABEL", made: .unset)
            label[28] = 1
            try $0.folder("").write(label, at: $0.folder("").forEachItem { _, _ in })
        },
        Damage("a name that goes on past its length", .badName, on: [.exfat]) {
            try $0.patch(notes) { $0[64 + 2 + 2 * 9] = 0x41 }
        },
        Damage("the thirteenth month", .badDate) { try $0.change(notes) { $0.modified.packed = 0x51A1_0000 } },
        Damage("a folder with a size", .badSize, on: fat) { try $0.patch("/other") { $0[$0.count - 4] = 1 } },
        Damage("a wrong `..`", .wrongParent, on: fat) {
            try $0.structures.cache.write([77], at: $0.folder("/photos/old").offset(of: 1) + 26)
        },
        Damage("a file in the place of the dots", .badDots, on: fat) {
            let item = try $0.item(notes)
            try $0.folder("/other").write(item.record.bytes, at: 0)
            try item.parent.erase(item.slots)
        } outcome: {
            rename(notes, to: "/other/notes.txt")(&$0)
        },
        Damage("random bytes in a folder", .garbage, on: fat) {
            var random = SeededRandom(seed: 1)
            try $0.folder("/other").write(random.bytes(8 * slotSize), at: 2)
        },
        Damage("a wrong checksum", .damagedRecord, on: [.exfat]) {
            try $0.patch("/photos", keepsChecksum: true) { $0[2] ^= 1 }
        },
        Damage("a wrong count of entries", .damagedRecord, on: [.exfat]) { try $0.patch(long) { $0[1] = 1 } },
        Damage("a name of no length", .damagedRecord, on: [.exfat]) { try $0.patch(long) { $0[35] = 0 } },
        Damage("a wrong hash in a set that straddles sectors", .wrongNameHash, on: [.exfat]) {
            // The last file makes way, since it has slot 15 where mkfs.exfat keeps a slot for a GUID.
            let (last, item) = (try $0.item("/EMPTY"), try $0.item(picture))
            try last.parent.erase(last.slots)
            #expect(try $0.link("/B.JPG", to: item.record.metadata, gap: 15 - last.slots.upperBound).slot == 15)
            try $0.link("/EMPTY", to: last.record.metadata)
            try item.parent.erase(item.slots)
            try $0.patch("/B.JPG") { $0[36] ^= 1 }
        } outcome: {
            rename(picture, to: "/B.JPG")(&$0)
        },
        Damage("more valid bytes than bytes", .badSize, on: [.exfat]) { try $0.change(notes) { $0.validSize = 9999 } },
        Damage("a folder with too few valid bytes", .badSize, on: [.exfat]) {
            try $0.change("/other") { $0.validSize = 0 }
        },
        Damage("an empty file in one piece", .badSize, on: [.exfat]) {
            try $0.change("/EMPTY") { $0.isContiguous = true }
        },
    ]

    private static let ofVolume: [Damage] = [
        Damage("wrong checksums in both boot regions", .badBootSector, on: [.exfat]) {
            for region in [0, 12 * 512] { try $0.structures.cache.write([1, 2, 3, 4], at: region + 11 * 512) }
        },
        Damage("a zeroed boot sector", .badBootSector) {
            try $0.structures.cache.writeZeros(0..<512)
        },
        Damage("a boot sector with the wrong root", .badBootSector, on: [.fat32]) {
            try $0.structures.cache.write([9], at: 44)
        },
        Damage("a zeroed backup", .badBackup, on: [.fat32, .exfat]) {
            try $0.structures.cache.writeZeros(Range(start: #require($0.layout.backupOffset), count: 512))
        },
        Damage("Windows' dirty flag", .dirty, on: [.fat16, .fat32]) { specimen in
            let bit: UInt32 = specimen.layout.format == .fat16 ? 1 << 15 : 1 << 27
            try specimen.table.store(1..<2) { _ in specimen.table.format.endMark & ~bit }
        },
        Damage("a stale second FAT", .tablesDiffer, on: fat) {
            try $0.structures.cache.writeZeros(Range(start: $0.layout.tableOffsets[1] + 12, count: 400))
        },
        Damage("a wrong first FAT entry", .badTableStart, on: fat) { try $0.table.store(0..<1) { _ in 0 } },
        Damage("FSInfo without its last signature", .wrongFreeCount, on: [.fat32]) {
            try $0.structures.cache.write([0], at: 1023)
        },
        Damage("no FSInfo", .wrongFreeCount, on: [.fat32]) { try $0.structures.cache.writeZeros(512..<1024) },
        Damage("a short bitmap", .badBitmap, on: [.exfat]) {
            try $0.structures.cache.write(
                [1, 0], at: $0.folder("").offset(of: #require($0.structures.bitmapFile).slot) + 24)
        },
        Damage("no bitmap", .badBitmap, on: [.exfat]) {
            try $0.folder("").erase(Range(start: #require($0.structures.bitmapFile).slot, count: 1))
        },
        Damage("a changed up-case table", .badUpcaseTable, on: [.exfat]) {
            let first = try #require(
                $0.layout.cluster(numbered: $0.structures.upcaseFile?.allocation.firstCluster ?? 0))
            try $0.structures.cache.write([1], at: $0.layout.offset(of: first))
        },
    ]
}
