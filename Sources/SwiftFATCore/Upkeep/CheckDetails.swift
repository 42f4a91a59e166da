import FATFormat
import FATUpkeep

/// All that a check has to say. As JSON, it is what `swiftfat check --json` prints.
public struct CheckDetails: Hashable, Codable, Sendable {
    /// One thing that is wrong, or odd.
    public struct Finding: Hashable, Codable, Sendable {
        /// A name that never changes, such as `cross-link`.
        public let kind: String
        /// The file or folder, or nil for the volume as a whole.
        public let path: String?
        /// A phrase for people.
        public let message: String
        /// It is harmless, and does not count as an error.
        public let isRemark: Bool
    }

    private enum CodingKeys: String, CodingKey {
        case format = "type"
        case outcome = "result"
        case repairs = "actions"
        case findings, errorCount, remarkCount, remaining, obstacle, fileCount, folderCount, totalBytes, usedBytes
    }

    /// The volume's format.
    public let format: VolumeFormat
    /// How the volume stands now.
    public let outcome: CheckReport.Outcome
    /// The first thousand findings, errors first, as they were before any repair.
    public let findings: [Finding]
    /// How many errors there were, listed or not.
    public let errorCount: Int
    /// How many remarks there were, listed or not.
    public let remarkCount: Int
    /// Changes to files that their owner should know of.
    public let repairs: [CheckReport.Note]
    /// The errors that a repair has left.
    public let remaining: [Finding]
    /// What keeps a repair from finishing and what to do about it, as sentences.
    public let obstacle: String?
    /// How many files there are.
    public let fileCount: Int
    /// How many folders there are, not counting the root.
    public let folderCount: Int
    /// The room for files and folders, in bytes.
    public let totalBytes: Int
    /// How much of that is taken. Nil if the record of free space is unusable.
    public let usedBytes: Int?

    init(_ diagnosis: Diagnosis) {
        func finding(_ found: Diagnosis.Finding) -> Finding {
            Finding(kind: found.kind.rawValue, path: found.path, message: found.message, isRemark: found.isRemark)
        }
        outcome = diagnosis.result == .clean ? .clean : diagnosis.result == .repaired ? .repaired : .damaged
        (findings, remaining) = (diagnosis.findings.map(finding), diagnosis.remaining.map(finding))
        repairs = diagnosis.actions.map { .init(path: $0.path, message: $0.message) }
        (format, obstacle) = (diagnosis.type, diagnosis.obstacle)
        (errorCount, remarkCount) = (diagnosis.errorCount, diagnosis.remarkCount)
        (fileCount, folderCount) = (diagnosis.fileCount, diagnosis.folderCount)
        (totalBytes, usedBytes) = (diagnosis.totalBytes, diagnosis.usedBytes)
    }
}
