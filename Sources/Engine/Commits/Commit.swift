import Storage

/// The steps of a commit. The device is flushed after each, so a cut can lose any part of one step, but only of one.
package enum Phase: CaseIterable, Sendable {
    /// The dirty flag.
    case announce
    /// Whatever nothing points to yet: file data, new chains and folder clusters, the outer slots of new
    /// records. Also the mark on each record that is being superseded.
    case prepare
    /// The links from old chains to new clusters, where a size still says how much of the chain counts.
    case link
    /// What makes all that visible: new records, sizes, and the links of folders that have no size.
    case publish
    /// The removal of records, the end marks of shortened chains, and `..` in moved folders.
    case withdraw
    /// Frees, and the outer slots of removed records.
    case release
    /// The free count.
    case summarize
    /// The clean flag.
    case conclude
}

/// A snapshot of many operations, as sectors to be written in order. It needs no lock once it is built.
struct Commit {
    var steps: [(phase: Phase, batch: SectorCache.Batch)] = []
    /// The file data that its sizes cover, if any has been written since the commit before.
    var dataTicket: Int?
    var released: [Run] = []
    /// Anchored until it is done.
    var nodes: [Node] = []

    func write(to device: any BlockDevice, data: DataCache, barrier: (Phase) throws(VolumeError) -> Void)
        throws(VolumeError)
    {
        var undrained = dataTicket
        for (phase, batch) in steps {
            try batch.write(to: device)
            // Data may go out at any time before it is pointed to, so it shares the first flush.
            if let ticket = undrained { try data.drain(upTo: ticket) }
            if !batch.isEmpty || undrained != nil { try barrier(phase) }
            undrained = nil
        }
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
        releasedCount += commit.released.reduce(0) { $0 + $1.count }
    }

    mutating func finishFirst() -> Commit {
        let commit = waiting.removeFirst()
        doneCount += 1
        releasedCount -= commit.released.reduce(0) { $0 + $1.count }
        return commit
    }
}
