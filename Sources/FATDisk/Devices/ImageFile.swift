import CFATLinux
import FATSupport
import Glibc

/// A disk image in an ordinary file, reached through the host's page cache. It never grows.
package final class ImageFile: BlockDevice {
    package let descriptor: Descriptor
    package let size: Int
    package let sectorSize = 512
    package let isReadOnly: Bool
    /// All its room on the host has been set aside, so that no write can fail for lack of that.
    private let isReserved: Bool

    package init(_ descriptor: Descriptor, isReadOnly: Bool) throws(VolumeError) {
        self.descriptor = descriptor
        self.isReadOnly = isReadOnly
        let status = try descriptor.status()
        size = status.st_size.roundedDown(to: sectorSize)
        isReserved = status.st_blocks * 512 >= size
    }

    package func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        try buffer.withUnsafeMutableBytes { bytes throws(VolumeError) in try descriptor.read(into: bytes, at: offset) }
    }

    package func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        try bytes.withUnsafeBytes { bytes throws(VolumeError) in try descriptor.write(bytes, at: offset) }
    }

    package func flush() throws(VolumeError) { try descriptor.flush() }

    package func discard(_ range: Range<Int>) throws(VolumeError) {
        guard range.isEmpty || linux_punch_hole(descriptor.number, range.lowerBound, range.count) == 0 else {
            throw .system("cannot punch a hole in the image")
        }
    }

    /// A hole reads as zeros, and keeps a sparse image so.
    package func writeZeros(_ range: Range<Int>) throws(VolumeError) {
        do { try discard(range) } catch { return try fillWithZeros(range) }
        if isReserved, !range.isEmpty, linux_reserve(descriptor.number, range.lowerBound, range.count) != 0 {
            try fillWithZeros(range)
        }
    }
}
