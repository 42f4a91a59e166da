import FATDisk
import FATSupport
import Glibc

/// The serial port or Unix socket of a link, and the claim that lets one host at a time use it.
///
/// Even a reader needs the link to itself, because a new session ends the one before.
package struct LinkPort: Sendable {
    package static let prefix = "link:"

    package let claim: Claim
    private let path: String
    /// Nil for a socket.
    private let serialPort: Descriptor?

    /// The path in a source such as `link:/dev/ttyACM0`. Nil if the source is no link.
    package static func path(in source: String) -> String? {
        source.utf8.starts(with: prefix.utf8) ? String(source.unicodeScalars.dropFirst(prefix.count)) : nil
    }

    /// A link as the mount table spells it. Any other source stays as it is.
    package static func standardName(of source: String) -> String {
        path(in: source).flatMap(SystemFiles.realPath).map { prefix + $0 } ?? source
    }

    /// Sends nothing and takes no claim yet. Errors leave it to the caller to name the path.
    package init(path given: String, isForMount: Bool = false) throws(VolumeError) {
        guard let path = SystemFiles.realPath(of: given), let status = SystemFiles.status(of: path) else {
            guard errno == ENOENT else { throw VolumeError(errno) }
            throw VolumeError(ENOENT, "there is no such socket or serial port").advising(.serve)
        }
        let lockFile: Descriptor
        switch status.st_mode & S_IFMT {
        case S_IFSOCK:
            lockFile = try Self.lockFile(of: path)
            serialPort = nil
        case S_IFCHR:
            lockFile = try Descriptor(path: path, flags: O_RDWR | O_NOCTTY | O_NONBLOCK)
            serialPort = lockFile
        default:
            throw VolumeError(ENOTSOCK, "this is no socket or serial port", remedy: "Leave out `\(Self.prefix)`.")
        }
        self.path = path
        claim = Claim(on: Self.prefix + path, lockFile: lockFile, isForMount: isForMount)
    }

    /// The source in its standard spelling.
    package var name: String { Self.prefix + path }

    /// Take the claim first.
    package func dial() throws(VolumeError) -> LinkLine {
        let stream =
            if let serialPort { try ByteStream(serialPort: serialPort) } else { try ByteStream(connectingTo: path) }
        let capture = try LinkCapture.requestedPath.map(LinkCapture.init)
        var line = LinkLine(stream: stream, capture: capture, claim: claim)
        guard serialPort == nil else { return line }
        line.redial = { [path, user = stream.descriptor.peer] () throws(VolumeError) in
            let socket = try ByteStream(connectingTo: path).descriptor
            // Whoever may replace the socket could otherwise lead root to any other.
            guard socket.peer == user else { throw VolumeError(EACCES, "another user is now listening in its place") }
            return socket
        }
        return line
    }

    /// A socket cannot be opened, so a file beside it bears the locks. Whoever may connect may lock.
    package static func lockFile(of socketPath: String) throws(VolumeError) -> Descriptor {
        if let porter = Porter.current { return try porter.fetch(.lockLink, socketPath) }
        guard let socket = SystemFiles.status(of: socketPath) else { throw VolumeError(errno) }
        let path = socketPath + ".lock"
        do {
            let file = try Descriptor(path: path, flags: O_RDWR | O_CREAT | O_EXCL, mode: 0o600)
            _ = fchown(file.number, socket.st_uid, socket.st_gid)
            fchmod(file.number, socket.st_mode & 0o666)
            return file
        } catch {
            guard error.errno == EEXIST else { throw error }
            return try Descriptor(path: path, flags: O_RDWR | O_NOFOLLOW)
        }
    }
}
