import FATSupport
import Glibc

/// A command line that fits its command's syntax. Every value has been checked against its kind.
struct Invocation {
    private let syntax: Syntax
    private let dialect: Dialect?
    private var positionals: [String] = []
    private var optionValues: [String: [String]] = [:]

    init(_ words: ArraySlice<String>, syntax: Syntax) throws(VolumeError) {
        self.syntax = syntax
        // With no device, -h and -V mean what they do everywhere.
        let isQuestion = words.count == 1 && [Option.help, .version].contains { words.contains(where: $0.matches) }
        dialect = isQuestion ? nil : syntax.dialect
        var rest = words
        while let word = rest.popFirst() {
            if word == "--" {
                positionals += rest
                break
            } else if word.hasPrefix("--") {
                try takeLongOption(word, rest: &rest)
            } else if word.hasPrefix("-"), word != "-" {
                try takeLetters(word.dropFirst(), rest: &rest)
            } else {
                positionals.append(word)
            }
        }
        guard !has(.help), !has(.version) else { return }
        try checkPositionals()
        if has(.offset), has(.partition) {
            throw VolumeError(EINVAL, "--offset and --partition both say where the volume is", remedy: "Leave one out.")
        }
    }

    /// A required argument.
    subscript(argument: Argument) -> String { value(of: argument)! }

    func value(of argument: Argument) -> String? { values(of: argument).first }

    func values(of argument: Argument) -> [String] {
        zip(roles, positionals).filter { $0.0.name == argument.name }.map(\.1)
    }

    func has(_ option: Option) -> Bool { optionValues[option.name] != nil }
    func values(of option: Option) -> [String] { optionValues[option.name] ?? [] }
    func value(of option: Option) -> String? { values(of: option).last }
    func number(of option: Option) -> Int? { value(of: option).flatMap { Int($0) } }
    func size(of option: Option) -> Int? { value(of: option).flatMap { Int(size: $0) } }

    /// The descriptors that any of its words stand for, or lead through.
    var streams: [Int32] {
        (positionals + optionValues.values.joined()).flatMap {
            sequence(first: $0) { $0.count > 1 ? $0.withoutTrailingSlashes.pathBeforeName.withoutTrailingSlashes : nil }
        }.compactMap { Int32(streamNamed: $0, dash: 0) }
    }
    var partition: Int? { number(of: .partition) }
    var offset: Int? { size(of: .offset) }

    /// Prints a result: `value` with `--json`, and otherwise any `lines`, which it escapes.
    func print(_ value: some Encodable, onOneLine: Bool = false, or lines: [String]) throws(VolumeError) {
        if has(.json) { return try Terminal.printJSON(value, onOneLine: onOneLine) }
        if !lines.isEmpty { try Terminal.print(lines.map(\.printable).joined(separator: "\n")) }
    }

    /// The argument that each word stands for.
    private var roles: [Argument] {
        let surplus = max(positionals.count - syntax.arguments.count, 0)
        return syntax.arguments.flatMap { repeatElement($0, count: $0.isRepeated ? surplus + 1 : 1) }
    }

    private var options: [Option] { syntax.optionsAndHelp + [.version] }
    private var helpCommand: String { "\(Program.name) help \(syntax.name)" }

    private mutating func takeLongOption(_ word: String, rest: inout ArraySlice<String>) throws(VolumeError) {
        let parts = word.unicodeScalars.split(separator: "=", maxSplits: 1, omittingEmptySubsequences: false)
        try take(String(parts[0]), attached: parts.dropFirst().first.map { String($0) }, rest: &rest)
    }

    /// Takes `-f`, `-fo ro` or `-oro`.
    private mutating func takeLetters(_ word: Substring, rest: inout ArraySlice<String>) throws(VolumeError) {
        if options.contains(where: { $0.name == word }) {
            throw VolumeError(EINVAL, "unknown option '-\(word)'", remedy: "Did you mean '--\(word)'?")
        }
        var letters = word
        while let letter = letters.popFirst() {
            if try take("-\(letter)", attached: letters.isEmpty ? nil : String(letters), rest: &rest) { return }
        }
    }

    /// Nil for a flag of the dialect that asks for what happens anyway.
    private func option(spelled spelling: String, as flag: Dialect.Flag?) throws(VolumeError) -> Option? {
        switch flag?.meaning {
        case .given: return nil
        case .option(let name): return try option(spelled: "--" + name, as: nil)
        case .refused(let purpose, let remedy):
            throw VolumeError(EINVAL, "\(spelling) (\(purpose)) is not supported", remedy: remedy)
        case nil:
            if let option = options.first(where: { $0.matches(spelling) }) { return option }
            throw .unknown("option", spelling, among: options.map { "--\($0.name)" }, help: helpCommand)
        }
    }

    /// Takes one option, and returns whether it has a value. If a letter has none, more letters are `attached`.
    @discardableResult
    private mutating func take(_ spelling: String, attached: String?, rest: inout ArraySlice<String>)
        throws(VolumeError) -> Bool
    {
        let flag = dialect?.flags.first { $0.fits(spelling, before: attached ?? rest.first) }
        guard let option = try option(spelled: spelling, as: flag) else {
            if flag?.takes != nil, attached == nil { rest.removeFirst() }
            return flag?.takes != nil
        }
        guard let kind = option.value?.kind else {
            guard attached == nil || !spelling.hasPrefix("--") else { throw misuse("--\(option.name) takes no value") }
            optionValues[option.name] = []
            return false
        }
        guard let word = attached ?? rest.popFirst() else { throw misuse("--\(option.name) needs a value") }
        guard option.isRepeatable || !has(option) else { throw misuse("--\(option.name) is given twice") }
        optionValues[option.name, default: []].append(try kind.checked(word, for: "--\(option.name)"))
        return true
    }

    private mutating func checkPositionals() throws(VolumeError) {
        if let missing = syntax.arguments.dropFirst(positionals.count).first, !missing.isOptional {
            throw misuse("\(missing.name) is missing")
        }
        if let extra = positionals.dropFirst(roles.count).first {
            throw misuse("unexpected argument '\(extra.printable)'")
        }
        for (index, argument) in zip(positionals.indices, roles) {
            positionals[index] = try argument.kind.checked(positionals[index], for: argument.name)
        }
    }

    private func misuse(_ problem: String) -> VolumeError {
        VolumeError(EINVAL, problem, remedy: "Usage: \(Help.usage(of: syntax))")
    }
}

extension ValueKind {
    /// The word in its standard spelling.
    fileprivate func checked(_ word: String, for name: String) throws(VolumeError) -> String {
        func refusal(_ remedy: String) -> VolumeError { .unfit(word, for: name, remedy: remedy) }
        switch self {
        case .text, .list: break
        case .file, .folder: if word.isEmpty { throw refusal("Give a path.") }
        case .command: _ = try Program.command(named: word)
        case .number: if Int(word) ?? 0 < 1 { throw refusal("Give a whole number from 1 up.") }
        case .size: if Int(size: word) == nil { throw refusal("Give a size such as 4096, 64M, 1.5G or 2TiB.") }
        case .sizeOr(let words):
            if words.contains(word.lowercased()) { return word.lowercased() }
            if Int(size: word) == nil {
                throw refusal("Give a size such as 64M or 1.5G, or \(words.joined(separator: " or ")).")
            }
        case .serial:
            if UInt32(serial: word) == nil { throw refusal("Give eight hexadecimal digits, such as 12AB-34CD.") }
        case .choice(let choices):
            guard choices.contains(word.lowercased()) else {
                throw refusal("Choose from \(choices.joined(separator: ", ")).")
            }
            return word.lowercased()
        }
        return word
    }
}
