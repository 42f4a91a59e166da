import FATDisk
import FATSupport
import Glibc

/// A card with sectors that cannot be read until they are written, if that cures them.
final class WornDevice: BlockDevice, @unchecked Sendable {
    let (sectorSize, isReadOnly) = (512, false)
    private let base: any BlockDevice
    private let isCurable: Bool
    private var bad: Set<Int>

    init(over base: any BlockDevice, unreadable: [Range<Int>], isCurable: Bool = true) {
        (self.base, self.isCurable, bad) = (base, isCurable, Set(unreadable.flatMap(Self.sectors)))
    }

    var size: Int { base.size }

    private static func sectors(in range: Range<Int>) -> Range<Int> { range.lowerBound / 512..<range.upperBound / 512 }

    func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        guard bad.isDisjoint(with: Self.sectors(in: Range(start: offset, count: buffer.byteCount))) else {
            throw VolumeError(EIO)
        }
        try base.read(into: &buffer, at: offset)
    }

    func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        if isCurable { bad.subtract(Self.sectors(in: Range(start: offset, count: bytes.byteCount))) }
        try base.write(bytes, at: offset)
    }

    func flush() {}
}
