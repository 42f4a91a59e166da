import FATConfinement
import FATSupport
import Glibc
import SwiftFATCore

/// Confines itself as a command does, and makes each attempt, by itself and then through its porters.
///
/// Each word is `VERB=PATH`. Those that set the reach come first.
func probeAsCommand(_ words: ArraySlice<String>) throws {
    let pairs = words.map { $0.split(separator: "=", maxSplits: 1).map(String.init) }
    var reach = Reach()
    for pair in pairs {
        switch pair[0] {
        case "medium": reach.media.append((pair[1], .reading))
        case "writable": reach.media.append((pair[1], .writing))
        case "input": reach.inputs.append(pair[1])
        case "output": reach.output = pair[1]
        case "links": reach.followsLinks = pair[1] == "followed"
        default: break
        }
    }
    try reach.confine { () throws(VolumeError) in
        for pair in pairs where attempt(pair[0], pair[1]) { print(pair.joined(separator: "=")) }
    }
}

private func attempt(_ verb: String, _ path: String) -> Bool {
    switch verb {
    case "read": return (try? Descriptor(path: path, flags: O_RDONLY))?.nextBytes(upTo: 1) != nil
    case "open": return (try? Descriptor(path: path, flags: O_RDONLY)) != nil
    case "write": return (try? Descriptor(path: path, flags: O_RDWR)) != nil
    case "create": return (try? Descriptor(path: path, flags: O_WRONLY | O_CREAT | O_EXCL)) != nil
    case "setuid": return (try? Descriptor(path: path, flags: O_WRONLY | O_CREAT | O_EXCL, mode: 0o4755)) != nil
    case "remove":
        SystemFiles.remove(path)
        return SystemFiles.status(of: path, followingLink: false) == nil && errno == ENOENT
    case "point": return symlinkat("../secret", AT_FDCWD, path) == 0
    case "name": return (try? Stage.current?.porter.ask(.becomeFolder, path)) != nil
    case "socket": return (try? Descriptor.unixSocket()) != nil
    default: return false
    }
}
