import FATSupport
import Glibc
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

@Suite struct NameAndTimeTests {
    @Test func `Any UTF-16 survives the way through UTF-8, lone surrogates too`() throws {
        var random = SeededRandom(seed: 1)
        let alphabet: [UInt16] = [0x41, 0x7F, 0x80, 0x7FF, 0x800, 0xD800, 0xDBFF, 0xDC00, 0xDFFF, 0xFFFF]
        for _ in 0..<500 {
            let name = FileName(units: (0..<4).map { _ in alphabet[random.below(alphabet.count)] })
            #expect(try name.utf8.withUnsafeBufferPointer(FileName.init(utf8:)) == name)
        }
        #expect(FileName("é語😀").utf8 == Array("é語😀".utf8))
    }

    @Test(arguments: [[0x80], [0xC0, 0xAF], [0xE9], [0xE2, 0x82], [0xF4, 0x90, 0x80, 0x80], [0xFF]] as [[UInt8]])
    func `Bytes that are not UTF-8 make no name`(bytes: [UInt8]) {
        #expect(throws: VolumeError.self) { try bytes.withUnsafeBufferPointer(FileName.init(utf8:)) }
    }

    @Test(arguments: [
        ("Holiday photo.jpeg", 437, "HOLIDA~1.JPE"), (".profile", 437, "PROFIL~1"), ("a+b.tar.gz", 437, "A_BTAR~1.GZ"),
        ("õ.txt", 850, "Õ~1.TXT"), ("õ.txt", 437, "_~1.TXT"), ("a日本語.txt", 932, "A日本~1.TXT"), ("😀", 437, "_~1"),
    ])
    func `An alias is made of whole characters of the code page`(name: String, page: Int, alias: String) throws {
        let codePage = try CodePage(page)
        let short = ShortName(aliasFor: FileName(name), codePage: codePage) { _ in false }
        #expect(short.text(in: codePage, caseFlags: 0) == FileName(alias) && short.bytes[0] != 0xE5)
    }

    @Test(arguments: [1, 39, 40, 41, 255], ["a", "é", "日", "🙂"])
    func `A name is the same in every form, whether or not it fits inline`(length: Int, letter: String) throws {
        let text = String(repeating: letter, count: length) + "z"
        let name = FileName(text)
        #expect(name.description == text && name.utf8 == Array(text.utf8) && Array(name.units) == Array(text.utf16))
        #expect(
            try name.utf8.withUnsafeBufferPointer(FileName.init(utf8:)) == name
                && name != FileName(text.dropLast() + "y"))
        #expect(UpcaseTable.standard.key(of: name) == UpcaseTable.standard.key(of: FileName(text.uppercased())))
    }

    @Test(arguments: 38...42, [0x61, 0x8A9E, 0xD800] as [UInt16])
    func `Names around the inline limit are equal and hash alike, however they were made`(length: Int, unit: UInt16)
        throws
    {
        let name = FileName(units: repeatElement(unit, count: length))
        var forms = [name, try name.utf8.withUnsafeBufferPointer(FileName.init(utf8:))]
        for records in [VolumeFormat.fat32, .exfat].map({ $0.recordFormat() }) {
            let slots = records.bytes(of: try records.record(named: name, like: nil) { _ in false })
            if case .record(let record) = records.item(slots) { forms.append(record.name) }
        }
        #expect(forms.count == 4 && Set(forms).count == 1 && forms.allSatisfy { $0.units.elementsEqual(name.units) })
    }

    @Test(
        arguments: [
            ("A       B  ", 0x08, "a.B"), ("ABCDEFGHIJK", 0x10, "ABCDEFGH.ijk"), (" A B     C ", 0x18, " a b. c"),
            ("AB         ", 0x18, "ab"), ("        TXT", 0x08, ".TXT"), ("AB\0\0\0\0\0\0C\0\0", 0x10, "AB.c"),
            ("\u{8E}B      \u{99}  ", 0x08, "äb.Ö"), ("\u{8E}B         ", 0x10, "ÄB"), ("\u{5}       A  ", 0, "σ.A"),
        ] as [(String, UInt8, String)])
    func `A short name is shown without its padding, and by its flags`(stored: String, flags: UInt8, shown: String) {
        let short = ShortName(in: stored.unicodeScalars.map { UInt8($0.value) } + [0, 0])
        #expect(short.text(in: .standard, caseFlags: flags) == FileName(shown))
    }

    @Test func `Names have the same key just if they fold alike, and a short name has that of its text`() {
        var (random, names) = (SeededRandom(seed: 1), [Int: FileName]())
        let (upcase, alphabet) = (UpcaseTable.standard, Array("AAAAZaz@[`{~-/..      \0\u{7F}".utf8) + [0x8E])
        func bytes(_ count: Int) -> [UInt8] { (0..<count).map { _ in alphabet[random.below(alphabet.count)] } }
        for _ in 0..<3000 {
            let short = ShortName(base: bytes(random.below(9)), extension: bytes(random.below(4)))
            let text = short.text(in: .standard, caseFlags: 0)
            #expect(short.key(in: .standard, by: upcase) == upcase.key(of: text), "\(short.bytes)")
            for name in [text, FileName(units: bytes(random.below(14)).map(UInt16.init))] {
                let (key, folded) = (upcase.key(of: name), upcase.folded(name))
                #expect(key == upcase.key(of: folded) && names.updateValue(folded, forKey: key) ?? folded == folded)
            }
        }
    }

    @Test func `The characters that FAT forbids are those of its specification`() {
        #expect((0...UInt16.max).filter(FileName.isForbidden) == Array(0..<32) + #""*/:<>?\|"#.utf16)
    }

    @Test(arguments: [
        ("a9", "a10"), ("a19b", "a100b"), ("a01", "a1"), ("a1", "a1b"), ("xÄa", "xäb"), ("12345678 2", "12345678 10"),
    ])
    func `Names that start alike are still in natural order`(first: String, second: String) {
        Array(first.utf8).withUnsafeBytes { first in
            Array(second.utf8).withUnsafeBytes {
                #expect(NaturalOrder.precedes(first, $0) && !NaturalOrder.precedes($0, first))
            }
        }
    }

    @Test func `Names with one prefix get distinct aliases after few tries`() {
        var (taken, tries) = (Set<[UInt8]>(), 0)
        for number in 0..<2000 {
            let short = ShortName(aliasFor: FileName("Holiday photo \(number).jpeg"), codePage: .standard) {
                tries += 1
                return taken.contains($0.bytes)
            }
            taken.insert(short.bytes)
        }
        #expect(taken.count == 2000 && tries < 4 * 2000)
    }

    @Test func `The standard up-case table is the specification's`() {
        let bytes = UpcaseTable.standardBytes
        #expect(bytes.count == 5836 && RotatingSum<UInt32>.of(bytes) == UpcaseTable.standardChecksum)
        #expect(UpcaseTable(stored: bytes).upper == UpcaseTable.standard.upper)
    }

    @Test func `Every day of the format's range has the date that the C library gives it`() {
        for day in 3652..<50_403 {
            var (seconds, parts) = (day * 86_400 + day, tm())
            gmtime_r(&seconds, &parts)
            let stamp = Stamp(wallClock: seconds, nanoseconds: 0, utcOffset: nil)
            let date = (parts.tm_year - 80) << 9 | (parts.tm_mon + 1) << 5 | parts.tm_mday
            if stamp.packed >> 16 != date || stamp.wallClock != seconds { Issue.record("day \(day)") }
        }
    }

    @Test(arguments: [(Int.min, 315_532_800), (0, 315_532_800), (Int.max, 4_354_819_199)])
    func `A time outside the range becomes its first or last`(given: Int, stored: Int) {
        var keeper = Timekeeper(zone: .fixed(secondsEast: 0), format: .exfat)
        #expect(keeper.time(of: keeper.stamp(for: Timestamp(seconds: given))).seconds == stored)
    }

    @Test(arguments: [-11 * 3600, 20_700, 1234])
    func `exFAT's times mean the same in any other zone`(offset: Int) {
        var writer = Timekeeper(zone: .fixed(secondsEast: offset), format: .exfat)
        var reader = Timekeeper(zone: .fixed(secondsEast: 3600), format: .exfat)
        let time = Timestamp(seconds: 1_700_000_001, nanoseconds: 120_000_000)
        #expect(reader.time(of: writer.stamp(for: time)) == time)
    }
}
