import FATSupport

/// The DOS character set of short names and FAT labels. The volume does not say which it is.
package struct CodePage: Sendable, Equatable {
    /// Whoever reads a user's volume in it calls ``requireInstalled()``.
    package static let standard = Self(unchecked: 437)

    package let number: Int
    private let decoder: TextConverter?
    private let encoder: TextConverter?

    private init(unchecked number: Int) {
        self.number = number
        decoder = TextConverter(from: "CP\(number)", to: "UTF-16LE")
        encoder = TextConverter(from: "UTF-16LE", to: "CP\(number)")
    }

    package init(_ number: Int) throws(VolumeError) {
        self = number == Self.standard.number ? .standard : Self(unchecked: number)
        try requireInstalled()
    }

    package static func == (left: Self, right: Self) -> Bool { left.number == right.number }

    package func requireInstalled() throws(VolumeError) {
        guard decoder?.convert(Array("A".utf8)) != [0x41, 0] else { return }
        throw VolumeError(
            kind: .invalidArgument, "code page \(number) is not known to this system",
            remedy:
                "Common ones are 437, 850 and 932. They are among glibc's gconv modules, which may be a package of their own."
        )
    }

    package func decode(_ bytes: some Collection<UInt8>) -> [UInt16] {
        if bytes.contains(where: { $0 >= 0x80 }), let wide = decoder?.convert(Array(bytes)) {
            return stride(from: 0, to: wide.count - 1, by: 2).map { wide[at: $0, as: UInt16.self] }
        }
        // Bytes that are no text in this code page become private characters, so that different names stay different.
        return bytes.map { $0 < 0x80 ? UInt16($0) : 0xEF00 + UInt16($0) }
    }

    /// Nil if the code page has nothing to stand for one of the characters.
    func encode(_ units: ArraySlice<UInt16>) -> [UInt8]? {
        if units.allSatisfy({ $0 < 0x80 }) { return units.map { UInt8($0) } }
        return encoder?.convert(units.flatMap { [UInt8($0 & 0xFF), UInt8($0 >> 8)] })
    }

    /// One byte or two, or nil if the code page lacks the character.
    package func encode(_ unit: UInt16) -> [UInt8]? {
        unit < 0x80 ? [UInt8(unit)] : encode([unit]).flatMap { decode($0) == [unit] ? $0 : nil }
    }
}
