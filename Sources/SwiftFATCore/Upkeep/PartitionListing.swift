import FATDisk
import FATSupport

/// A partition's entry, with the table that has it and the disk on which that lies.
struct PartitionListing {
    let partition: Partition
    let table: PartitionTable
    let disk: any BlockDevice
    /// Nil for a medium that is claimed whole.
    let file: DeviceFile?
}

extension PartitionListing {
    /// For the part of a medium that has been opened. `table` reads that of a disk.
    init?(
        of part: ClaimedDevice, in whole: MediumOpener,
        table read: (any BlockDevice) throws(VolumeError) -> PartitionTable?
    ) throws(VolumeError) {
        guard let number = part.partition else {
            guard part.offset == 0, let node = whole.file?.node else { return nil }
            self.init(of: node)
            return
        }
        guard let disk = whole.file?.device ?? part.whole, let table = try read(disk),
            let partition = table.partitions.first(where: { $0.number == number })
        else { return nil }
        self.init(partition: partition, table: table, disk: disk, file: whole.file)
    }

    /// Lends out the disk for a change to its table.
    func change(_ edit: (any BlockDevice) throws(VolumeError) -> Void) throws(VolumeError) {
        guard var file else { return try edit(disk) }
        // udev probes a whole disk anew once it has been open for writing, so that has waited until now.
        if file.device.isReadOnly {
            do { file = try DeviceFile(path: file.path, mode: .readWrite) } catch {
                throw VolumeError(error.errno, "its disk cannot be written: \(error.context)")
            }
        }
        try file.withTableLocked { () throws(VolumeError) in try edit(file.device) }
    }

    /// For a partition's own node. Nil unless its disk can be read, and lists it.
    init?(of node: BlockNode) {
        guard let path = node.disk?.path, let file = try? DeviceFile(path: path, mode: .readOnly),
            let table = try? PartitionTable(on: file.device),
            let partition = table.partitions.first(where: { $0.range == node.range })
        else { return nil }
        self.init(partition: partition, table: table, disk: file.device, file: file)
    }
}
