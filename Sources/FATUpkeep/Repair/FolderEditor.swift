import FATEngine
import FATFormat
import FATSupport

/// Changes and adds records so that a cut leaves each file with one that is whole.
final class FolderEditor {
    private let survey: Survey
    /// It hands out what neither the record of free space nor any file lays claim to.
    let allocator: Allocator
    private var tree: FolderTree { survey.tree }
    private var structures: Structures { survey.structures }
    private var records: any RecordFormat { structures.records }
    /// For each record that has been changed, where it is now.
    private var moves: [Place: Place] = [:]
    /// For each folder, where to look for free slots next.
    private var cursors: [Int: Int] = [:]
    /// End marks with entries behind them, which overwriting the mark would bring to life.
    private let guardedEnds: [Int: Int]

    init(_ survey: Survey, sparing spared: ClusterSet = ClusterSet()) {
        self.survey = survey
        allocator = Allocator(survey.layout) { run throws(Halt) in
            var bits = try survey.structures.ledger?.usage(of: run) ?? BitSet(count: run.count)
            survey.claims.owned.forEachRun(of: true, in: run.indexes) {
                bits.set(Range(start: $0.lowerBound - run.lowerBound.index, count: $0.count), to: true)
            }
            spared.mark(in: &bits, from: run.lowerBound)
            return bits
        }
        let tails = survey.faults(.entriesPastEnd).compactMap(\.place)
        guardedEnds = Dictionary(tails.map { ($0.folder, $0.slots.lowerBound) }) { first, _ in first }
    }

    /// Nil if there are too few. The clusters come chained and marked used, and a folder's zeroed.
    func allocate(_ count: Int, forFolder: Bool = false, after tail: Cluster? = nil) throws(Halt) -> Extents? {
        var extents = Extents()
        while case let rest = count - extents.clusterCount, rest > 0 {
            let run =
                try forFolder
                ? allocator.takeOne { structures.table.format.suitsFolder($0, after: tail) }
                : allocator.take(upTo: rest, after: extents.last)
            guard let run else {
                extents.runs.forEach(allocator.release)
                return nil
            }
            extents.append(run)
        }
        try structures.occupy(extents)
        for run in extents.runs where forFolder { try structures.zero(survey.layout.range(of: run)) }
        return extents
    }

    /// The record at `place`, unless it has been changed since the survey. Its other faults must then wait.
    func untouchedEntry(at place: Place) throws(Halt) -> Entry? {
        moves[place] == nil ? try tree.entry(at: place) : nil
    }

    /// Stores `record` for the one at `place`: over it if one sector write will do, or else as in a rename.
    ///
    /// Returns false if it needs more slots and the folder has none.
    @discardableResult
    func replace(at place: Place, with record: Record, mayGrow: Bool = true) throws(Halt) -> Bool {
        let (new, slots) = (records.bytes(of: record), try tree.slots(of: place.folder))
        let old = try slots.bytes(of: place.slots)
        guard new.count <= old.count else {
            if try move(from: place, as: record, mayGrow: mayGrow) { return true }
            // A set that has lost its name has only its clusters to keep, and those will be saved as lost.
            guard mayGrow, place.slots.count == 2, try tree.entry(at: place)?.isSalvaged == true else { return false }
            try slots.erase(place.slots)
            moves[place] = Place(folder: place.folder)
            return true
        }

        // The slot that makes the record exist stays where it is.
        let start =
            (records.head(ofSlotCount: place.slots.count).lowerBound
                - records.head(ofSlotCount: record.slotCount).lowerBound) * slotSize
        var padded = old
        records.erase(&padded)
        padded.put(new, at: start)
        let changed = old.indices.filter { old[$0] != padded[$0] }
        let sectors = Set(changed.map { (place.slots.lowerBound + $0 / slotSize) / slotsPerAtom })
        if sectors.count > 1, try move(from: place, as: record, mayGrow: mayGrow) { return true }
        try slots.write(padded, at: place.slots.lowerBound)
        let now = Range(start: place.slots.lowerBound + start / slotSize, count: record.slotCount)
        moves[place] = Place(folder: place.folder, slots: now)
        return true
    }

    /// It is the new record that is read-only here, so the old one stands until the moment it is erased.
    func move(from place: Place, as record: Record, mayGrow: Bool = true) throws(Halt) -> Bool {
        var marked = record
        marked.metadata.attributes.insert(.readOnly)
        guard let new = try insert(records.bytes(of: marked), into: place.folder, mayGrow: mayGrow) else {
            return false
        }
        let (slots, edits) = (try tree.slots(of: place.folder), PhasedEdits(structures))
        edits.remove(place.slots, from: slots)
        edits.change(at: new.slots.lowerBound, in: slots, phase: .release) { $0 = record }
        try edits.write()
        moves[place] = new
        return true
    }

    /// Adds a record once all earlier edits are on the device. Nil if there is no room.
    func insert(_ bytes: [UInt8], into folder: Int, mayGrow: Bool = true) throws(Halt) -> Place? {
        let count = bytes.count / slotSize
        var slots = try tree.slots(of: folder)
        var free = cursors[folder] ?? (folder == FolderTree.root ? 0 : records.dotCount)
        var slot = free
        while slot < records.alignedStart(from: free, slotCount: count) + count {
            if try !mayFill(slot, of: slots, in: folder) {
                cursors[folder] = free
                guard mayGrow, guardedEnds[folder] == nil, try grow(folder) else { return nil }
                slots = try tree.slots(of: folder)
            }
            if try records.isInUse(slots.bytes(of: slot..<slot + 1)) { free = slot + 1 }
            slot += 1
        }
        let target = slot - count..<slot
        cursors[folder] = slot
        try slots.erase(free..<target.lowerBound)
        let edits = PhasedEdits(structures)
        edits.insert(bytes, at: target.lowerBound, in: slots)
        try edits.write()
        return Place(folder: folder, slots: target)
    }

    /// A guarded end mark may go only if the next slot is one too.
    private func mayFill(_ slot: Int, of slots: FolderSlots, in folder: Int) throws(Halt) -> Bool {
        guard let end = guardedEnds[folder], slot >= end, slot + 1 < slots.count else {
            return slot < guardedEnds[folder] ?? slots.count
        }
        return try records.isEnd(slots.bytes(of: slot + 1..<slot + 2))
    }

    private func grow(_ number: Int) throws(Halt) -> Bool {
        var folder = tree.folders[number]
        let (layout, extents) = (survey.layout, try tree.extents(of: number))
        let size = (extents.clusterCount + 1) * layout.clusterSize
        guard let tail = extents.last, size <= layout.largestFolder, folder.tableCopy == 0 else { return false }
        guard let next = try allocate(1, forFolder: true, after: tail)?.first else { return false }
        let edits = PhasedEdits(structures)
        if folder.isContiguous { edits.take([], chaining: extents.runs) }
        edits.link(tail, to: next, isSized: false)
        try edits.write()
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
