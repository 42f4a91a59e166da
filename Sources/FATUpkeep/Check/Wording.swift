import FATDisk
import FATFormat
import FATSupport

extension Survey {
    /// What is wrong, as a phrase that can follow a path or stand alone.
    func words(for fault: Fault) -> String {
        let space = String(byteCount: fault.count * layout.clusterSize)
        let clusters = "\(counted(fault.count, "cluster")) (\(space))"
        let entries = counted(fault.place?.slots.count ?? 0, "entry", "entries")
        func exact(_ size: Int) -> String { "\(String(byteCount: size)) (\(size) bytes)" }
        return switch fault.kind {
        case .deviceTooSmall:
            "the volume takes \(exact(layout.volumeSize)), but its device has only \(exact(structures.cache.device.size))"
        case .unreadable: fault.place == nil ? "part of the volume's structures cannot be read" : "it cannot be read"
        case .lostPartitionTable: "the partition table is lost"
        case .badBootSector where layout.isWorkedOut:
            "the boot sector is damaged, but what it must say can be worked out from the volume"
        case .badBootSector: "the boot sector is damaged, but its backup is good"
        case .badBackup: "the backup of the boot sector is damaged"
        case .backupDiffers: "the boot sector and its backup differ"
        case .dirty: "the volume was not unmounted cleanly"
        case .badTableStart: "the first entry of the FAT is invalid"
        case .tablesDiffer: "the copies of the FAT differ"
        case .reservedBits: "the FAT has entries whose four reserved bits are set"
        case .badBitmap: "the map of free space is missing or damaged"
        case .badUpcaseTable: "the table of upper-case letters is missing or damaged"
        case .wrongFreeCount: "the stored count of free clusters is wrong or unusable; there are \(fault.count)"
        case .staleHint: "the stored hint about free space is out of date"
        case .labelsDiffer: "the label in the boot sector is not the one in the root folder"
        case .oddLabel: "the label is too long, or has a character that labels cannot hold"
        case .crossLink: "it shares clusters with another file or folder" + (fault.count > 0 ? " after \(space)" : "")
        case .shortChain: fault.count > 0 ? "its clusters break off after \(space)" : "its clusters cannot be found"
        case .loopingChain: "its clusters run in a circle after \(space)"
        case .badInFirstTable: "its clusters break off in the first FAT, but are whole in a copy"
        case .longChain:
            fault.place == nil ? "a system file's clusters do not end with it" : "its clusters do not end where it does"
        case .emptyWithClusters: "it is empty, yet points to clusters"
        case .folderTooLong: "its clusters go on past the largest size of a folder"
        case .inflatedFolder: "its size takes in clusters that are not a folder's, after \(space)"
        case .badVendorData: "the clusters of another system's extra entry are damaged"
        case .markedFree: "\(clusters) in use, but marked free"
        case .lostClusters: "\(clusters) marked used, but part of no file"
        case .twin: "an interrupted rename left this second record of it"
        case .renameMark: "it has the mark of a rename that did not happen"
        case .fragment, .unfinishedRecord: "it holds \(entries) of a record that is not whole"
        case .staleLongName: "it holds a long name that does not belong to the file after it"
        case .entriesPastEnd: "it has entries after its end mark, which only some systems see"
        case .debrisPastEnd: "it has deleted entries after its end mark"
        case .damagedRecord: "its record is malformed, or does not match its checksum"
        case .garbage: "it holds \(entries) of nonsense"
        case .strayEntry: "it holds a label, `.` or `..` where none belongs"
        case .labelWithClusters: "the volume's label has the size, clusters or type of a file or folder"
        case .badDots: "it does not start with proper `.` and `..` entries"
        case .wrongParent: "its `..` entry does not lead to its parent"
        case .badSize: "the sizes and flags in its record contradict each other"
        case .badName: "its name\(layout.hasShortNames ? ", or its short name," : "") is malformed or not allowed"
        case .duplicateName:
            "another file in the folder has the same name\(layout.hasShortNames ? " or short name" : "")"
        case .wrongNameHash: "the hash of its name is wrong, so Windows cannot open it"
        case .badDate: "it has an impossible date or time"
        }
    }

    /// The path of the file or folder that a fault concerns.
    func path(of fault: Fault) -> String? {
        guard let place = fault.place else { return nil }
        return switch fault.kind {
        case .fragment, .unfinishedRecord, .staleLongName, .entriesPastEnd, .debrisPastEnd, .garbage, .strayEntry:
            tree.path(of: Place(folder: place.folder))
        default: tree.path(of: place)
        }
    }
}
