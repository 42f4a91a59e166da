import FATSupport
import Glibc

/// What a mapfile of GNU ddrescue marks as done.
package struct RescueMap: Sendable {
    private static let (longestLine, mostRanges) = (64 * kibibyte, 1 << 20)
    private static let remedy = "Give the mapfile that GNU ddrescue wrote along with this image."

    /// In order, and with a gap between any two.
    private var done: [Range<Int>] = []
    private var (end, lineNumber, hasStatus) = (0, 0, false)

    package init(path: String) throws(VolumeError) {
        let file = try Descriptor(path: path, flags: O_RDONLY)
        var line: [UInt8] = []
        do throws(VolumeError) {
            while true {
                guard let bytes = file.nextBytes(upTo: Self.longestLine) else { throw .system("cannot read it") }
                for byte in bytes.isEmpty ? [UInt8(ascii: "\n")] : bytes {
                    if byte == UInt8(ascii: "\n") { try take(exchange(&line, with: [])) } else { line.append(byte) }
                    guard byte != 0, line.count <= Self.longestLine else { throw refusal("it is not plain text") }
                }
                if bytes.isEmpty { break }
            }
            guard end > 0 else { throw refusal("it lists no part of a disk") }
        } catch {
            var error = error
            error.context = "the map \(path.printable): \(error.context)"
            throw error
        }
    }

    private mutating func take(_ line: [UInt8]) throws(VolumeError) {
        lineNumber += 1
        let text = String(decoding: line.prefix { $0 != UInt8(ascii: "#") }, as: UTF8.self)
        let fields = text.split { $0.isWhitespace || $0 == "\u{FEFF}" }.map(String.init)
        guard !fields.isEmpty else { return }
        // The first line says where ddrescue was, in which phase, and perhaps in which pass.
        if !exchange(&hasStatus, with: true), (2...3).contains(fields.count), Self.number(fields[0]) != nil,
            fields[1].count == 1, "?*/-FG+".contains(fields[1])
        {
            return
        }
        guard fields.count == 3, let start = Self.number(fields[0]), let count = Self.number(fields[1]),
            fields[2].count == 1, "?*/-+".contains(fields[2])
        else {
            let shown = fields.joined(separator: " ").prefix(60)
            throw refusal("line \(lineNumber) is not a position, a size and a status: \(String(shown).printable)")
        }
        guard start >= end else { throw refusal("line \(lineNumber) starts before the end of the line above it") }
        end = start + count
        guard fields[2] == "+", count > 0 else { return }
        done.append((done.last?.upperBound == start ? done.removeLast().lowerBound : start)..<end)
        guard done.count <= Self.mostRanges else { throw refusal("it has more than \(Self.mostRanges) holes") }
    }

    /// As in C: decimal, hexadecimal or octal.
    private static func number(_ text: String) -> Int? {
        text.withCString { start in
            var end: UnsafeMutablePointer<CChar>?
            let value = strtol(start, &end, 0)
            return end?.pointee == 0 && (0..<1 << 61).contains(value) ? value : nil
        }
    }

    private func refusal(_ finding: String) -> VolumeError { VolumeError(EINVAL, finding, remedy: Self.remedy) }

    /// The first byte of `range` that is not done.
    fileprivate func firstHole(in range: Range<Int>) -> Int? {
        let next = done.firstIndex(past: { $0.upperBound <= range.lowerBound })
        guard let found = done[next...].first, found.contains(range.lowerBound) else { return range.first }
        return found.upperBound < range.upperBound ? found.upperBound : nil
    }

    /// The image, which now fails where the card did, and takes no writes.
    package func laid(over image: any BlockDevice) throws(VolumeError) -> any BlockDevice {
        guard done.last?.upperBound ?? 0 < image.size + image.sectorSize else {
            throw refusal("the map is of something larger, such as the whole disk of which this is a partition")
        }
        return RescuedImage(image.readOnly, map: self)
    }
}

private final class RescuedImage: DeviceLayer, @unchecked Sendable {
    private let map: RescueMap

    init(_ base: any BlockDevice, map: RescueMap) {
        self.map = map
        super.init(base)
    }

    override func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        if let hole = map.firstHole(in: Range(start: offset, count: buffer.byteCount)) {
            throw VolumeError(EIO, "cannot read at byte \(hole): the map says that it was not rescued")
        }
        try super.read(into: &buffer, at: offset)
    }
}
