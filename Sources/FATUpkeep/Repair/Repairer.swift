import FATEngine
import FATFormat

/// The steps of a repair, in order. Each may count on the faults of those before it being gone.
enum RepairStep: CaseIterable {
    case bootSector, twins
    /// Before anything is allocated, since what seems free may be a file whose chain or bit is lost.
    case ruinedTable, oldBitmap, folderChains, fileChains
    case bitmap, upcaseTable
    /// Before any chain is cut or any folder is cleared of nonsense, since either may belong to someone else too.
    case crossLinks
    case chains, scraps, tails, records, dots, lostClusters, summaries, cleanFlag

    var kinds: [FaultKind] {
        switch self {
        case .bootSector: [.badBootSector]
        case .twins: [.twin, .renameMark, .unfinishedRecord]
        case .ruinedTable: [.badTableStart, .shortChain, .loopingChain, .crossLink, .badInFirstTable]
        case .folderChains, .fileChains: [.badTableStart, .shortChain]
        case .oldBitmap, .bitmap: [.badBitmap]
        case .upcaseTable: [.badUpcaseTable]
        case .crossLinks: [.crossLink]
        case .chains:
            [
                .shortChain, .loopingChain, .badInFirstTable, .longChain, .emptyWithClusters, .folderTooLong,
                .badVendorData, .markedFree, .labelWithClusters, .inflatedFolder,
            ]
        case .scraps: [.fragment, .staleLongName, .garbage, .strayEntry]
        case .tails: [.entriesPastEnd, .debrisPastEnd]
        case .records: [.damagedRecord, .badName, .duplicateName, .wrongNameHash, .badSize, .badDate]
        case .dots: [.badDots, .wrongParent]
        case .lostClusters: [.lostClusters]
        case .summaries:
            [
                .badTableStart, .tablesDiffer, .wrongFreeCount, .staleHint, .oddLabel, .labelsDiffer, .badBackup,
                .backupDiffers,
            ]
        case .cleanFlag: [.dirty]
        }
    }

    /// Whether it only tries to bring back what later steps would give up.
    var isRescue: Bool { [.ruinedTable, .oldBitmap, .folderChains, .fileChains].contains(self) }

    /// Whether the later steps would do harm if this one could not be finished.
    var isPrerequisite: Bool { [.bootSector, .bitmap, .crossLinks].contains(self) }
}

/// What a repair has to tell.
final class RepairLog {
    private(set) var repairs: [CheckReport.Note] = []
    /// Why something could not be repaired and what to do, as sentences.
    var obstacle: String?
    /// Clusters that were copied for a folder. Doing so twice would mean that it contains itself.
    var copiedFolderClusters = Set<Cluster>()
    /// The FAT or the bitmap has been wiped, so that "free" proves nothing.
    var hasBlankTable = false
    /// The clusters without an owner that look like a folder's, once they have been searched for.
    var folderPieces: [Cluster]?
    /// The likely data of files whose folders have yet to be saved.
    var spared = ClusterSet()

    func lacksRoom(for purpose: String) {
        obstacle = "There is no room \(purpose). Mount the volume, move some files off it, then repair again."
    }

    /// The owner must hear of every one of these, however many there are.
    func tellGuess(_ path: String, _ message: String) { repairs.append(.init(path: path, message: message)) }

    func tell(_ path: @autoclosure () -> String?, _ message: String) {
        if repairs.count < CheckReport.longestList { repairs.append(.init(path: path(), message: message)) }
    }
}

/// Puts right one family of faults. After that its survey is out of date.
protocol RepairPart: SurveyUser {
    var editor: FolderEditor { get }
}

extension RepairPart {
    var survey: Survey { editor.survey }
}

/// Chooses a step of a repair for each survey, and hands it to the part that knows it.
struct Repairer {
    let log: RepairLog
    /// Why only what loses nothing may be done, if that is so.
    let caution: String?
    var attempts: [RepairStep: [Fault]] = [:]

    /// Takes the first step that has work to do. One that has changed nothing is not tried on the same faults again.
    mutating func advance(_ survey: Survey) throws(Halt) -> Bool {
        guard !survey.faults.isEmpty, survey.obstacle == nil else { return false }
        survey.volume.progress("Repairing")
        let (header, cache) = (survey.structures.header, survey.structures.cache)
        for step in RepairStep.allCases {
            let faults = survey.faults(among: step.kinds)
            if faults.isEmpty { continue }
            if let caution {
                if step.isRescue { continue }
                if faults.contains(where: \.kind.isRiskyToRepair) || survey.layout.isWorkedOut {
                    log.obstacle = caution
                    return false
                }
            }
            if attempts[step] == faults {
                if step.isPrerequisite { return false }
                continue
            }
            if step == .cleanFlag, survey.faults.contains(where: { !$0.kind.isRemark && $0.kind != .dirty }) { break }
            // Mending keeps a note that it could not try, and a repair would outdate that.
            if attempts.isEmpty { Notebook(survey.structures).erase() }
            attempts[step] = faults
            if try header.state() == .clean {
                // Without our mark, so that a mount after a cut leaves the volume to the next repair.
                try header.setState(.dirtyElsewhere)
                try cache.barrier()
            }
            guard try take(step, faults, in: survey) else { continue }
            try cache.barrier()
            return true
        }
        return false
    }

    /// Returns false if it has found nothing to do, so that the survey still stands.
    private func take(_ step: RepairStep, _ faults: [Fault], in survey: Survey) throws(Halt) -> Bool {
        let editor = FolderEditor(survey, sparing: log.spared)
        let (system, chains) = (SystemRepairer(editor: editor, log: log), ChainRepairer(editor: editor, log: log))
        let records = RecordRepairer(editor: editor, log: log)
        func each(_ faults: [Fault], _ repair: (Fault) throws(Halt) -> Void) throws(Halt) {
            for fault in faults {
                try repair(fault)
                try survey.structures.cache.spill()
            }
        }
        switch step {
        case .ruinedTable:
            let ruin = try RuinedTable(survey, breaking: faults)
            log.hasBlankTable = log.hasBlankTable || ruin.isBlank
            return try ruin.clear()
        case .oldBitmap: return try system.restoreBitmap()
        case .folderChains: return try ChainGuesser(survey, log: log).rebuildFolders()
        case .fileChains: return try ChainGuesser(survey, log: log).rebuildFiles()
        case .bootSector: try system.restoreBootRecord()
        case .twins:
            if try Reunion(in: survey).settle() == 0 { try each(survey.faults(.unfinishedRecord), editor.erase) }
        case .bitmap: try system.rebuildBitmap()
        case .upcaseTable: try system.rebuildUpcaseTable()
        case .crossLinks: try chains.separate(faults)
        case .chains: try each(faults, chains.repairChain)
        case .scraps: try each(faults, editor.erase)
        case .tails: try each(faults, records.repairTail)
        case .records: try records.repairRecords(faults)
        case .dots:
            try each(survey.faults(.wrongParent), records.repairParent)
            try each(survey.faults(.badDots), records.repairDots)
        case .lostClusters: try LostAndFound(editor: editor, log: log).saveAll()
        case .summaries: try system.repairSummaries()
        case .cleanFlag: try survey.structures.header.setState(.clean)
        }
        return true
    }
}
