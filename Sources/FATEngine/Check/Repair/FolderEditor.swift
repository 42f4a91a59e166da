import FATSupport

/// Changes and adds records so that a cut leaves each file with one that is whole.
final class FolderEditor {
    private let survey: Survey
    private let space: SpareSpace
    private var tree: FolderTree { survey.tree }
    private var structures: Structures { survey.structures }
    private var records: any RecordFormat { structures.records }
    /// For each record that has been changed, where it is now.
    private var moves: [Place: Place] = [:]
    /// For each folder, where to look for free slots next.
    private var cursors: [Int: Int] = [:]
    /// End marks with entries behind them, which overwriting the mark would bring to life.
    private let guardedEnds: [Int: Int]

    init(_ survey: Survey, space: SpareSpace) {
        self.survey = survey
        self.space = space
        let tails = survey.faults(.entriesPastEnd).compactMap(\.place)
        guardedEnds = Dictionary(tails.map { ($0.folder, $0.slots.lowerBound) }) { first, _ in first }
    }

    /// The record at `place`, unless it has been changed since the survey. Its other faults must then wait.
    func untouchedEntry(at place: Place) throws(VolumeError) -> Entry? {
        moves[place] == nil ? try tree.entry(at: place) : nil
    }

    /// Stores `record` for the one at `place`: over it if one sector write will do, or else as in a rename.
    ///
    /// Returns false if it needs more slots and the folder has none.
    @discardableResult
    func replace(at place: Place, with record: Record, mayGrow: Bool = true) throws(VolumeError) -> Bool {
        var new = record.bytes
        records.store(record.metadata, in: &new)
        let slots = try tree.slots(of: place.folder)
        let old = try slots.bytes(of: place.slots)
        guard new.count <= old.count else {
            if try move(from: place, as: record, mayGrow: mayGrow) { return true }
            // A set that has lost its name has only its clusters to keep, and those will be saved as lost.
            guard survey.layout.format == .exfat, place.slots.count == 2, mayGrow else { return false }
            try slots.erase(place.slots)
            moves[place] = Place(folder: place.folder)
            return true
        }

        // The slot that makes the record exist stays where it is: first on exFAT, last on FAT.
        let start = records.foldersHaveSizes ? 0 : old.count - new.count
        var padded = old
        for offset in stride(from: 0, to: old.count, by: slotSize) {
            padded[offset] = records.unusedMark(replacing: old[offset])
        }
        padded.put(new, at: start)
        let changed = old.indices.filter { old[$0] != padded[$0] }
        let sectors = Set(changed.map { (place.slots.lowerBound + $0 / slotSize) / slotsPerAtom })
        if sectors.count > 1, try move(from: place, as: record, mayGrow: mayGrow) { return true }
        try slots.write(padded, at: place.slots.lowerBound)
        let now = Range(start: place.slots.lowerBound + start / slotSize, count: record.slotCount)
        moves[place] = Place(folder: place.folder, slots: now)
        return true
    }

    /// It is the new record that bears the mark here, so the old one stands until the moment it is erased.
    func move(from place: Place, as record: Record, mayGrow: Bool = true) throws(VolumeError) -> Bool {
        var (bytes, metadata) = (record.bytes, record.metadata)
        metadata.attributes.insert(.superseded)
        records.store(metadata, in: &bytes)
        guard let new = try insert(bytes, into: place.folder, mayGrow: mayGrow) else { return false }
        let slots = try tree.slots(of: place.folder)
        try slots.erase(slots.decisiveSlots(of: place.slots))
        try structures.cache.barrier()
        try slots.erase(place.slots)
        try Tidier(survey: survey).clearMark(at: new)
        try structures.cache.barrier()
        moves[place] = new
        return true
    }

    /// Adds a record once all earlier edits are on the device. Nil if there is no room.
    func insert(_ bytes: [UInt8], into folder: Int, mayGrow: Bool = true) throws(VolumeError) -> Place? {
        let count = bytes.count / slotSize
        var slots = try tree.slots(of: folder)
        var free = cursors[folder] ?? (folder == FolderTree.root || records.foldersHaveSizes ? 0 : 2)
        var slot = free
        while slot < records.alignedStart(from: free, slotCount: count) + count {
            if slot >= guardedEnds[folder] ?? slots.count {
                cursors[folder] = free
                guard mayGrow, guardedEnds[folder] == nil, try grow(folder) else { return nil }
                slots = try tree.slots(of: folder)
            }
            if try records.isInUse(firstByte: slots.bytes(of: slot..<slot + 1)[0]) { free = slot + 1 }
            slot += 1
        }
        let target = slot - count..<slot
        cursors[folder] = slot
        try slots.erase(free..<target.lowerBound)
        let decisive = slots.decisiveSlots(of: target)
        for isDecisive in [false, true] {
            for (index, slot) in target.enumerated() where decisive.contains(slot) == isDecisive {
                try slots.write(bytes[Range(start: index * slotSize, count: slotSize)], at: slot)
            }
            try structures.cache.barrier()
        }
        return Place(folder: folder, slots: target)
    }

    private func grow(_ number: Int) throws(VolumeError) -> Bool {
        var folder = tree.folders[number]
        let (table, layout) = (structures.table, survey.layout)
        let extents = try tree.extents(of: number)
        let size = (extents.clusterCount + 1) * layout.clusterSize
        guard let tail = extents.last, size <= layout.largestFolder, folder.tableCopy == 0 else { return false }
        let more = try space.allocateFolder(1) {
            !table.canTear(tail) || table.meaning(of: table.halfLink(from: tail, to: $0)) == .end
        }
        guard let next = more?.first else { return false }
        if folder.isContiguous { try table.writeChain(extents.runs) }
        if table.canTear(tail) { try table.set(tail, to: table.halfLink(from: tail, to: next)) }
        try structures.cache.barrier()
        try table.link(tail, to: next)
        try structures.cache.barrier()
        (folder.clusterCount, folder.isContiguous) = (folder.clusterCount + 1, false)
        if records.foldersHaveSizes, let place = folder.place.map({ moves[$0] ?? $0 }) {
            guard var record = try tree.entry(at: place)?.record else { return false }
            (record.metadata.size, record.metadata.validSize, record.metadata.isContiguous) = (size, size, false)
            // The parent may not grow in turn, or there would be no end to the recursion.
            guard try replace(at: place, with: record, mayGrow: false) else { return false }
            try structures.cache.barrier()
        }
        tree.update(number, to: folder)
        return true
    }
}
