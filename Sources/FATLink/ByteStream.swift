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
        if let porter = Porter.current {
            self.init(socket: try porter.fetch(.connect, path))
            return
        }
        let socket = try Descriptor.unixSocket()
        guard try socket.call(connect, with: path) == 0 else {
            guard errno == ECONNREFUSED || errno == ENOENT else { throw .system("cannot connect") }
            throw VolumeError(errno, "no accessory is listening").advising(.listen)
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
