import FATDisk
import FATEngine
import FATSupport

/// The volume that a path stands for, opened and claimed.
///
/// The claim lasts until ``release()``, or until both the source and its ``device`` are gone.
package final class Source: Sendable {
    package enum Access: Equatable, Sendable {
        /// Reads without a claim, even while another writes.
        case inspect
        case read
        case write
        /// Falls back to reading if the medium cannot be written.
        case mount(readOnly: Bool)

        fileprivate var mode: DeviceFile.Mode {
            switch self {
            case .inspect, .read, .mount(readOnly: true): .readOnly
            case .write: .readWrite
            case .mount(readOnly: false): .readWriteIfAllowed
            }
        }
    }

    /// The volume's bytes, and no others.
    package let device: any BlockDevice
    /// The real path of what was opened. That is the partition's own node, if the kernel has made one.
    package let path: String
    package let partition: Int?
    package let isImage: Bool
    /// A mount asked to write, and may only read.
    package let isWriteProtected: Bool
    /// The block device that a fuseblk mount may take, without keeping anyone from another volume.
    package let exclusiveDevicePath: String?
    /// Nil when inspecting.
    package let claim: Claim?

    /// Errors start with `path`.
    package init(path: String, partition: Int?, access: Access) throws(VolumeError) {
        do throws(VolumeError) {
            let whole = try DeviceFile(path: path, mode: access.mode)
            let location = try VolumeLocation(on: whole.device, partition: partition)
            let (file, range) = try whole.narrowed(to: location.range, mode: access.mode)
            let isMount = if case .mount = access { true } else { false }
            let claim =
                access == .inspect
                ? nil : Claim(on: file, range: range, isExclusive: !file.device.isReadOnly, isForMount: isMount)
            try claim?.acquire()

            let isAlone = location.isOnlyVolume || file.path != whole.path
            let mayTake = isMount && !file.isImage && isAlone && !Claim.isHeldExclusively(device: file.path)
            device = file.device.slice(range)
            self.path = file.path
            self.partition = location.partition
            self.claim = claim
            isImage = file.isImage
            isWriteProtected = access.mode != .readOnly && file.device.isReadOnly
            exclusiveDevicePath = mayTake ? file.path : nil
        } catch {
            throw error.about(path.printable)
        }
    }

    /// The volume on a device that has no file, and that has been claimed as a whole.
    package init(on whole: any BlockDevice, name: String, partition: Int?, access: Access, claim: Claim)
        throws(VolumeError)
    {
        let location = try VolumeLocation(on: whole, partition: partition)
        device = whole.slice(location.range)
        (path, self.partition, self.claim) = (name, location.partition, claim)
        (isImage, exclusiveDevicePath) = (false, nil)
        isWriteProtected = access.mode != .readOnly && whole.isReadOnly
    }

    /// Lets others have the volume. Flush it first.
    package func release() { claim?.release() }
}
