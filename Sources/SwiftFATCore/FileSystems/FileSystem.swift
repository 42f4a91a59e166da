import FATFormat
import FATSupport

/// A tree of files and folders: a ``Volume``, a ``HostFolder``, or one of your own.
///
/// Paths start at the root, with or without a leading slash, and cannot lead out of it with `..`. Errors carry the
/// POSIX code that Linux would give, such as `ENOENT` or `EEXIST`; the library relies on that. A name that is not valid
/// Unicode is listed with U+FFFD, and cannot be opened.
///
/// The library builds all else on these calls. Unless your ``OpenFile`` has its own `append`, that is a `size` and
/// then a `write`, and you must not run two at once.
public protocol FileSystem: Sendable {
    /// Describes a file or folder.
    func info(at path: String) async throws(VolumeError) -> FileInfo
    /// Describes what a folder holds, sorted by the bytes of the names.
    func list(_ path: String) async throws(VolumeError) -> [FileInfo]
    /// Opens a file. It stays usable until it is closed, even if it is removed or replaced meanwhile.
    func open(_ path: String, for mode: OpenMode) async throws(VolumeError) -> any OpenFile
    /// Makes a folder in one that exists.
    func createFolder(_ path: String) async throws(VolumeError)
    /// Removes a file or an empty folder.
    func remove(_ path: String) async throws(VolumeError)
    /// Renames a file or folder. A name that is replaced is never missing, not even after a power cut.
    func move(_ path: String, to newPath: String, replacing: Bool) async throws(VolumeError)
    /// Sets the attributes and the time of the last change. What is nil stays as it is.
    func update(_ path: String, attributes: FileAttributes?, modified: Timestamp?) async throws(VolumeError)
    /// Returns once a file's content, or a folder's names, would survive a power cut.
    func sync(_ path: String) async throws(VolumeError)
    /// Gives an element whenever a folder may have changed, and ends when the file system goes.
    ///
    /// An element is the name of a file whose content was written, or nil. By default, nil comes once a second.
    func changeHints(in path: String) async throws(VolumeError) -> AsyncStream<String?>
    /// Stores everything and lets go of the device. By default this does nothing.
    func close() async throws(VolumeError)
}

extension FileSystem {
    /// Gives nil once a second.
    public func changeHints(in path: String) async throws(VolumeError) -> AsyncStream<String?> {
        AsyncStream { (try? await Task.sleep(for: .seconds(1))).map { nil } }
    }

    /// Does nothing.
    public func close() async throws(VolumeError) {}
}

/// What a file is opened for.
public enum OpenMode: Sendable {
    /// Reading a file that exists.
    case reading
    /// Reading and writing a file that exists.
    case updating
    /// Reading and writing a new file. If the name is taken, opening fails with `EEXIST`.
    case creating
}

/// An open file. It has no position, so any number of tasks may use it at once.
public protocol OpenFile: Sendable {
    /// The length in bytes.
    func size() async throws(VolumeError) -> Int
    /// The bytes in `range`, or as many of them as the file has.
    func read(_ range: Range<Int>) async throws(VolumeError) -> [UInt8]
    /// Writes all of `bytes`. A gap before them reads as zeros.
    func write(_ bytes: [UInt8], at offset: Int) async throws(VolumeError)
    /// Writes at the end. On a ``Volume`` or a ``HostFolder``, appends that run at once never overwrite each other.
    func append(_ bytes: [UInt8]) async throws(VolumeError)
    /// Cuts the file short, or extends it with zeros.
    func resize(to size: Int) async throws(VolumeError)
    /// Returns once the content would survive a power cut.
    func sync() async throws(VolumeError)
    /// Closes the file. Dropping it does so too, but cannot report an error.
    func close() async throws(VolumeError)
}

/// What is known of a file or folder at one moment.
public struct FileInfo: Hashable, Codable, Sendable {
    /// What a name stands for.
    public enum Kind: String, Codable, Sendable {
        /// An ordinary file.
        case file
        /// A folder.
        case folder
        /// Something that FAT cannot hold, such as a socket or a link to a folder; or a link on a volume that stores them.
        case other
    }

    /// The name, which is empty for the root.
    public let name: String
    /// Whether it is a file or a folder.
    public let kind: Kind
    /// A file's length in bytes, and otherwise zero.
    public let size: Int
    /// When its content last changed.
    public let modified: Timestamp
    /// When it was made, if the file system says.
    public let created: Timestamp?
    /// Its DOS attributes. A host folder has only `readOnly`.
    public let attributes: FileAttributes
    /// Where it leads, if it is a symbolic link on a volume that stores them. Its kind is then `other`.
    public internal(set) var linkTarget: String?
    /// How many runs of clusters a file has, if a walk was asked to count them and its chain is sound.
    public internal(set) var pieceCount: Int?

    /// Describes a file or folder of your own file system.
    public init(
        name: String, kind: Kind, size: Int, modified: Timestamp, created: Timestamp? = nil,
        attributes: FileAttributes = []
    ) {
        (self.name, self.kind, self.size) = (name, kind, size)
        (self.modified, self.created, self.attributes) = (modified, created, attributes)
    }
}
