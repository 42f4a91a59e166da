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

    /// Corrects the type in the partition's table, and in a hybrid MBR beside it.
    func correct(_ listing: PartitionListing?) throws(VolumeError) {
        guard let listing else {
            return report("the partition table cannot be read, so see to it that the type there suits \(content)")
        }
        try correct(listing.partition, in: listing)
        // The firmware that a hybrid MBR is for knows no EFI system partition.
        for twin in listing.table.hybrids where twin.range == listing.partition.range {
            try Self(layout: layout, isForEFI: false) { report("in the hybrid MBR, " + $0) }.correct(twin, in: listing)
        }
    }

    /// A failure is an error only if the type was asked for.
    private func correct(_ partition: Partition, in listing: PartitionListing) throws(VolumeError) {
        guard let type = partition.type.corrected(for: layout, at: partition.range, isForEFI: isForEFI) else { return }
        let (number, path) = (partition.number, listing.file?.path.printable ?? "DISK")
        do throws(VolumeError) {
            try listing.change { disk throws(VolumeError) in
                try listing.table.setType(of: partition, to: type, on: disk)
            }
            report("changed the type of partition \(number) from \(partition.type) to \(type), for \(content)")
        } catch {
            let mismatch = "partition \(number) has the type \(partition.type), which does not suit \(content)"
            let failure = VolumeError(
                error.errno, "the volume is made, but \(mismatch), and \(error.context)",
                remedy: "`sfdisk --part-type \(path) \(number) \(type)` sets the right one.")
            if isForEFI { throw failure }
            report(failure.description)
        }
    }
}
