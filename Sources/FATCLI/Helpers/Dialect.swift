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
}
