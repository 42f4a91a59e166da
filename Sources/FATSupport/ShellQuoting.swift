extension String {
    /// One word to a shell, which expands nothing in it.
    package var shellQuoted: String { "'" + map { $0 == "'" ? #"'\''"# : "\($0)" }.joined() + "'" }
}
