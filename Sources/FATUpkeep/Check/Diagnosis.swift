import FATFormat

/// What a check found, and what a repair did about it.
package struct Diagnosis: Sendable {
    package enum Result: String, Sendable {
        case clean, repaired, damaged
    }

    package struct Finding: Equatable, Sendable {
        package let kind: FaultKind
        /// As on the volume, and so not safe to print. Nil if the finding concerns the volume as a whole.
        package let path: String?
        package let message: String
        /// It is harmless, and does not count as an error.
        package let isRemark: Bool
    }

    /// A change to a file that its owner should know of.
    package struct Action: Equatable, Sendable {
        package let path: String?
        package let message: String
    }

    /// A list holds at most this many. The counts go on.
    package static let longestList = 1000

    package var type: VolumeFormat
    package var result: Result
    /// The state before any repair, errors first.
    package var findings: [Finding]
    package var errorCount: Int
    package var remarkCount: Int
    package var actions: [Action] = []
    /// The errors that a repair has left.
    package var remaining: [Finding] = []
    /// What keeps a repair from finishing and what to do about it, as sentences.
    package var obstacle: String?
    package var fileCount = 0
    /// Not counting the root.
    package var folderCount = 0
    package var totalBytes: Int
    /// Nil if the record of free space is unusable.
    package var usedBytes: Int?
}

extension Diagnosis {
    init(_ survey: Survey) {
        let errorCount = survey.faults.count { !$0.kind.isRemark }
        let errors = survey.findings(areRemarks: false, limit: Self.longestList)
        self.init(
            type: survey.layout.format, result: errorCount == 0 ? .clean : .damaged,
            findings: errors + survey.findings(areRemarks: true, limit: Self.longestList - errors.count),
            errorCount: errorCount, remarkCount: survey.faults.count - errorCount, totalBytes: survey.layout.heapSize)
        obstacle = errorCount == 0 ? nil : survey.obstacle
        takeTotals(from: survey)
    }

    mutating func conclude(with survey: Survey) {
        remaining = survey.findings(areRemarks: false, limit: Self.longestList)
        result = !remaining.isEmpty ? .damaged : errorCount > 0 ? .repaired : .clean
        takeTotals(from: survey)
    }

    private mutating func takeTotals(from survey: Survey) {
        (fileCount, folderCount) = (survey.fileCount, max(survey.tree.folders.count - 1, 0))
        usedBytes = survey.freeCount.map { totalBytes - $0 * survey.layout.clusterSize }
    }
}

extension Survey {
    static let enlargeFirst = "Enlarge the partition or image to the volume's size before any repair."

    /// Why no repair may be tried.
    var obstacle: String? {
        if has(.deviceTooSmall) { return Self.enlargeFirst }
        if has(.unreadable) { return "The device is failing. Copy it to an image with ddrescue, and repair that." }
        return layout.isTransactional ? "Only the system that wrote a TexFAT volume can repair it." : nil
    }

    fileprivate func findings(areRemarks: Bool, limit: Int) -> [Diagnosis.Finding] {
        faults.lazy.filter { $0.kind.isRemark == areRemarks }.prefix(limit).map { fault in
            .init(kind: fault.kind, path: self.path(of: fault), message: self.words(for: fault), isRemark: areRemarks)
        }
    }
}
