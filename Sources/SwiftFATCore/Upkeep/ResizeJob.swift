import FATDisk
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// The resizing of one volume with what it lies in: its partition, and an image file.
///
/// They grow before the volume does, and shrink after it, so that it always lies within them.
struct ResizeJob {
    let medium: Medium
    let size: Volume.NewSize
    let format: VolumeFormat?
    let options: Volume.ReshapeOptions
    let meter: Meter

    /// Where the volume lies, and how far it may reach.
    private struct Site {
        var disk: any BlockDevice
        let file: DeviceFile?
        let start: Int
        var limit: Int
        var entry: (partition: Partition, table: PartitionTable)?
        /// It is an image in which nothing follows the volume.
        var isElastic = false

        var listing: PartitionListing? {
            guard let (partition, table) = entry else { return file?.node.flatMap(PartitionListing.init) }
            return PartitionListing(partition: partition, table: table, disk: disk, file: file)
        }
    }

    func run() throws(VolumeError) -> ReshapeReport {
        let whole = try MediumOpener(medium, for: options.purpose)
        let volume = try whole.finding().open()
        defer { volume.release() }
        let reshaper = try options.reshaper(for: volume, meter: meter)
        var site = try site(of: volume, reshaper.layout, in: whole)
        let plan = try reshaper.planResize(
            to: wantedSize(at: site, now: reshaper.layout.volumeSize), as: format,
            start: site.start + (whole.file?.node?.range.lowerBound ?? 0))
        let end = site.start + plan.size.roundedUp(to: site.entry?.table.sectorSize ?? site.disk.sectorSize)
        let oldEnd = site.entry?.partition.range.upperBound ?? site.start + reshaper.layout.volumeSize
        let length = try imageLength(at: site, from: oldEnd, to: end)
        // A GPT's backup follows the disk's end outward, but inward only where that is about to move.
        let isWholeDisk = site.entry?.table.ownRanges.last?.upperBound ?? 0 <= site.disk.size
        let diskSize = length ?? (isWholeDisk && end >= oldEnd ? site.disk.size : nil)
        try setEnd(of: &site, to: end, diskSize: diskSize, isRehearsal: true)
        if site.entry == nil, medium.offset != nil, end > oldEnd, try !isBlank(oldEnd..<end, on: site.disk) {
            throw VolumeError(
                EEXIST, "other data follows the volume, and no table says whose it is",
                remedy: "If it can go, overwrite it with zeros first.")
        }
        announce(plan, at: site, from: oldEnd, to: end)
        guard !options.isDryRun else { return try reshaper.resize(by: plan, in: volume).report }

        if let length, length > site.disk.size { try setLength(of: &site, to: length) }
        if end > oldEnd { try setEnd(of: &site, to: end, diskSize: diskSize) }
        let (report, layout) = try reshaper.resize(by: plan, in: site.disk.slice(site.start..<max(end, oldEnd)))
        if end <= oldEnd { try setEnd(of: &site, to: end, diskSize: diskSize) }
        if let length, length < site.disk.size { try setLength(of: &site, to: length) }
        if format != nil, let listing = site.listing {
            try Retyping(layout: layout, isForEFI: false, report: log).correct(listing)
        }
        return report
    }

    private func site(of volume: ClaimedDevice, _ layout: Layout, in whole: MediumOpener) throws(VolumeError) -> Site {
        let disk = whole.file?.device ?? volume.whole ?? volume
        let table = try? PartitionTable(probing: disk)
        // FAT's boot sector can list its own volume, and others after it. In exFAT's, a checksum covers those bytes.
        let partition = table?.partitions.first {
            guard volume.partition == nil else { return $0.number == volume.partition }
            return layout.format != .exfat && $0.range.lowerBound == volume.offset
                && $0.range.count >= layout.volumeSize
        }
        guard let table, let partition else {
            guard size != .all || medium.offset == nil else {
                throw VolumeError(EINVAL, "no table says how far the volume at that offset may reach").advising(
                    .nameSize)
            }
            let starts = ((table?.partitions.map(\.range) ?? []) + (table?.ownRanges ?? [])).map(\.lowerBound)
            let next = starts.filter { (volume.offset + 1..<disk.size).contains($0) }.min()
            return Site(
                disk: disk, file: whole.file, start: volume.offset, limit: next ?? disk.size,
                isElastic: volume.isImage && next == nil && medium.offset == nil)
        }
        let (limit, isLast) = try table.room(for: partition, on: disk, diskSize: disk.size)
        return Site(
            disk: disk, file: whole.file, start: partition.range.lowerBound,
            limit: max(limit, min(partition.range.upperBound, disk.size)), entry: (partition, table),
            isElastic: volume.isImage && isLast)
    }

    /// Says what else changes, before it does, since a run that is stopped would never tell.
    private func announce(_ plan: ResizePlan, at site: Site, from oldEnd: Int, to end: Int) {
        if let number = site.entry?.partition.number, end != oldEnd {
            let sizes = [oldEnd, end].map { String(byteCount: $0 - site.start) }
            log("partition \(number) \(options.isDryRun ? "would go" : "goes") from \(sizes[0]) to \(sizes[1])")
        }
        for path in plan.systemFiles {
            log("\(path.printable) is in the way. If a boot loader knows it by its place, install that again.")
        }
    }

    /// Nil for the smallest.
    private func wantedSize(at site: Site, now: Int) throws(VolumeError) -> Int? {
        let room = site.limit - site.start
        guard case .bytes(let size) = size else { return size == .all ? max(room, now) : nil }
        var reach = room
        if site.isElastic {
            reach =
                try site.entry.map { entry throws(VolumeError) in
                    try entry.table.room(for: entry.partition, on: site.disk, diskSize: 1 << 60).end - site.start
                } ?? 1 << 60
        }
        guard size > reach else { return max(size, 0) }
        let disk = site.file?.node?.disk?.path
        throw VolumeError(
            kind: .noSpace, "there is room for only \(reach) bytes (\(String(byteCount: reach)))",
            remedy: disk.map { "To grow the partition too, name its disk, \($0.printable)." }
                ?? (site.entry.map { $0.table.scheme == .mbr && $0.partition.number > 4 } == true
                    ? "A logical partition ends with the extended one that holds it, which fdisk can grow. " : "")
                + "Give no size, and it takes all the room that there is.")
    }

    /// Nil if it stays. An image is cut off after a volume that shrinks, unless something that is not ours follows that.
    private func imageLength(at site: Site, from oldEnd: Int, to end: Int) throws(VolumeError) -> Int? {
        let length = end + (site.entry?.table.tailSize ?? 0)
        guard site.isElastic, size != .all else { return nil }
        guard length <= site.disk.size else { return length }
        guard end <= oldEnd, length < site.disk.size else { return nil }
        if case let start = max(oldEnd, length), try isBlank(start..<max(site.limit, start), on: site.disk) {
            return length
        }
        log("the image keeps its length, since there is other data after the volume")
        return nil
    }

    private func isBlank(_ range: Range<Int>, on disk: any BlockDevice) throws(VolumeError) -> Bool {
        for piece in range.pieces(of: mebibyte) {
            try meter.cancellation.check()
            guard try disk.isBlank(piece) else { return false }
        }
        return true
    }

    private func setLength(of site: inout Site, to length: Int) throws(VolumeError) {
        guard let file = site.file else { return }
        guard ftruncate(file.descriptor.number, length) == 0 else {
            throw .system("cannot make the image \(String(byteCount: length)) long")
        }
        site.disk = try ImageFile(file.descriptor, isReadOnly: false)
        try site.disk.flush()
    }

    private func setEnd(of site: inout Site, to end: Int, diskSize: Int?, isRehearsal: Bool = false) throws(VolumeError)
    {
        guard let (partition, table) = site.entry else { return }
        let disk = site.disk
        func set() throws(VolumeError) {
            try table.setEnd(of: partition, to: end, on: disk, diskSize: diskSize, isRehearsal: isRehearsal)
        }
        guard !isRehearsal else { return try set() }
        if let file = site.file { try file.withTableLocked(set) } else { try set() }
        site.entry = try PartitionTable(on: disk, sectorSize: table.sectorSize).flatMap { table in
            table.partitions.first { $0.number == partition.number }.map { ($0, table) }
        }
        do { try site.file?.tellKernel(ofPartition: partition.number, at: site.start..<end) } catch {
            log(error.description)
        }
    }

    private func log(_ line: String) { (options.log ?? Volume.Options.systemLog)("\(medium.name.printable): \(line)") }
}
