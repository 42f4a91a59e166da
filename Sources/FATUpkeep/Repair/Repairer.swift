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
    /// Why only what loses nothing may be done, if that is so.
    var caution: String?
    /// Clusters that were copied for a folder. Doing so twice would mean that it contains itself.
    var copiedFolderClusters = Set<Cluster>()
    /// The FAT or the bitmap has been wiped, so that "free" proves nothing.
    var hasBlankTable = false
    /// The clusters without an owner that look like a folder's, once they have been searched for.
    var folderPieces: [Cluster]?
    /// The likely data of files whose folders have yet to be saved.
    var spared = ClusterSet()

    /// The owner must hear of every one of these, however many there are.
    func tellGuess(_ path: String, _ message: String) { repairs.append(.init(path: path, message: message)) }

    func tell(_ path: @autoclosure () -> String?, _ message: String) {
        if repairs.count < CheckReport.longestList { repairs.append(.init(path: path(), message: message)) }
    }
}

/// Takes one step of a repair. After that its survey is out of date.
struct Repairer {
    let survey: Survey
    let log: RepairLog
    let editor: FolderEditor

    var structures: Structures { survey.structures }
    var layout: Layout { survey.layout }
    var cache: SectorCache { structures.cache }
    var table: ClusterTable { structures.table }
    var tree: FolderTree { survey.tree }
    var records: any RecordFormat { structures.records }

    init(survey: Survey, log: RepairLog) {
        self.survey = survey
        self.log = log
        editor = FolderEditor(survey, sparing: log.spared)
    }

    /// Returns false if it has found nothing to do, so that the survey still stands.
    func take(_ step: RepairStep, _ faults: [Fault]) throws(Halt) -> Bool {
        switch step {
        case .ruinedTable:
            let ruin = try RuinedTable(survey, breaking: faults)
            log.hasBlankTable = log.hasBlankTable || ruin.isBlank
            return try ruin.clear()
        case .oldBitmap: return try restoreBitmap()
        case .folderChains: return try ChainGuesser(survey, log: log).rebuildFolders()
        case .fileChains: return try ChainGuesser(survey, log: log).rebuildFiles()
        case .bootSector: try restoreBootRecord()
        case .twins: if try Reunion(in: survey).settle() == 0 { try each(survey.faults(.unfinishedRecord), erase) }
        case .bitmap: try rebuildBitmap()
        case .upcaseTable: try rebuildUpcaseTable()
        case .crossLinks: try separate(faults)
        case .chains: try each(faults, repairChain)
        case .scraps: try each(faults, erase)
        case .tails: try each(faults, repairTail)
        case .records: try repairRecords(faults)
        case .dots:
            try each(survey.faults(.wrongParent), repairParent)
            try each(survey.faults(.badDots), repairDots)
        case .lostClusters: try saveLostClusters()
        case .summaries: try repairSummaries()
        case .cleanFlag: try structures.header.setState(.clean)
        }
        return true
    }

    private func each(_ faults: [Fault], _ repair: (Fault) throws(Halt) -> Void) throws(Halt) {
        for fault in faults {
            try repair(fault)
            try cache.spill()
        }
    }

    func erase(_ fault: Fault) throws(Halt) {
        if let place = fault.place { try tree.slots(of: place.folder).erase(place.slots) }
    }

    private func repairParent(_ fault: Fault) throws(Halt) {
        guard let folder = fault.place?.folder else { return }
        let edits = PhasedEdits(structures)
        edits.setParent(tree.dotDotValue(of: folder), in: try tree.slots(of: folder))
        try edits.perform(.withdraw)
    }

    func lacksRoom(for purpose: String) {
        log.obstacle = "There is no room \(purpose). Mount the volume, move some files off it, then repair again."
    }
}
