import FATConfinement
import FATSupport
import SwiftFATCore

enum LsCommand: AsyncCommand {
    private static let path = Argument(
        name: "PATH", kind: .text, help: "A folder, file or pattern on the volume (default: the root)", isOptional: true
    )
    private static let long = Option(name: "long", letter: "l", help: "Show attributes, sizes and times too")
    private static let human = Option(
        name: "human-readable", letter: "h", help: "Show those sizes as 1.5 MiB and the like")
    private static let recursive = Option(name: "recursive", letter: "R", help: "Show all that is below, by its path")

    static let syntax = Syntax(
        name: "ls", summary: "List files on a volume, with no mount.", arguments: [.source, path],
        options: [long, human, recursive, .json] + Option.forFiles,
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

    static func reach(of call: Invocation) -> Reach? { call.reach(.reading) }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        let (isRecursive, isLong, pattern) = (call.has(recursive), call.has(long), call.value(of: path) ?? "/")
        var showsPaths = isRecursive
        let output = ListOutput<Item>(isJSON: call.has(.json)) { item in
            var name = (showsPaths ? item.path : item.name).printable
            if item.kind == .folder { name += "/" }
            return isLong
                ? "\(details(of: item, roundingSize: call.has(human)))  \(name)\(item.target.map { " -> \($0.printable)" } ?? "")"
                : name
        }
        let problems = try await call.withVolume(writing: false) { volume throws(VolumeError) in
            let matches = try await volume.paths(matching: pattern)
            var problems: [CopyProblem] = []
            if matches != [pattern] { showsPaths = true }
            for match in matches {
                problems += try await volume.walk(
                    match, recursively: isRecursive, countingPieces: isLong || call.has(.json)
                ) {
                    path, info throws(VolumeError) in
                    try output.add(
                        Item(
                            path: path, name: info.name, kind: info.kind, size: info.size, modified: info.modified,
                            created: info.created, attributes: info.attributes, target: info.linkTarget,
                            pieces: info.pieceCount))
                }
            }
            return problems
        }
        try output.finish()
        return Terminal.report(problems)
    }

    private static func details(of item: Item, roundingSize: Bool) -> String {
        let kind = item.kind == .folder ? "d" : item.kind == .other ? "l" : "-"
        let letters = kind + String(FileAttributes.letters.map { item.attributes.contains($0) ? $1 : "-" })
        let pieces = item.pieces.flatMap { $0 > 1 ? ":\($0)" : nil } ?? ""
        let size = roundingSize ? String(byteCount: item.size) : "\(item.size)"
        return "\(letters)\(pieces) \(size.padded(to: 12 - pieces.count))  \(item.modified.localText)"
    }
}
