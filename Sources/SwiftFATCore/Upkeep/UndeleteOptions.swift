import FATUpkeep

/// What a search for deleted files has found.
public struct UndeleteReport: Sendable {
    /// The files and folders, folder by folder.
    public let files: [DeletedFile]
    /// Paths that named nothing, and what could not be searched, read or saved.
    public let problems: [CopyProblem]
}

extension Volume {
    /// What to look for among deleted files, and how.
    public struct UndeleteOptions: Sendable {
        /// The files and folders that are wanted, or none for all. Letter case plays no part.
        public var paths: [String] = []
        /// All free space is scanned for folders too, which finds the files after a quick format.
        public var isDeep = false
        /// The character set of FAT's short names.
        public var codePage = 437
        /// As in ``Volume/Options/mapsNames``.
        public var mapsNames = false
        /// Follows the deep scan, during which the path is empty. Then it follows the saving, from 0 again.
        public var progress: (@Sendable (CopyProgress) -> Void)?

        /// Makes options for a plain search of the whole volume.
        public init() {}
    }
}
