import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// Writes a manifest into a volume that has no boot sector yet, and so needs no order of writes.
///
/// All folders come first and then all files, each in one piece. The same manifest always gives the same bytes.
struct Packer: StructuresUser {
    private struct Folder {
        let manifest: Manifest
        /// Nil for the root.
        let metadata: Metadata?
        let parentCluster: UInt32
        let place: Range<Int>
    }

    /// Zeros up to this much keep neighbouring files in one write.
    private static let joinableSlack = 32 * kibibyte

    let structures: Structures
    private let data: DataCache
    private let filling: Filling
    private let geometry: Geometry
    private let image: ImagePlace?
    private let rootRun: Run
    private let latest: Timestamp?
    private var timekeeper: Timekeeper
    private var waiting: ArraySlice<Folder> = []
    private var nextFolderCluster: Cluster
    private var nextFileCluster: Cluster

    /// `image` is where the volume starts, if that is in a file. With a `fixedTime`, later times are stored as that, and all in UTC.
    init(
        _ filling: Filling, in geometry: Geometry, through structures: Structures, image: ImagePlace?,
        fixedTime: Timestamp?
    ) {
        self.image = image
        (self.filling, self.geometry, self.structures, latest) = (filling, geometry, structures, fixedTime)
        data = DataCache(device: structures.cache.device, byteLimit: 8 * mebibyte)
        timekeeper = Timekeeper(zone: fixedTime == nil ? .local : .fixed(secondsEast: 0), format: geometry.format)
        let packing = filling.packing(in: geometry)
        rootRun = Run(indexes: packing.root)
        (nextFolderCluster, nextFileCluster) = (rootRun.upperBound, Cluster(index: packing.firstFileIndex))
    }

    /// Hands everything to the device, and leaves the flush to the caller.
    consuming func run() throws(VolumeError) {
        let data = data
        try data.startPumps()
        defer { data.stopPumps() }
        try chain(rootRun)
        let root = layout.rootRegion ?? layout.range(of: rootRun)
        waiting = [Folder(manifest: filling.root, metadata: nil, parentCluster: 0, place: root)]
        while let folder = waiting.popFirst() { try write(folder) }
        try data.drain(upTo: data.ticket)
        try withoutWaiting(cache.barrier)
    }

    private mutating func write(_ folder: Folder) throws(VolumeError) {
        let (entries, mapping, start) = (folder.manifest.entries, filling.mapping, folder.place.lowerBound)
        var slots = folder.metadata.map { records.dots(of: $0, parent: folder.parentCluster) } ?? []
        var firstSlot = folder.metadata == nil ? filling.reservedRootSlots(on: layout.format) : 0
        let upcase = records.upcase
        var aliases = Set(
            entries.lazy.map { mapping.stored($0.name) }.filter(\.looksLikeAlias).map { NumberKey(upcase.key(of: $0)) })
        for item in entries {
            var record = try records.record(named: mapping.stored(item.name), like: nil) {
                aliases.contains(NumberKey($0))
            }
            if let alias = records.aliasKey(of: record) { aliases.insert(NumberKey(alias)) }
            record.metadata = try place(item, in: folder)

            let next = firstSlot + slots.count / slotSize
            for _ in next..<records.alignedStart(from: next, slotCount: record.slotCount) { slots += records.filler }
            slots += records.bytes(of: record)
            if slots.count >= mebibyte {
                try write(slots, at: start + firstSlot * slotSize, padding: 0)
                (firstSlot, slots) = (firstSlot + slots.count / slotSize, [])
            }
        }
        let offset = start + firstSlot * slotSize
        try write(slots, at: offset, padding: folder.place.upperBound - offset - slots.count)
    }

    /// Gives an item its clusters. A file is written at once, and a folder in its turn.
    private mutating func place(_ item: Manifest.Entry, in folder: Folder) throws(VolumeError) -> Metadata {
        var metadata = try timesAndAttributes(of: item)
        records.roundTimes(of: &metadata)
        let run: Run
        if let content = item.content {
            run = Run(start: nextFolderCluster, count: filling.clusterCount(of: content, in: geometry))
            nextFolderCluster = run.upperBound
            metadata.size = records.foldersHaveSizes ? layout.range(of: run).count : 0
        } else {
            run = Run(start: nextFileCluster, count: layout.clusters(holding: item.size))
            nextFileCluster = run.upperBound
            metadata.size = item.size
            try copy(item, to: layout.range(of: run))
        }
        guard !run.isEmpty else { return metadata }
        (metadata.validSize, metadata.firstCluster) = (metadata.size, run.lowerBound.number)
        if layout.allowsUnchainedRuns { metadata.isContiguous = true } else { try chain(run) }
        if let content = item.content {
            waiting.append(
                Folder(
                    manifest: content, metadata: metadata, parentCluster: folder.metadata?.firstCluster ?? 0,
                    place: layout.range(of: run)))
        }
        return metadata
    }

    private mutating func timesAndAttributes(of item: Manifest.Entry) throws(VolumeError) -> Metadata {
        guard let (format, metadata) = filling.original else {
            let time = timekeeper.stamp(for: min(item.modified, latest ?? item.modified))
            let attributes = item.attributes.union(item.content == nil ? .archive : .folder)
            return Metadata(created: time, modified: time, accessed: time, attributes: attributes)
        }
        // Only exFAT stores a zone. Between like formats, each time stays just as the camera wrote it.
        let isAlike = (format == .exfat) == (layout.format == .exfat) && latest == nil
        func carried(_ stamp: Stamp) -> Stamp {
            guard !isAlike, stamp != .unset, case let time = timekeeper.time(of: stamp) else { return stamp }
            return timekeeper.stamp(for: min(time, latest ?? time))
        }
        let old = try metadata(item)
        return Metadata(
            created: carried(old.created), modified: carried(old.modified), accessed: carried(old.accessed),
            attributes: old.attributes.intersection([.settable, .folder]))
    }

    private func copy(_ item: Manifest.Entry, to place: Range<Int>) throws(VolumeError) {
        let (end, sectorSize) = (place.lowerBound + item.size, cache.device.sectorSize)
        let paddedEnd = place.upperBound - end <= Self.joinableSlack ? place.upperBound : end.roundedUp(to: sectorSize)
        try filling.read(item, image?.advanced(by: place.lowerBound)) {
            bytes, offset throws(VolumeError) in
            let isLast = offset + bytes.count == item.size
            try data.write(bytes, at: place.lowerBound + offset, padding: isLast ? paddedEnd - end : 0)
        }
    }

    private func write(_ slots: [UInt8], at offset: Int, padding: Int) throws(VolumeError) {
        try slots.span.withUnsafeBytes { bytes throws(VolumeError) in
            try data.write(bytes, at: offset, padding: padding)
        }
    }

    /// In pieces, since the edits of a long chain would take much memory.
    private func chain(_ run: Run) throws(VolumeError) {
        try withoutWaiting { () throws(Halt) in
            try run.numbers.forEachPiece(of: 1 << 16) { piece throws(Halt) in
                try table.store(piece) { $0 + 1 == run.upperBound.number ? table.format.endMark : UInt32($0 + 1) }
                try cache.spill()
            }
        }
    }
}
