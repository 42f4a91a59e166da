import FATSupport
import Glibc

/// Prints a list of any length as it comes, as lines or as one JSON array.
final class ListOutput<Item: Encodable> {
    private let isJSON: Bool
    private let line: (Item) -> String
    /// The last item waits, since only the next one shows whether a comma follows it.
    private var items: [Item] = []
    private var hasBegun = false

    init(isJSON: Bool, line: @escaping (Item) -> String) { (self.isJSON, self.line) = (isJSON, line) }

    func add(_ item: Item) throws(VolumeError) {
        if items.count >= 512 { try print(isLast: false) }
        items.append(item)
    }

    func finish() throws(VolumeError) { try print(isLast: true) }

    private func print(isLast: Bool) throws(VolumeError) {
        defer { (items, hasBegun) = ([], true) }
        var lines: [String] = isJSON && !hasBegun ? ["["] : []
        for (index, item) in items.enumerated() {
            let comma = isLast && index == items.count - 1 ? "" : ","
            lines.append(isJSON ? "  " + (try Terminal.json(item, onOneLine: true)) + comma : line(item))
        }
        if isJSON, isLast { lines.append("]") }
        if !lines.isEmpty { try Terminal.print(lines.joined(separator: "\n")) }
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
