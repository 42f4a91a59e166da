import FATDisk
import FATFormat
import FATSupport

/// Commits for work that has a volume to itself, and so needs no tree in memory and no queue.
///
/// They go by the same phases as a mount's, and leave the same note for mending.
package final class DirectCommitter {
    private let structures: Structures
    private let notebook: Notebook
    private let area: Range<Int>?
    private var isUnsettled = false
    /// A commit has failed midway, so that only mending may go on.
    private var hasFailed = false

    /// The volume is clean. The note keeps clear of the first `rootSlotCount` slots of a fixed root.
    package init(_ structures: Structures, rootSlotCount: Int) {
        (self.structures, notebook) = (structures, Notebook(structures))
        var areas = notebook.areas
        if let region = structures.layout.rootRegion {
            let inUse = (region.lowerBound + (rootSlotCount + 1) * slotSize).roundedUp(
                to: structures.cache.device.sectorSize)
            areas = areas.map { $0.overlaps(region) ? $0.clamped(to: inUse ..< .max) : $0 }.filter { !$0.isEmpty }
        }
        area = areas.first { $0.count >= Notebook.ampleSize } ?? areas.max { $0.count < $1.count }
    }

    /// The longest note that needs no clusters.
    package var noteRoom: Int { area.map { NotePages.capacity(ofAreaSize: $0.count) } ?? 0 }

    /// `note` lacks only the edits. `borrow` finds so many clusters that are free before and after, in so many runs.
    package func commit(_ edits: PhasedEdits, note: CommitNote, borrow: (Int, _ mostRuns: Int) -> [Run]?) throws(Halt) {
        let (header, cache) = (structures.header, structures.cache)
        hasFailed = true
        if !isUnsettled, try header.state() != .unknown {
            edits.add(in: .announce) { () throws(Halt) in try header.setBootFlag(.interruptedHere) }
            edits.add(in: .warn) { () throws(Halt) in try header.setTableFlag(isDirty: true) }
        }
        var note = note
        var batches: [(Phase, SectorCache.Batch)] = []
        for phase in Phase.allCases.prefix(through: Phase.release.rawValue) {
            try edits.perform(phase)
            if phase.rawValue >= Phase.prepare.rawValue {
                cache.forEachChange(of: Layout.atomicSize) { offset, old, new in
                    note.addEdit(
                        at: offset, from: old, to: new, phase: phase.rawValue - Phase.prepare.rawValue,
                        layout: structures.layout)
                }
            }
            batches.append((phase, cache.takeBatch()))
        }
        var pending = PendingNote(note: note, unreadCount: 0, area: area)
        let size = note.bytes.count
        if size > NotePages.largestNote || !note.isWithinBounds {
            pending.note = nil
        } else if size > noteRoom, area != nil {
            if let overflow = borrow(structures.layout.clusters(holding: size), NotePages.mostOverflowRuns) {
                pending.overflow = overflow
            } else {
                pending.note = nil
            }
        }
        isUnsettled = true
        for (phase, batch) in batches where phase == .announce || !batch.isEmpty {
            if phase == .announce { try halting(try pending.write(to: notebook, sectors: [])) }
            guard !notebook.isStuck else { throw Halt(kind: .inputOutput, "the volume's first sectors take no write") }
            try halting(try batch.write(to: cache.device))
            try halting(try cache.device.flush())
            cache.retire(batch)
        }
        try halting(try pending.writeSuccessor(to: notebook))
        hasFailed = false
    }

    /// Marks the volume clean again, unless a commit has failed.
    package func settle(freeCount: Int) throws(Halt) {
        guard isUnsettled, !hasFailed else { return }
        let (header, cache) = (structures.header, structures.cache)
        hasFailed = true
        header.store(freeCount: freeCount)
        try header.setTableFlag(isDirty: false)
        try cache.barrier()
        try header.setBootFlag(.clean)
        try cache.barrier()
        notebook.erase()
        try halting(try cache.device.flush())
        (isUnsettled, hasFailed) = (false, false)
    }
}
