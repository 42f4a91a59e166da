import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// Checks and repairs a volume that nothing else is using.
package struct Checker {
    /// The obstacle when a repair has given up for no reason that it can name.
    package static let runAgain = "Run the repair again."

    private static let renewTable =
        "Only sectors of the FAT cannot be read, which --repair writes anew. Copy the device with ddrescue first."
    private static let cacheSize = 16 * mebibyte
    /// One fault can hide another, so a repair surveys again after each step. Real damage takes a dozen at most.
    private static let mostSteps = 200

    private let device: any BlockDevice
    private let codePage: CodePage
    private let progress: (String) -> Void

    /// `progress` gets a phrase for people at each stage.
    package init(
        device: any BlockDevice, codePage: CodePage = .standard, progress: @escaping (String) -> Void = { _ in }
    ) {
        self.device = device
        self.codePage = codePage
        self.progress = progress
    }

    /// Writes nothing. Throws only if there is no volume to check.
    package func check() throws(VolumeError) -> CheckReport { try withoutWaiting(diagnose) }

    /// A cut at any write loses nothing, and leaves the volume marked dirty for the next repair.
    ///
    /// - Parameters:
    ///   - caution: If given, it stops short of any repair that could lose something, with this for the obstacle.
    ///   - watch: Gets where the volume's structures lie, before the first write and after the last.
    package func repair(caution: String? = nil, watch: ([Range<Int>]) -> Void = { _ in }) throws(VolumeError)
        -> CheckReport
    {
        guard !device.isReadOnly else { throw VolumeError(kind: .readOnly, "a read-only device cannot be repaired") }
        return try withoutWaiting { () throws(Halt) in try putRight(caution: caution, watch: watch) }
    }

    private func diagnose() throws(Halt) -> CheckReport {
        let layout = try likeliestLayout()
        do {
            let survey = try firstSurvey(of: layout)
            var report = CheckReport(survey)
            if UnreadableTable(after: survey) != nil { report.obstacle = Self.renewTable }
            return report
        } catch  where layout.volumeSize > device.size {
            // Not even the root folder is on the device.
            let words = Survey.words(forSizeOf: layout, on: device)
            return CheckReport(
                format: layout.format, outcome: .damaged,
                findings: [.init(kind: FaultKind.deviceTooSmall.rawValue, path: nil, message: words, isRemark: false)],
                errorCount: 1,
                remarkCount: 0, obstacle: Survey.enlargeFirst, totalBytes: layout.heapSize)
        }
    }

    private func putRight(caution: String?, watch: ([Range<Int>]) -> Void) throws(Halt) -> CheckReport {
        let layout = try likeliestLayout()
        guard layout.volumeSize <= device.size else {
            var report = try diagnose()
            report.remaining = report.findings.filter { !$0.isRemark }
            return report
        }

        var survey = try firstSurvey(of: layout)
        var report = CheckReport(survey)
        watch(survey.structureRanges)
        let log = RepairLog()
        if caution == nil, let table = UnreadableTable(after: survey) {
            try table.renew()
            _ = consume survey
            survey = try firstSurvey(of: layout)
            if !survey.has(.unreadable) {
                log.tell(nil, "sectors of the FAT that could not be read were written anew; the device may be failing")
            }
        }
        if survey.obstacle == nil, !survey.layout.isFromBackup, survey.structures.ledger != nil,
            try survey.structures.header.hasMark() || Notebook(survey.structures).hasNote
        {
            let structures = survey.structures
            _ = consume survey
            _ = try Mending(of: structures)
            survey = try self.survey(of: layout)
        }
        var repairer = Repairer(log: log, caution: caution)
        for _ in 0..<Self.mostSteps {
            guard try repairer.advance(survey) else { break }
            let last = survey.layout
            _ = consume survey  // Two at once would double the memory.
            survey = try self.survey(of: last.isFromBackup ? halting(try Layout(probing: device)) : last)
        }
        watch(survey.structureRanges)
        report.conclude(with: survey)
        report.repairs = log.repairs
        report.obstacle = report.outcome == .damaged ? survey.obstacle ?? log.obstacle ?? Self.runAgain : nil
        return report
    }

    /// A FAT32 boot sector that claims more than the device has is the damaged one, if the volume is whole without that.
    private func likeliestLayout() throws(Halt) -> Layout {
        let main = try halting(try Layout(probing: device))
        guard main.volumeSize > device.size, let backup = Layout(backupOn: device), backup.volumeSize <= device.size,
            let survey = try? survey(of: backup),
            !survey.faults.contains(where: { $0.kind.gravity == .hazard && $0.kind != .badBootSector })
        else { return main }
        return backup
    }

    /// FAT32's boot sector has no checksum, so it can be damaged and still make sense. Its backup may fit better.
    private func firstSurvey(of layout: Layout) throws(Halt) -> Survey {
        func doubt(_ survey: Survey) -> Int {
            let grave = survey.faults.count { $0.kind.gravity > .leftover && $0.kind != .badBootSector }
            return grave + (survey.faults(.lostClusters).first?.count ?? 0)
                + survey.faults(.badTableStart, .badDots).count
                + (survey.structures.header.summary()?.freeCount == survey.freeCount ? 0 : 1)
        }
        let main = try survey(of: layout)
        guard layout.storesFreeCount, main.has(.badBackup), doubt(main) > 0, let backup = Layout(backupOn: device),
            backup.volumeSize <= device.size, let other = try? survey(of: backup), doubt(other) < doubt(main),
            other.folders.fileCount >= main.folders.fileCount
        else { return main }
        return other
    }

    private func survey(of layout: Layout) throws(Halt) -> Survey {
        let structures = Structures(device: device, layout: layout, cacheSize: Self.cacheSize, codePage: codePage)
        return try Survey(structures, progress: progress)
    }
}

extension Survey {
    /// Where all lies that any change to a file or folder must touch.
    fileprivate var structureRanges: [Range<Int>] {
        let folders = tree.folders.indices.compactMap { try? tree.extents(of: $0) }
        let runs = (folders + [structures.ledger?.bitmap].compactMap(\.self)).flatMap(\.runs).merged()
        return [0..<Layout.atomicSize, layout.tables[0], layout.rootRegion ?? 0..<0] + runs.map(layout.range)
    }
}
