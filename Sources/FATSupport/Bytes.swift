import Glibc

package let kibibyte = 1 << 10
package let mebibyte = 1 << 20
package let gibibyte = 1 << 30

extension [UInt8] {
    private static let blankPage = Self(repeating: 0, count: 4096)

    /// Copying a few takes half as long as `init(repeating:count:)`, which looks up the array's type at run time.
    package init(zeros count: Int) {
        self = count <= Self.blankPage.count ? Self(Self.blankPage[..<count]) : Self(repeating: 0, count: count)
    }

    /// As ``init(zeros:)``, in the room that it has.
    package mutating func reset(toZeros count: Int) {
        guard count == self.count else {
            removeAll(keepingCapacity: true)
            return append(contentsOf: repeatElement(0, count: count))
        }
        withUnsafeMutableBytes { $0.clear() }
    }

    /// The little-endian field at `offset`. Offsets come from the format, never from the disk.
    @inlinable
    package subscript<Field: FixedWidthInteger & BitwiseCopyable>(at offset: Int, as _: Field.Type) -> Field {
        get { Field(littleEndian: span.bytes.unsafeLoadUnaligned(fromByteOffset: offset, as: Field.self)) }
        set {
            precondition(offset >= 0 && offset + MemoryLayout<Field>.size <= count)
            withUnsafeMutableBytes { $0.storeBytes(of: newValue.littleEndian, toByteOffset: offset, as: Field.self) }
        }
    }

    /// Overwrites as many bytes as `bytes` has, from `offset` on.
    @inlinable
    package mutating func put(_ bytes: some Collection<UInt8>, at offset: Int) {
        replaceSubrange(offset..<offset + bytes.count, with: bytes)
    }

    /// Each of `ranges` with the next bytes that go into it.
    package func spread(over ranges: [Range<Int>]) -> [(range: Range<Int>, bytes: ArraySlice<UInt8>)] {
        var rest = self[...]
        return ranges.map { range in
            defer { rest = rest.dropFirst(range.count) }
            return (range, rest.prefix(range.count))
        }
    }
}

extension RandomAccessCollection where Index == Int {
    /// The end of the leading elements that pass a test which no later one passes, found by halving.
    @inlinable
    package func firstIndex(past isLeading: (Element) -> Bool) -> Int {
        var (low, high) = (startIndex, endIndex)
        while low < high {
            let middle = (low + high - 1) / 2
            if isLeading(self[middle]) { low = middle + 1 } else { high = middle }
        }
        return low
    }
}

extension ArraySlice<UInt8> {
    /// As `==`, which goes byte by byte.
    package func matches(_ other: Self) -> Bool {
        withUnsafeBytes { own in other.withUnsafeBytes { own.matches($0) } }
    }

    package var isZeros: Bool { withUnsafeBytes { $0.first ?? 0 == 0 && $0.isUniform } }
}

extension Int {
    /// How many `unit`s it takes to hold this many. Safe up to `Int.max`.
    @inlinable
    package func units(of unit: Int) -> Int { self / unit + (self % unit > 0 ? 1 : 0) }

    @inlinable
    package func roundedUp(to unit: Int) -> Int { units(of: unit) * unit }

    @inlinable
    package func roundedDown(to unit: Int) -> Int { self - self % unit }
}

extension Range<Int> {
    @inlinable
    package init(start: Int, count: Int) { self = start..<start + count }

    @inlinable
    package func shifted(by distance: Int) -> Self { lowerBound + distance..<upperBound + distance }

    /// Pieces of `length`, counted from its own start. The last may be shorter.
    package func pieces(of length: Int) -> some Sequence<Self> {
        stride(from: lowerBound, to: upperBound, by: length).lazy.map { ($0..<upperBound).prefix(length) }
    }

    /// Visits the pieces that are left when the range is cut at every multiple of `unit`.
    @inlinable
    package func forEachPiece<Failure>(
        of unit: Int, _ body: (Range<Int>) throws(Failure) -> Void
    ) throws(Failure) {
        var start = lowerBound
        while start < upperBound {
            let end = Swift.min(start.roundedDown(to: unit) + unit, upperBound)
            try body(start..<end)
            start = end
        }
    }
}

extension UnsafeRawBufferPointer {
    @inlinable
    package func matches(_ other: Self) -> Bool {
        count == other.count && (isEmpty || memcmp(baseAddress!, other.baseAddress!, count) == 0)
    }

    /// Whether all bytes are the same.
    package var isUniform: Bool { isEmpty || part(from: 0, count: count - 1).matches(part(from: 1, count: count - 1)) }

    /// How many of the first bytes are the same in both.
    package func commonLength(with other: Self) -> Int {
        guard let own = baseAddress, let others = other.baseAddress else { return 0 }
        let limit = Swift.min(count, other.count)
        var length = 0
        while length <= limit - 8,
            (own + length).loadUnaligned(as: UInt64.self) == (others + length).loadUnaligned(as: UInt64.self)
        {
            length &+= 8
        }
        while length < limit, self[length] == other[length] { length += 1 }
        return length
    }

    @inlinable
    package func part(from start: Int, count: Int) -> Self { Self(rebasing: self[start..<start + count]) }
}

extension UnsafeMutableRawBufferPointer {
    @inlinable
    package func part(from start: Int, count: Int) -> Self { Self(rebasing: self[start..<start + count]) }

    @inlinable
    package func clear() { initializeMemory(as: UInt8.self, repeating: 0) }
}

/// Memory that is aligned well enough for direct I/O. Its content starts out undefined.
package final class AlignedBuffer: @unchecked Sendable {
    package static let alignment = 4096
    package let bytes: UnsafeMutableRawBufferPointer

    package init(count: Int, alignment: Int = alignment) { bytes = .allocate(byteCount: count, alignment: alignment) }
    deinit { bytes.deallocate() }

    /// Scattered small pages would make the kernel split each transfer into several commands.
    package func preferHugePages() { madvise(bytes.baseAddress, bytes.count, MADV_HUGEPAGE) }
}
