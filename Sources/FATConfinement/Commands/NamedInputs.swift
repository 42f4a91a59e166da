import FATSupport
import Glibc
import SwiftFATCore

/// The files and trees on a command line that are to be read.
///
/// The command opens most of them itself. It asks for what only its caller may read, and for where a link leads.
struct NamedInputs {
    /// Not text, which takes composed and decomposed accents for the same.
    private typealias Step = [UInt8]

    private static let (root, dot, dotDot) = (Step("/".utf8), Step(".".utf8), Step("..".utf8))

    private var named: [[Step]: (path: String, status: stat)] = [:]
    private let followsLinks: Bool

    init(_ paths: [String], followingLinks: Bool) {
        followsLinks = followingLinks
        for path in paths.map(\.withoutTrailingSlashes) {
            // One that is missing is known too, so that the command hears why.
            let status = SystemFiles.status(of: path) ?? stat()
            named[Self.steps(of: path)] = (path, status)
        }
    }

    private static func steps(of path: String) -> [Step] {
        (path.utf8.first == UInt8(ascii: "/") ? [root] : [])
            + path.utf8.split(separator: UInt8(ascii: "/")).map(Step.init).filter { $0 != dot }
    }

    /// Nil unless the path is one of them, or lies below one.
    func open(_ path: String, _ flags: Int32) throws(VolumeError) -> Descriptor? {
        var steps = Self.steps(of: path)
        if let (_, status) = named[steps] {
            let file = try Descriptor(name: path, flags: flags)
            let found = try file.status()
            return found.isLink || FileIdentity(found) == FileIdentity(status) ? file : nil
        }
        // The working folder, which has no steps, does not hold an absolute path.
        while let last = steps.popLast(), last != Self.dotDot, last != Self.root {
            guard let (top, status) = named[steps], status.isFolder else { continue }
            let followed = flags & O_NOFOLLOW == 0 ? path : path.pathBeforeName.appendingPathName(".")
            guard followsLinks || Self.stays(followed, within: top) else { return nil }
            return try Descriptor(name: path, flags: flags)
        }
        return nil
    }

    private static func stays(_ path: String, within top: String) -> Bool {
        guard let top = SystemFiles.realPath(of: top), let path = SystemFiles.realPath(of: path) else { return false }
        return steps(of: path).starts(with: steps(of: top))
    }
}
