import FATDisk
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// The formatting of one medium, and the guards on what it holds now.
struct FormatJob {
    private let medium: Medium
    private let options: Volume.FormatOptions
    private let formatter: VolumeFormatter

    init(_ medium: Medium, _ options: Volume.FormatOptions) {
        (self.medium, self.options) = (medium, options)
        formatter = VolumeFormatter(
            format: options.format, clusterSize: options.clusterSize, label: options.label,
            sectorSize: options.sectorSize)
    }

    private var size: Int? { options.size }
    private var partition: Int? { medium.partition }

    func run() throws(VolumeError) -> Layout {
        guard case .file(let path) = try medium.route(), try createIfMissing(path) else { return try formatExisting() }
        do { return try formatExisting() } catch {
            unlink(path)
            throw error
        }
    }

    private func createIfMissing(_ path: String) throws(VolumeError) -> Bool {
        guard SystemFiles.status(of: path) == nil, errno == ENOENT, partition == nil else { return false }
        guard let size else {
            throw VolumeError(ENOENT, "there is no such file or device").advising(.giveSize)
        }
        try formatter.validate(size: size, deviceSectorSize: 512, placement: placement(on: nil, at: 0))
        do {
            _ = try Descriptor(path: path, flags: O_WRONLY | O_CREAT | O_EXCL)
        } catch {
            throw VolumeError(error.errno, "cannot make the image: \(VolumeError(error.errno))")
        }
        return true
    }

    private func formatExisting() throws(VolumeError) -> Layout {
        let whole = try MediumOpener(medium, for: .format)
        try requireOptionsSuit(whole.file)
        let opener = try whole.finding(Self.locate, growingTo: size ?? 0)
        let file = opener.file
        if let file, let range = opener.part?.range {
            try formatter.validate(
                size: size ?? range.count, deviceSectorSize: file.device.sectorSize,
                placement: placement(on: file, at: range.lowerBound))
        }

        let old = try opener.open()
        defer { old.release() }
        if !options.isErasing {
            if let content = try Self.content(of: old) { throw Self.occupied(by: content) }
            if partition == nil, let file, file.isImage, try !Self.endsBlank(file) { throw Self.occupied(by: "data") }
        }

        let layout = try formatter.write(to: resized(file) ?? old, placement: placement(on: file, at: old.offset))
        if partition == nil, let file, !file.isImage, file.node?.disk == nil {
            do { try file.rereadPartitions() } catch {
                (options.log ?? Volume.Options.systemLog)(error.about(medium.name.printable).description)
            }
        }
        return layout
    }

    private func requireOptionsSuit(_ file: DeviceFile?) throws(VolumeError) {
        if size != nil, file == nil { throw VolumeError(EINVAL, "only an image file can be given a size") }
        if size != nil, file?.isImage == false || partition != nil {
            throw VolumeError(EINVAL, "only a whole image file can be given a size").advising(.omitSize)
        }
        if size == nil, let file, file.isImage, file.device.size == 0 {
            throw VolumeError(EINVAL, "the image is empty").advising(.giveSize)
        }
        if options.table == .mbr, partition != nil || file?.node?.disk != nil {
            throw VolumeError(EINVAL, "a partition cannot hold a partition table").advising(.omitTable)
        }
    }

    @Sendable private static func locate(on device: any BlockDevice, partition: Int?) throws(VolumeError)
        -> MediumOpener.Part
    {
        guard let partition else { return .init(range: 0..<device.size) }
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
        return .init(range: range)
    }

    private func placement(on file: DeviceFile?, at offset: Int) -> VolumeFormatter.Placement {
        let isDisk = file.map { $0.node?.isWholeDrive == true && !VolumeFormatter.isFloppy(size: $0.device.size) }
        let isPartitioned = options.table.map { $0 == .mbr } ?? (partition == nil && isDisk == true)
        return isPartitioned ? .partitioned : .bare(start: offset + (file?.node?.range.lowerBound ?? 0))
    }

    private func resized(_ file: DeviceFile?) throws(VolumeError) -> (any BlockDevice)? {
        guard let size, let file else { return nil }
        guard ftruncate(file.descriptor.number, size) == 0 else {
            throw .system("cannot make the image \(String(byteCount: size)) long")
        }
        return try ImageFile(file.descriptor, isReadOnly: false)
    }
}

extension FormatJob {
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
            return "\(format?.titleWithArticle ?? "a damaged FAT or exFAT") volume"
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
