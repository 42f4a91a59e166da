import FATSupport

/// The order in which people expect names: letter case aside, and with `2` before `10`. It is the same in every locale.
package enum NaturalOrder {
    private typealias Text = Slice<UnsafeRawBufferPointer>

    private static let digits = UInt8(ascii: "0")...UInt8(ascii: "9")

    /// Compares names in valid UTF-8. Those that differ only in case or in leading zeros go by their bytes.
    package static func precedes(_ left: UnsafeRawBufferPointer, _ right: UnsafeRawBufferPointer) -> Bool {
        // Neighbours mostly start alike. The number or the letter in which they part is still compared whole.
        var start = left.commonLength(with: right)
        while start > 0, digits.contains(left[start - 1]) || start < left.count && UTF8.isContinuation(left[start]) {
            start -= 1
        }
        var (one, other) = (left[start...], right[start...])
        while let first = one.first, let second = other.first {
            if digits.contains(first), digits.contains(second) {
                let (number, rival) = (popNumber(&one), popNumber(&other))
                if number.count != rival.count { return number.count < rival.count }
                if !number.elementsEqual(rival) { return number.lexicographicallyPrecedes(rival) }
            } else if case (let letter, let rival) = (popLetter(&one), popLetter(&other)), letter != rival {
                return letter < rival
            }
        }
        return one.isEmpty == other.isEmpty ? left.lexicographicallyPrecedes(right) : one.isEmpty
    }

    private static func popNumber(_ text: inout Text) -> Text {
        let number = text.prefix(while: digits.contains)
        text = text[number.endIndex...]
        return number.drop { $0 == digits.lowerBound }
    }

    private static func popLetter(_ text: inout Text) -> UInt32 {
        let lead = text.removeFirst()
        let length = (~lead).leadingZeroBitCount
        var scalar = UInt32(lead & 0x7F >> length)
        for _ in 1..<max(length, 1) { scalar = scalar << 6 | UInt32(text.removeFirst() & 0x3F) }
        return UInt16(exactly: scalar).map { UInt32(UpcaseTable.standard[$0]) } ?? scalar
    }
}
