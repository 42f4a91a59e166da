import FATSupport
import Glibc

/// Makes a folder of this machine, and any that lead to it. Returns those that were not there, outermost first.
@discardableResult
package func makeHostFolders(_ path: String, mode: mode_t) throws(VolumeError) -> [String] {
    let ends = path.utf8.indices.dropFirst().filter { path.utf8[$0] == UInt8(ascii: "/") } + [path.endIndex]
    var made: [String] = []
    for part in ends.map({ String(decoding: path.utf8[..<$0], as: UTF8.self) })
    where SystemFiles.status(of: part) == nil {
        // Another program may have been quicker.
        guard mkdir(part, mode) == 0 || errno == EEXIST && SystemFiles.status(of: part) != nil else {
            throw .system("cannot make the folder")
        }
        made.append(part)
    }
    return made
}

/// The path itself if something is there, or else the folder in which the first part of it would be made.
package func nearestHostPath(to path: String) -> String {
    sequence(first: path) { $0.isEmpty || $0 == "/" ? nil : $0.withoutTrailingSlashes.pathBeforeName }
        .first { SystemFiles.status(of: $0) != nil } ?? "."
}
