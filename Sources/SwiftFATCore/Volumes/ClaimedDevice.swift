import FATDisk
import FATSupport
import Glibc

/// A volume's bytes, and the claim on them. Nothing gets through once the claim has been released.
final class ClaimedDevice: BlockDevice {
    private struct Access {
        let whole: any BlockDevice
        let part: any BlockDevice
        let door: Door
    }

    let size: Int
    let sectorSize: Int
    let isReadOnly: Bool
    private let access: Locked<Access?>

    init(_ range: Range<Int>, of whole: any BlockDevice, behind door: Door) {
        let part = whole.slice(range)
        (size, sectorSize, isReadOnly) = (part.size, part.sectorSize, part.isReadOnly)
        access = Locked(Access(whole: whole, part: part, door: door))
    }

    deinit { release() }

    var whole: (any BlockDevice)? { access.withLock { $0?.whole } }

    /// Hangs up first, so that the next holder finds a link free however long this object lives.
    func release() {
        let claim = access.withLock { $0.take()?.door.claim }
        claim?.release()
    }

    func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        try part(with: Range(start: offset, count: buffer.byteCount)).read(into: &buffer, at: offset)
    }

    func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        try part(with: Range(start: offset, count: bytes.byteCount)).write(bytes, at: offset)
    }

    func flush() throws(VolumeError) { try part(with: 0..<0).flush() }
    func discard(_ range: Range<Int>) throws(VolumeError) { try part(with: range).discard(range) }
    func writeZeros(_ range: Range<Int>) throws(VolumeError) { try part(with: range).writeZeros(range) }

    private func part(with range: Range<Int>) throws(VolumeError) -> any BlockDevice {
        try requireWithin(range)
        guard let part = access.withLock({ $0?.part }) else { throw VolumeError(EBADF, "the device has been released") }
        return part
    }
}
