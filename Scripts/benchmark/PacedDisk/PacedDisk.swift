import CFATFuse
import FATSupport
import Glibc

/// Serves an image as a file, one command at a time. A loop device on that file is a simulated stick.
@main
enum PacedDisk {
    private static let usage = """
        Usage: PacedDisk IMAGE FILE READ_US WRITE_US FLUSH_US READ_BYTES_PER_S WRITE_BYTES_PER_S
        Mounts on FILE, which must exist, and stays in the foreground until it is unmounted.

        """

    // There is one thread, so these need no lock.
    nonisolated(unsafe) private static var image: PacedImage!
    nonisolated(unsafe) private static let buffer = UnsafeMutableRawBufferPointer.allocate(
        byteCount: mebibyte, alignment: 4096)

    static func main() {
        let words = Array(CommandLine.arguments.dropFirst())
        let numbers = words.dropFirst(2).compactMap(Double.init).filter { $0 >= 0 && $0 < 1e12 }
        guard words.count == 7, numbers.count == 5, numbers[3] >= 1, numbers[4] >= 1 else { fail(usage) }
        do throws(VolumeError) {
            let file = try Descriptor(path: words[0], flags: O_RDWR)
            image = PacedImage(
                file: file, size: try file.status().st_size,
                reading: .init(latency: .microseconds(numbers[0]), bytesPerSecond: numbers[3]),
                writing: .init(latency: .microseconds(numbers[1]), bytesPerSecond: numbers[4]),
                flushing: .init(latency: .microseconds(numbers[2])))
        } catch {
            fail("PacedDisk: \(error)\n")
        }

        var (arguments, table) = (fuse_args(), operations)
        for word in ["PacedDisk", "-o", "subtype=paced,max_read=\(mebibyte)"] { fuse_opt_add_arg(&arguments, word) }
        guard let session = cfuse_session_new(&arguments, &table, nil), fuse_session_mount(session, words[1]) == 0
        else { fail("PacedDisk: cannot mount on \(words[1].printable)\n") }
        exit(fuse_session_loop(session) == 0 ? EXIT_SUCCESS : EXIT_FAILURE)
    }

    private static func fail(_ message: String) -> Never {
        _ = write(STDERR_FILENO, message, message.utf8.count)
        exit(EXIT_FAILURE)
    }

    private static func serve(_ request: fuse_req_t?, _ reply: () throws -> Int32) {
        do { _ = try reply() } catch { fuse_reply_err(request, (error as? VolumeError)?.errno ?? EIO) }
    }

    /// The root is the file itself, so there are no names to look up.
    private static var operations: fuse_lowlevel_ops {
        var table = fuse_lowlevel_ops()
        table.`init` = { _, connection in
            connection?.pointee.max_read = UInt32(mebibyte)
            connection?.pointee.max_write = UInt32(mebibyte)
        }
        table.getattr = { request, inode, _ in
            var status = stat()
            (status.st_ino, status.st_mode, status.st_nlink) = (ino_t(inode), S_IFREG | 0o600, 1)
            status.st_size = PacedDisk.image.size
            fuse_reply_attr(request, &status, 1e9)
        }
        table.open = { request, _, file in
            // A page cache in between would hide the pace.
            file?.pointee.direct_io = 1
            fuse_reply_open(request, file)
        }
        table.read = { request, _, count, offset, _ in
            PacedDisk.serve(request) {
                let part = PacedDisk.buffer.part(from: 0, count: count)
                let count = try PacedDisk.image.read(into: part, at: offset)
                return fuse_reply_buf(request, part.baseAddress?.assumingMemoryBound(to: CChar.self), count)
            }
        }
        table.write = { request, _, bytes, count, offset, _ in
            PacedDisk.serve(request) {
                try PacedDisk.image.write(UnsafeRawBufferPointer(start: bytes, count: count), at: offset)
                return fuse_reply_write(request, count)
            }
        }
        table.fsync = { request, _, _, _ in
            PacedDisk.serve(request) {
                try PacedDisk.image.flush()
                return fuse_reply_err(request, 0)
            }
        }
        return table
    }
}
