import CFATLinux
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// Reads the files that a ``HostScan`` has listed.
final class HostReader: FileSource {
    /// Small enough to stay in the processor's cache between the read and the copy.
    static let pieceSize = 256 * kibibyte

    private let meter: Meter
    private let buffer = AlignedBuffer(count: pieceSize)
    private var current: (folder: Manifest, descriptor: Descriptor)?

    init(_ meter: Meter) { self.meter = meter }

    func read(_ item: Manifest.Item, in folder: Manifest, shortcut: ImagePlace?, into consume: Consumer)
        throws(VolumeError)
    {
        var path: String { folder.path(of: item) }
        try meter.advance(by: 0, in: path)
        if let bytes = folder.link(of: item)?.stored {
            try bytes.span.withUnsafeBytes { bytes throws(VolumeError) in try consume(bytes, 0) }
            return try meter.advance(by: bytes.count, in: path)
        }
        let file = try concerning(path) { () throws(VolumeError) in
            try Descriptor(name: folder.name(of: item), in: descriptor(of: folder).number, flags: O_RDONLY | O_NONBLOCK)
        }
        defer { withExtendedLifetime(file) {} }
        let before = try concerning(path) { () throws(VolumeError) in try Self.status(of: file, listedAs: item) }
        var done = 0
        // The kernel copies once where we would twice, and on some file systems not at all. Where it declines or
        // fails, the ordinary way takes over, and tells whose fault it is.
        while let shortcut, case let count = min(item.size - done, 16 * mebibyte).roundedDown(to: mebibyte), count > 0,
            linux_copy_range(file.number, done, shortcut.file.number, shortcut.offset + done, count) == count
        {
            done += count
            try meter.advance(by: count, in: path)
        }
        try (done..<item.size).forEachPiece(of: Self.pieceSize) { range throws(VolumeError) in
            let piece = buffer.bytes.part(from: 0, count: range.count)
            try concerning(path) { () throws(VolumeError) in
                do throws(VolumeError) { try file.read(into: piece, at: range.lowerBound) } catch {
                    _ = try Self.status(of: file, listedAs: item)
                    throw error
                }
            }
            try consume(UnsafeRawBufferPointer(piece), range.lowerBound)
            try meter.advance(by: piece.count, in: path)
        }
        try concerning(path) { () throws(VolumeError) in
            let after = try Self.status(of: file, listedAs: item)
            // A writer may put the time back. Losing its name to a newer version leaves the file whole.
            guard Timestamp(after.st_ctim) == Timestamp(before.st_ctim) || after.st_nlink != before.st_nlink else {
                throw .changed
            }
            // As in /proc, where files claim no size.
            guard item.size > 0 || pread(file.number, buffer.bytes.baseAddress, 1, 0) <= 0 else {
                throw VolumeError(EINVAL, "it has more bytes than its size says", remedy: "Copy it with cp first.")
            }
        }
    }

    /// One that differs from its listing may be in the middle of being saved.
    private static func status(of file: Descriptor, listedAs item: Manifest.Item) throws(VolumeError) -> stat {
        let status = try file.status()
        guard status.st_size == item.size, Timestamp(status.st_mtim) == item.modified else { throw .changed }
        return status
    }

    /// Reads a stream to its end.
    func read(_ stream: Stream, into consume: Consumer) throws(VolumeError) {
        for offset in stride(from: 0, to: .max, by: Self.pieceSize) {
            let count = try concerning("the input") { () throws(VolumeError) in try stream.read(into: buffer.bytes) }
            try meter.advance(by: count, in: "-")
            try consume(UnsafeRawBufferPointer(buffer.bytes.part(from: 0, count: count)), offset)
            guard count == Self.pieceSize else { return }
        }
    }

    private func descriptor(of folder: Manifest) throws(VolumeError) -> Descriptor {
        if let current, current.folder === folder { return current.descriptor }
        let path = folder.origin.isEmpty ? "." : folder.origin
        let descriptor = try Descriptor(name: path, in: AT_FDCWD, flags: O_RDONLY | O_DIRECTORY)
        current = (folder, descriptor)
        return descriptor
    }
}
