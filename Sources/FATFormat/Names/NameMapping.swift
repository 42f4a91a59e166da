import FATSupport

/// How the names that users see relate to those on the disk.
package enum NameMapping: Sendable {
    /// Some names cannot be had. Windows cannot reach one that ends in a dot, so that dot is stored as in ``posix``.
    case plain
    /// What FAT forbids is stored as a private-use character, as macOS and Samba do.
    case posix

    private static let base: UInt16 = 0xF000
    /// What U+F020 and those after it stand for. The last two count only at the end of a name.
    private static let signs = Array("\"*:<>?\\| .".utf16)
    private static let firstSign: UInt16 = 0xF020
    private static let firstEnding: UInt16 = 0xF028
    private static let standIns: ClosedRange<UInt16> = 0xF001...lastDot
    private static let lastDot: UInt16 = 0xF029

    package init(isMapping: Bool) { self = isMapping ? .posix : .plain }

    /// False for all but a few names under ``plain``, which spares the rest a copy.
    @inline(__always)
    package func mayChange(_ name: FileName) -> Bool { self == .posix || name.units.ends(in: FileName.dot) }

    /// A name that is in its stored form already stays as it is.
    package func stored(_ name: FileName) -> FileName {
        guard mayChange(name), !name.isDotOrDotDot else { return name }
        if self == .plain { return FileName(units: name.units.dropLast() + [Self.lastDot]) }
        var units = Array(name.units)
        for (index, unit) in name.units.enumerated() where (1..<0x80).contains(unit) {
            if unit < FileName.space {
                units[index] = Self.base + unit
            } else if let sign = Self.signs.firstIndex(of: unit), case let standIn = Self.firstSign + UInt16(sign),
                standIn < Self.firstEnding || index == units.count - 1
            {
                units[index] = standIn
            }
        }
        return FileName(units: units)
    }

    /// A name that would not lead back to its file, such as `..`, is shown as it is stored.
    package func shown(_ name: FileName) -> FileName {
        guard self == .posix ? name.units.hasAny(Self.standIns.contains) : name.units.ends(in: Self.lastDot)
        else { return name }
        var units = Array(name.units)
        for (index, unit) in name.units.enumerated()
        where self == .posix ? Self.standIns.contains(unit) : index == units.count - 1 {
            if unit < Self.firstSign {
                units[index] = unit - Self.base
            } else if unit < Self.firstEnding || index == units.count - 1 {
                units[index] = Self.signs[Int(unit - Self.firstSign)]
            }
        }
        let shown = FileName(units: units)
        return stored(shown) == name ? shown : name
    }

    /// The stored name that a new file gets when this one is asked for.
    package func validated(_ name: FileName) throws(VolumeError) -> FileName {
        let stored = stored(name)
        do { try stored.validate() } catch {
            guard error.kind == .invalidArgument, (try? Self.posix.stored(name).validate()) != nil else { throw error }
            throw error.advising(.mapNames)
        }
        return stored
    }
}
