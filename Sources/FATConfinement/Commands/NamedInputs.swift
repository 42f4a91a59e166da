import FATSupport
import Glibc

/// The files and trees on a command line that are to be read.
///
/// The command opens most of them itself. It asks for what only its caller may read, and for where a link leads.
struct NamedInputs {
    private var named: [[Substring]: (path: String, status: stat)] = [:]
    private let followsLinks: Bool

    init(_ paths: [String], followingLinks: Bool) {
        followsLinks = followingLinks
        for path in paths {
            // One that is missing is known too, so that the command hears why.
            let status = SystemFiles.status(of: path) ?? stat()
            named[Self.steps(of: path)] = (path, status)
        }
    }

    private static func steps(of path: String) -> [Substring] {
        (path.utf8.first == UInt8(ascii: "/") ? ["/"] : [])
            + path.utf8.split(separator: UInt8(ascii: "/")).map(Substring.init).filter { $0 != "." }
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
        while let last = steps.popLast(), last != "..", last != "/" {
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
