import FATFormat

/// Gives a deleted name its first letter back, where all its neighbours that are numbered in the same way agree on one.
struct Initials {
    /// Nil where they differ.
    private var letters: [[UInt16]: UInt16?] = [:]

    mutating func learn(from name: FileName) {
        guard let series = Self.series(of: name), let letter = name.units.first else { return }
        letters.updateValue(
            letters[series, default: letter] == letter && !Self.digits.contains(letter) ? letter : nil, forKey: series)
    }

    func completing(_ name: FileName) -> FileName {
        guard case let letter?? = Self.series(of: name).map({ letters[$0] ?? nil }) else { return name }
        return FileName(units: [letter] + name.units.dropFirst())
    }

    private static let digits = UInt16(UInt8(ascii: "0"))...UInt16(UInt8(ascii: "9"))

    /// Such as `MG_0000` for `IMG_0412.JPG`. Nil unless it is a short name with a number.
    private static func series(of name: FileName) -> [UInt16]? {
        let rest = name.units.dropFirst().prefix { $0 != FileName.dot }
        guard (3...7).contains(rest.count), rest.contains(where: digits.contains) else { return nil }
        return rest.map { digits.contains($0) ? digits.lowerBound : $0 }
    }
}
