import FATSupport
import FATUpkeep

/// How a tree is copied onto a volume or off it.
public struct CopyOptions: Sendable {
    /// Each copy is flushed and compared with its source, both read anew, before it gets its name. A file that is there
    /// already and passes is skipped. ``CopyProgress`` then counts each byte twice.
    public var verifies = false
    /// The shell's patterns for what is left out. One is held against the end of each path, or with a slash at its
    /// start against all of the path within the copy. With a slash at its end, it is for folders only. Letter case
    /// counts on this machine, and not on a volume.
    public var excluded: [String] = []
    /// For `copyOut`: what becomes of a different file that has the name.
    public var existing = ExistingFiles.refuse
    /// For `copyIn`: a file that has the size and the time of its source is skipped.
    public var updates = false
    /// For `copyIn`: once all has arrived, the folders that were copied lose what their sources lack, unless it is
    /// ``excluded``.
    public var deletes = false
    /// For `copyIn`: the folders that lead to the destination are made.
    public var makesParents = false
    /// Is told how far the copy has come.
    public var progress: (@Sendable (CopyProgress) -> Void)?
    /// Gets the report of a copy that has listed its files, also if that then throws or is cancelled.
    public var conclusion: (@Sendable (CopyReport) -> Void)?

    /// Makes options for a plain copy.
    public init() {}
}

/// What a copy has done, in numbers of files.
public struct CopyReport: Equatable, Sendable {
    /// Those that have arrived.
    public internal(set) var copied = 0
    /// Those that were there already.
    public internal(set) var skipped = 0
    /// Of both, those that were found to match their sources, with ``CopyOptions/verifies``.
    public internal(set) var verified = 0
    /// Those that could not be copied whole, and whatever could not be listed.
    public internal(set) var failed = 0
    /// Those whose turn had not come when the copy ended.
    public internal(set) var remaining = 0
    /// The files and folders that ``CopyOptions/deletes`` has removed.
    public internal(set) var removed = 0
    /// What went wrong with single files and folders.
    public internal(set) var problems: [CopyProblem] = []
}

extension CopyReport {
    mutating func count(_ entries: [Entry], inFailedFolder: Bool = false) {
        for entry in entries {
            let fate = inFailedFolder ? .failed : entry.fate
            if let content = entry.content {
                count(content.entries, inFailedFolder: fate == .failed)
                continue
            }
            switch fate {
            case .done: copied += 1
            case .present: skipped += 1
            case .failed: failed += 1
            case .new, .overExisting: remaining += 1
            case .skipped: break
            }
        }
    }
}
