import CFATLinux
import FATSupport
import Glibc

/// A Unix socket that waits for hosts. Its file goes when it does.
package final class SocketListener: Sendable {
    let descriptor: Descriptor
    private let path: String

    /// Replaces the socket of a server that has died, and nothing else. Only the owner may connect.
    package init(path: String) throws(VolumeError) {
        if let status = SystemFiles.status(of: path, followingLink: false) {
            guard status.st_mode & S_IFMT == S_IFSOCK else {
                throw VolumeError(EEXIST, "this exists and is no socket", remedy: "Choose another name.")
            }
            let probe = try Descriptor.unixSocket()
            defer { withExtendedLifetime(probe) {} }
            guard try probe.call(connect, with: path) != 0, errno == ECONNREFUSED else {
                throw VolumeError(EADDRINUSE, "something is already listening here", remedy: "Choose another name.")
            }
            unlink(path)
        }
        let socket = try Descriptor.unixSocket()
        fchmod(socket.number, 0o600)
        guard try socket.call(bind, with: path) == 0, listen(socket.number, 8) == 0 else {
            throw .system("cannot listen")
        }
        descriptor = socket
        self.path = path
    }

    deinit { unlink(path) }

    func accept() -> ByteStream? {
        let number = linux_accept(descriptor.number)
        return number < 0 ? nil : ByteStream(socket: Descriptor(owning: number))
    }
}
