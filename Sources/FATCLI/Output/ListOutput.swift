import FATSupport
import Glibc

/// Prints a list of any length as it comes, as lines or as one JSON array.
final class ListOutput<Item: Encodable> {
    private let isJSON: Bool
    private let line: (Item) -> String
    /// It lacks its last line break.
    private var waiting: [UInt8]
    private var isEmpty = true

    init(isJSON: Bool, line: @escaping (Item) -> String) {
        (self.isJSON, self.line, waiting) = (isJSON, line, Array((isJSON ? "[" : "").utf8))
    }

    func add(_ item: Item) throws(VolumeError) {
        if isJSON, !isEmpty { waiting.append(UInt8(ascii: ",")) }
        if waiting.count >= 32 * kibibyte {
            try send()
        } else if isJSON || !isEmpty {
            waiting.append(UInt8(ascii: "\n"))
        }
        var text = isJSON ? "  " + (try Terminal.json(item, onOneLine: true)) : line(item)
        text.withUTF8 { waiting += $0 }
        isEmpty = false
    }

    func finish() throws(VolumeError) {
        if isJSON { waiting += "\n]".utf8 }
        if isJSON || !isEmpty { try send() }
    }

    private func send() throws(VolumeError) {
        try Terminal.print(String(decoding: waiting, as: UTF8.self))
        waiting.removeAll(keepingCapacity: true)
    }
}

extension String {
    /// With spaces before it.
    func padded(to width: Int) -> String { String(repeating: " ", count: Swift.max(width - count, 0)) + self }
}

extension Timestamp {
    /// Such as "2024-05-17 14:03:22", in the local zone.
    var localText: String {
        var (seconds, parts, text) = (seconds, tm(), [UInt8](zeros: 32))
        localtime_r(&seconds, &parts)
        let count = text.withUnsafeMutableBytes { strftime($0.baseAddress!, $0.count, "%F %T", &parts) }
        return String(decoding: text[..<count], as: UTF8.self)
    }
}
