import FATSupport

/// Names, sizes, dots, and what lies behind an end mark.
extension Repairer {
    func repairRecords(_ faults: [Fault]) throws(VolumeError) {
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
            } else if layout.format == .exfat {
                record.bytes[at: slotSize + 4, as: UInt16.self] = structures.records.upcase.storedHash(of: record.name)
            }
            record.metadata = structures.withPossibleDates(structures.withConsistentSizes(record.metadata))
            let path = record.name == entry.record.name ? nil : tree.path(of: place)
            if try !editor.replace(at: place, with: record) {
                guard let alias = record.alias else {
                    lacksRoom(for: "for a new record in \(tree.path(of: Place(folder: place.folder)))")
                    continue
                }
                // A full folder still has room for the short name alone.
                record = Record(name: alias, metadata: record.metadata, bytes: Array(record.bytes.suffix(slotSize)))
                try editor.replace(at: place, with: record)
            }
            if let path { log.tell(path, "was renamed to \"\(record.name)\"") }
            try tidier.spill()
        }
    }

    func repairDots(_ fault: Fault) throws(VolumeError) {
        guard fault.kind == .badDots else { return try tidier.correctParents([fault]) }
        guard let format = structures.records as? FATRecordFormat, let folder = fault.place?.folder,
            let place = tree.folders[folder].place, let first = tree.folders[folder].first
        else { return }
        for slot in 0..<2 {
            guard let entry = try tree.entry(at: Place(folder: folder, slots: slot..<slot + 1)) else { continue }
            guard try editor.move(from: Place(folder: folder, slots: entry.slots), as: entry.record) else {
                return lacksRoom(for: "to put `.` and `..` into \(tree.path(of: Place(folder: folder)))")
            }
        }
        var metadata = try editor.untouchedEntry(at: place)?.metadata ?? Metadata()
        metadata.firstCluster = first.number
        try tree.slots(of: folder)
            .write(format.dotSlots(of: metadata, parent: tree.dotDotValue(forChildOf: place.folder)), at: 0)
    }

    /// Brings back the files behind an end mark whose clusters are still set aside for them. The rest is old junk.
    func repairTail(_ fault: Fault) throws(VolumeError) {
        guard fault.kind == .entriesPastEnd, let place = fault.place else { return try tidier.zero([fault]) }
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
        try tidier.zero([Fault(kind: fault.kind, place: Place(folder: place.folder, slots: gapStart..<slot))])
        guard !gaps.isEmpty else { return }
        // The end mark itself goes last.
        let end = place.slots.lowerBound
        for gap in gaps {
            try slots.erase(max(gap.lowerBound, end + 1)..<gap.upperBound)
            try tidier.spill()
        }
        try cache.barrier()
        try slots.erase(end..<end + 1)
        log.tell(tree.path(of: Place(folder: place.folder)), "shows \(counted(gaps.count, "hidden file")) again")
    }

    private func isWorthReviving(_ record: Record) throws(VolumeError) -> Bool {
        guard structures.hasLegalName(record), !structures.isGarbage(record) else { return false }
        guard let first = layout.cluster(numbered: record.metadata.firstCluster) else {
            // Nothing vouches for an empty file, but on FAT at least Linux has been showing it.
            return layout.format != .exfat && record.metadata.firstCluster == 0
                && structures.allocation(of: record.metadata).size == 0
        }
        return try structures.ledger?.isUsed(first, in: cache) == true && !survey.owned[first.index]
    }
}

/// The names in one folder, from which to pick new ones that are legal and not taken.
private struct NameBook {
    private let records: any RecordFormat
    private var uses: [Int: Int32] = [:]
    private var serial = 0

    init(_ slots: FolderSlots) throws(VolumeError) {
        records = slots.structures.records
        try slots.forEachItem { slot, item throws(VolumeError) in
            if let entry = try slots.entry(for: item, at: slot) { count(entry.record, by: 1) }
        }
    }

    mutating func rename(_ record: Record) throws(VolumeError) -> Record {
        count(record, by: -1)
        var units = record.name.units.map { FileName.isForbidden($0) ? FileName.underscore : $0 }
        if units.first ?? FileName.space == FileName.space, record.alias == nil {
            units = [FileName.underscore] + units.dropFirst()
        }
        if units.last == FileName.dot || units.last == FileName.space { units[units.count - 1] = FileName.underscore }
        let dot = units.indices.suffix(16).last { $0 > 0 && units[$0] == FileName.dot } ?? units.count
        var name = FileName(units: units)
        while isTaken(name) {
            serial += 1
            let ending = Array("~\(serial)".utf16) + units[dot...]
            name = FileName(units: units[..<dot].prefix(FileName.longest - ending.count) + ending)
        }
        let renamed = try records.record(named: name, like: record, isTaken: isTaken)
        count(renamed, by: 1)
        return renamed
    }

    private func isTaken(_ name: FileName) -> Bool { uses[records.upcase.key(of: name), default: 0] > 0 }

    private mutating func count(_ record: Record, by change: Int32) {
        for name in [record.name, record.alias].compactMap(\.self) {
            uses[records.upcase.key(of: name), default: 0] += change
        }
    }
}
