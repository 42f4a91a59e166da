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
    private static let saveFiles =
        "The device is failing, and no repair helps. `swiftfat get` saves all that can still be read."
    private static let mostHarmedFiles = 50_000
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
    ///
    /// With `surface` it reads every file too, and tells that of the bytes that it has just passed, and of their total.
    package func check(surface: ((Int, Int) throws(VolumeError) -> Void)? = nil) throws(VolumeError) -> CheckReport {
        let survey = try withoutWaiting(firstSurvey)
        let (mayRenewTable, faultCount) = (UnreadableTable(after: survey) != nil, survey.faults.count)
        if let surface { try withoutWaiting(SurfaceScan(survey, progress: surface).run) }
        var report = CheckReport(survey, listing: surface == nil ? CheckReport.longestList : Self.mostHarmedFiles)
        if mayRenewTable, survey.faults.count == faultCount {
            report.obstacle = Self.renewTable
        } else if surface != nil, survey.has(.unreadable), !survey.has(.deviceTooSmall) {
            report.obstacle = Self.saveFiles
        }
        return report
    }

    /// The folders to which no record leads that can be read, each with its parent's first cluster if it names that.
    package func lostFolders(checkpoint: (Double) throws(VolumeError) -> Void) throws(VolumeError) -> [(
        folder: Metadata, parent: UInt32?
    )] {
        try withoutWaiting { () throws(Halt) in
            let survey = try firstSurvey()
            return try LostSpace(salvaging: survey).folders(checkpoint: checkpoint).map { extents in
                let folder = Metadata(taking: extents, in: survey.layout, as: .folder)
                let start = try? survey.structures.folderCluster(extents[0])
                guard case .start(let parent) = start else { return (folder, nil) }
                return (folder, parent)
            }
        }
    }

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

    private func putRight(caution: String?, watch: ([Range<Int>]) -> Void) throws(Halt) -> CheckReport {
        var survey = try firstSurvey()
        var report = CheckReport(survey)
        watch(survey.structureRanges)
        let log = RepairLog()
        if caution == nil, let table = UnreadableTable(after: survey) {
            try table.renew()
            _ = consume survey
            survey = try firstSurvey()
            if !survey.has(.unreadable) {
                log.tell(nil, "sectors of the FAT that could not be read were written anew; the device may be failing")
            }
        }
        if survey.obstacle == nil, try Mending.isDue(on: survey.structures) {
            let structures = survey.structures
            _ = consume survey
            _ = try Mending(of: structures)
            survey = try self.survey(of: structures.layout)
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

    /// FAT32's boot sector has no checksum, so it can be damaged and still make sense. Its backup may fit better.
    private func firstSurvey() throws(Halt) -> Survey {
        func doubt(_ survey: Survey) -> Int {
            let grave = survey.faults.count { $0.kind.gravity > .leftover && $0.kind != .badBootSector }
            return grave + (survey.faults(.lostClusters).first?.count ?? 0)
                + survey.faults(.badTableStart, .badDots).count
                + (survey.structures.header.summary()?.freeCount == survey.freeCount ? 0 : 1)
        }
        let main = try survey(of: halting(try Layout(probing: device)))
        let isInDoubt = main.layout.storesFreeCount && main.has(.badBackup) && doubt(main) > 0
        guard isInDoubt || main.has(.deviceTooSmall), let backup = Layout(backupOn: device),
            backup.volumeSize <= device.size, let other = try? survey(of: backup)
        else { return main }
        // One that claims more than the device has is the damaged one, if the volume is whole without that.
        let isWhole = !other.faults.contains { $0.kind.gravity == .hazard && $0.kind != .badBootSector }
        if main.has(.deviceTooSmall), isWhole { return other }
        return isInDoubt && doubt(other) < doubt(main) && other.folders.fileCount >= main.folders.fileCount
            ? other : main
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
