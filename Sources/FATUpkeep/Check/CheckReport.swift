/// What a check found, and what a repair did about it.
public struct CheckReport: Hashable, Codable, Sendable {
    /// How the volume stands now.
    public enum Outcome: String, Codable, Sendable {
        /// There was no error.
        case clean
        /// There were errors, and none is left.
        case repaired
        /// It has errors.
        case damaged
    }

    /// One error, or one thing that a repair did.
    public struct Note: Hashable, Codable, Sendable {
        /// The file or folder, or nil for the volume as a whole.
        public let path: String?
        /// A phrase for people.
        public let message: String
    }

    /// How the volume stands now.
    public let outcome: Outcome
    /// The first thousand errors, as they were before any repair.
    public let errors: [Note]
    /// Changes to files that their owner should know of.
    public let repairs: [Note]
    /// Where a repair has saved what it overwrote. `Volume.undoRepair` puts that back. Nil if it changed nothing.
    public let undoFile: String?

    package init(_ details: CheckDetails) {
        (outcome, repairs, undoFile) = (details.outcome, details.repairs, details.undoFile)
        errors = details.findings.filter { !$0.isRemark }.map { Note(path: $0.path, message: $0.message) }
    }
}
