import Glibc

extension VolumeError {
    /// The failures that a program may want to tell apart.
    public enum Kind: Sendable {
        /// There is no such file, folder, device or partition.
        case notFound
        /// The name is taken, or a medium that was to be formatted holds something.
        case alreadyExists
        /// A file stands where a folder is needed.
        case notAFolder
        /// A folder stands where a file is needed.
        case isAFolder
        /// The folder still holds something.
        case notEmpty
        /// The volume or the folder is full.
        case noSpace
        /// The format, or memory, cannot hold a file of that size.
        case tooLarge
        /// A name, a path or another argument will not do.
        case invalidArgument
        /// The user or the file's attributes do not allow it.
        case notPermitted
        /// The volume takes no changes.
        case readOnly
        /// Another has the medium.
        case busy
        /// The file or volume has been closed, or the file is not open for writing.
        case notOpen
        /// The task was cancelled.
        case cancelled
        /// The medium holds no FAT or exFAT volume.
        case noVolume
        /// The device, or the library, has no way to do it.
        case unsupported
        /// The device or mount has gone, or does not answer.
        case disconnected
        /// The device failed to read or write. What it holds may well be sound.
        case inputOutput
        /// What was read from the volume makes no sense.
        case damaged
        /// Anything else. ``VolumeError/errno`` says more.
        case other
    }
}

extension VolumeError.Kind {
    /// The first code of each is the one that stands for it. No code implies damage.
    private static let table: [(kind: Self, codes: [Int32])] = [
        (.notFound, [ENOENT, ENXIO]), (.alreadyExists, [EEXIST]), (.notAFolder, [ENOTDIR]), (.isAFolder, [EISDIR]),
        (.notEmpty, [ENOTEMPTY]), (.noSpace, [ENOSPC, EDQUOT]), (.tooLarge, [EFBIG, EOVERFLOW, ENOMEM]),
        (.invalidArgument, [EINVAL, ENAMETOOLONG, ELOOP, EILSEQ]), (.notPermitted, [EACCES, EPERM]),
        (.readOnly, [EROFS]), (.busy, [EBUSY, EALREADY]), (.notOpen, [EBADF]), (.cancelled, [ECANCELED]),
        (.noVolume, [EMEDIUMTYPE]), (.unsupported, [EOPNOTSUPP, EPROTONOSUPPORT]), (.inputOutput, [EIO, EPROTO]),
        (.disconnected, [ENODEV, ENOMEDIUM, ENOTCONN, ETIMEDOUT, ECONNREFUSED, ECONNRESET, ECONNABORTED]),
    ]
    private static let byCode = Dictionary(
        uniqueKeysWithValues: table.flatMap { row in row.codes.map { ($0, row.kind) } })

    init(_ code: Int32) { self = Self.byCode[code] ?? .other }

    var codes: [Int32] { Self.table.first { $0.kind == self }?.codes ?? [] }
}
