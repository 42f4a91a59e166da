import FATSupport

/// The flags of the programs that a helper stands in for, where they are not among its own options.
///
/// Those programs use some letters for different things, which are told apart by the word that follows.
struct Dialect {
    struct Flag {
        enum Meaning {
            /// This option of the helper's, which gets the value if there is one.
            case option(String)
            /// It asks for what happens anyway.
            case given
            /// What it asks for, and what to do in its place.
            case refused(String, remedy: String = "Leave it out.")
        }

        let spellings: [String]
        /// Whether a word is its value. If it is not, a later flag may fit. Nil for a flag with no value to look at.
        let takes: (@Sendable (String) -> Bool)?
        let meaning: Meaning

        /// The spellings have spaces between them.
        init(_ spellings: String, taking takes: (@Sendable (String) -> Bool)? = nil, _ meaning: Meaning) {
            (self.spellings, self.takes, self.meaning) = (
                spellings.split(separator: " ").map(String.init), takes, meaning
            )
        }

        init(_ spellings: String, with values: Set<String>, _ meaning: Meaning) {
            self.init(spellings, taking: { values.contains($0.lowercased()) }, meaning)
        }

        func fits(_ spelling: String, before next: String?) -> Bool {
            spellings.contains(spelling) && takes.map { next.map($0) ?? false } ?? true
        }
    }

    let flags: [Flag]

    /// For help.
    var refusedSpellings: String {
        let refused = flags.filter { if case .refused = $0.meaning { true } else { false } }
        return refused.flatMap(\.spellings).joined(separator: ", ")
    }

    /// The same command line in the helper's own words.
    func translate(_ words: ArraySlice<String>, for syntax: Syntax) throws(VolumeError) -> [String] {
        // With no device, -h and -V mean what they do everywhere.
        if words.count == 1, [Option.help, .version].contains(where: { $0.matches(words[words.startIndex]) }) {
            return Array(words)
        }
        var (rest, result) = (words, [String]())
        while let word = rest.popFirst() {
            guard word != "--" else { return result + [word] + rest }
            let isOption = word.hasPrefix("-") && word != "-"
            result += isOption ? try translate(option: word, before: &rest, for: syntax) : [word]
        }
        return result
    }

    /// Takes one option, and its value from the word itself or from `rest`.
    private func translate(option word: String, before rest: inout ArraySlice<String>, for syntax: Syntax)
        throws(VolumeError) -> [String]
    {
        // The parser knows a long option that has lost a dash, and says so.
        let isLong = word.hasPrefix("--") || syntax.optionsAndHelp.contains { "-" + $0.name == word }
        let spelling = String(isLong ? word.prefix { $0 != "=" } : word.prefix(2))
        var value = word == spelling ? nil : String(word.dropFirst(spelling.count + (isLong ? 1 : 0)))
        let flag = flags.first { $0.fits(spelling, before: value ?? rest.first) }
        if flag.map({ $0.takes != nil }) ?? syntax.options.contains(where: { $0.value != nil && $0.matches(spelling) })
        {
            value = value ?? rest.popFirst()
        } else if !isLong, let letters = value.take() {
            rest = ["-" + letters] + rest
        }
        func spelled(_ name: String) -> [String] {
            guard let value else { return [name] }
            return name.hasPrefix("--") ? [name + "=" + value] : [name, value]
        }
        switch flag?.meaning {
        case nil: return spelled(spelling)
        case .option(let name): return spelled("--" + name)
        case .given: return []
        case .refused(let purpose, let remedy):
            throw VolumeError(kind: .invalidArgument, "\(spelling) (\(purpose)) is not supported", remedy: remedy)
        }
    }
}
