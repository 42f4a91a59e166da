import FATDisk
import FATSupport
import FATUpkeep
import Glibc

/// A volume's bytes, and the claim on them. Nothing gets through after ``release()``.
package final class ClaimedDevice: BlockDevice {
    private struct Access {
        let whole: any BlockDevice
        let part: any BlockDevice
        let opener: MediumOpener
    }

    package let size: Int
    package let sectorSize: Int
    package let isReadOnly: Bool
    /// As the mount table shows it. That is the partition's own node, if the kernel has made one.
    package let name: String
    package let partition: Int?
    package let isImage: Bool
    /// The vendor and the model that its drive reports, if any.
    let identity: String
    /// Where it starts within what was opened.
    package let offset: Int
    private let access: Locked<Access?>

    init(_ found: VolumeLocation, of whole: any BlockDevice, from opener: MediumOpener) {
        let part = whole.slice(found.range)
        (size, sectorSize, isReadOnly) = (part.size, part.sectorSize, part.isReadOnly)
        (name, partition, offset) = (opener.name, found.partition, found.range.lowerBound)
        isImage = opener.file?.isImage == true
        identity = opener.file?.node?.identity ?? ""
        access = Locked(Access(whole: whole, part: part, opener: opener))
    }

    deinit { release() }

    var whole: (any BlockDevice)? { access.withLock { $0?.whole } }

    /// The same bytes, for a mount that is to outlast a reader's false report of a change. Nil unless it is a disk.
    package func resuming(log: @escaping @Sendable (String) -> Void) -> ResumingDevice? {
        (whole as? Disk).map { ResumingDevice($0, range: Range(start: offset, count: size), log: log) }
    }

    /// Hangs up first, so that the next holder finds a link free however long this object lives.
    package func release() {
        let claim = access.withLock { $0.take()?.opener.claim }
        claim?.release()
    }

    /// Releases the device, and has the kernel make nodes for the partitions of a table that has been put back.
    func rereadPartitions() {
        release()
        if let file = try? DeviceFile(path: name, mode: .readOnly), !file.isImage { try? file.rereadPartitions() }
    }

    /// Has this machine drop what it has cached of an image, as far as that is flushed. A disk is read around that.
    func forgetHostCache() {
        if isImage { access.withLock { $0?.opener.file?.descriptor }?.forgetCache() }
    }

    /// Lets others in and closes the disk, for a driver that the kernel is waiting for.
    ///
    /// While a disk is being removed, closing it waits for that unmount in turn. So this waits only for a moment.
    package func releaseDuringUnmount() {
        guard let opener = access.withLock({ $0?.opener }) else { return }
        opener.claim.release()
        guard let descriptor = opener.file?.descriptor, let closed = try? WakeEvent() else { return }
        let closing = try? SystemThread(name: "close") {
            descriptor.revoke()
            closed.signal()
        }
        if closing != nil { _ = closed.wait(until: .now + .seconds(2)) }
    }

    package func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        try part(with: Range(start: offset, count: buffer.byteCount)).read(into: &buffer, at: offset)
    }

    package func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        try part(with: Range(start: offset, count: bytes.byteCount)).write(bytes, at: offset)
    }

    package func flush() throws(VolumeError) { try part(with: 0..<0).flush() }
    package func discard(_ range: Range<Int>) throws(VolumeError) { try part(with: range).discard(range) }
    package func writeZeros(_ range: Range<Int>) throws(VolumeError) { try part(with: range).writeZeros(range) }

    private func part(with range: Range<Int>) throws(VolumeError) -> any BlockDevice {
        try requireWithin(range)
        guard let part = access.withLock({ $0?.part }) else { throw VolumeError(EBADF, "the device has been released") }
        return part
    }
}
