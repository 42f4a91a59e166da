import FATSupport

/// A name as the disk has it: UTF-16 units, which need not be valid Unicode.
///
/// `String` will not do. It takes composed and decomposed accents for equal, and cannot hold a lone surrogate.
package struct FileName: Hashable, Sendable, CustomStringConvertible {
    package static let longest = 255

    package let units: [UInt16]

    package init(units: [UInt16]) { self.units = units }
    package init(_ text: String) { units = Array(text.utf16) }

    /// Decodes UTF-8, also with the lone surrogates that ``utf8`` may give.
    package init?(utf8 bytes: UnsafeBufferPointer<UInt8>) {
        guard bytes.reduce(0, |) >= 0x80 else {
            units = Array(unsafeUninitializedCapacity: bytes.count) { units, count in
                for index in bytes.indices { units[index] = UInt16(bytes[index]) }
                count = bytes.count
            }
            return
        }
        var units: [UInt16] = []
        var index = 0
        while index < bytes.count {
            let lead = bytes[index]
            let length = lead < 0x80 ? 1 : (~lead).leadingZeroBitCount
            guard lead < 0x80 || (2...4).contains(length), index + length <= bytes.count else { return nil }
            var value = UInt32(length == 1 ? lead : lead & 0x7F >> length)
            for byte in bytes[index + 1..<index + length] {
                guard byte & 0xC0 == 0x80 else { return nil }
                value = value << 6 | UInt32(byte & 0x3F)
            }
            guard Self.utf8Length(of: value) == length, value <= 0x10FFFF else { return nil }
            if value > 0xFFFF { units.append(0xD7C0 + UInt16(value >> 10)) }
            units.append(value > 0xFFFF ? 0xDC00 | UInt16(value & 0x3FF) : UInt16(value))
            index += length
        }
        self.units = units
    }

    /// UTF-8, in which a lone surrogate is spelled like any other unit so that its file stays reachable.
    package var utf8: [UInt8] {
        if isASCII { return units.map(UInt8.init(truncatingIfNeeded:)) }
        var bytes: [UInt8] = []
        var index = 0
        while index < units.count {
            var value = UInt32(units[index])
            index += 1
            if UTF16.isLeadSurrogate(UInt16(value)), index < units.count, UTF16.isTrailSurrogate(units[index]) {
                value = (value - 0xD7C0) << 10 | UInt32(units[index] & 0x3FF)
                index += 1
            }
            guard value >= 0x80 else {
                bytes.append(UInt8(value))
                continue
            }
            let length = Self.utf8Length(of: value)
            let lead: UInt8 = ~(0xFF >> length)
            bytes.append(lead | UInt8(value >> (6 * (length - 1))))
            for rest in (0..<length - 1).reversed() { bytes.append(0x80 | UInt8(value >> (6 * rest) & 0x3F)) }
        }
        return bytes
    }

    package var description: String {
        // Decoding UTF-16 takes a thousand instructions for each unit.
        guard isASCII else { return String(decoding: units, as: UTF16.self) }
        return String(unsafeUninitializedCapacity: units.count) { bytes in
            for index in units.indices { bytes[index] = UInt8(truncatingIfNeeded: units[index]) }
            return units.count
        }
    }

    private var isASCII: Bool { units.reduce(0, |) < 0x80 }

    private static func utf8Length(of value: UInt32) -> Int {
        value < 0x80 ? 1 : value < 0x800 ? 2 : value < 0x10000 ? 3 : 4
    }
}

extension FileName {
    package static let dot = UInt16(UInt8(ascii: "."))
    package static let space = UInt16(UInt8(ascii: " "))
    package static let underscore = UInt16(UInt8(ascii: "_"))

    package static func isForbidden(_ unit: UInt16) -> Bool {
        guard unit < 0x80 else { return false }
        switch Unicode.Scalar(UInt8(unit)) {
        case "\0"..<" ", "\"", "*", "/", ":", "<", ">", "?", "\\", "|": return true
        default: return false
        }
    }

    var isDotOrDotDot: Bool { units.count <= 2 && !units.isEmpty && units.allSatisfy { $0 == Self.dot } }

    /// Throws if no new record can have this name.
    func validate() throws(VolumeError) {
        guard units.count <= Self.longest else {
            throw VolumeError.nameTooLong("a name holds at most \(Self.longest) UTF-16 units")
        }
        guard isLegal, units.last != Self.space else {
            throw VolumeError(
                kind: .invalidArgument, "FAT cannot hold the name \"\(description.printable)\"",
                remedy: "Leave out control characters, \" * / : < > ? \\ | and a space at the end.")
        }
    }

    /// The name, changed if need be so that it is one component of a path. Only damage makes that necessary.
    package var asPathComponent: Self {
        if units.isEmpty || isDotOrDotDot { return Self(units: units + [Self.underscore]) }
        func breaksPath(_ unit: UInt16) -> Bool { unit == 0 || unit == UInt8(ascii: "/") }
        return units.contains(where: breaksPath)
            ? Self(units: units.map { breaksPath($0) ? Self.underscore : $0 }) : self
    }
}

extension FileName {
    private static let programSuffixes = ["EXE", "COM", "BAT"].map { $0.utf16.reduce(0) { $0 << 16 | Int($1) } }

    /// Whether a volume might make up this very name as the short one of another file.
    package var looksLikeAlias: Bool { units.count <= 12 && units.contains(UInt16(UInt8(ascii: "~"))) }

    /// Whether DOS would run a file of this name.
    package var isProgramName: Bool {
        guard units.count >= 4, units[units.count - 4] == Self.dot else { return false }
        let suffix = units.suffix(3).reduce(0) { $0 << 16 | Int($1 & ~0x20) }
        return Self.programSuffixes.contains(suffix)
    }
}
