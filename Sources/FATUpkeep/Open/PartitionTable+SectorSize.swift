import FATDisk
import FATFormat
import FATSupport

// An MBR counts in its disk's sectors, and does not say how large they are. Nor does an image, or the adapter that
// a disk has been moved to. Only what lies in the partitions can tell.
extension PartitionTable {
    /// The table of a device, in the sectors that it is likeliest to count in.
    package init?(probing device: any BlockDevice) throws(VolumeError) {
        guard let table = try Self(on: device) else { return nil }
        self = table.likeliestReading(on: device)
    }

    func likeliestReading(on device: any BlockDevice) -> Self {
        // No volume has smaller sectors than its disk.
        guard scheme == .mbr, !partitions.contains(where: { layout(of: $0, on: device)?.sectorSize == sectorSize })
        else { return self }
        return readings(on: device).max { $0.evidence < $1.evidence }?.table ?? self
    }

    /// This table, and the same in each larger sector size that the device has room for or a sign of.
    func readings(on device: any BlockDevice) -> [(table: Self, evidence: Int)] {
        guard scheme == .mbr else { return [(self, 0)] }
        let wider = Layout.sectorSizes.filter { $0 > sectorSize }.compactMap { try? Self(on: device, sectorSize: $0) }
        return ([self] + wider).map { ($0, $0.evidence(on: device)) }.filter { $1 > 0 || $0.isPossible(on: device) }
    }

    private func isPossible(on device: any BlockDevice) -> Bool {
        sectorSize == device.sectorSize || partitions.allSatisfy { $0.range.upperBound <= device.size }
    }

    /// One reading's first partition may start where another's second does, so it matters how well a volume fits.
    private func evidence(on device: any BlockDevice) -> Int {
        partitions.filter { $0.range.lowerBound > 0 }.reduce(0) { sum, partition in
            if let layout = layout(of: partition, on: device) {
                guard layout.sectorSize >= sectorSize, layout.volumeSize <= partition.range.count else { return sum }
                let fills = layout.volumeSize > partition.range.count / 2
                return sum + 1 + (fills ? 2 : 0) + (layout.sectorSize == sectorSize ? 1 : 0)
            }
            guard isPossible(on: device) else { return sum }
            // A logical partition has been found through a further sector of the table.
            let isFound =
                partition.number > 4 || (try? DeviceContent(of: device.slice(partition.range))) ?? .unknown != .unknown
            return sum + (isFound ? 1 : 0)
        }
    }

    private func layout(of partition: Partition, on device: any BlockDevice) -> Layout? {
        Layout(statedOn: device.slice(partition.range))
    }
}
