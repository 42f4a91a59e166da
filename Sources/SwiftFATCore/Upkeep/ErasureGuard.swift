import FATDisk
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// Keeps a format from erasing anything unasked.
enum ErasureGuard {
    /// `image` is the file, if the device is all of one.
    static func requireBlank(_ device: any BlockDevice, image: DeviceFile?) throws(VolumeError) {
        var found = try content(of: device)
        if found == nil, let image, try !endsBlank(image) { found = "data" }
        if let found { throw VolumeError(EEXIST, "it holds \(found)").advising(.erase) }
    }

    /// What formatting would destroy, or nil if the device is blank wherever a volume would show.
    static func content(of device: any BlockDevice) throws(VolumeError) -> String? {
        let content = try DeviceContent(of: device)
        if case .foreign(let name) = content { return name }
        if let table = try? PartitionTable(on: device), table.partitions.allSatisfy({ $0.range.lowerBound > 0 }) {
            return "a partition table (\(table.scheme.rawValue)) with \(counted(table.partitions.count, "partition"))"
        }
        if content == .volume {
            let format = (try? Layout(probing: device))?.format
            return "\(format?.titleWithArticle ?? "a damaged FAT or exFAT") volume"
        }
        if content == .headless { return "a FAT volume that has lost its boot sector" }
        if (try? LostTable(on: device)) != nil { return "a volume that has lost its partition table" }
        // The FAT and the data of a large card start far in, on the border of a mebibyte.
        let reach = min(mebibyte, device.size)
        let samples = stride(from: mebibyte, to: min(256 * mebibyte, device.size), by: mebibyte)
            .map { Range(start: $0, count: device.sectorSize) }
        for range in [0..<reach, device.size - reach..<device.size] + samples where try !device.isBlank(range) {
            return "data"
        }
        return nil
    }

    /// Looks at the bytes after an image's last whole sector, which are all there is of a short file.
    private static func endsBlank(_ file: DeviceFile) throws(VolumeError) -> Bool {
        var end = [UInt8](zeros: 512)
        guard pread(file.descriptor.number, &end, 512, file.device.size) >= 0 else { throw .system("cannot read") }
        return end.allSatisfy { $0 == 0 }
    }
}
