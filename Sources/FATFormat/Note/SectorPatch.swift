import FATSupport

/// The bytes that turn one image of a sector into another, in the form in which a note stores them.
package struct SectorPatch: Equatable, Sendable {
    /// For each piece: the bytes to skip; its length, doubled and plus one if it is all zeros; else its bytes.
    private var pieces: [UInt8] = []

    init(from source: ArraySlice<UInt8>, to target: ArraySlice<UInt8>) {
        var writer = NumberWriter()
        source.withUnsafeBytes { source in
            target.withUnsafeBytes { target in
                var (start, last) = (0, 0)
                while start < target.count {
                    let rest = target.count - start
                    start += source.part(from: start, count: rest).commonLength(
                        with: target.part(from: start, count: rest))
                    guard start < target.count else { break }
                    let end = Self.endOfPiece(at: start, source, target)
                    let isZeros = target[start] == 0
                    writer.append(start - last)
                    writer.append(2 * (end - start) + (isZeros ? 1 : 0))
                    if !isZeros { writer.bytes += target.part(from: start, count: end - start) }
                    (start, last) = (end, end)
                }
            }
        }
        pieces = writer.bytes
    }

    /// A piece of zeros goes on for as long as the target has zeros. Any other bridges gaps that cost less than a new one.
    private static func endOfPiece(at start: Int, _ source: UnsafeRawBufferPointer, _ target: UnsafeRawBufferPointer)
        -> Int
    {
        var (end, next) = (start + 1, start + 1)
        func word(of bytes: UnsafeRawBufferPointer) -> UInt64 {
            bytes.loadUnaligned(fromByteOffset: next, as: UInt64.self)
        }
        if target[start] == 0 {
            while next < target.count, target[next] == 0 {
                (end, next) = (source[next] == 0 ? end : next &+ 1, next &+ 1)
                while next % 8 == 0, next <= target.count - 8, word(of: source) | word(of: target) == 0 { next &+= 8 }
            }
            return end
        }
        while next < target.count, next &- end < 3 {
            if source[next] != target[next], target[next] != 0 { end = next &+ 1 }
            next &+= 1
        }
        return end
    }

    /// It takes no more than one piece of zeros does.
    var isShort: Bool { pieces.count <= 4 }

    func encode(into writer: inout NumberWriter) {
        writer.append(pieces.count)
        writer.bytes += pieces
    }

    init(from reader: inout NumberReader) throws(NumberReader.Malformed) {
        pieces = try reader.bytes(reader.number(upTo: 4 * Layout.atomicSize))
    }

    /// Nil if the patch does not fit a sector.
    package func applied(to sector: [UInt8]) -> [UInt8]? {
        var (sector, reader, end) = (sector, NumberReader(pieces), 0)
        do {
            while !reader.rest.isEmpty {
                let start = end + (try reader.number(upTo: sector.count - end))
                let (count, kind) = try reader.number(upTo: 2 * (sector.count - start) + 1)
                    .quotientAndRemainder(dividingBy: 2)
                sector.put(kind == 1 ? [UInt8](zeros: count) : try reader.bytes(count), at: start)
                end = start + count
            }
        } catch {
            return nil
        }
        return sector
    }
}
