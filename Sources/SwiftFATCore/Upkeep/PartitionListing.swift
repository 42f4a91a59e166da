import FATDisk

/// A partition's entry, with the table that has it and the disk on which that lies.
struct PartitionListing {
    let partition: Partition
    let table: PartitionTable
    let disk: any BlockDevice
    /// Nil for a medium that is claimed whole.
    let file: DeviceFile?
}

extension PartitionListing {
    /// For a partition's own node. Nil unless its disk can be read, and lists it.
    init?(of node: BlockNode) {
        guard let path = node.disk?.path, let file = try? DeviceFile(path: path, mode: .readOnly),
            let table = try? PartitionTable(on: file.device),
            let partition = table.partitions.first(where: { $0.range == node.range })
        else { return nil }
        self.init(partition: partition, table: table, disk: file.device, file: file)
    }
}
