import FATSupport

/// A file or folder that stands in the way of a copy.
public struct CopyProblem: Equatable, Sendable, CustomStringConvertible {
    /// Why something cannot be copied.
    public enum Reason: CaseIterable, Sendable {
        /// The destination has such a file, and the copy is not `replacing`.
        case exists
        /// The destination takes its name for that of another file, or has a folder for a file, or a file for a folder.
        case collision
        /// The destination cannot hold its name.
        case badName
        /// The destination cannot hold a file of its size.
        case tooLarge
        /// It is neither a file nor a folder: a dangling link, a link to a folder, a socket or the like.
        case specialFile
        /// Listing or reading it failed.
        case unreadable
    }

    /// Where it is in the source.
    public let path: String
    /// Why it cannot be copied.
    public let reason: Reason
    /// The failure that it causes, unless it is skipped.
    public let error: VolumeError

    /// The path and what is wrong, on one line that is safe to print.
    public var description: String { error.description }
}

extension CopyProblem {
    init(_ reason: Reason, _ error: VolumeError, at path: String, naming subject: String? = nil) {
        self.init(
            path: path, reason: reason, error: error.withoutSubject.about((subject ?? path).printable).forPrograms)
    }
}

extension Set<CopyProblem.Reason> {
    /// Every reason, for a copy that takes whatever it can.
    public static var all: Self { Self(Element.allCases) }
}

extension [CopyProblem] {
    /// Throws one error that lists them all, with the code of the first that `replacing` would not solve.
    func requireNone() throws(VolumeError) {
        let sorted = sorted { $0.error.context < $1.error.context }
        if let main = sorted.first(where: { $0.reason != .exists }) ?? first {
            throw main.error.listing(sorted.map(\.error))
        }
    }
}

/// What a copy does where a different file has the name already. One with the same content is always left as it is.
public enum ExistingFiles: Sendable {
    /// It leaves that file, and returns a problem of the reason `exists`.
    case refuse
    /// It replaces that file, once the new one is whole and durable.
    case replace
    /// It saves the new one under a name such as `IMG_0001 (2).JPG`.
    case keepBoth
}
