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
        area = Notebook.best(of: Notebook.areas(notebook.areas, pastRootEnd: rootSlotCount, in: structures))
    }

    /// The longest note that needs no clusters.
    package var noteRoom: Int { area.map { NotePages.capacity(ofAreaSize: $0.count) } ?? 0 }

    /// `note` lacks only the edits. `borrow` finds so many clusters that are free before and after, in so many runs.
    package func commit(_ edits: PhasedEdits, note: CommitNote, borrow: (Int, _ mostRuns: Int) -> [Run]?) throws(Halt) {
        let cache = structures.cache
        hasFailed = true
        if !isUnsettled, try structures.header.state() != .unknown { edits.raiseFlags(to: .interruptedHere) }
        var taker = NoteTaker(structures, note: note)
        let steps = try taker.seal(edits)
        let pending = PendingNote(taker.note, unreadCount: 0, in: area, of: structures.layout, borrow: borrow)
        isUnsettled = true
        for step in steps {
            if step.phase == .announce { try halting(try pending.write(to: notebook, sectors: [])) }
            guard !notebook.isStuck else { throw Halt(kind: .inputOutput, "the volume's first sectors take no write") }
            try halting(try step.batch?.write(to: cache.device))
            try halting(try cache.device.flush())
            step.batch.map(cache.retire)
        }
        try halting(try pending.writeSuccessor(to: notebook))
        hasFailed = false
    }

    /// Marks the volume clean again, unless a commit has failed.
    package func settle(freeCount: Int) throws(Halt) {
        guard isUnsettled, !hasFailed else { return }
        hasFailed = true
        structures.header.store(freeCount: freeCount)
        try structures.header.markClean()
        notebook.erase()
        try halting(try structures.cache.device.flush())
        (isUnsettled, hasFailed) = (false, false)
    }
}
