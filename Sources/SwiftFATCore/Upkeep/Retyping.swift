import FATDisk
import FATFormat
import FATSupport
import FATUpkeep

/// Sees to the type of a partition that has been formatted.
///
/// It comes after the volume is durable, so a cut leaves at worst a sound volume under the old type.
struct Retyping {
    let layout: Layout
    let isForEFI: Bool
    let report: (String) -> Void

    private var content: String { isForEFI ? "an EFI system partition" : layout.format.title }

    /// Corrects the type in a table that we have opened, and in a hybrid MBR beside it. `file` is nil for a medium
    /// that is claimed whole.
    func correct(_ partition: Partition, in table: PartitionTable, on disk: any BlockDevice, file: DeviceFile?)
        throws(VolumeError)
    {
        try correct(entry: partition, in: table, on: disk, file: file)
        // The firmware that a hybrid MBR is for knows no EFI system partition.
        for twin in table.hybrids where twin.range == partition.range {
            try Self(layout: layout, isForEFI: false) { report("in the hybrid MBR, " + $0) }
                .correct(entry: twin, in: table, on: disk, file: file)
        }
    }

    /// A failure is an error only if the type was asked for.
    private func correct(
        entry partition: Partition, in table: PartitionTable, on disk: any BlockDevice, file: DeviceFile?
    ) throws(VolumeError) {
        guard let type = partition.neededType(for: layout, isForEFI: isForEFI) else { return }
        func set() throws(VolumeError) { try table.setType(of: partition, to: type, on: disk) }
        do throws(VolumeError) {
            if let file { try file.withTableLocked(set) } else { try set() }
            report(
                "changed the type of partition \(partition.number) from \(partition.type) to \(type), for \(content)")
        } catch {
            let failure = VolumeError(
                error.errno, "the volume is made, but \(mismatch(of: partition)), and \(error.context)",
                remedy: command(setting: type, of: partition, on: file?.path))
            if isForEFI { throw failure }
            report(failure.description)
        }
    }

    /// For a partition's own node. The table lies outside what the user has named, so it is only read.
    func advise(on node: BlockNode) {
        guard let path = node.disk?.path, let disk = try? DeviceFile(path: path, mode: .readOnly) else {
            return report("the partition table cannot be read, so see to it that the type there suits \(content)")
        }
        guard let partition = try? PartitionTable(on: disk.device)?.partitions.first(where: { $0.range == node.range }),
            let type = partition.neededType(for: layout, isForEFI: isForEFI)
        else { return }
        report("\(mismatch(of: partition)). \(command(setting: type, of: partition, on: path))")
    }

    private func mismatch(of partition: Partition) -> String {
        "partition \(partition.number) has the type \(partition.type), which does not suit \(content)"
    }

    private func command(setting type: PartitionType, of partition: Partition, on path: String?) -> String {
        "`sfdisk --part-type \(path?.printable ?? "DISK") \(partition.number) \(type)` sets the right one."
    }
}
