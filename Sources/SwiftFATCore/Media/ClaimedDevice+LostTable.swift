import FATDisk
import FATUpkeep

extension ClaimedDevice {
    /// Nil unless the volume was found without the table that should list it.
    var lostTable: LostTable? { partition == nil ? nil : whole.flatMap { try? LostTable(on: $0) } }

    /// Releases the device, and has the kernel make nodes for the partitions of a table that has been put back.
    func rereadPartitions() {
        release()
        if let file = try? DeviceFile(path: name, mode: .readOnly), !file.isImage { try? file.rereadPartitions() }
    }
}
