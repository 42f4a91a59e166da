import FATEngine
import FATFormat
import FATSupport

/// Changes and adds records so that a cut leaves each file with one that is whole.
final class FolderEditor: SurveyUser {
    let survey: Survey
    /// It hands out what neither the record of free space nor any file lays claim to.
    let allocator: Allocator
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
                bits.set($0.shifted(by: -run.lowerBound.index), to: true)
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
                ? allocator.takeOne { table.format.suitsFolder($0, after: tail) }
                : allocator.take(upTo: rest, after: extents.last)
            guard let run else {
                extents.runs.forEach(allocator.release)
                return nil
            }
            extents.append(run)
        }
        try structures.occupy(extents)
        for run in extents.runs where forFolder { try structures.zero(layout.range(of: run)) }
        return extents
    }

    /// The record at `place`, unless it has been changed since the survey. Its other faults must then wait.
    func untouchedEntry(at place: Place) throws(Halt) -> Entry? {
        moves[place] == nil ? try tree.entry(at: place) : nil
    }

    func erase(_ fault: Fault) throws(Halt) {
        if let place = fault.place { try tree.slots(of: place.folder).erase(place.slots) }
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

    /// The old record may be too damaged to be made read-only, so it is the new one that is, as in an exchange.
    func move(from place: Place, as record: Record, mayGrow: Bool = true) throws(Halt) -> Bool {
        guard let new = try room(for: record.slotCount, in: place.folder, mayGrow: mayGrow) else { return false }
        let (slots, edits) = (try tree.slots(of: place.folder), PhasedEdits(structures))
        edits.insertTwin(record, at: new.lowerBound, in: slots)
        edits.remove(place.slots, from: slots)
        try edits.write()
        moves[place] = Place(folder: place.folder, slots: new)
        return true
    }

    /// Adds a record once all earlier edits are on the device. False if there is no room.
    func insert(_ bytes: [UInt8], into folder: Int) throws(Halt) -> Bool {
        guard let new = try room(for: bytes.count / slotSize, in: folder, mayGrow: true) else { return false }
        let edits = PhasedEdits(structures)
        edits.insert(bytes[...], at: new.lowerBound, in: try tree.slots(of: folder))
        try edits.write()
        return true
    }

    private func room(for count: Int, in folder: Int, mayGrow: Bool) throws(Halt) -> Range<Int>? {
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
        cursors[folder] = slot
        try slots.erase(free..<slot - count)
        return slot - count..<slot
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
        let extents = try tree.extents(of: number)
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
            try cache.barrier()
        }
        tree.update(number, to: folder)
        return true
    }
}

// What a repair does with the clusters that it has been given.
extension Structures {
    func occupy(_ extents: Extents) throws(Halt) {
        try table.writeChain(extents.runs)
        for run in extents.runs { try ledger?.markUsed(run) }
    }

    func zero(_ range: Range<Int>) throws(Halt) {
        try range.forEachPiece(of: mebibyte) { piece throws(Halt) in
            try cache.writeZeros(piece)
            try cache.spill()
        }
    }

    func write(_ bytes: [UInt8], to extents: Extents, at offset: Int = 0) throws(Halt) {
        try cache.write(bytes, over: extents.locate(Range(start: offset, count: bytes.count), in: layout))
        try cache.spill()
    }
}
