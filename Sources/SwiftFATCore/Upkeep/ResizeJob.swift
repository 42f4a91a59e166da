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

        var tableTail: Int { entry.map { $0.table.scheme.backupSize(sectorSize: $0.table.sectorSize) } ?? 0 }
    }

    func run() throws(VolumeError) -> ReshapeReport {
        let whole = try MediumOpener(medium, for: options.purpose)
        let volume = try whole.finding().open()
        defer { volume.release() }
        var site = try site(of: volume, in: whole)
        let reshaper = try options.reshaper(for: volume, meter: meter)
        let plan = try reshaper.planResize(
            to: wantedSize(at: site, now: reshaper.layout.volumeSize), as: format,
            start: site.start + (whole.file?.node?.range.lowerBound ?? 0))
        guard !options.isDryRun else { return try reshaper.resize(by: plan, in: volume).report }

        let end = site.start + plan.size.roundedUp(to: site.entry?.table.sectorSize ?? site.disk.sectorSize)
        let oldEnd = site.entry?.partition.range.upperBound ?? site.start + reshaper.layout.volumeSize
        if end > site.limit { try setLength(of: &site, to: end + site.tableTail) }
        if end >= oldEnd { try setEnd(of: &site, to: end, diskSize: site.disk.size) }
        let (report, layout) = try reshaper.resize(by: plan, in: site.disk.slice(site.start..<max(end, oldEnd)))
        if size != .all, end <= oldEnd { try shrink(&site, from: oldEnd, to: end) }
        if format != nil, let listing = try listing(at: site) {
            try Retyping(layout: layout, isForEFI: false, report: log).correct(listing)
        }
        return report
    }

    private func site(of volume: ClaimedDevice, in whole: MediumOpener) throws(VolumeError) -> Site {
        let disk = whole.file?.device ?? volume.whole ?? volume
        guard volume.partition != nil || medium.offset != nil else {
            return Site(disk: disk, file: whole.file, start: 0, limit: disk.size, isElastic: volume.isImage)
        }
        let table = try? PartitionTable(probing: disk)
        guard let table, let partition = table.partitions.first(where: { $0.number == volume.partition }) else {
            let starts = ((table?.partitions.map(\.range) ?? []) + (table?.ownRanges ?? [])).map(\.lowerBound)
            let limit = starts.filter { $0 > volume.offset }.min() ?? disk.size
            guard size != .all else {
                throw VolumeError(EINVAL, "no table says how far the volume at that offset may reach").advising(
                    .nameSize)
            }
            return Site(disk: disk, file: whole.file, start: volume.offset, limit: limit)
        }
        let (limit, isLast) = try table.room(for: partition, on: disk, diskSize: disk.size)
        return Site(
            disk: disk, file: whole.file, start: partition.range.lowerBound,
            limit: max(limit, min(partition.range.upperBound, disk.size)), entry: (partition, table),
            isElastic: volume.isImage && isLast)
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
                ?? "Give no size, and it takes all the room that there is.")
    }

    /// An image is cut off after the volume, unless something that is not ours to judge follows that.
    private func shrink(_ site: inout Site, from oldEnd: Int, to end: Int) throws(VolumeError) {
        var length: Int? = site.isElastic && end + site.tableTail < site.disk.size ? end + site.tableTail : nil
        let start = max(oldEnd, end + site.tableTail)
        if length != nil, try !isBlank(start..<max(site.limit, start), on: site.disk) {
            log("the image keeps its length, since there is other data after the volume")
            length = nil
        }
        try setEnd(of: &site, to: end, diskSize: length)
        if let length { try setLength(of: &site, to: length) }
    }

    private func isBlank(_ range: Range<Int>, on disk: any BlockDevice) throws(VolumeError) -> Bool {
        var isBlank = true
        try range.forEachPiece(of: mebibyte) { piece throws(VolumeError) in
            try meter.cancellation.check()
            if isBlank { isBlank = try disk.isBlank(piece) }
        }
        return isBlank
    }

    private func setLength(of site: inout Site, to length: Int) throws(VolumeError) {
        guard let file = site.file else { return }
        guard ftruncate(file.descriptor.number, length) == 0 else {
            throw .system("cannot make the image \(String(byteCount: length)) long")
        }
        site.disk = try ImageFile(file.descriptor, isReadOnly: false)
        try site.disk.flush()
    }

    private func setEnd(of site: inout Site, to end: Int, diskSize: Int?) throws(VolumeError) {
        guard let (partition, table) = site.entry else { return }
        let disk = site.disk
        func set() throws(VolumeError) { try table.setEnd(of: partition, to: end, on: disk, diskSize: diskSize) }
        if let file = site.file { try file.withTableLocked(set) } else { try set() }
        site.entry = try PartitionTable(on: disk, sectorSize: table.sectorSize).flatMap { table in
            table.partitions.first { $0.number == partition.number }.map { ($0, table) }
        }
        do { try site.file?.tellKernel(ofPartition: partition.number, at: site.start..<end) } catch {
            log(error.description)
        }
    }

    private func listing(at site: Site) throws(VolumeError) -> PartitionListing? {
        guard let (partition, table) = site.entry else { return site.file?.node.flatMap(PartitionListing.init) }
        return PartitionListing(partition: partition, table: table, disk: site.disk, file: site.file)
    }

    private func log(_ line: String) { (options.log ?? Volume.Options.systemLog)("\(medium.name.printable): \(line)") }
}
