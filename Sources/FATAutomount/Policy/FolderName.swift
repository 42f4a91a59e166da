/// What a volume's folder may be called.
enum FolderName {
    private static let mostTwins = 99

    /// The names to try, best first. The serial tells twins apart in the same way at each plug-in; clones are counted.
    static func candidates(label: String?, serial: String?) -> [String] {
        let parts = [label, serial].compactMap { $0.map(harmless) }.filter { !$0.isEmpty }
        let plain = parts.first ?? "disk"
        let full = parts.count > 1 ? parts.joined(separator: "-") : plain
        return [plain] + (full == plain ? [] : [full]) + (2...mostTwins).map { "\(full)-\($0)" }
    }

    /// One visible path component. This goes by scalars, as a slash and an accent make one `Character`.
    private static func harmless(_ text: String) -> String {
        var name = String.UnicodeScalarView()
        for scalar in text[...].trimmed.unicodeScalars {
            let isUnfit = scalar == "/" || scalar == "\u{FFFD}" || scalar.steersDisplay || scalar == "." && name.isEmpty
            name.append(isUnfit ? "_" : scalar)
        }
        return String(name)
    }
}
