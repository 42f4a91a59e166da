import FATDisk
import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// The formatting of one medium, from its opening to the kernel's view of it afterwards.
struct FormatJob {
    private static let nestedTable = VolumeError(EINVAL, "a part of a disk cannot hold a partition table").advising(
        .omitTable)

    private let medium: Medium
    private var options: Volume.FormatOptions
    /// The label is that of the volume which is copied, and another format may not hold it.
    private let inheritsLabel: Bool
    private var formatter: VolumeFormatter
    private var target: FormatTarget {
        FormatTarget(partition: medium.partition, offset: medium.offset, size: size, sectorSize: options.sectorSize)
    }
    /// The place that the volume takes as things stand, if it had to be looked at.
    private var room: (size: Int, sectorSize: Int, start: Int)?

    /// Errors name the medium, unless they concern what is copied.
    static func run(on medium: Medium, _ options: Volume.FormatOptions, meter: Meter) throws(VolumeError) -> Layout {
        do throws(VolumeError) {
            let original = try options.openOriginal(for: medium)
            defer { try? original?.closeBlocking() }
            return try Self(medium, options, from: original, meter: meter).run()
        } catch {
            var error = error
            if error.kind == .busy, error.subject == nil, error.mountPoint == nil, options.original != nil {
                error.remedy = "If it holds the volume that is to be copied, name another card or an image."
            }
            throw (error.subject == nil && error.causes.isEmpty ? error.about(medium.name.printable) : error)
                .forPrograms
        }
    }

    /// Reads the source, if there is one, and changes nothing.
    private init(_ medium: Medium, _ given: Volume.FormatOptions, from original: Volume?, meter: Meter)
        throws(VolumeError)
    {
        var options = given
        inheritsLabel = original != nil && options.chosenLabel == nil
        if let original, inheritsLabel { options.label = try original.engine.label() ?? "" }
        (self.medium, self.options, formatter) = (medium, options, try options.formatter())
        guard !options.isEFISystemPartition || options.partitioning != .bare else {
            throw VolumeError(EINVAL, "an EFI system partition needs a partition table").advising(.omitTable)
        }
        guard isWhole || options.partitioning?.scheme == nil else { throw Self.nestedTable }
        guard [size, medium.offset].allSatisfy({ $0 ?? 0 < 1 << 60 }) else {
            throw VolumeError(EINVAL, "that size or offset is too large for any disk")
        }
        guard size ?? 0 >= 0 else { throw VolumeError(EINVAL, "a size cannot be negative") }
        let path: String? = if case .file(let path) = try medium.route() { path } else { nil }
        let status = path.flatMap(SystemFiles.status)
        let isImage = path != nil && status?.isRegularFile != false
        if let path, isImage { try ImagePath.require(path) }

        let isFilled = options.source != nil || original != nil || options.spare != nil
        let isNew = isImage && medium.partition == nil && status?.st_size ?? 0 <= medium.offset ?? 0
        let isFitted = isFilled && size == nil && (isNew || isImage && isWhole && options.spare != nil)
        let isPartition = !isWhole || status.flatMap(BlockNode.init)?.disk != nil
        if !isNew, isPartition || isFilled && !isFitted && size == nil { try lookAtTarget(isPartition: isPartition) }
        guard isFilled else { return }
        formatter.filling = try options.filling(
            for: formatter, from: original, size: size ?? room?.size, image: status.map(FileIdentity.init), meter: meter
        )
        if !isPossible { formatter.format = options.format }
        guard isFitted else { return }
        self.options.isCompact = true
        self.options.size = try self.options.fittingSize(for: formatter, at: medium.offset)
    }

    /// Learns how much room there is, and has a partition keep what the request leaves open.
    private mutating func lookAtTarget(isPartition: Bool) throws(VolumeError) {
        let whole = try MediumOpener(medium, for: .inspect)
        let old = try whole.finding(target.location).open()
        defer { old.release() }
        room = (size ?? old.size, old.sectorSize, old.offset)
        guard isPartition else { return }
        let listing = try listing(of: old, in: whole)
        formatter.sectorSize = options.sectorSize ?? listing.map { max($0.table.sectorSize, old.sectorSize) }
        let before = predecessor(on: old, type: listing?.partition.type)
        formatter.format = options.format ?? before.format
        if !isPossible { formatter.format = options.format }
        guard options.chosenLabel == nil, let label = before.label, isPossible else { return }
        formatter.label = label
        guard !isPossible else { return }
        formatter.label = ""
        report("the new volume cannot keep the label \(label.printable)")
    }

    /// What is known of a partition before it is formatted. Firmware goes by its type, and fstab by its label.
    private func predecessor(on part: ClaimedDevice, type: PartitionType?) -> (format: VolumeFormat?, label: String?) {
        var format: VolumeFormat? = type?.isFAT32 == true ? .fat32 : nil
        // A reproducible build must not depend on what its last run left, so it goes by the table alone.
        guard options.fixedTime == nil, (try? DeviceContent(of: part)) == .volume else { return (format, nil) }
        // The table may have been changed since the volume was made.
        if let old = (try? Layout(probing: part))?.format, old != .exfat || type?.promisesFAT != true { format = old }
        var settings = VolumeOptions.peeking(in: formatter.codePage)
        settings.log = { _ in }
        return (format, try? LiveVolume(device: part, options: settings).label())
    }

    private var isPossible: Bool {
        guard let (size, sectorSize, start) = room else { return true }
        return (try? formatter.validate(size: size, deviceSectorSize: sectorSize, placement: .bare(start: start)))
            != nil
    }

    /// The entry of the partition that has been opened.
    private func listing(of part: ClaimedDevice, in whole: MediumOpener) throws(VolumeError) -> PartitionListing? {
        if isWhole { return whole.file?.node.flatMap(PartitionListing.init) }
        return part.partition == nil ? nil : try PartitionListing(of: part, in: whole, table: target.table)
    }

    private var size: Int? { options.size }
    private var isWhole: Bool { medium.partition == nil && medium.offset == nil }

    private func run() throws(VolumeError) -> Layout {
        guard case .file(let path) = try medium.route(), SystemFiles.status(of: path) == nil, errno == ENOENT,
            medium.partition == nil
        else { return try formatExisting() }
        guard size != nil else { throw VolumeError(ENOENT, "there is no such file or device").advising(.giveSize) }
        do {
            _ = try Descriptor(path: path, flags: O_WRONLY | O_CREAT | O_EXCL)
        } catch {
            throw VolumeError(error.errno, "cannot make the image: \(VolumeError(error.errno))")
        }
        do { return try formatExisting() } catch {
            SystemFiles.remove(path)
            throw error
        }
    }

    private func formatExisting() throws(VolumeError) -> Layout {
        let whole = try MediumOpener(medium, for: .format)
        try requireOptionsSuit(whole.file)
        let opener = try whole.finding(target.location, growingTo: self.size ?? 0)
        let (file, old) = (opener.file, try opener.open())
        defer { old.release() }
        let size = self.size ?? old.size
        let placement = placement(on: file, Range(start: old.offset, count: size), sectorSize: old.sectorSize)
        var formatter = formatter
        func validate() throws(VolumeError) {
            try formatter.validate(size: size, deviceSectorSize: old.sectorSize, placement: placement)
        }
        let losesLabel = inheritsLabel && (try? validate()) == nil
        if losesLabel {
            formatter.label = ""
            formatter.filling?.hasLabel = false
        }
        do { try validate() } catch {
            let keepsSize = old.isImage && isWhole && self.size == nil && formatter.filling != nil
            throw keepsSize && error.kind == .noSpace ? error.advising(.refitImage) : error
        }
        let grows = medium.offset != nil && size >= old.size + old.sectorSize
        guard !grows || old.isImage else {
            throw VolumeError(EINVAL, "it has room for only \(old.size) bytes from that offset").advising(.omitSize)
        }
        if !options.isErasing {
            let takesTail = isWhole || grows && old.offset <= file?.device.size ?? 0
            try ErasureGuard.requireBlank(old, image: old.isImage && takesTail ? file : nil)
        }
        let listing = try listing(of: old, in: whole)

        if losesLabel { report("the new volume cannot keep the label \(options.label.printable)") }
        // An image is passed on to others, who must not find the old files in it.
        formatter.wipesDevice = old.isImage && old.size > 0
        if let file, file.isImage { formatter.image = ImagePlace(in: file.descriptor, at: old.offset) }
        let device = try (isWhole || grows ? resized(file) : nil) ?? old
        let layout = try formatter.write(to: device, placement: placement)

        if listing != nil || isWhole && file?.node?.disk != nil {
            try Retyping(layout: layout, isForEFI: options.isEFISystemPartition, report: report).correct(listing)
        } else if isWhole, let file, !file.isImage {
            do { try file.rereadPartitions() } catch { report(error.description) }
        }
        return layout
    }

    private func report(_ line: String) {
        (options.log ?? Volume.Options.systemLog)("\(medium.name.printable): \(line)")
    }

    private func requireOptionsSuit(_ file: DeviceFile?) throws(VolumeError) {
        if size != nil, medium.offset == nil, file?.isImage != true || !isWhole {
            throw VolumeError(EINVAL, "only a whole image file can be given a size").advising(.omitSize)
        }
        if size == nil, let file, file.isImage, file.device.size == 0 {
            throw VolumeError(EINVAL, "the image is empty").advising(.giveSize)
        }
        if options.partitioning?.scheme != nil, file?.node?.disk != nil { throw Self.nestedTable }
    }

    /// `range` is what is formatted, within `file`.
    private func placement(on file: DeviceFile?, _ range: Range<Int>, sectorSize: Int) -> VolumeFormatter.Placement {
        guard isWhole, file?.node?.disk == nil else {
            return .bare(start: range.lowerBound + (file?.node?.range.lowerBound ?? 0))
        }
        return options.placement(
            onDeviceOf: range.count, sectorSize: sectorSize, isDrive: file?.node?.isWholeDrive == true)
    }

    private func resized(_ file: DeviceFile?) throws(VolumeError) -> (any BlockDevice)? {
        guard let file, file.isImage, size != nil || options.fixedTime != nil else { return nil }
        let start = medium.offset ?? 0
        let size = if let size { start + size } else { try file.descriptor.status().st_size }
        // No device reaches the bytes past the last whole sector, so they are cut off and grown again.
        for length in options.fixedTime == nil ? [size] : [size, size.roundedDown(to: 512), size] {
            guard ftruncate(file.descriptor.number, length) == 0 else {
                throw .system("cannot make the image \(String(byteCount: size)) long")
            }
        }
        let image = try ImageFile(file.descriptor, isReadOnly: false)
        return image.slice(start..<image.size)
    }
}
