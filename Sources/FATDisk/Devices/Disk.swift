import CFATLinux
import FATSupport
import Glibc

/// A Linux block device, reached around the page cache so that writes leave in the order we choose.
package final class Disk: CardInReader {
    /// To be given to `open`, besides the access mode.
    package static let openFlags = linux_o_direct

    package let descriptor: Descriptor
    package let size: Int
    package let sectorSize: Int
    package let isReadOnly: Bool
    /// Which medium was in the drive when it was opened. Kernels before 5.15 do not say.
    private let medium: UInt64?

    package init(_ descriptor: Descriptor, isReadOnly: Bool) throws(VolumeError) {
        var sectorSize: Int32 = 0
        var isProtected: Int32 = 0
        medium = Self.medium(in: descriptor)
        size = lseek(descriptor.number, 0, SEEK_END)
        guard size >= 0, linux_sector_size(descriptor.number, &sectorSize) == 0,
            linux_is_read_only(descriptor.number, &isProtected) == 0
        else { throw .system("cannot examine the device") }
        guard sectorSize <= 4096 else {
            throw VolumeError(EINVAL, "the device has \(sectorSize)-byte sectors, and FAT allows at most 4096")
        }
        self.descriptor = descriptor
        self.sectorSize = Int(sectorSize)
        self.isReadOnly = isReadOnly || isProtected != 0
    }

    private init(after earlier: Disk, medium: UInt64) {
        (descriptor, sectorSize, isReadOnly) = (earlier.descriptor, earlier.sectorSize, earlier.isReadOnly)
        (self.medium, size) = (medium, max(lseek(descriptor.number, 0, SEEK_END), 0))
    }

    package var successor: (any CardInReader)? {
        Self.medium(in: descriptor).flatMap { $0 == medium ? nil : Disk(after: self, medium: $0) }
    }

    package var isReaderGone: Bool { (try? requirePresence()) == nil && successor == nil }

    package func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        try buffer.withUnsafeMutableBytes { bytes throws(VolumeError) in
            let bounce = bounceBuffer(for: UnsafeRawBufferPointer(bytes))
            try descriptor.read(into: bounce?.bytes ?? bytes, at: offset)
            try requireSameMedium()
            if let bounce { withExtendedLifetime(bounce) { bytes.copyMemory(from: .init(bounce.bytes)) } }
        }
    }

    package func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        try bytes.withUnsafeBytes { bytes throws(VolumeError) in
            let bounce = bounceBuffer(for: bytes)
            defer { withExtendedLifetime(bounce) {} }
            bounce?.bytes.copyMemory(from: bytes)
            try requireSameMedium()
            do throws(VolumeError) {
                try descriptor.write(bounce.map { UnsafeRawBufferPointer($0.bytes) } ?? bytes, at: offset)
            } catch {
                // Past the end of a device that has gone, Linux says that there is no space left.
                try requirePresence()
                throw error
            }
        }
    }

    package func flush() throws(VolumeError) {
        try descriptor.flush()
        try requireSameMedium()
        try requirePresence()
    }

    /// Writes to a device that has been pulled out can seem to succeed, but its size drops to zero.
    private func requirePresence() throws(VolumeError) {
        guard lseek(descriptor.number, 0, SEEK_END) >= size else { throw VolumeError(EIO, "the device has gone") }
    }

    package func discard(_ range: Range<Int>) throws(VolumeError) {
        try requireSameMedium()
        guard linux_discard(descriptor.number, UInt64(range.lowerBound), UInt64(range.count)) == 0 else {
            throw .system("cannot discard")
        }
    }

    private func bounceBuffer(for bytes: UnsafeRawBufferPointer) -> AlignedBuffer? {
        Int(bitPattern: bytes.baseAddress) % sectorSize == 0 ? nil : AlignedBuffer(count: bytes.count)
    }

    /// After a card swap, the old descriptor reaches the new card.
    private func requireSameMedium() throws(VolumeError) {
        guard Self.medium(in: descriptor) == medium else { throw VolumeError(EIO, "the card has been taken out") }
    }

    private static func medium(in descriptor: Descriptor) -> UInt64? {
        var sequence: UInt64 = 0
        return linux_disk_sequence(descriptor.number, &sequence) == 0 ? sequence : nil
    }
}
