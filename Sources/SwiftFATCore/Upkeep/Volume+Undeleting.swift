import FATFormat
import FATSupport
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

    /// Lists the deleted files and folders of a volume that nobody is writing to. It writes nothing.
    public static func deletedFiles(on medium: some MediumConvertible, options: UndeleteOptions = UndeleteOptions())
        async throws(VolumeError) -> UndeleteReport
    {
        try await search(medium.asMedium, savingTo: nil, options: options)
    }

    /// Lists them, and saves them in `whole` and `unsure` within a folder of this machine, which is made if need be.
    ///
    /// It replaces nothing there. What is left of an overwritten file is saved only if its own path is among the
    /// options. Saving reads every byte, and so may lower a verdict.
    public static func undelete(
        _ medium: some MediumConvertible, to folder: some HostPath, options: UndeleteOptions = UndeleteOptions()
    ) async throws(VolumeError) -> UndeleteReport {
        try await search(medium.asMedium, savingTo: folder.hostPath, options: options)
    }

    private static func search(_ medium: Medium, savingTo folder: String?, options: UndeleteOptions)
        async throws(VolumeError) -> UndeleteReport
    {
        try await Cancellation.watching { cancellation throws(VolumeError) in
            try await blocking(in: .waiters) { () throws(VolumeError) in
                try UndeleteJob(medium: medium, folder: folder, options: options, cancellation: cancellation).run()
            }
        }
    }
}
