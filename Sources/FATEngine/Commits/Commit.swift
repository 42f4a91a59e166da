import FATDisk
import FATFormat
import FATSupport

/// A snapshot of many operations, as sectors to be written in order. It needs no lock once it is built.
final class Commit {
    /// One with no sectors may still have a note to write or to erase.
    typealias Step = (phase: Phase, batch: SectorBatch?)

    var steps: [Step] = []
    /// The file data that its sizes cover, if any has been written since the commit before.
    var dataTicket: Int?
    /// Where its files lie, if a ``Gate`` holds their data back.
    var filePlaces: [Range<Int>] = []
    /// Nil if the commit changes no structure, or the device would not keep it.
    var note: PendingNote?
    /// No cut would leave anything to mend, so it leaves the volume marked clean, and has no note.
    var isQuiet = false
    var released: [Run] = []
    /// Anchored until it is done.
    var nodes: [Node] = []

    var byteCount: Int { steps.reduce(0) { $0 + ($1.batch?.byteCount ?? 0) } }
}

/// Puts commits on the device, one at a time and without the volume's lock.
struct CommitWriter {
    let meter: MeteredDevice
    /// It stands before `meter`.
    let gate: (any Gate)?
    /// The way to `meter`.
    let device: any BlockDevice
    let layout: Layout
    let data: DataCache
    let notebook: Notebook

    /// `isFlushed` says whether all earlier writes of commits are known to be durable.
    func write(_ commit: Commit, isFlushed: Bool, barrier: (Phase) throws(VolumeError) -> Void) throws(VolumeError) {
        defer { data.thaw() }
        for (phase, batch) in commit.steps {
            var needsBarrier = batch != nil
            if phase == .announce {
                do { try announce(commit) } catch {
                    try? batch?.write(to: device)  // A volume that has lost data says that it is dirty.
                    throw error
                }
                needsBarrier = needsBarrier || commit.dataTicket != nil || commit.note != nil
                // Their dirty flag and note must not be found beside it.
                if commit.isQuiet, !isFlushed { needsBarrier = true }
            }
            try batch?.write(to: device)
            if phase == .announce, commit.note != nil, notebook.isStuck { try dropMark() }
            if needsBarrier { try barrier(phase) }
            // It does no harm if this is lost, and a cut before it still finds the note.
            if phase == .conclude { notebook.erase() }
        }
        try commit.note?.writeSuccessor(to: notebook)
        if let gate { for run in commit.released { gate.abandon(layout.range(of: run)) } }
    }

    /// A note that can be neither replaced nor erased must not vouch for this commit.
    private func dropMark() throws(VolumeError) {
        let header = VolumeHeader(layout: layout, cache: SectorCache(device: device, byteLimit: 0))
        try withoutWaiting { () throws(Halt) in
            try header.setBootFlag(.dirtyElsewhere)
            try header.cache.barrier()
        }
    }

    private func announce(_ commit: Commit) throws(VolumeError) {
        if let ticket = commit.dataTicket { try data.drain(upTo: ticket) }
        try gate?.send(commit.filePlaces)
        guard let note = commit.note else { return }
        try note.write(to: notebook, sectors: data.freeze(sectorsAt: note.unreadSectors(in: layout)))
    }
}
