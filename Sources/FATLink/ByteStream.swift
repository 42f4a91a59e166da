import FATSupport
import Glibc

/// A connected Unix socket or a serial port. No call blocks.
package struct ByteStream: Sendable {
    package let descriptor: Descriptor
    private let isSocket: Bool

    init(socket: Descriptor) {
        _ = fcntl(socket.number, F_SETFL, O_NONBLOCK)
        (descriptor, isSocket) = (socket, true)
    }

    /// Makes the port pass every byte unchanged. Its speed and hardware flow control stay as `stty` left them.
    package init(serialPort port: Descriptor) throws(VolumeError) {
        var settings = termios()
        guard tcgetattr(port.number, &settings) == 0 else { throw VolumeError(ENOTTY, "this is no serial port") }
        cfmakeraw(&settings)
        settings.c_iflag &= ~tcflag_t(IXOFF | IXANY)
        settings.c_cflag |= tcflag_t(CLOCAL | CREAD)
        guard tcsetattr(port.number, TCSANOW, &settings) == 0, fcntl(port.number, F_SETFL, O_NONBLOCK) == 0 else {
            throw .system("cannot set up the serial port")
        }
        (descriptor, isSocket) = (port, false)
    }

    package init(connectingTo path: String) throws(VolumeError) {
        let socket = try Descriptor.unixSocket()
        guard try socket.call(connect, with: path) == 0 else {
            guard errno == ECONNREFUSED || errno == ENOENT else { throw .system("cannot connect") }
            throw VolumeError(errno, "no accessory is listening", remedy: "`swiftfat serve` simulates one.")
        }
        self.init(socket: socket)
    }

    /// Returns how many bytes were taken, or nil if the other end has gone.
    package func send(_ bytes: ArraySlice<UInt8>) -> Int? {
        let count = bytes.withUnsafeBytes {
            isSocket
                ? Glibc.send(descriptor.number, $0.baseAddress, $0.count, Int32(MSG_NOSIGNAL))
                : write(descriptor.number, $0.baseAddress, $0.count)
        }
        return count >= 0 ? count : Self.isTransient ? 0 : nil
    }

    /// Returns how many bytes were put into `buffer`, or nil if the other end has gone.
    package func receive(into buffer: inout [UInt8]) -> Int? {
        let count = buffer.withUnsafeMutableBytes { read(descriptor.number, $0.baseAddress, $0.count) }
        return count > 0 ? count : count < 0 && Self.isTransient ? 0 : nil
    }

    private static var isTransient: Bool { errno == EAGAIN || errno == EINTR }
}

extension Descriptor {
    static func unixSocket() throws(VolumeError) -> Descriptor {
        let number = socket(AF_UNIX, Int32(SOCK_STREAM.rawValue | SOCK_CLOEXEC.rawValue | SOCK_NONBLOCK.rawValue), 0)
        guard number >= 0 else { throw .system("cannot make a socket") }
        return Descriptor(owning: number)
    }

    /// Calls `connect` or `bind` with the address of `path`.
    func call(_ function: (Int32, UnsafePointer<sockaddr>?, socklen_t) -> Int32, with path: String)
        throws(VolumeError) -> Int32
    {
        var address = sockaddr_un()
        address.sun_family = sa_family_t(AF_UNIX)
        let room = MemoryLayout.size(ofValue: address.sun_path) - 1
        guard path.utf8.count <= room else {
            throw VolumeError(ENAMETOOLONG, "a socket's path can have at most \(room) bytes", remedy: "Move it up.")
        }
        withUnsafeMutableBytes(of: &address.sun_path) { $0.copyBytes(from: path.utf8) }
        return withUnsafeBytes(of: address) {
            function(number, $0.baseAddress?.assumingMemoryBound(to: sockaddr.self), socklen_t($0.count))
        }
    }
}
