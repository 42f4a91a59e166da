/// What a copy leaves out. Its sources do not even list that, so nothing in it can stand in the way.
struct Exclusions {
    private let patterns: [(names: [String], isAnchored: Bool, isForFolders: Bool)]

    init(_ patterns: [String] = []) {
        self.patterns = patterns.map {
            (Self.names(in: $0), $0.hasPrefix("/") || $0.hasPrefix("./"), $0.hasSuffix("/"))
        }
        .filter { !$0.0.isEmpty }
    }

    /// `base` is the start of `path`, and stands for the folder that receives the copy.
    func has(_ path: @autoclosure () -> String, below base: String, isFolder: Bool, ignoringCase: Bool) -> Bool {
        guard !patterns.isEmpty else { return false }
        let names = Self.names(in: String(decoding: path().utf8.dropFirst(base.utf8.count), as: UTF8.self))
        return patterns.contains { pattern in
            (isFolder || !pattern.isForFolders)
                && (pattern.isAnchored ? names.count == pattern.names.count : names.count >= pattern.names.count)
                && zip(names.reversed(), pattern.names.reversed()).allSatisfy {
                    $0 == $1 || Wildcards.match($0, $1, ignoringCase: ignoringCase)
                }
        }
    }

    private static func names(in path: String) -> [String] {
        path.unicodeScalars.split(separator: "/").map(String.init).filter { $0 != "." && $0 != ".." }
    }
}
