import Glibc

/// The shell's patterns, as the C library has them.
package enum Wildcards {
    /// In the C locale, `?` would stand for a byte, and only ASCII would have letter case.
    nonisolated(unsafe) private static let unicode = newlocale(1 << LC_CTYPE, "C.UTF-8", nil)
    /// `FNM_CASEFOLD`, which Swift does not see.
    private static let foldsCase: Int32 = 1 << 4

    /// For a process that is about to lose sight of the locale's files.
    package static func keepLoaded() { _ = unicode }

    static func match(_ name: String, _ pattern: String, ignoringCase: Bool) -> Bool {
        let outer = uselocale(unicode)
        defer { uselocale(outer) }
        return fnmatch(pattern, name, ignoringCase ? foldsCase : 0) == 0
    }
}
