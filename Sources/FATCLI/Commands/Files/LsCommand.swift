import FATSupport
import SwiftFATCore

enum LsCommand: AsyncCommand {
    private static let path = Argument(
        name: "PATH", kind: .text, help: "A folder or file on the volume (default: the root)", isOptional: true)
    private static let long = Option(name: "long", letter: "l", help: "Show attributes, sizes and times too")
    private static let recursive = Option(name: "recursive", letter: "R", help: "Show all that is below, by its path")

    static let syntax = Syntax(
        name: "ls", summary: "List files on a volume, with no mount.", arguments: [.source, path],
        options: [long, recursive, .json, .partition, .offset, .codePage, .storesLinks, .mapsNames],
        details: """
            Files are shown in the order in which they are stored, which is the one that players go by. The letters \
            of -l stand for folder (d) or link (l), read-only, hidden, system and archive. For a file that is not in \
            one piece, they are followed by the number of its pieces.
            """)

    private struct Item: Encodable {
        let path: String
        let name: String
        let kind: FileInfo.Kind
        let size: Int
        let modified: Timestamp
        let created: Timestamp?
        let attributes: FileAttributes
        let target: String?
        let pieces: Int?
    }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        let (isRecursive, isLong) = (call.has(recursive), call.has(long))
        let output = ListOutput<Item>(isJSON: call.has(.json)) { item in
            let name = (isRecursive ? item.path : item.name).printable + (item.kind == .folder ? "/" : "")
            return isLong ? "\(details(of: item))  \(name)\(item.target.map { " -> \($0.printable)" } ?? "")" : name
        }
        let problems = try await call.withVolume(writing: false) { volume throws(VolumeError) in
            try await volume.walk(
                call.value(of: path) ?? "/", recursively: isRecursive, countingPieces: isLong || call.has(.json)
            ) {
                path, info throws(VolumeError) in
                try output.add(
                    Item(
                        path: path, name: info.name, kind: info.kind, size: info.size, modified: info.modified,
                        created: info.created, attributes: info.attributes, target: info.linkTarget,
                        pieces: info.pieceCount))
            }
        }
        try output.finish()
        return Terminal.report(problems)
    }

    private static func details(of item: Item) -> String {
        let flags: [(FileAttributes, String)] = [(.readOnly, "r"), (.hidden, "h"), (.system, "s"), (.archive, "a")]
        let kind = item.kind == .folder ? "d" : item.kind == .other ? "l" : "-"
        let letters = kind + flags.map { item.attributes.contains($0) ? $1 : "-" }.joined()
        let pieces = item.pieces.flatMap { $0 > 1 ? ":\($0)" : nil } ?? ""
        return "\(letters)\(pieces) \("\(item.size)".padded(to: 12 - pieces.count))  \(item.modified.localText)"
    }
}
