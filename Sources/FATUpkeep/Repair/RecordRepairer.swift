import FATEngine
import FATFormat
import FATSupport

/// Names, sizes, dots, and what lies behind an end mark.
struct RecordRepairer: RepairPart {
    let editor: FolderEditor
    let log: RepairLog

    func repairRecords(_ faults: [Fault]) throws(Halt) {
        let places = Set(faults.compactMap(\.place)).sorted {
            ($0.folder, $0.slots.lowerBound) < ($1.folder, $1.slots.lowerBound)
        }
        let misnamed = Set(faults.lazy.filter { [.badName, .duplicateName].contains($0.kind) }.compactMap(\.place))
        var names: (folder: Int, book: NameBook)?
        for place in places {
            guard let entry = try editor.untouchedEntry(at: place) else { continue }
            var record = entry.record
            if misnamed.contains(place) {
                if names?.folder != place.folder { names = (place.folder, try NameBook(tree.slots(of: place.folder))) }
                // Extra entries may leave no room for a longer name.
                guard let renamed = try? names?.book.rename(record) else { continue }
                record = renamed
            } else {
                record.bytes = records.rehashed(record)
            }
            record.metadata = records.withPossibleDates(structures.withConsistentSizes(record.metadata))
            let path = record.name == entry.record.name ? nil : tree.path(of: place)
            if try !editor.replace(at: place, with: record) {
                guard let short = records.shortened(record) else {
                    log.lacksRoom(for: "for a new record in \(tree.path(of: Place(folder: place.folder)))")
                    continue
                }
                // A full folder still has room for the short name alone.
                record = short
                try editor.replace(at: place, with: record)
            }
            if let path { log.tell(path, "was renamed to \"\(record.name)\"") }
            try cache.spill()
        }
    }

    func repairParent(_ fault: Fault) throws(Halt) {
        guard let folder = fault.place?.folder else { return }
        try tree.slots(of: folder).setParent(tree.dotDotValue(of: folder))
    }

    func repairDots(_ fault: Fault) throws(Halt) {
        guard let folder = fault.place?.folder, let place = tree.folders[folder].place,
            let first = tree.folders[folder].first
        else { return }
        for slot in 0..<records.dotCount {
            guard let entry = try tree.entry(at: Place(folder: folder, slots: slot..<slot + 1)) else { continue }
            guard try editor.move(from: Place(folder: folder, slots: entry.slots), as: entry.record) else {
                return log.lacksRoom(for: "to put `.` and `..` into \(tree.path(of: Place(folder: folder)))")
            }
        }
        var metadata = try editor.untouchedEntry(at: place)?.metadata ?? Metadata()
        metadata.firstCluster = first.number
        try tree.slots(of: folder).write(records.dots(of: metadata, parent: tree.dotDotValue(of: folder)), at: 0)
    }

    /// Brings back the files behind an end mark whose clusters are still set aside for them. The rest is old junk.
    func repairTail(_ fault: Fault) throws(Halt) {
        guard let place = fault.place else { return }
        let slots = try tree.slots(of: place.folder)
        var gaps: [Range<Int>] = []
        var (slot, gapStart) = (place.slots.lowerBound, place.slots.lowerBound)
        while slot < place.slots.upperBound {
            let item = try slots.item(at: slot)
            if case .record(let record) = item, try isWorthReviving(record) {
                gaps.append(gapStart..<slot)
                gapStart = slot + item.slotCount
            }
            slot += item.slotCount
        }
        for range in slots.ranges(of: gapStart..<slot) { try structures.zero(range) }
        guard !gaps.isEmpty else { return }
        // The end mark itself goes last.
        let end = place.slots.lowerBound
        for gap in gaps {
            try slots.erase(max(gap.lowerBound, end + 1)..<gap.upperBound)
            try cache.spill()
        }
        try cache.barrier()
        try slots.erase(end..<end + 1)
        log.tell(tree.path(of: Place(folder: place.folder)), "shows \(counted(gaps.count, "hidden file")) again")
    }

    private func isWorthReviving(_ record: Record) throws(Halt) -> Bool {
        guard records.hasLegalName(record), !records.isGarbage(record, in: layout) else { return false }
        guard let first = layout.cluster(numbered: record.metadata.firstCluster) else {
            // Nothing vouches for an empty file, unless Linux has been showing it.
            return layout.isReadPastEndMarks && record.metadata.firstCluster == 0
                && structures.allocation(of: record.metadata).size == 0
        }
        return try (structures.ledger?.isUsed(first) == true || log.hasBlankTable) && !survey.claims.owned[first.index]
    }
}
