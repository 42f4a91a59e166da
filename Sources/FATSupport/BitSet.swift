/// A fixed number of bits, searched and changed a word at a time.
@usableFromInline
package struct BitSet: Sendable {
    @usableFromInline package private(set) var count: Int
    @usableFromInline var words: [UInt64]

    package init(count: Int) {
        self.count = count
        words = Array(repeating: 0, count: count.units(of: 64))
    }

    /// Takes bit `n` from bit `n % 8` of byte `n / 8`.
    package init(count: Int, bytes: [UInt8]) {
        self.init(count: count)
        words.withUnsafeMutableBytes { $0.copyBytes(from: bytes.prefix($0.count)) }
        if count % 64 > 0 { words[count / 64] &= (1 << UInt64(count % 64)) - 1 }
    }

    /// As ``init(count:bytes:)`` takes them.
    package var bytes: [UInt8] { words.withUnsafeBytes { Array($0.prefix(count.units(of: 8))) } }

    package var setCount: Int { words.reduce(0) { $0 + $1.nonzeroBitCount } }

    package func setCount(in range: Range<Int>) -> Int {
        var total = 0
        range.forEachPiece(of: 64) { total += (words[$0.lowerBound >> 6] & Self.mask(of: $0)).nonzeroBitCount }
        return total
    }

    @inlinable
    package subscript(index: Int) -> Bool {
        get { words[index >> 6] >> UInt64(index & 63) & 1 == 1 }
        set {
            let bit: UInt64 = 1 << UInt64(index & 63)
            words[index >> 6] = newValue ? words[index >> 6] | bit : words[index >> 6] & ~bit
        }
    }

    /// Returns how many bits changed.
    @discardableResult
    package mutating func set(_ range: Range<Int>, to value: Bool) -> Int {
        var changed = 0
        range.forEachPiece(of: 64) { piece in
            let mask = Self.mask(of: piece)
            let old = words[piece.lowerBound >> 6]
            let new = value ? old | mask : old & ~mask
            words[piece.lowerBound >> 6] = new
            changed += (old ^ new).nonzeroBitCount
        }
        return changed
    }

    @inlinable
    package func first(_ value: Bool, in range: Range<Int>) -> Int? {
        var index = range.lowerBound
        while index < range.upperBound {
            let matches = (value ? words[index >> 6] : ~words[index >> 6]) >> UInt64(index & 63)
            if matches != 0 {
                index += matches.trailingZeroBitCount
                return index < range.upperBound ? index : nil
            }
            index = (index | 63) + 1
        }
        return nil
    }

    /// The first stretch of bits within `range` that all have `value`.
    package func firstRun(of value: Bool, in range: Range<Int>) -> Range<Int>? {
        first(value, in: range).map { $0..<(first(!value, in: $0..<range.upperBound) ?? range.upperBound) }
    }

    package func runs(of value: Bool, in range: Range<Int>) -> [Range<Int>] {
        var runs: [Range<Int>] = []
        forEachRun(of: value, in: range) { runs.append($0) }
        return runs
    }

    package func forEachRun<Failure>(
        of value: Bool, in range: Range<Int>, _ visit: (Range<Int>) throws(Failure) -> Void
    ) throws(Failure) {
        var start = range.lowerBound
        while let run = firstRun(of: value, in: start..<range.upperBound) {
            try visit(run)
            start = run.upperBound
        }
    }

    private static func mask(of piece: Range<Int>) -> UInt64 {
        (UInt64.max &>> (64 - piece.count)) &<< piece.lowerBound
    }

    /// Adds clear bits at the end.
    package mutating func grow(to newCount: Int) {
        words.append(contentsOf: repeatElement(0, count: newCount.units(of: 64) - words.count))
        count = newCount
    }
}
