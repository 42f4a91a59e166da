import FATSupport

/// How 8.3 names are shown and made. These are the values of Linux's `shortname` option.
package enum ShortNameStyle: String, Sendable {
    /// Shown in lower case.
    case lower
    /// Shown in upper case.
    case win95
    /// Shown by the lower-case flags, which also stand in for a long name where they can.
    case winnt
    /// Shown by the lower-case flags. Any name with lower case in it gets a long name.
    case mixed
}

/// The eleven bytes of an 8.3 name as they are stored, and the flags that show either half in lower case.
struct ShortName: Equatable, RandomAccessCollection {
    static let length = 11
    /// With the dot.
    static let longestText = length + 1
    static let lowerBase: UInt8 = 0x08
    static let lowerExtension: UInt8 = 0x10
    static let dot = Array(".          ".utf8), dotDot = Array("..         ".utf8)
    private static let blank = ShortNameHalf.blank, tilde = UInt8(ascii: "~")

    private(set) var base = ShortNameHalf()
    private(set) var suffix = ShortNameHalf()
    private(set) var caseFlags: UInt8 = 0

    var startIndex: Int { 0 }
    var endIndex: Int { Self.length }
    subscript(index: Int) -> UInt8 { index < 8 ? base[index] : suffix[index - 8] }
    var bytes: [UInt8] { Array(self) }

    /// Of the short entry that begins at `start`.
    init(in slots: borrowing [UInt8], at start: Int = 0) {
        base = ShortNameHalf(word: slots[FATEntry.base, from: start], count: 8)
        suffix = ShortNameHalf(word: UInt64(slots[FATEntry.suffixAndAttributes, from: start]), count: 3)
        caseFlags = slots[FATEntry.caseFlags, from: start] & (Self.lowerBase | Self.lowerExtension)
    }

    init(of record: borrowing Record) { self.init(in: record.page, at: record.place.upperBound - slotSize) }

    init(base: [UInt8], extension suffix: [UInt8]) {
        (self.base, self.suffix) = (ShortNameHalf(base), ShortNameHalf(suffix))
        escape()
    }

    private mutating func escape() { if base[0] == 0xE5 { base[0] = 0x05 } }

    /// Puts the eleven bytes into a short entry.
    func store(in entry: UnsafeMutableRawBufferPointer) {
        entry[FATEntry.base] = base.word
        for index in 0..<3 { entry[FATEntry.base.end + index] = suffix[index] }
    }

    /// The parts before and after the dot, if they fit 8.3 and have no ASCII character that a short name cannot hold.
    @inline(__always)
    private static func halves(of name: FileName) -> (base: Range<Int>, suffix: Range<Int>)? {
        guard name.units.count <= longestText else { return nil }
        return name.units.withUnsafeBufferPointer { units in
            let dot = units.firstIndex(of: FileName.dot) ?? units.count
            let suffix = Swift.min(dot + 1, units.count)..<units.count
            guard (1...8).contains(dot), suffix.count <= 3, dot != units.count - 1,
                units.indices.allSatisfy({ $0 == dot || units[$0] >= 0x80 || allows(UInt8(units[$0])) })
            else { return nil }
            return (0..<dot, suffix)
        }
    }

    /// The name itself, if it is plain ASCII and fits 8.3 as it stands, letter case aside.
    init?(fitting name: borrowing FileName) {
        guard let (base, suffix) = Self.halves(of: name), !name.units.hasAny({ $0 >= 0x80 }) else { return nil }
        func spelled(_ range: Range<Int>, flag: UInt8) -> ShortNameHalf {
            var half = ShortNameHalf()
            for index in range {
                let letter = UInt8(name.units[index])
                half[index - range.lowerBound] = Self.capital(letter)
                if Self.capital(letter) != letter { caseFlags |= flag }
            }
            return half
        }
        self.base = spelled(base, flag: Self.lowerBase)
        self.suffix = spelled(suffix, flag: Self.lowerExtension)
    }

    private static func capital(_ letter: UInt8) -> UInt8 { (0x61...0x7A).contains(letter) ? letter - 0x20 : letter }

    /// The name itself in capitals, if the code page has all its characters and their bytes fit 8.3.
    ///
    /// The volume does not say its code page, so such a name needs its long form too.
    init?(spelling name: borrowing FileName, in codePage: borrowing CodePage) {
        func encoded(_ half: Range<Int>) -> [UInt8]? {
            codePage.encode(half.map { UpcaseTable.standard[name.units[$0]] }[...])
        }
        guard let halves = Self.halves(of: name), let base = encoded(halves.base), (1...8).contains(base.count),
            let suffix = encoded(halves.suffix), suffix.count <= 3
        else { return nil }
        self.init(base: base, extension: suffix)
        // Some characters are encoded as others that merely look like them.
        guard text(in: codePage, caseFlags: 0) == UpcaseTable.standard.folded(name) else { return nil }
    }

    var isDots: Bool { self[0] == UInt8(ascii: ".") && (elementsEqual(Self.dot) || elementsEqual(Self.dotDot)) }

    var checksum: UInt8 {
        var sum = RotatingSum<UInt8>()
        for index in 0..<8 { sum.add(base[index]) }
        for index in 0..<3 { sum.add(suffix[index]) }
        return sum.value
    }

    func text(in codePage: CodePage, caseFlags: UInt8) -> FileName {
        FileName(capacity: Self.longestText) { units in
            let (dot, suffixLength) = isPlain ? copyHalves(to: units) : decodeHalves(to: units, in: codePage)
            units[dot] = FileName.dot
            let count = suffixLength > 0 ? dot + 1 + suffixLength : dot
            guard caseFlags != 0 else { return count }
            for index in 0..<count where caseFlags & (index < dot ? Self.lowerBase : Self.lowerExtension) != 0 {
                units[index] = Self.lowercased(units[index])
            }
            return count
        }
    }

    /// The one in plain ASCII, with no dot inside, of which these units are the ``text(in:caseFlags:)``.
    init?(showing units: some Sequence<UInt16>) {
        var (half, count, hasDot) = (ShortNameHalf(), 0, false)
        for unit in units {
            if unit == FileName.dot {
                guard !hasDot, half.length == count else { return nil }
                (base, half, count, hasDot) = (half, ShortNameHalf(), 0, true)
            } else {
                guard (FileName.space..<0x80).contains(unit), count < (hasDot ? 3 : 8) else { return nil }
                (half[count], count) = (UInt8(unit), count + 1)
            }
        }
        guard half.length == count, count > 0 || !hasDot else { return nil }
        if hasDot { suffix = half } else { base = half }
    }

    /// The ``UpcaseTable/key(of:)`` of its text, which for most need not be made.
    @inline(__always)
    func key(in codePage: CodePage, by upcase: UpcaseTable) -> Int {
        base.isOrdinary && suffix.isOrdinary ? upcase.key(of: self) : upcase.key(of: text(in: codePage, caseFlags: 0))
    }

    /// Leaves room for a dot between them, and returns their lengths.
    private func copyHalves(to units: UnsafeMutableBufferPointer<UInt16>) -> (Int, Int) {
        for index in 0..<8 { units[index] = UInt16(base[index]) }
        let dot = base.length
        for index in 0..<3 { units[dot &+ 1 &+ index] = UInt16(suffix[index]) }
        return (dot, suffix.length)
    }

    private func decodeHalves(to units: UnsafeMutableBufferPointer<UInt16>, in codePage: CodePage) -> (Int, Int) {
        let plain = Self.unescaped(bytes)
        // No code page may make more units than there is room for.
        func half(_ range: Range<Int>) -> ArraySlice<UInt16> {
            codePage.decode(Self.trimmed(plain[range])).prefix(range.count)
        }
        let dot = units.update(fromContentsOf: half(0..<8))
        return (dot, units.extracting((dot + 1)...).update(fromContentsOf: half(8..<11)))
    }

    /// Nearly every name is such, and needs no code page.
    private var isPlain: Bool { base.isPlain && suffix.isPlain }

    static func allows(_ byte: UInt8) -> Bool {
        switch Unicode.Scalar(byte) {
        case " ", "+", ",", ".", ";", "=", "[", "]", "\u{7F}": false
        default: !FileName.isForbidden(UInt16(byte))
        }
    }

    // A first byte of 0xE5 would mean "deleted", so 0x05 stands for it.
    static func escaped(_ bytes: [UInt8]) -> [UInt8] { bytes[0] == 0xE5 ? [0x05] + bytes.dropFirst() : bytes }
    static func unescaped(_ bytes: [UInt8]) -> [UInt8] { bytes[0] == 0x05 ? [0xE5] + bytes.dropFirst() : bytes }

    /// Some devices pad with zeros, not blanks.
    static func trimmed(_ bytes: ArraySlice<UInt8>) -> ArraySlice<UInt8> {
        bytes.lastIndex { $0 != blank && $0 != 0 }.map { bytes[...$0] } ?? []
    }

    private static func lowercased(_ unit: UInt16) -> UInt16 {
        if unit < 0x80 { return (0x41...0x5A).contains(unit) ? unit + 0x20 : unit }
        let lower = Unicode.Scalar(unit).map { Array($0.properties.lowercaseMapping.utf16) } ?? []
        return lower.count == 1 && UpcaseTable.standard[lower[0]] == unit ? lower[0] : unit
    }
}

extension ShortName {
    /// Makes an alias for a long name: `HOLIDA~1.JPE`, and after a few of those `HO3F2A~1.JPE`.
    ///
    /// Counting on would make each new name with the same prefix slower than the last.
    init(aliasFor name: borrowing FileName, codePage: borrowing CodePage, isTaken: (Self) -> Bool) {
        self = name.units.withUnsafeBufferPointer { Self(aliasFor: $0, codePage: codePage, isTaken: isTaken) }
    }

    private init(aliasFor name: UnsafeBufferPointer<UInt16>, codePage: borrowing CodePage, isTaken: (Self) -> Bool) {
        let units = UnsafeBufferPointer(rebasing: name.drop { $0 == FileName.dot || $0 == FileName.space })
        let stem = units.extracting(..<(units.lastIndex(of: FileName.dot) ?? units.count))
        suffix = Self.spelled(units.extracting(stem.count...), room: 3, codePage: codePage).half
        var end: Int
        (base, end) = Self.spelled(stem, room: 6, codePage: codePage)
        escape()
        base[end] = Self.tilde
        for digit in UInt8(ascii: "1")...UInt8(ascii: "2") {
            base[end + 1] = digit
            if !isTaken(self) { return }
        }
        // FNV-1a. The formats' own checksum gives numbered names too few values.
        var tail = name.reduce(2_166_136_261) { ($0 ^ UInt32($1)) &* 16_777_619 } >> 7
        // Only beyond ASCII can a character have two bytes.
        (base, end) =
            base.isPlain
            ? (ShortNameHalf(word: base.word, count: Swift.min(end, 2)), Swift.min(end, 2))
            : Self.spelled(stem, room: 2, codePage: codePage)
        escape()
        end += 4
        base[end] = Self.tilde
        func digit(_ value: UInt32) -> UInt8 {
            UInt8(value) + (value < 10 ? UInt8(ascii: "0") : UInt8(ascii: "A") - 10)
        }
        repeat {
            // This sequence visits all 2^19 tails, which is more than a folder has names.
            tail = (tail &* 1_664_525 &+ 1_013_904_223) & 0x7FFFF
            for place in 0..<4 { base[end - 1 - place] = digit(tail >> (3 + 4 * place) & 15) }
            base[end + 1] = digit(tail & 7 + 1)
        } while isTaken(self)
    }

    /// What each ASCII character becomes in an alias. Dots and blanks are left out.
    private static let spellings: [UInt8] = (0..<0x80).map {
        $0 == UInt8(ascii: ".") || $0 == blank ? 0 : allows($0) ? capital($0) : UInt8(ascii: "_")
    }

    private static func spelling(of unit: UInt16, in codePage: CodePage) -> [UInt8] {
        codePage.encode(UpcaseTable.standard[unit]).flatMap { $0.allSatisfy(allows) ? $0 : nil } ?? [UInt8(ascii: "_")]
    }

    /// As many whole characters as fit, in upper case, with `_` for those that a short name cannot hold.
    private static func spelled(_ units: UnsafeBufferPointer<UInt16>, room: Int, codePage: CodePage) -> (
        half: ShortNameHalf, count: Int
    ) {
        var (half, count) = (ShortNameHalf(), 0)
        let spellings = spellings
        for unit in units {
            guard count < room else { break }
            if unit < 0x80 {
                guard case let byte = spellings[Int(unit)], byte != 0 else { continue }
                (half[count], count) = (byte, count + 1)
            } else if !UTF16.isTrailSurrogate(unit) {
                let bytes = spelling(of: unit, in: codePage)
                guard count + bytes.count <= room else { break }
                for byte in bytes { (half[count], count) = (byte, count + 1) }
            }
        }
        return (half, count)
    }
}
