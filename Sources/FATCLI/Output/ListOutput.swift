import FATSupport
import Glibc

/// Prints a list of any length as it comes, as lines or as one JSON array.
final class ListOutput<Item: Encodable> {
    private let isJSON: Bool
    private let line: (Item) -> String
    private var waiting: [String]

    init(isJSON: Bool, line: @escaping (Item) -> String) {
        (self.isJSON, self.line, waiting) = (isJSON, line, isJSON ? ["["] : [])
    }

    func add(_ item: Item) throws(VolumeError) {
        if isJSON, waiting.last != "[" { waiting[waiting.count - 1] += "," }
        if waiting.count >= 512 { try Terminal.print(exchange(&waiting, with: []).joined(separator: "\n")) }
        waiting.append(isJSON ? "  " + (try Terminal.json(item, onOneLine: true)) : line(item))
    }

    func finish() throws(VolumeError) {
        if isJSON { waiting.append("]") }
        if !waiting.isEmpty { try Terminal.print(waiting.joined(separator: "\n")) }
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
