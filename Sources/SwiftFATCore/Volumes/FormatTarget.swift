import FATDisk
import FATEngine
import FATSupport
import Glibc

/// An image file or a block device that is to be formatted, and the guards on what it holds now.
package struct FormatTarget {
    package let path: String
    package let partition: Int?
    /// The size to give an image file, which is made if it is missing.
    package let size: Int?
    /// Whether to write an MBR. If nil, only a whole drive gets one.
    package let wantsTable: Bool?
    package let mayErase: Bool

    package init(path: String, partition: Int?, size: Int?, wantsTable: Bool?, mayErase: Bool) {
        (self.path, self.partition, self.size) = (path, partition, size)
        (self.wantsTable, self.mayErase) = (wantsTable, mayErase)
    }

    /// Errors start with the path. `warn` hears of trouble that leaves the volume sound.
    package func format(with formatter: VolumeFormatter, warn: (VolumeError) -> Void) throws(VolumeError) -> Layout {
        var isOurs = false
        do {
            isOurs = try createIfMissing(for: formatter)
            return try formatExisting(with: formatter) { warn($0.about(path.printable)) }
        } catch {
            if isOurs { unlink(path) }
            throw error.about(path.printable)
        }
    }

    /// Formats a device that has no file, and that the caller has claimed. Errors do not name it.
    package func format(_ whole: any BlockDevice, with formatter: VolumeFormatter) throws(VolumeError) -> Layout {
        guard size == nil else { throw VolumeError(EINVAL, "only an image file can be given a size") }
        guard wantsTable != true || partition == nil else {
            throw VolumeError(EINVAL, "a partition cannot hold a partition table", remedy: "Leave out --table.")
        }
        let range = try range(on: whole)
        let old = whole.slice(range)
        if !mayErase, let content = try Self.content(of: old) { throw Self.occupied(by: content) }
        return try formatter.write(
            to: old, placement: wantsTable == true ? .partitioned : .bare(start: range.lowerBound))
    }

    private func createIfMissing(for formatter: VolumeFormatter) throws(VolumeError) -> Bool {
        guard SystemFiles.status(of: path) == nil, errno == ENOENT, partition == nil else { return false }
        guard let size else {
            throw VolumeError(ENOENT, "there is no such file or device").advising(.giveSize)
        }
        try formatter.validate(
            size: size, deviceSectorSize: 512, placement: wantsTable == true ? .partitioned : .bare())
        do {
            _ = try Descriptor(path: path, flags: O_WRONLY | O_CREAT | O_EXCL)
        } catch {
            throw VolumeError(error.errno, "cannot make the image: \(VolumeError(error.errno))")
        }
        return true
    }

    private func formatExisting(with formatter: VolumeFormatter, warn: (VolumeError) -> Void) throws(VolumeError)
        -> Layout
    {
        let whole = try DeviceFile(path: path, mode: .readWrite)
        try requireOptionsSuit(whole)
        let (file, range) = try whole.narrowed(to: range(on: whole.device), mode: .readWrite)
        let old = file.device.slice(range)
        let placement = placement(on: file, at: range.lowerBound)
        try formatter.validate(size: size ?? old.size, deviceSectorSize: old.sectorSize, placement: placement)

        let claim = Claim(
            on: file, range: Range(start: range.lowerBound, count: max(size ?? 0, old.size)), isExclusive: true)
        try claim.acquire()
        defer { claim.release() }
        if !mayErase {
            if let content = try Self.content(of: old) { throw Self.occupied(by: content) }
            if partition == nil, file.isImage, try !Self.endsBlank(file) { throw Self.occupied(by: "data") }
        }

        let layout = try formatter.write(to: size == nil ? old : resized(file), placement: placement)
        if partition == nil, !file.isImage, file.node?.disk == nil {
            do { try file.rereadPartitions() } catch { warn(error) }
        }
        return layout
    }

    private func requireOptionsSuit(_ file: DeviceFile) throws(VolumeError) {
        if size != nil, !file.isImage || partition != nil {
            throw VolumeError(EINVAL, "only a whole image file can be given a size").advising(.omitSize)
        }
        if size == nil, file.isImage, file.device.size == 0 {
            throw VolumeError(EINVAL, "the image is empty").advising(.giveSize)
        }
        if wantsTable == true, partition != nil || file.node?.disk != nil {
            throw VolumeError(EINVAL, "a partition cannot hold a partition table", remedy: "Leave out --table.")
        }
    }

    private func range(on device: any BlockDevice) throws(VolumeError) -> Range<Int> {
        guard let partition else { return 0..<device.size }
        let partitions = try PartitionTable(on: device)?.partitions ?? []
        guard let range = partitions.first(where: { $0.number == partition })?.range else {
            throw VolumeLocation.missing(partition, among: partitions)
        }
        guard range.upperBound <= device.size, range.lowerBound > 0,
            !partitions.contains(where: { $0.number != partition && $0.range.overlaps(range) })
        else {
            throw VolumeError(
                EINVAL, "partition \(partition) overlaps the table, another partition or the end of the device",
                remedy: "Mend the table with fdisk, or format the whole disk.")
        }
        return range
    }

    private func placement(on file: DeviceFile, at offset: Int) -> VolumeFormatter.Placement {
        let isFloppy = VolumeFormatter.isFloppy(size: file.device.size)
        let isPartitioned = wantsTable ?? (partition == nil && file.node?.isWholeDrive == true && !isFloppy)
        return isPartitioned ? .partitioned : .bare(start: offset + (file.node?.range.lowerBound ?? 0))
    }

    private func resized(_ file: DeviceFile) throws(VolumeError) -> ImageFile {
        if let size, ftruncate(file.descriptor.number, size) != 0 {
            throw .system("cannot make the image \(String(byteCount: size)) long")
        }
        return try ImageFile(file.descriptor, isReadOnly: false)
    }
}

extension FormatTarget {
    /// What formatting would destroy, or nil if both ends of the device are blank.
    private static func content(of device: any BlockDevice) throws(VolumeError) -> String? {
        let content = try DeviceContent(of: device)
        if case .foreign(let name) = content { return name }
        if let table = try? PartitionTable(on: device), table.partitions.allSatisfy({ $0.range.lowerBound > 0 }) {
            let count = table.partitions.count
            return "a partition table (\(table.scheme.rawValue)) with \(count) partition\(count == 1 ? "" : "s")"
        }
        if content == .volume {
            let format = (try? Layout(probing: device))?.format
            return "\(format == .exfat ? "an" : "a") \(format?.title ?? "damaged FAT or exFAT") volume"
        }
        let reach = min(mebibyte, device.size)
        guard reach > 0 else { return nil }
        // New flash reads as all ones.
        let blanks = [[UInt8](zeros: reach), [UInt8](repeating: 0xFF, count: reach)]
        for start in [0, device.size - reach]
        where !blanks.contains(try device.bytes(in: Range(start: start, count: reach))) {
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

    private static func occupied(by content: String) -> VolumeError {
        VolumeError(EEXIST, "it holds \(content)").advising(.erase)
    }
}
