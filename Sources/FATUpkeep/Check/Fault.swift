import FATFormat
import FATSupport

/// What can be wrong with a volume. The raw values are part of `check --json`, and never change.
package enum FaultKind: String, CaseIterable, Sendable {
    // The volume as a whole.
    case deviceTooSmall = "device-too-small"
    case unreadable
    case lostPartitionTable = "lost-partition-table"
    case badBootSector = "bad-boot-sector"
    case badBackup = "bad-backup"
    case backupDiffers = "backup-differs"
    case dirty
    case badTableStart = "bad-fat-start"
    case tablesDiffer = "fats-differ"
    case reservedBits = "reserved-fat-bits"
    case badBitmap = "bad-bitmap"
    case badUpcaseTable = "bad-upcase-table"
    case wrongFreeCount = "wrong-free-count"
    case staleHint = "stale-hint"
    case labelsDiffer = "labels-differ"
    case oddLabel = "odd-label"

    // Clusters.
    case crossLink = "cross-link"
    case shortChain = "short-chain"
    case loopingChain = "looping-chain"
    case badInFirstTable = "bad-in-first-fat"
    case longChain = "long-chain"
    case emptyWithClusters = "empty-with-clusters"
    case folderTooLong = "folder-too-long"
    case inflatedFolder = "inflated-folder"
    case badVendorData = "bad-vendor-data"
    case markedFree = "marked-free"
    case lostClusters = "lost-clusters"

    // Records.
    case twin
    case renameMark = "rename-mark"
    case fragment
    case unfinishedRecord = "unfinished-record"
    case staleLongName = "stale-long-name"
    case entriesPastEnd = "entries-past-end"
    case debrisPastEnd = "debris-past-end"
    case damagedRecord = "damaged-record"
    case garbage
    case strayEntry = "stray-entry"
    case labelWithClusters = "label-with-clusters"
    case badDots = "bad-dots"
    case wrongParent = "wrong-parent"
    case badSize = "bad-size"
    case badName = "bad-name"
    case duplicateName = "duplicate-name"
    case wrongNameHash = "wrong-name-hash"
    case badDate = "bad-date"

    /// What a fault means for a mount.
    enum Gravity: Comparable {
        /// It has no bearing on who owns which cluster.
        case cosmetic
        /// An interrupted commit can leave it.
        case leftover
        /// No commit of ours causes it, and clusters that seem lost may belong to someone.
        case structural
        /// Writing could make it worse.
        case hazard
    }

    var gravity: Gravity {
        switch self {
        case .deviceTooSmall, .unreadable, .badBootSector, .badBitmap, .crossLink, .shortChain, .loopingChain,
            .badInFirstTable, .markedFree:
            .hazard
        case .badUpcaseTable, .emptyWithClusters, .folderTooLong, .badVendorData, .damagedRecord, .garbage,
            .labelWithClusters, .inflatedFolder:
            .structural
        case .tablesDiffer, .longChain, .lostClusters, .twin, .renameMark,
            .fragment, .unfinishedRecord, .staleLongName, .entriesPastEnd, .debrisPastEnd, .wrongParent:
            .leftover
        case .lostPartitionTable, .badBackup, .backupDiffers, .badTableStart, .reservedBits, .labelsDiffer, .oddLabel,
            .strayEntry, .badDots,
            .dirty, .wrongFreeCount, .staleHint, .badSize, .badName, .duplicateName, .wrongNameHash, .badDate:
            .cosmetic
        }
    }

    /// Whether its repair rests on a guess, or overwrites what may be the last trace of a file.
    var isRiskyToRepair: Bool {
        switch self {
        case .badBitmap, .crossLink, .shortChain, .loopingChain, .inflatedFolder, .badVendorData, .entriesPastEnd,
            .damagedRecord, .garbage:
            true
        default: false
        }
    }

    /// Whether sound volumes have this too, because common systems leave it behind and none minds it.
    package var isRemark: Bool {
        switch self {
        case .backupDiffers, .reservedBits, .staleHint, .labelsDiffer, .oddLabel, .renameMark, .staleLongName,
            .debrisPastEnd:
            true
        default: false
        }
    }
}

/// Some slots of a folder. It is small, because a survey may hold millions.
struct Place: Hashable {
    private let number, start, count: Int32

    init(folder: Int, slots: Range<Int>) {
        (number, start, count) = (Int32(folder), Int32(slots.lowerBound), Int32(slots.count))
    }

    /// Stands for the folder itself.
    init(folder: Int) { self.init(folder: folder, slots: 0..<0) }

    /// The folder's number in the ``FolderTree``.
    var folder: Int { Int(number) }
    var slots: Range<Int> { Range(start: Int(start), count: Int(count)) }
}

/// One thing that a survey found, with what it takes to put it right.
struct Fault: Equatable {
    let kind: FaultKind
    /// Nil if it concerns the whole volume.
    var place: Place?
    /// The last good cluster of a chain, or the first cluster of a renamed file or of a folder.
    var cluster: Cluster?
    /// How many clusters are good, lost or free, as the kind has it. For a chain in another FAT, which FAT.
    var count = 0
}
