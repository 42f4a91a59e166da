import FATSupport

/// Spells the numbers of a note: seven bits to a byte, lowest first, with the top bit set if more follow.
struct NumberWriter {
    var bytes: [UInt8] = []

    init() { bytes.reserveCapacity(200) }

    mutating func append(_ number: Int) {
        var rest = number
        while rest >= 0x80 {
            bytes.append(UInt8(rest & 0x7F) | 0x80)
            rest >>= 7
        }
        bytes.append(UInt8(rest))
    }

    mutating func append(checksum: UInt32) {
        for shift in stride(from: 0, to: 32, by: 8) { bytes.append(UInt8(truncatingIfNeeded: checksum >> shift)) }
    }

    /// The runs are in order, and do not overlap.
    mutating func append(_ runs: [Run]) {
        append(runs.count)
        var last = 0
        for run in runs {
            append(run.lowerBound.index - last)
            append(run.count)
            last = run.upperBound.index
        }
    }
}

/// Reads what a ``NumberWriter`` wrote, or a stranger made up.
struct NumberReader {
    struct Malformed: Error {}

    private(set) var rest: ArraySlice<UInt8>

    init(_ bytes: [UInt8]) { rest = bytes[...] }

    mutating func number(upTo limit: Int) throws(Malformed) -> Int {
        var number = 0
        for shift in stride(from: 0, to: 63, by: 7) {
            guard let byte = rest.popFirst() else { break }
            number |= Int(byte & 0x7F) << shift
            guard number <= limit else { break }
            if byte < 0x80 { return number }
        }
        throw Malformed()
    }

    mutating func bytes(_ count: Int) throws(Malformed) -> [UInt8] {
        guard count <= rest.count else { throw Malformed() }
        defer { rest = rest.dropFirst(count) }
        return Array(rest.prefix(count))
    }

    mutating func checksum() throws(Malformed) -> UInt32 { try bytes(4)[at: 0, as: UInt32.self] }

    mutating func runs(in layout: Layout) throws(Malformed) -> [Run] {
        var (runs, last) = ([Run](), 0)
        for _ in 0..<(try number(upTo: rest.count)) {
            let start = last + (try number(upTo: layout.clusterCount - last))
            last = start + (try number(upTo: layout.clusterCount - start))
            runs.append(Run(indexes: start..<last))
        }
        return runs
    }
}
