/// A number as the key of a dictionary on a hot path, where the standard hash would take most of a lookup.
///
/// The seed differs with the dictionary and the process, so a disk cannot arrange collisions.
@usableFromInline
package struct NumberKey: Hashable, Sendable {
    @usableFromInline package let number: Int

    @inlinable
    package init(_ number: Int) { self.number = number }

    // swift-format-ignore: NoLeadingUnderscores
    @inlinable
    package func _rawHashValue(seed: Int) -> Int { number.mixed(with: seed).mixed(with: seed) }
}

extension Int {
    /// One step of a hash. Every bit of either number bears on the whole result.
    @inlinable
    package func mixed(with other: Int) -> Int {
        let (high, low) = UInt(bitPattern: self ^ other).multipliedFullWidth(by: 0x9E37_79B9_7F4A_7C15)
        return Int(bitPattern: high ^ low)
    }
}

extension Dictionary where Key == NumberKey {
    @inlinable
    package subscript(number: Int) -> Value? {
        get { self[NumberKey(number)] }
        set { self[NumberKey(number)] = newValue }
    }
}
