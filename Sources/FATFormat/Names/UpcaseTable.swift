import FATSupport

/// Decides which names are the same, by giving each UTF-16 unit one upper-case unit.
package struct UpcaseTable: Sendable {
    /// In the stored form, this and a count stand for that many unchanged characters.
    static let gapMark: UInt16 = 0xFFFF
    package static let largestStoredSize = 2 * 65_536

    private static let processSecret = Int.random(in: .min ... .max)

    /// Has all 65,536 units.
    package let upper: [UInt16]
    private let secret = processSecret

    package subscript(unit: UInt16) -> UInt16 { upper[Int(unit)] }

    package func folded(_ name: FileName) -> FileName { FileName(units: name.units.lazy.map { self[$0] }) }

    package func matches(_ one: FileName, _ other: FileName) -> Bool {
        one.units.elementsEqual(other.units) { self[$0] == self[$1] }
    }

    /// The hash that exFAT stores beside a name (specification, section 7.6.4).
    func storedHash(of name: FileName) -> UInt16 {
        var sum = RotatingSum<UInt16>()
        name.units.withUnsafeBufferPointer { units in
            for unit in units {
                sum.add(UInt8(self[unit] & 0xFF))
                sum.add(UInt8(self[unit] >> 8))
            }
        }
        return sum.value
    }

    /// A key for indexes in memory. It differs from process to process, so a disk cannot arrange collisions.
    package func key(of name: FileName) -> Int {
        name.units.withUnsafeBufferPointer { units in
            upper.withUnsafeBufferPointer { upper in
                func folded(_ index: Int) -> Int { Int(upper[Int(units[index])]) }
                if units.count <= ShortName.longestText,
                    let short = ShortName(showing: units.lazy.map { upper[Int($0)] })
                {
                    return self.key(of: short)
                }
                var (key, index) = (secret.mixed(with: units.count), 0)
                while index <= units.count - 4 {
                    key = key.mixed(with: (0..<4).reduce(0) { $0 &<< 16 | folded(index &+ $1) })
                    index &+= 4
                }
                return key.mixed(with: (index..<units.count).reduce(0) { $0 &<< 16 | folded($1) }).mixed(with: secret)
            }
        }
    }

    /// Any name that folds to the text of `short` has this key.
    func key(of short: ShortName) -> Int {
        secret.mixed(with: Int(truncatingIfNeeded: short.base.word))
            .mixed(with: Int(truncatingIfNeeded: short.suffix.word)).mixed(with: secret)
    }
}

extension UpcaseTable {
    /// Unpacks a volume's own table. Characters that it does not reach stay as they are.
    package init(stored bytes: [UInt8]) {
        var upper = Array(UInt16.min...UInt16.max)
        var unit = 0
        var offset = 0
        while offset + 2 <= bytes.count, unit < upper.count {
            let word = bytes[at: offset, as: UInt16.self]
            if word == Self.gapMark, offset + 4 <= bytes.count {
                unit += Int(bytes[at: offset + 2, as: UInt16.self])
                offset += 4
            } else {
                upper[unit] = word
                unit += 1
                offset += 2
            }
        }
        self.upper = upper
    }
}
