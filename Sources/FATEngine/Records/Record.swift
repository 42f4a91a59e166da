/// A folder is an array of slots of this many bytes. A record takes one or more.
let slotSize = 32

/// The DOS attributes of a file or folder.
public struct FileAttributes: OptionSet, Hashable, Codable, Sendable {
    public let rawValue: UInt16

    public init(rawValue: UInt16) { self.rawValue = rawValue }

    /// The file is not to be changed.
    public static let readOnly = Self(rawValue: 0x01)
    /// Windows leaves it out of listings.
    public static let hidden = Self(rawValue: 0x02)
    /// It belongs to an operating system.
    public static let system = Self(rawValue: 0x04)
    /// It has changed since the last backup.
    public static let archive = Self(rawValue: 0x20)

    package static let settable: Self = [.readOnly, .hidden, .system, .archive]
    package static let folder = Self(rawValue: 0x10)
    static let label = Self(rawValue: 0x08)
    /// Our mark, in a reserved bit, on the old record of a file that is getting a new one.
    static let superseded = Self(rawValue: 0x80)
}

/// All that a record says of a file, but for its name. The numbers are as found, and may be lies.
struct Metadata: Equatable {
    var size = 0
    /// Bytes from here to ``size`` read as zeros, whatever the disk holds. Only on exFAT can it be less.
    var validSize = 0
    var firstCluster: UInt32 = 0
    var created = Stamp()
    var modified = Stamp()
    var accessed = Stamp()
    var attributes: FileAttributes = []
    /// exFAT's NoFatChain: the clusters lie side by side, and their entries in the FAT mean nothing.
    var isContiguous = false

    var isFolder: Bool { attributes.contains(.folder) }
}

/// One file or folder, as its parent lists it.
struct Record {
    var name: FileName
    /// FAT: the 8.3 name, if a long name stands before it.
    var alias: FileName?
    var metadata: Metadata
    /// The slots as they are stored. Edits patch these, since other systems keep data in reserved fields.
    var bytes: [UInt8]

    var slotCount: Int { bytes.count / slotSize }
}

/// What a folder holds at some slot.
enum FolderItem {
    /// Nothing from here on is in use.
    case end
    case unused
    case record(Record)
    /// A volume label, in one slot.
    case label(FileName)
    /// Slots that belong to the format or to another system: `.` and `..`, the bitmap, a vendor's entries.
    case reserved([UInt8])
    /// One slot of a record whose other parts are missing.
    case fragment
    /// A record in this many slots that cannot be trusted.
    case damaged(slotCount: Int, Flaw)

    enum Flaw: Equatable {
        /// The folder ends before the record does.
        case cutOff
        case malformed
        case wrongChecksum
    }

    var slotCount: Int {
        switch self {
        case .record(let record): record.slotCount
        case .reserved(let bytes): bytes.count / slotSize
        case .damaged(let count, _): count
        case .end, .unused, .label, .fragment: 1
        }
    }
}

/// Clusters that an entry owns: from `firstCluster` on, enough for `size` bytes.
struct Allocation {
    var firstCluster: UInt32
    var size: Int
    var isContiguous: Bool
}
