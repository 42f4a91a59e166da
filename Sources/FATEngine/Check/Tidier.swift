import FATSupport

/// The small edits that mending and repair share. None allocates, and the caller sets the barriers between them.
struct Tidier {
    let survey: Survey
    private var structures: Structures { survey.structures }
    private var tree: FolderTree { survey.tree }

    /// Leaves each renamed file with one record and no mark. Unlike the other edits, this orders itself.
    func resolveTwins() throws(VolumeError) {
        let dropped = survey.faults(.twin, .unfinishedRecord)
        try each(dropped) { fault throws(VolumeError) in
            guard let place = fault.place else { return }
            let slots = try tree.slots(of: place.folder)
            try slots.erase(slots.decisiveSlots(of: place.slots))
        }
        try structures.cache.barrier()
        try erase(dropped)
        // A record out of sight may be the twin, and the mark is all that would tell the two from a cross-link.
        guard !survey.has(.unreadable) else { return }
        try each(survey.faults(.renameMark)) { fault throws(VolumeError) in
            if let place = fault.place { try clearMark(at: place) }
        }
    }

    func clearMark(at place: Place) throws(VolumeError) {
        guard var record = try tree.entry(at: place)?.record else { return }
        record.metadata.attributes.remove(.superseded)
        structures.records.store(record.metadata, in: &record.bytes)
        try tree.slots(of: place.folder).rewrite(record.bytes, at: place.slots.lowerBound)
    }

    func erase(_ faults: [Fault]) throws(VolumeError) {
        try each(faults) { fault throws(VolumeError) in
            if let place = fault.place { try tree.slots(of: place.folder).erase(place.slots) }
        }
    }

    func zero(_ faults: [Fault]) throws(VolumeError) {
        for place in faults.compactMap(\.place) {
            for range in try tree.slots(of: place.folder).ranges(of: place.slots) { try zero(range) }
        }
    }

    func zero(_ range: Range<Int>) throws(VolumeError) {
        try range.forEachPiece(of: mebibyte) { piece throws(VolumeError) in
            try structures.cache.writeZeros(piece)
            try spill()
        }
    }

    func correctParents(_ faults: [Fault]) throws(VolumeError) {
        guard let format = structures.records as? FATRecordFormat else { return }
        try each(faults) { fault throws(VolumeError) in
            guard let folder = fault.place?.folder, let parent = tree.folders[folder].place?.folder else { return }
            let slots = try tree.slots(of: folder)
            var dotDot = try slots.bytes(of: 1..<2)
            format.setParent(tree.dotDotValue(forChildOf: parent), in: &dotDot)
            try slots.write(dotDot, at: 1)
        }
    }

    func endChains(_ faults: [Fault]) throws(VolumeError) {
        try each(faults) { fault throws(VolumeError) in
            if let last = fault.cluster { try structures.table.endChain(at: last) }
        }
    }

    /// Copies the first FAT over the others. It reads the device, so all edits must have been written.
    func copyTables() throws(VolumeError) {
        guard survey.has(.tablesDiffer) else { return }
        try survey.forEachTablePiece { piece, start throws(VolumeError) in
            try survey.forEachDifference(from: piece, at: start, structures.cache.write)
            try spill()
        }
    }

    func storeSummary(freeCount: Int?) throws(VolumeError) {
        try structures.header.store(.init(freeCount: freeCount, nextFree: structures.header.summary()?.nextFree))
    }

    func each(_ faults: [Fault], _ edit: (Fault) throws(VolumeError) -> Void) throws(VolumeError) {
        for fault in faults {
            try edit(fault)
            try spill()
        }
    }

    /// Edits stay in memory until a barrier, so a long series of independent ones needs some on the way.
    func spill() throws(VolumeError) {
        if structures.cache.editedByteCount >= 8 * mebibyte { try structures.cache.barrier() }
    }
}
