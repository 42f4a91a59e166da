extension String {
    /// One word to a shell, which expands nothing in it.
    package var shellQuoted: String { "'" + map { $0 == "'" ? #"'\''"# : "\($0)" }.joined() + "'" }

    /// A path as it is typed into a command line: quoted only if need be, and not to be taken for an option.
    package var asShellPath: String {
        let path = (hasPrefix("-") ? "./" : "") + self
        return allSatisfy { $0.isLetter || $0.isNumber || "/._-+:".contains($0) } ? path : path.shellQuoted
    }
}
