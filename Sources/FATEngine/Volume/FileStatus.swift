import FATFormat
import FATSupport

/// What is known of a file or folder at one moment.
@usableFromInline
package struct FileStatus: Sendable, Equatable {
    package let id: NodeID
    /// Nil for the root, and for what has been removed.
    package let parent: NodeID?
    package let size: Int
    package internal(set) var allocatedSize: Int
    /// As the record has it, or zero. Two folders with the same are one, and that is damage.
    package let firstCluster: UInt32
    @usableFromInline package let attributes: FileAttributes
    package let created: Timestamp
    package let modified: Timestamp
    package let accessed: Timestamp
    package internal(set) var isRemoved = false
    /// Its name ends in .EXE, .COM or .BAT.
    package let hasProgramName: Bool
    /// The length of its target, if it is a symbolic link. Its `size` is that of the file which holds it.
    package internal(set) var linkLength: Int?
    /// It has the size of a link, and has yet to be read. No lookup or listing gives such a status.
    var mayBeLink = false

    @inlinable package var isFolder: Bool { attributes.contains(.folder) }
    package var isLink: Bool { linkLength != nil }
}

/// A file or folder under its stored name, which may differ in case from the one that was asked for.
package struct FolderEntry: Sendable {
    package let name: FileName
    package let status: FileStatus

    package init(name: FileName, status: FileStatus) { (self.name, self.status) = (name, status) }
}

/// What a rename did.
package struct Renaming: Sendable {
    package let oldName: FileName
    /// If it replaced something, it has taken over the spelling of that name.
    package let moved: FolderEntry
    package let replaced: FolderEntry?
}

/// Changes to a record. What is nil stays as it is.
package struct FileUpdate: Sendable {
    package var attributes: FileAttributes?
    package var created: Timestamp?
    package var modified: Timestamp?
    package var accessed: Timestamp?

    package init(
        attributes: FileAttributes? = nil, created: Timestamp? = nil, modified: Timestamp? = nil,
        accessed: Timestamp? = nil
    ) {
        self.attributes = attributes
        self.created = created
        self.modified = modified
        self.accessed = accessed
    }
}

/// How far the device is behind.
package struct VolumeActivity: Codable, Sendable {
    package let unwrittenBytes: Int
    package let cachedBytes: Int
    package let bytesRead: Int
    package let bytesWritten: Int
    /// Everything is on the device, and no write is due.
    package let isSettled: Bool
    package let isReadOnly: Bool
    /// Why writing stopped, if the device failed.
    package let failure: String?
    package let board: Board?
    /// The board went away once it had all its data. Nil on a stick.
    package let hasBoardLeft: Bool?
}
