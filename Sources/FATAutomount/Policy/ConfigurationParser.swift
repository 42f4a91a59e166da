import FATMount
import FATSupport
import Glibc

/// Reads the configuration file as people type it and as editors save it.
struct ConfigurationParser {
    private typealias Scope = Configuration.Scope

    private static let keys = ["root", "options", "run", "exclude"]
    private static let truths = [
        "yes": true, "true": true, "on": true, "1": true, "no": false, "false": false, "off": false, "0": false,
    ]

    private var configuration = Configuration()
    private var scope = Scope.all

    /// Errors start with the number of their line.
    static func parse(_ bytes: [UInt8]) throws(VolumeError) -> Configuration {
        var parser = Self()
        let lines = String(decoding: bytes, as: UTF8.self).split(omittingEmptySubsequences: false) {
            ["\n", "\r", "\r\n"].contains($0)
        }
        for (number, line) in zip(1..., lines) {
            do { try parser.take(line.trimmed) } catch { throw error.about("line \(number)") }
        }
        return parser.configuration
    }

    private mutating func take(_ line: Substring) throws(VolumeError) {
        guard let first = line.first, !first.startsComment || line.utf8.contains(0) else { return }
        guard !line.unicodeScalars.contains(where: { $0 == "\0" || $0 == "\u{FFFD}" }) else {
            throw VolumeError(
                EILSEQ, "this is not UTF-8 text, but perhaps UTF-16 or Latin-1", remedy: "Save the file as UTF-8.")
        }
        if first == "[" {
            scope = try Self.scope(of: line)
        } else if let mark = line.firstIndex(where: \.separatesKey) {
            try set(line[..<mark].trimmed.lowercased(), to: line[mark...].dropFirst().trimmed)
        } else {
            throw VolumeError(EINVAL, "cannot understand '\(String(line).printable)'", remedy: "Write KEY = VALUE.")
        }
    }

    private static func scope(of line: Substring) throws(VolumeError) -> Scope {
        let ends = line.indices.filter { line[$0] == "]" }
        let end = ends.first { line[$0...].dropFirst().trimmed.first?.startsComment ?? true }
        let heading = line[..<(end ?? line.startIndex)].dropFirst().trimmed
        let kind = heading.prefix(while: \.isLetter)
        let rest = heading[kind.endIndex...].trimmed
        let name = (rest.first?.separatesKey == true ? rest.dropFirst().trimmed : rest).unquoted
        switch (kind.lowercased(), name.isEmpty) {
        case ("all", true): return .all
        case ("label", false): return .label(name.uppercased())
        case ("serial", false), ("uuid", false):
            let digits = name.filter { $0 != "-" }.uppercased()
            guard digits.utf8.count == 8, digits.allSatisfy(\.isHexDigit) else {
                throw VolumeError(
                    EINVAL, "'\(String(name).printable)' is not a volume's serial",
                    remedy: "`swiftfat list` shows it, in the form 1234-ABCD.")
            }
            return .serial("\(digits.prefix(4))-\(digits.suffix(4))")
        default:
            throw VolumeError(
                EINVAL, "cannot understand '\(String(line).printable)'",
                remedy: "A section starts with [all], [label NAME] or [serial 1234-ABCD].")
        }
    }

    private mutating func set(_ key: String, to text: Substring) throws(VolumeError) {
        var settings = configuration.sections[scope] ?? Configuration.Settings()
        func once<Value: Equatable>(_ setting: inout Value?, _ value: Value) throws(VolumeError) {
            guard setting == nil || setting == value else {
                throw VolumeError(EINVAL, "'\(key)' already has another value in this section", remedy: "Keep one.")
            }
            setting = value
        }
        func refusal(_ remedy: String) -> VolumeError { .unfit(text, for: "'\(key)'", remedy: remedy) }
        let value = text.withoutComment.unquoted
        switch key {
        case "root":
            let folders = value.split(separator: "/")
            guard value.hasPrefix("/"), !folders.isEmpty else { throw refusal("Give a full path, such as /media.") }
            try once(&settings.root, "/" + folders.joined(separator: "/"))
        case "options": settings.options += try Self.options(in: value)
        // Comments and quotes inside a command are for the shell to read.
        case "run": try once(&settings.command, String(text.withoutComment.isQuoted ? value : text))
        case "exclude":
            guard let truth = Self.truths[value.lowercased()] else { throw refusal("Write yes or no.") }
            try once(&settings.isExcluded, truth)
        default: throw .unknown("key", key, among: Self.keys, help: "swiftfat help config")
        }
        configuration.sections[scope] = settings
    }

    private static func options(in list: Substring) throws(VolumeError) -> [String] {
        let words = MountOptions.words(in: String(list)).map { word in
            let parts = word.split(separator: "=", maxSplits: 1, omittingEmptySubsequences: false).map(\.trimmed)
            return ([parts[0].lowercased()[...]] + parts.dropFirst()).joined(separator: "=")
        }.filter { !$0.isEmpty }
        if let unsafe = words.first(where: ["suid", "dev"].contains) {
            throw VolumeError(EPERM, "automounts are always nosuid,nodev", remedy: "Leave out '\(unsafe)'.")
        }
        _ = try MountOptions(parsing: words)
        return words
    }
}

extension Character {
    fileprivate var startsComment: Bool { self == "#" || self == ";" }
    fileprivate var separatesKey: Bool { self == "=" || self == ":" }
}

extension Substring {
    private static let quotes: [Character: Character] = ["\"": "\"", "'": "'", "“": "”", "‘": "’"]

    /// Without white space at either end, nor the invisible marks that come with pasted text.
    var trimmed: Substring {
        func isBlank(_ character: Character) -> Bool {
            character.isWhitespace || character == "\u{FEFF}" || character == "\u{200B}"
        }
        var rest = drop(while: isBlank)
        while rest.last.map(isBlank) == true { rest.removeLast() }
        return rest
    }

    /// Where the quotation ends that the text starts with.
    private var closingQuote: Index? { first.flatMap { Self.quotes[$0] }.flatMap { dropFirst().firstIndex(of: $0) } }

    fileprivate var isQuoted: Bool { closingQuote.map { index(after: $0) == endIndex } ?? false }

    var unquoted: Substring { isQuoted ? dropFirst().dropLast() : self }

    /// A comment starts a word, outside quotes.
    fileprivate var withoutComment: Substring {
        let start = self[(closingQuote ?? startIndex)...].indices.first {
            self[$0].startsComment && ($0 == startIndex || self[index(before: $0)].isWhitespace)
        }
        return self[..<(start ?? endIndex)].trimmed
    }
}
