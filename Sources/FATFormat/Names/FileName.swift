import FATSupport

/// A name as the disk has it: UTF-16 units, which need not be valid Unicode.
///
/// `String` will not do. It takes composed and decomposed accents for equal, and cannot hold a lone surrogate.
@usableFromInline
package struct FileName: Hashable, Sendable, CustomStringConvertible {
    package static let longest = 255

    package private(set) var units = NameUnits()

    package init(units: some Collection<UInt16>) {
        self.init(capacity: units.count) { $0.update(fromContentsOf: units) }
    }
    package init(_ text: String) { self.init(units: text.utf16) }

    /// `fill` gets room for `capacity` units, and returns how many it has set.
    @inline(__always)
    init(capacity: Int, fill: (UnsafeMutableBufferPointer<UInt16>) -> Int) {
        units.set(capacity: capacity, by: fill)
    }

    /// Decodes UTF-8, also with the lone surrogates that ``utf8`` may give.
    package init(utf8 bytes: UnsafeBufferPointer<UInt8>) throws(VolumeError) {
        var isValid = true
        self.init(capacity: bytes.count) { units in
            var bits: UInt8 = 0
            for index in bytes.indices { (units[index], bits) = (UInt16(bytes[index]), bits | bytes[index]) }
            guard bits >= 0x80 else { return bytes.count }
            let count = Self.decode(bytes, into: units)
            isValid = count != nil
            return count ?? 0
        }
        if !isValid { throw VolumeError(kind: .invalidArgument, "the name is not UTF-8") }
    }

    private static func decode(_ bytes: UnsafeBufferPointer<UInt8>, into units: UnsafeMutableBufferPointer<UInt16>)
        -> Int?
    {
        var (index, count) = (0, 0)
        while index < bytes.count {
            let lead = bytes[index]
            let length = lead < 0x80 ? 1 : (~lead).leadingZeroBitCount
            guard lead < 0x80 || (2...4).contains(length), index + length <= bytes.count else { return nil }
            var value = UInt32(length == 1 ? lead : lead & 0x7F >> length)
            for byte in bytes[index + 1..<index + length] {
                guard byte & 0xC0 == 0x80 else { return nil }
                value = value << 6 | UInt32(byte & 0x3F)
            }
            guard utf8Length(of: value) == length, value <= 0x10FFFF else { return nil }
            if value > 0xFFFF { (units[count], count) = (0xD7C0 + UInt16(value >> 10), count + 1) }
            units[count] = value > 0xFFFF ? 0xDC00 | UInt16(value & 0x3FF) : UInt16(value)
            (index, count) = (index + length, count + 1)
        }
        return count
    }

    /// UTF-8, in which a lone surrogate is spelled like any other unit so that its file stays reachable.
    package var utf8: [UInt8] { withUTF8 { Array($0) } }

    /// Lends out the same bytes. A zero follows them.
    @inlinable
    package func withUTF8<Value>(_ body: (UnsafeBufferPointer<UInt8>) -> Value) -> Value {
        withUnsafeTemporaryAllocation(of: UInt8.self, capacity: longestUTF8Count + 1) { bytes in
            let count = encode(into: bytes)
            bytes[count] = 0
            return body(UnsafeBufferPointer(rebasing: bytes[..<count]))
        }
    }

    @usableFromInline var longestUTF8Count: Int { 3 * units.count }

    /// `bytes` has room for three of each unit, or for one if all are ASCII. Returns how many it has set.
    @usableFromInline
    func encode(into bytes: UnsafeMutableBufferPointer<UInt8>) -> Int {
        units.withUnsafeBufferPointer { units in
            var bits: UInt16 = 0
            for index in units.indices { (bytes[index], bits) = (UInt8(units[index] & 0xFF), bits | units[index]) }
            guard bits >= 0x80 else { return units.count }
            var (index, count) = (0, 0)
            while index < units.count {
                var value = UInt32(units[index])
                index += 1
                if UTF16.isLeadSurrogate(UInt16(value)), index < units.count, UTF16.isTrailSurrogate(units[index]) {
                    value = (value - 0xD7C0) << 10 | UInt32(units[index] & 0x3FF)
                    index += 1
                }
                let length = Self.utf8Length(of: value)
                for place in (1..<length).reversed() {
                    (bytes[count + place], value) = (0x80 | UInt8(value & 0x3F), value >> 6)
                }
                bytes[count] = (length == 1 ? 0 : ~(0xFF >> length)) | UInt8(value)
                count += length
            }
            return count
        }
    }

    @usableFromInline package var description: String {
        guard units.hasAny({ $0 >= 0x80 }) else {
            return String(unsafeUninitializedCapacity: units.count) { encode(into: $0) }
        }
        // Decoding UTF-16 takes a thousand instructions for each unit.
        return withUTF8 { String(validating: $0, as: UTF8.self) } ?? String(decoding: units, as: UTF16.self)
    }

    private static func utf8Length(of value: UInt32) -> Int {
        value < 0x80 ? 1 : value < 0x800 ? 2 : value < 0x10000 ? 3 : 4
    }
}

extension FileName {
    package static let dot = UInt16(UInt8(ascii: "."))
    package static let space = UInt16(UInt8(ascii: " "))
    private static let slash = UInt16(UInt8(ascii: "/"))
    package static let underscore = UInt16(UInt8(ascii: "_"))

    package static func isForbidden(_ unit: UInt16) -> Bool {
        // One bit for each control character, and for " * / : < > ?
        unit < 64
            ? 0xD400_8404_FFFF_FFFF as UInt64 &>> unit & 1 == 1
            : unit == UInt8(ascii: "\\") || unit == UInt8(ascii: "|")
    }

    var isDotOrDotDot: Bool { (1...2).contains(units.count) && !units.hasAny { $0 != Self.dot } }

    /// Throws if no new record can have this name.
    func validate() throws(VolumeError) {
        guard units.count <= Self.longest else {
            throw VolumeError.nameTooLong("a name holds at most \(Self.longest) UTF-16 units")
        }
        guard isLegal, !units.ends(in: Self.space) else {
            throw VolumeError(
                kind: .invalidArgument, "FAT cannot hold the name \"\(description.printable)\"",
                remedy: "Leave out control characters, \" * / : < > ? \\ | and a space at the end.")
        }
    }

    /// Only damage makes a name that is none.
    package var isPathComponent: Bool {
        !units.isEmpty && !isDotOrDotDot && !units.hasAny({ $0 == 0 }, or: { $0 == Self.slash })
    }

    /// The name, changed if need be so that it is one component of a path.
    package var asPathComponent: Self {
        if isPathComponent { return self }
        if units.isEmpty || isDotOrDotDot { return Self(units: units + [Self.underscore]) }
        return Self(units: units.map { $0 == 0 || $0 == Self.slash ? Self.underscore : $0 })
    }
}

extension FileName {
    /// Whether a volume might make up this very name as the short one of another file.
    package var looksLikeAlias: Bool {
        units.count <= ShortName.longestText && units.hasAny { $0 == UInt8(ascii: "~") }
    }

    /// Whether DOS would run a file of this name.
    package var isProgramName: Bool {
        units.withUnsafeBufferPointer { units in
            guard case let end = units.count, end >= 4, units[end - 4] == Self.dot else { return false }
            func letter(_ place: Int) -> Unicode.Scalar? { Unicode.Scalar(units[end - place] & ~0x20) }
            return switch (letter(3), letter(2), letter(1)) {
            case ("E", "X", "E"), ("C", "O", "M"), ("B", "A", "T"): true
            default: false
            }
        }
    }
}
