import FATFormat

/// What a check found, and what a repair did about it. As JSON, it is what `swiftfat check --json` prints.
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
        case undoFile
    }

    /// A list holds at most this many. The counts go on.
    static let longestList = 1000

    /// The volume's format.
    public let format: VolumeFormat
    /// How the volume stands now.
    public internal(set) var outcome: Outcome
    /// The first thousand findings, errors first, as they were before any repair. A check of the surface lists 50,000.
    public internal(set) var findings: [Finding]
    /// Those that are no remarks.
    public var errors: [Note] { findings.filter { !$0.isRemark }.map { Note(path: $0.path, message: $0.message) } }
    /// How many errors there were, listed or not.
    public internal(set) var errorCount: Int
    /// How many remarks there were, listed or not.
    public let remarkCount: Int
    /// Changes to files that their owner should know of.
    public internal(set) var repairs: [Note] = []
    /// The errors that a repair has left.
    public internal(set) var remaining: [Finding] = []
    /// What keeps a repair from finishing and what to do about it, as sentences.
    public internal(set) var obstacle: String?
    /// How many files there are.
    public internal(set) var fileCount = 0
    /// How many folders there are, not counting the root.
    public internal(set) var folderCount = 0
    /// The room for files and folders, in bytes.
    public let totalBytes: Int
    /// How much of that is taken. Nil if the record of free space is unusable.
    public internal(set) var usedBytes: Int?
    /// Where a repair has saved what it overwrote. `Volume.undoRepair` puts that back. Nil if it changed nothing.
    public package(set) var undoFile: String?
}

extension CheckReport {
    init(_ survey: Survey, listing limit: Int = longestList) {
        let errorCount = survey.faults.count { !$0.kind.isRemark }
        let errors = survey.findings(areRemarks: false, limit: limit)
        self.init(
            format: survey.layout.format, outcome: errorCount == 0 ? .clean : .damaged,
            findings: errors + survey.findings(areRemarks: true, limit: max(Self.longestList - errors.count, 0)),
            errorCount: errorCount, remarkCount: survey.faults.count - errorCount, totalBytes: survey.layout.heapSize)
        obstacle = errorCount == 0 ? nil : survey.obstacle
        takeTotals(from: survey)
    }

    mutating func conclude(with survey: Survey) {
        remaining = survey.findings(areRemarks: false, limit: Self.longestList)
        outcome = !remaining.isEmpty ? .damaged : errorCount > 0 ? .repaired : .clean
        takeTotals(from: survey)
    }

    /// Adds the fault of the disk around the volume. `obstacle` is why that is not repaired, or cannot be.
    package mutating func add(_ table: LostTable, isRepair: Bool, obstacle: String?) {
        let finding = Finding(
            kind: FaultKind.lostPartitionTable.rawValue, path: nil, message: table.finding, isRemark: false)
        (findings, errorCount) = ([finding] + findings, errorCount + 1)
        if isRepair, obstacle == nil {
            repairs.append(.init(path: nil, message: table.repair))
            if outcome == .clean { outcome = .repaired }
        } else {
            (outcome, self.obstacle) = (.damaged, self.obstacle ?? obstacle)
            if isRepair { remaining.insert(finding, at: 0) }
        }
    }

    private mutating func takeTotals(from survey: Survey) {
        (fileCount, folderCount) = (survey.folders.fileCount, max(survey.tree.folders.count - 1, 0))
        usedBytes = survey.freeCount.map { totalBytes - $0 * survey.layout.clusterSize }
    }
}

extension Survey {
    /// Why no repair may be tried.
    var obstacle: String? {
        if has(.deviceTooSmall) { return "Enlarge the partition or image to the volume's size before any repair." }
        if has(.unreadable) { return "The device is failing. Copy it to an image with ddrescue, and repair that." }
        return layout.isTransactional ? "Only the system that wrote a TexFAT volume can repair it." : nil
    }

    fileprivate func findings(areRemarks: Bool, limit: Int) -> [CheckReport.Finding] {
        faults.lazy.filter { $0.kind.isRemark == areRemarks }.prefix(limit).map { fault in
            .init(
                kind: fault.kind.rawValue, path: self.path(of: fault), message: self.words(for: fault),
                isRemark: areRemarks)
        }
    }
}
