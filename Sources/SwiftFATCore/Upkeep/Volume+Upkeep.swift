import FATDisk
import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

// The work on a volume that is not open. Each call does it on a thread that may block.
extension Volume {
    /// Makes an empty volume. A whole disk gets a table with one partition; anything else gets a bare volume.
    ///
    /// - Parameters:
    ///   - format: By default, it suits the size. So does `clusterSize`.
    ///   - size: Makes an image file of this many bytes, or resizes one.
    ///   - erasing: Without this, a medium that holds anything is refused with `EEXIST`.
    public static func format(
        _ medium: some MediumConvertible, as format: VolumeFormat? = nil, label: String = "", clusterSize: Int? = nil,
        size: Int? = nil,
        erasing: Bool = false
    ) async throws(VolumeError) {
        var options = FormatOptions()
        (options.format, options.clusterSize) = (format, clusterSize)
        if !label.isEmpty { options.label = label }
        (options.size, options.isErasing) = (size, erasing)
        try await self.format(medium, options: options)
    }

    /// Makes a volume with every choice open to you, and says what it has made.
    ///
    /// If FAT cannot hold something in the `source`, nothing is erased, and the error's `causes` list all such.
    @discardableResult
    public static func format(_ medium: some MediumConvertible, options: FormatOptions) async throws(VolumeError)
        -> Shape
    {
        try await cancellable(reporting: options.progress) { meter throws(VolumeError) in
            Shape(try FormatJob.run(on: medium.asMedium, options, meter: meter))
        }
    }

    /// Describes a volume, and neither writes nor mends. An image or a disk may be mounted or open meanwhile.
    public static func inspect(_ medium: some MediumConvertible, options: Options = Options()) async throws(VolumeError)
        -> Inspection
    {
        try await medium.asMedium.peek(options: options) { volume, device throws(VolumeError) in
            try Inspection(of: volume, on: device, within: medium.asMedium)
        }
    }

    /// Only the label, which spares ``inspect(_:options:)`` its count of free space.
    public static func label(of medium: some MediumConvertible, options: Options = Options()) async throws(VolumeError)
        -> String?
    {
        try await medium.asMedium.peek(options: options) { volume, _ throws(VolumeError) in try volume.label() }
    }

    /// Gives a volume that is not open another serial number. `0x12AB_34CD` is shown as `12AB-34CD`.
    ///
    /// A cut leaves the old number or the new one, and at worst a boot sector that a repair takes from its backup.
    public static func setSerial(_ serial: UInt32, on medium: some MediumConvertible) async throws(VolumeError) {
        try await medium.asMedium.withVolume(for: .write) { device, _ throws(VolumeError) in
            // What a cut has left is known by the old number, so that is mended first.
            let engine = try LiveVolume(device: device, options: Options().forEngine())
            try engine.close()
            if let obstacle = engine.readOnlyReason { throw obstacle }
            let record = try engine.layout.bootRecord(device.bootRecord(), withSerial: serial)
            for case let start? in [engine.layout.backupPlace?.lowerBound, 0] {
                try device.overwrite(record, at: start)
            }
        }
    }

    /// Marks the volume's partition in the MBR as the one that a BIOS boots, in place of any other, or takes that mark.
    public static func setBootFlag(_ isSet: Bool, on medium: some MediumConvertible) async throws(VolumeError) {
        try await medium.asMedium.perform { _ throws(VolumeError) in
            let whole = try MediumOpener(medium.asMedium, for: .write)
            let part = try whole.finding().open()
            defer { part.release() }
            guard let listing = try PartitionListing(of: part, in: whole, table: PartitionTable.init(probing:)) else {
                throw VolumeError(
                    kind: .invalidArgument, "the boot flag is in a partition table, and none lists this volume")
            }
            try listing.change { disk throws(VolumeError) in
                try listing.table.setBootFlag(of: listing.partition, to: isSet, on: disk)
            }
        }
    }

    /// Looks for damage on a volume that is not open. Without `repairing`, it writes nothing.
    ///
    /// A repair first saves what it overwrites in a file in `undoFolder`, by default `swiftfat` in the user's state
    /// folder, where the newest ten are kept. If it cannot, it makes only the repairs that lose nothing.
    /// `progress` gets a phrase for people up to five times a second.
    public static func check(
        _ medium: some MediumConvertible, repairing: Bool = false, codePage: Int = 437, undoFolder: String? = nil,
        progress: @escaping @Sendable (String) -> Void = { _ in }
    ) async throws(VolumeError) -> CheckReport {
        let (medium, codePage) = (medium.asMedium, try CodePage(codePage))
        return try await medium.withVolume(for: .check(repairing: repairing)) { device, _ throws(VolumeError) in
            try CheckJob(device: device, codePage: codePage, progress: progress)
                .run(repairing: repairing, undoFolder: undoFolder)
        }
    }

    /// Checks a volume that is not open, and reads every file. It writes nothing, and can be cancelled with its task.
    ///
    /// Each file that cannot be read in full is a finding of the kind `unreadable`. The path in `progress` is empty.
    public static func checkSurface(
        _ medium: some MediumConvertible, codePage: Int = 437, progress: (@Sendable (CopyProgress) -> Void)? = nil
    ) async throws(VolumeError) -> CheckReport {
        let (medium, codePage) = (medium.asMedium, try CodePage(codePage))
        return try await medium.withVolume(for: .check(repairing: false), reporting: progress) {
            device, meter throws(VolumeError) in
            try CheckJob(device: device, codePage: codePage).run(surface: meter)
        }
    }

    /// Takes back a repair, given the `undoFile` of its report.
    ///
    /// It writes nothing unless this is the same volume, and nothing else has changed it since.
    public static func undoRepair(_ medium: some MediumConvertible, from undoFile: String) async throws(VolumeError) {
        let file = try await blocking { () throws(VolumeError) in
            let descriptor = try Descriptor(path: undoFile, flags: O_RDONLY | O_NONBLOCK)
            return try concerning(undoFile) { () throws(VolumeError) in try UndoFile(reading: descriptor) }
        }
        try await medium.asMedium.perform { _ throws(VolumeError) in
            let opener = try MediumOpener(medium.asMedium, for: .check(repairing: true))
            let device = try (file.isOfWholeDisk ? opener : opener.finding()).open()
            defer { device.release() }
            try file.restore(to: device)
            if file.isOfWholeDisk { device.rereadPartitions() }
        }
    }

    /// Finds out whether a whole card, of which nothing is open or mounted, holds as much as it claims.
    ///
    /// It leaves every byte as it was, also if it is cancelled. After a crash or a pulled card, the next call with the
    /// same `undoFolder` first puts the bytes back, even if it then refuses to go on.
    public static func test(_ medium: some MediumConvertible, options: TestOptions = TestOptions())
        async throws(VolumeError) -> TestReport
    {
        let medium = medium.asMedium
        return try await medium.perform(reporting: options.progress) { meter throws(VolumeError) in
            try TestJob(medium: medium, options: options, meter: meter).run()
        }
    }

    /// Lists the deleted files and folders of a volume that nobody is writing to. It writes nothing.
    public static func deletedFiles(on medium: some MediumConvertible, options: UndeleteOptions = UndeleteOptions())
        async throws(VolumeError) -> UndeleteReport
    {
        try await cancellable(reporting: options.progress) { meter throws(VolumeError) in
            try UndeleteJob(medium: medium.asMedium, folder: nil, options: options, meter: meter).run()
        }
    }

    /// Lists them, and saves them in `whole` and `unsure` within a folder of this machine, which is made if need be.
    ///
    /// It replaces nothing there. What is left of an overwritten file is saved only if its own path is among the
    /// options. Saving reads every byte, and so may lower a verdict.
    public static func undelete(
        _ medium: some MediumConvertible, to folder: some HostPath, options: UndeleteOptions = UndeleteOptions()
    ) async throws(VolumeError) -> UndeleteReport {
        try await cancellable(reporting: options.progress) { meter throws(VolumeError) in
            try UndeleteJob(medium: medium.asMedium, folder: folder.hostPath, options: options, meter: meter).run()
        }
    }

    // These three work on a volume that is sound and not open. After a cut or a cancellation, every file is whole on any
    // system, and the same call finishes the job.

    /// Grows or shrinks a volume, and with it its partition and an image file.
    ///
    /// `format` can widen FAT12 or FAT16. If the size cannot be had, nothing changes, and the error names the nearest.
    @discardableResult
    public static func resize(
        _ medium: some MediumConvertible, to size: NewSize = .all, as format: VolumeFormat? = nil,
        options: ReshapeOptions = ReshapeOptions()
    ) async throws(VolumeError) -> ReshapeReport {
        try await medium.asMedium.perform(reporting: options.progress) { meter throws(VolumeError) in
            try ResizeJob(medium: medium.asMedium, size: size, format: format, options: options, meter: meter).run()
        }
    }

    /// Puts each file at or below `path` in one piece. One with the system attribute moves only if `path` names it.
    @discardableResult
    public static func defragment(
        _ medium: some MediumConvertible, at path: String = "/", options: ReshapeOptions = ReshapeOptions()
    ) async throws(VolumeError) -> ReshapeReport {
        try await medium.asMedium.withVolume(for: options.purpose, reporting: options.progress) {
            device, meter throws(VolumeError) in
            try options.reshaper(for: device, meter: meter).defragment(Path(path).names)
        }
    }

    /// Stores the records of the folder at `path`, and of all below it, in order.
    @discardableResult
    public static func sort(
        _ medium: some MediumConvertible, at path: String = "/", order: RecordOrder = RecordOrder(),
        options: ReshapeOptions = ReshapeOptions()
    ) async throws(VolumeError) -> ReshapeReport {
        try await medium.asMedium.withVolume(for: options.purpose, reporting: options.progress) {
            device, meter throws(VolumeError) in
            try options.reshaper(for: device, meter: meter).sort(Path(path).names, by: order)
        }
    }
}
