import FATDisk
import FATFormat
import FATSupport

extension VolumeLocation {
    /// The volume that starts at a given byte, whether or not a partition table lists it.
    package init(on device: any BlockDevice, offset: Int) throws(VolumeError) {
        let partitions = (try? PartitionTable(probing: device))?.partitions ?? []
        // A partition may have a node of its own, and is then claimed through that.
        if let partition = partitions.first(where: { $0.range.lowerBound == offset }) {
            try self.init(on: device, partition: partition.number)
            return
        }
        do throws(VolumeError) {
            try device.requireSector(at: offset)
            let rest = device.slice(offset..<device.size)
            let content = try DeviceContent(of: rest)
            do { try content.requireVolume() } catch { throw error.about("at offset \(offset)") }
            let size = try content == .headless ? rest.size : Layout(probing: rest).volumeSize
            self.init(range: Range(start: offset, count: min(size.roundedUp(to: device.sectorSize), rest.size)))
            (isOnlyVolume, isHeadless) = (false, content == .headless)
        } catch {
            throw Self.mistakenForSectors(offset, among: partitions) ?? error
        }
    }

    /// fdisk shows where a partition starts in sectors, and people copy that number.
    static func mistakenForSectors(_ offset: Int, among partitions: [Partition]) -> VolumeError? {
        guard offset > 0, let meant = partitions.first(where: { $0.range.lowerBound / 512 == offset }) else {
            return nil
        }
        return VolumeError(
            kind: .invalidArgument, "an offset counts bytes, and \(offset) is the sector of partition \(meant.number)",
            remedy: "Did you mean \(meant.range.lowerBound)?")
    }
}
