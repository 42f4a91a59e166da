import Glibc

extension VolumeError {
    /// Refuses the value of an option or a setting.
    package static func unfit(_ word: some StringProtocol, for name: String, remedy: String) -> Self {
        Self(EINVAL, "'\(String(word).printable)' will not do for \(name)", remedy: remedy)
    }

    /// Refuses a word by name, and offers the known one that it is most likely a slip for.
    package static func unknown(_ what: String, _ word: String, among known: [String], help: String) -> Self {
        let length = word.drop { $0 == "-" }.count
        let nearest = known.map { (word: $0, slips: $0.slips(from: word.lowercased())) }.min { $0.slips < $1.slips }
        let guess =
            nearest.flatMap { $0.slips <= (length + 1) / 3 ? $0.word : nil }
            ?? known.first { length > 1 && $0.hasPrefix(word) }
        return Self(
            EINVAL, "unknown \(what) '\(word.printable)'",
            remedy: guess.map { "Did you mean '\($0)'?" } ?? "See `\(help)`.")
    }
}

extension String {
    /// How many letters must be added, dropped, changed or moved to make one word of the other.
    fileprivate func slips(from other: String) -> Int {
        let edits = difference(from: other)
        return Swift.max(edits.insertions.count, edits.removals.count)
    }
}
