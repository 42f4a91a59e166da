import FATDisk
import FATEngine
import FATFormat
import FATSupport
import FATUpkeep

extension Volume.FormatOptions {
    func formatter() throws(VolumeError) -> VolumeFormatter {
        var formatter = VolumeFormatter(
            format: format, clusterSize: clusterSize, label: label, serial: serial, sectorSize: sectorSize,
            fixedTime: fixedTime)
        (formatter.rootEntries, formatter.isForEFI) = (rootEntries, isEFISystemPartition)
        formatter.codePage = try CodePage(codePage)
        return formatter
    }

    /// Its claim keeps the format from erasing it, by whatever other route. This says so for the plain cases.
    func openOriginal(for target: Medium) throws(VolumeError) -> Volume? {
        guard let original else { return nil }
        guard source == nil else { throw VolumeError(kind: .invalidArgument, "give either a source or an original") }
        let device: ClaimedDevice
        do { device = try MediumOpener.open(original, for: .read) } catch {
            // The usual advice would be about the target.
            if error.advice == .choosePartition { throw error.advising(.chooseOldPartition) }
            guard [.makeVolume, .makeImage].contains(error.advice) else { throw error }
            throw VolumeError(kind: .noVolume, "this is neither a folder nor a FAT or exFAT volume").about(
                original.name.printable)
        }
        if target.partition == nil, target.offset == nil, case .file(let path) = try target.route(),
            let new = SystemFiles.status(of: path), let old = SystemFiles.status(of: device.name),
            FileIdentity(new) == FileIdentity(old)
                || BlockNode(new).map([BlockNode(old), BlockNode(old)?.disk].contains) == true
        {
            device.release()
            throw VolumeError(
                kind: .invalidArgument, "it holds the volume that is to be copied, which formatting would erase",
                remedy: "Name another card, or an image.")
        }
        // Links and mapped names are copied as they are stored.
        var options = Volume.Options(isReadOnly: true, codePage: codePage, cacheSize: 8 * mebibyte) { _ in }
        options.fixedTime = fixedTime
        return try concerning(original.name) { () throws(VolumeError) in try Volume(on: device, options: options) }
    }

    private func list(_ original: Volume?, image: FileIdentity?, until cancellation: Cancellation)
        throws(VolumeError)
        -> (any Source, Manifest)
    {
        let (exclusions, nothing) = (Exclusions(excluded), Manifest(origin: ""))
        if let original {
            let volume = VolumeSource(original, excluding: exclusions, cancellation: cancellation)
            return (volume, try volume.entry(at: "/")?.content ?? nothing)
        }
        let host = HostSource(
            keepingLinks: storesLinks, image: image, excluding: exclusions, cancellation: cancellation)
        guard let path = source?.hostPath else { return (host, nothing) }
        do { return (host, try host.content(of: path)) } catch { throw error.about(path.printable) }
    }

    /// Lists the source, or throws all that the volume cannot hold. `size` is the medium's, unless that is still open.
    func filling(
        for formatter: VolumeFormatter, from original: Volume?, size: Int?, image: FileIdentity?, meter: Meter
    ) throws(VolumeError)
        -> Filling
    {
        guard spare ?? 0 >= 0 else { throw VolumeError(kind: .invalidArgument, "the spare room cannot be negative") }
        var rules = FileRules.common
        rules.mapping = NameMapping(isMapping: mapsNames)
        let (source, root) = try list(original, image: image, until: meter.cancellation)
        let plan = try CopyPlan(
            for: root.entries, from: source, into: nil, rules: rules, policy: CopyPolicy(existing: .refuse),
            meter: meter)
        // What is refused will need room too, once it has been put right.
        let problems = source.problems + plan.problems
        if problems.isEmpty { root.removeSkipped() }
        let filling = Filling(root, mapping: rules.mapping, spare: spare ?? 0, hasLabel: !formatter.label.isEmpty) {
            file, image, consume throws(VolumeError) in
            let style = image.map(ReadingStyle.straight) ?? .plain
            if let failure = try meter.pour(file, from: source, style, into: consume).failure {
                throw original == nil ? failure : failure.advising(.salvage)
            }
        }
        if let original, let volume = source as? VolumeSource {
            filling.original = (original.engine.layout.format, volume.metadata)
        }
        let obstacles = filling.obstacles(
            on: formatter.widestFormat(forSize: size ?? filling.byteCount), rootEntries: rootEntries)
        try (problems + obstacles.map { CopyProblem(.tooLarge, $0.error, at: $0.path) }).requireNone()
        return filling
    }

    /// The size of an image that is just large enough, or of such a volume at an `offset`.
    func fittingSize(for formatter: VolumeFormatter, at offset: Int?) throws(VolumeError) -> Int {
        let least = formatter.filling?.byteCount ?? 0
        func placement(_ size: Int) -> VolumeFormatter.Placement {
            offset.map { .bare(start: $0) } ?? self.placement(onDeviceOf: size, sectorSize: 512, isDrive: false)
        }
        if let size = formatter.smallestSize(from: least, deviceSectorSize: 512, placement: placement) { return size }
        // The request may be one that no size can meet, whatever the files.
        var empty = formatter
        empty.filling = nil
        if empty.smallestSize(from: 0, deviceSectorSize: 512, placement: placement) == nil {
            try empty.validate(size: 64 * mebibyte, deviceSectorSize: 512, placement: placement(64 * mebibyte))
        }
        throw VolumeError(
            kind: .noSpace, "no such volume holds these files, which take \(String(byteCount: least))",
            remedy: "Choose another type or cluster size, or leave those out.")
    }

    /// Where the volume goes on a medium that is no partition itself.
    ///
    /// - Parameter isDrive: It is a stick, a card or a disk, and no image or loop device.
    func placement(onDeviceOf size: Int, sectorSize deviceSectorSize: Int, isDrive: Bool) -> VolumeFormatter.Placement {
        let sectorSize = max(sectorSize ?? 0, deviceSectorSize)
        let usual: Partitioning =
            if isEFISystemPartition { .gpt } else if !isDrive || Geometry.isFloppy(size: size, sectorSize: sectorSize) {
                .bare
            } else {
                PartitionTable.Scheme.mbrReaches(size, sectorSize: sectorSize) ? .mbr : .gpt
            }
        guard let scheme = (partitioning ?? usual).scheme else { return .bare() }
        let isCard = scheme == .mbr && sectorSize == 512 && clusterSize == nil && !isEFISystemPartition && !isCompact
        return isCard ? .card : .partitioned(scheme)
    }
}
