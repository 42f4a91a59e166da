import FATDisk
import FATSupport

/// The steps of a commit. The device is flushed after each, so a cut can lose any part of one step, but only of one.
package enum Phase: CaseIterable, Sendable {
    /// The note and the boot sector's dirty flag. File data and new folder clusters too, as nothing points to them.
    case announce
    /// The dirty flag in the FAT. It has no room for our mark, so it must not land before the other.
    case warn
    /// New chains, and the outer slots of new records. Also the mark on each record that is being superseded.
    case prepare
    /// The links from old chains to new clusters, where a size still says how much of the chain counts.
    case link
    /// What makes all that visible: new records, sizes, and the links of folders that have no size.
    case publish
    /// The removal of records, the end marks of shortened chains, and `..` in moved folders.
    case withdraw
    /// Frees, and the outer slots of removed records.
    case release
    /// The free count, and the clean flag in the FAT.
    case summarize
    /// The boot sector's clean flag, and the end of the note.
    case conclude
}

/// A snapshot of many operations, as sectors to be written in order. It needs no lock once it is built.
struct Commit {
    var steps: [(phase: Phase, batch: SectorCache.Batch)] = []
    /// The file data that its sizes cover, if any has been written since the commit before.
    var dataTicket: Int?
    /// Nil if the commit changes no structure.
    var note: PendingNote?
    var released: [Run] = []
    /// Anchored until it is done.
    var nodes: [Node] = []
}

/// Puts commits on the device, one at a time and without the volume's lock.
struct CommitWriter {
    let device: any BlockDevice
    let layout: Layout
    let data: DataCache
    let notebook: Notebook

    func write(_ commit: Commit, barrier: (Phase) throws(VolumeError) -> Void) throws(VolumeError) {
        defer { data.thaw() }
        for (phase, batch) in commit.steps {
            var needsBarrier = !batch.isEmpty
            if phase == .announce {
                do { try announce(commit) } catch {
                    try? batch.write(to: device)  // A volume that has lost data says that it is dirty.
                    throw error
                }
                needsBarrier = needsBarrier || commit.dataTicket != nil || commit.note != nil
            }
            try batch.write(to: device)
            if phase == .conclude { notebook.erase() }
            if needsBarrier { try barrier(phase) }
        }
        try commit.note?.writeSuccessor(to: notebook)
    }

    private func announce(_ commit: Commit) throws(VolumeError) {
        if let ticket = commit.dataTicket { try data.drain(upTo: ticket) }
        guard let note = commit.note else { return }
        try note.write(to: notebook, sectors: data.freeze(sectorsAt: note.unreadSectors(in: layout)))
    }
}

/// Commits that are sealed and not yet durable. They go out strictly in turn, and are numbered from one.
struct CommitQueue {
    private(set) var waiting: [Commit] = []
    private(set) var doneCount = 0
    private(set) var releasedCount = 0
    /// The data cache's ticket after the last write whose size is in the tree, and the same as of the last seal.
    var dataTicket = 0
    var sealedDataTicket = 0
    /// Once a commit has failed, none may follow.
    var failure: VolumeError?

    var sealedCount: Int { doneCount + waiting.count }
    var byteCount: Int { waiting.lazy.flatMap(\.steps).reduce(0) { $0 + $1.batch.byteCount } }

    mutating func append(_ commit: Commit) {
        waiting.append(commit)
        releasedCount += commit.released.clusterCount
    }

    mutating func finishFirst() -> Commit {
        let commit = waiting.removeFirst()
        doneCount += 1
        releasedCount -= commit.released.clusterCount
        return commit
    }
}
