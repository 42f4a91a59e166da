import FATSupport
import Glibc

/// A path within a file system, with no `.` or `..` left in it.
struct Path: CustomStringConvertible {
    /// A damaged volume can have a folder inside itself. This ends a walk through it.
    static let depthLimit = 1024

    let names: [String]

    init(_ text: String) throws(VolumeError) {
        var names: [String] = []
        // By scalars: as characters, a slash and a following accent would be one.
        for name in text.unicodeScalars.split(separator: "/").map(String.init) where name != "." {
            if name != ".." {
                names.append(name)
            } else if names.popLast() == nil {
                throw VolumeError(EINVAL, "the path leads out of the root")
            }
        }
        guard !text.utf8.contains(0) else { throw VolumeError(EINVAL, "a path cannot hold a zero byte") }
        guard names.count <= Self.depthLimit else { throw .tooDeep }
        self.names = names
    }

    private init(names: [String]) { self.names = names }

    /// The root is its own parent.
    var parent: Path { Path(names: names.dropLast()) }

    var description: String { "/" + names.joined(separator: "/") }

    func appending(_ name: String) -> Path { Path(names: names + [name]) }

    /// The last name, for operations that the root does not allow.
    func requireName() throws(VolumeError) -> String {
        guard let name = names.last else { throw VolumeError(EBUSY, "this is the root folder") }
        return name
    }
}

extension String {
    /// Up to the last slash, and with it.
    package var pathBeforeName: String { String(unicodeScalars[..<nameStart]) }
    package var lastPathName: String { String(unicodeScalars[nameStart...]) }

    /// The root keeps its own.
    package var withoutTrailingSlashes: String {
        unicodeScalars.lastIndex { $0 != "/" }.map { String(unicodeScalars[...$0]) } ?? String(prefix(1))
    }

    /// For a destination that is no folder: as with cp, it can be the name of one copy, and with a slash of one folder's.
    func requireMayName(_ count: Int, isFolder: Bool, else code: Int32) throws(VolumeError) {
        guard count != 1 || !isFolder && utf8.last == UInt8(ascii: "/") else { return }
        throw VolumeError(code, "there is no such folder", remedy: "Make it first.")
    }

    private var nameStart: Index { unicodeScalars.lastIndex(of: "/").map(unicodeScalars.index(after:)) ?? startIndex }
}

/// Says of any error that it concerns `path`.
package func concerning<Value>(_ path: @autoclosure () -> String, _ body: () throws(VolumeError) -> Value)
    throws(VolumeError) -> Value
{
    do { return try body() } catch { throw error.about(path().printable).forPrograms }
}

extension [FileInfo] {
    /// By bytes, since `String` takes two spellings of an accent for one name, and a volume does not.
    var sortedByName: Self { sorted { $0.name.utf8.lexicographicallyPrecedes($1.name.utf8) } }
}
