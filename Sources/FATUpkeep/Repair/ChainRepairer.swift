import FATEngine
import FATFormat
import FATSupport

/// Chains that are shared, too short or too long.
struct ChainRepairer: RepairPart {
    let editor: FolderEditor
    let log: RepairLog

    /// Gives each cross-linked file a copy of what it shares. All are copied before any chain changes.
    func separate(_ faults: [Fault]) throws(Halt) {
        var plans: [(fault: Fault, own: Extents, copy: Extents?)] = []
        for fault in faults {
            guard let place = fault.place, let entry = try tree.entry(at: place) else { continue }
            var own = try clusters(of: entry, shared: fault)
            var ownCount = min(fault.count, own.clusterCount)
            guard ownCount < own.clusterCount else {
                plans.append((fault, own, nil))
                continue
            }
            // The link to the copy must be one sector write.
            if ownCount > 0, table.format.canTear(own[ownCount - 1]) { ownCount -= 1 }
            let copy = try copy(Extents(own.runs(in: ownCount..<own.clusterCount)))
            // The size in a damaged record may be what is wrong. Any other file is not cut for want of room.
            guard copy != nil || entry.isSalvaged else {
                log.obstacle =
                    "There is no room to give \(tree.path(of: place)) its own copy of what it shares. "
                    + "Mount the volume, which will be read-only, copy your files off, and format it."
                break
            }
            own.truncate(to: ownCount)
            plans.append((fault, own, copy))
            if copy == nil { break }
        }
        try cache.barrier()
        for (fault, own, copy) in plans.reversed() {
            guard let copy, let first = copy.first else {
                try cut(at: fault)
                continue
            }
            guard let place = fault.place, var record = try editor.untouchedEntry(at: place)?.record else { continue }
            log.tell(tree.path(of: place), "has its own copy of the shared clusters; see whether its content is right")
            if record.metadata.isContiguous { try table.writeChain(own.runs) }
            if let last = own.last { try table.link(last, to: first) }
            try cache.barrier()
            record.metadata.firstCluster = (own.first ?? first).number
            record.metadata.isContiguous = false
            try editor.replace(at: place, with: record)
        }
    }

    /// All the clusters of a cross-linked file. A folder gets only those that hold entries and are no other folder's.
    private func clusters(of entry: Entry, shared fault: Fault) throws(Halt) -> Extents {
        guard entry.metadata.isFolder else { return try structures.extents(of: entry.metadata) }
        var allocation = structures.allocation(of: entry.metadata)
        // If more than this one is shared, the next survey finds that.
        allocation.size = (fault.count + 1) * layout.clusterSize
        var extents = try structures.chain(of: allocation).extents
        guard extents.clusterCount > fault.count, let shared = extents.last else { return extents }
        if try !structures.looksLikeFolder(shared) || survey.claims.folderClusters.contains(shared)
            || !log.copiedFolderClusters.insert(shared).inserted
        {
            extents.truncate(to: fault.count)
            return extents
        }
        extents = try structures.extents(of: entry.metadata)
        let end = (fault.count..<extents.clusterCount).first { survey.claims.folderClusters.contains(extents[$0]) }
        extents.truncate(to: end ?? extents.clusterCount)
        return extents
    }

    private func copy(_ source: Extents) throws(Halt) -> Extents? {
        for run in source.runs { try editor.allocator.take(run) }
        guard let copy = try editor.allocate(source.clusterCount) else { return nil }
        var offset = 0
        for run in source.runs {
            try layout.range(of: run).forEachPiece(of: mebibyte) { piece throws(Halt) in
                try structures.write(cache.uncachedBytes(in: piece), to: copy, at: offset)
                offset += piece.count
            }
        }
        return copy
    }

    func repairChain(_ fault: Fault) throws(Halt) {
        switch fault.kind {
        case .longChain, .folderTooLong: try endChain(fault)
        case .shortChain, .loopingChain, .emptyWithClusters, .inflatedFolder: try cut(at: fault)
        case .badInFirstTable: try restoreChain(fault)
        case .badVendorData, .labelWithClusters: try detachOtherClusters(fault)
        default:
            func markUsed(_ run: Run) throws(Halt) {
                try structures.ledger?.markUsed(run)
                try cache.spill()
            }
            try survey.volume.compareSpace(lost: { _ in }, markedFree: markUsed)
        }
    }

    private func endChain(_ fault: Fault) throws(Halt) {
        if let last = fault.cluster { try table.endChain(at: last) }
    }

    /// Makes a file or folder end with the good clusters that the survey counted.
    private func cut(at fault: Fault) throws(Halt) {
        guard let place = fault.place, !place.slots.isEmpty else { return try endChain(fault) }
        guard var record = try editor.untouchedEntry(at: place)?.record else { return }
        let old = record.metadata
        // The end mark and the size may land in either order: each alone leaves the same clusters to be found.
        if !old.isContiguous { try endChain(fault) }
        record.metadata.size = min(old.size, fault.count * layout.clusterSize)
        if fault.count == 0 { record.metadata.firstCluster = 0 }
        record.metadata = structures.withConsistentSizes(record.metadata)
        if old.isFolder {
            log.tell(tree.path(of: place), fault.count == 0 ? "is now empty" : "ends with its last good cluster")
        } else if record.metadata.size < old.size {
            let missing = String(byteCount: old.size - record.metadata.size)
            log.tell(tree.path(of: place), "was cut short by \(missing), whose clusters could not be found")
        }
        if old.isFolder, fault.count == 0, records.dotCount > 0 {
            guard let extents = try editor.allocate(1, forFolder: true), let first = extents.first else {
                return try editor.erase(fault)
            }
            record.metadata.firstCluster = first.number
            let parent = tree.dotDotValue(forChildOf: place.folder)
            try structures.write(records.dots(of: record.metadata, parent: parent), to: extents)
            try cache.barrier()
        }
        try editor.replace(at: place, with: record)
    }

    private func restoreChain(_ fault: Fault) throws(Halt) {
        guard let allocation = try survey.allocation(of: fault) else { return }
        let extents = try structures.chain(of: allocation, copy: fault.count).extents
        try table.writeChain(extents.runs)
    }

    /// Whatever clusters the entries did own are then lost, and saved as such.
    private func detachOtherClusters(_ fault: Fault) throws(Halt) {
        guard let place = fault.place else { return }
        if var record = try editor.untouchedEntry(at: place)?.record {
            record.bytes = records.withoutOtherClusters(record.bytes)
            try editor.replace(at: place, with: record)
        } else if try tree.entry(at: place) == nil {
            let slots = try tree.slots(of: place.folder)
            try slots.write(records.withoutOtherClusters(slots.bytes(of: place.slots)), at: place.slots.lowerBound)
        }
    }
}
