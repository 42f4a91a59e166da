import FATFormat
import FATSupport

/// The steps of a commit. The device is flushed after each, so a cut can lose any part of one step, but only of one.
package enum Phase: Int, CaseIterable, Sendable {
    /// The note and the boot sector's dirty flag. File data and new folder clusters too, as nothing points to them.
    case announce
    /// The dirty flag in the FAT. It has no room for our mark, so it must not land before the other.
    case warn
    /// New chains, and the outer slots of new records. A record that is getting a twin is made read-only.
    case prepare
    /// The links from old chains to new clusters, where a size still says how much of the chain counts. Also the
    /// removal of a record whose file is about to replace another.
    case link
    /// What makes all that visible: new records, sizes, and the links of folders that have no size.
    case publish
    /// The removal of records, the end marks of shortened chains, and `..` in moved folders.
    case withdraw
    /// Frees, and the outer slots of removed records.
    case release
    /// The free count, and the clean flag in the FAT.
    case summarize
    /// The boot sector's clean flag. Then the note is erased.
    case conclude
}

/// Edits to a volume's structures, each in the phase in which no cut can harm it.
///
/// These methods are the rules of crash safety. Commits, mending and repair all go by them.
package final class PhasedEdits {
    package typealias Edit = () throws(Halt) -> Void

    /// A commit may have thousands of writes and erasures, and a closure for each would take an allocation.
    private enum Step {
        case edit(Edit)
        /// Of a record, within one sector.
        case change(Edit)
        /// A part of `bytes`, within one sector.
        case write(Range<Int>, offset: Int)
        /// Slots, within one sector.
        case erase(Range<Int>)
    }

    private let structures: Structures
    private var steps: [(phase: Phase, step: Step)] = []
    private var bytes: [UInt8] = []
    private var phaseBits = 0

    package init(_ structures: Structures) {
        self.structures = structures
        steps.reserveCapacity(16)
    }

    /// Makes room for new records of so many bytes.
    func reserve(_ byteCount: Int) { bytes.reserveCapacity(byteCount) }

    /// Edits of one phase are made in the order in which they were added.
    package func add(in phase: Phase, _ edit: @escaping Edit) { add(.edit(edit), in: phase) }

    private func add(_ step: Step, in phase: Phase) {
        steps.append((phase, step))
        phaseBits |= 1 << phase.rawValue
    }

    private func write(_ part: ArraySlice<UInt8>, at offset: Int, in phase: Phase) {
        bytes += part
        // New records mostly follow each other, and a sector's worth of them is one step.
        guard offset % Layout.atomicSize > 0, case (phase, .write(let earlier, let start))? = steps.last,
            start + earlier.count == offset
        else { return add(.write(bytes.count - part.count..<bytes.count, offset: offset), in: phase) }
        steps[steps.count - 1].step = .write(earlier.lowerBound..<bytes.count, offset: start)
    }

    private func erase(_ range: Range<Int>, of slots: FolderSlots, in phase: Phase) {
        range.forEachPiece(of: slotsPerAtom) { piece in
            add(.erase(Range(start: slots.offset(of: piece.lowerBound), count: piece.count * slotSize)), in: phase)
        }
    }

    /// Whether every cut leaves a sound volume. Records then change in place, and come or go with one sector at most.
    var leavesNothingToMend: Bool {
        var only: (phase: Phase, sector: Int)?
        return steps.allSatisfy { phase, step in
            guard phase == .publish || phase == .withdraw else { return false }
            let offset: Int
            switch step {
            case .edit: return false
            case .change: return true
            case .write(_, let start): offset = start
            case .erase(let place): offset = place.lowerBound
            }
            let write = (phase, offset / Layout.atomicSize)
            defer { only = write }
            return only ?? write == write
        }
    }

    /// Makes the edits of one phase in the cache.
    package func perform(_ phase: Phase) throws(Halt) {
        for index in steps.indices where steps[index].phase == phase {
            switch steps[index].step {
            case .edit(let edit), .change(let edit): try edit()
            case .write(let source, let offset): try structures.cache.write(bytes[source], at: offset)
            case .erase(let place): try structures.eraseSlots(at: place)
            }
        }
    }

    /// Has each phase performed, and takes a snapshot after it. The first step is always there.
    func seal(performing perform: (Phase) throws(Halt) -> Void) throws(Halt) -> [Commit.Step] {
        var steps: [Commit.Step] = []
        steps.reserveCapacity(Phase.release.rawValue + 1)
        for phase in Phase.allCases where phase == .announce || phaseBits & 1 << phase.rawValue != 0 {
            try perform(phase)
            let batch = structures.cache.takeBatch()
            if phase == .announce || batch != nil { steps.append((phase, batch)) }
        }
        return steps
    }

    /// Puts all on the device, after any edits that the cache holds already.
    package func write() throws(Halt) {
        for phase in Phase.allCases {
            try perform(phase)
            try structures.cache.barrier()
        }
    }

    func raiseFlags(to state: VolumeHeader.State) {
        add(in: .announce) { [structures] () throws(Halt) in try structures.header.setBootFlag(state) }
        add(in: .warn) { [structures] () throws(Halt) in try structures.header.setTableFlag(isDirty: true) }
    }

    // MARK: Clusters

    /// Clusters are taken, and chained among themselves, before anything leads to them.
    package func take(_ runs: [Run], chaining chained: [Run]) {
        add(in: .prepare) { [structures] () throws(Halt) in
            for run in runs { try structures.ledger?.markUsed(run) }
            try structures.table.writeChain(chained)
        }
    }

    /// Where no size says how much of a chain counts, the link itself shows the new clusters. If it can tear, its first
    /// half goes ahead, and still reads as an end mark.
    package func link(_ tail: Cluster, to next: Cluster, isSized: Bool) {
        let table = structures.table
        if !isSized, table.format.canTear(tail) {
            add(in: .link) { () throws(Halt) in try table.set(tail, to: table.format.halfLink(from: tail, to: next)) }
        }
        add(in: isSized ? .link : .publish) { () throws(Halt) in try table.link(tail, to: next) }
    }

    /// The clusters at `positions` of a chain are new. The link into them is the switch, or at its start the record.
    package func reroute(_ positions: Range<Int>, of chain: Extents) {
        let (table, runs) = (structures.table, chain.runs(in: positions))
        take(runs, chaining: runs)
        if positions.upperBound < chain.clusterCount {
            add(in: .prepare) { () throws(Halt) in
                try table.link(chain[positions.upperBound - 1], to: chain[positions.upperBound])
            }
        }
        guard positions.lowerBound > 0 else { return }
        add(in: .publish) { () throws(Halt) in try table.link(chain[positions.lowerBound - 1], to: runs[0].lowerBound) }
    }

    /// A chain is shortened after its size, and before its rest is freed.
    package func endChain(at tail: Cluster) {
        add(in: .withdraw) { [structures] () throws(Halt) in try structures.table.endChain(at: tail) }
    }

    package func free(_ runs: [Run]) {
        guard !runs.isEmpty else { return }
        add(in: .release) { [structures] () throws(Halt) in
            for run in runs { try structures.ledger?.markFree(run) }
        }
    }

    // MARK: Records

    /// A record comes into being with one sector, after its others. Slots from `fresh` on lie in clusters that the
    /// folder is only now gaining, and are out of sight anyway.
    package func insert(
        _ bytes: ArraySlice<UInt8>, at start: Int, in slots: FolderSlots, fresh: Int = .max, phase: Phase = .publish
    ) {
        let range = Range(start: start, count: bytes.count / slotSize)
        range.forEachPiece(of: slotsPerAtom) { piece in
            let first = bytes.startIndex + (piece.lowerBound - start) * slotSize
            let due =
                piece.lowerBound >= fresh
                ? .announce : piece == range || piece == slots.decisiveSlots(of: range) ? phase : .prepare
            write(
                bytes[Range(start: first, count: piece.count * slotSize)], at: slots.offset(of: piece.lowerBound),
                in: due)
        }
    }

    /// A record changes in place, within one sector.
    package func change(
        at slot: Int, in slots: FolderSlots, phase: Phase = .publish, _ change: @escaping (inout Record) -> Void
    ) {
        let step = Step.change { [structures] () throws(Halt) in
            var record = try slots.record(at: slot)
            change(&record)
            try slots.rewrite(structures.records.bytes(of: record), at: slot)
        }
        add(step, in: phase)
    }

    /// Deleting one of a file's two records would free the other's clusters. Cameras leave a read-only one alone.
    func protect(at slot: Int, in slots: FolderSlots) {
        change(at: slot, in: slots, phase: .prepare) { $0.metadata.attributes.insert(.readOnly) }
    }

    /// A file's second record comes read-only, and is so until the first has gone.
    package func insertTwin(_ record: Record, at slot: Int, in slots: FolderSlots) {
        var protected = record
        protected.metadata.attributes.insert(.readOnly)
        insert(structures.records.bytes(of: protected)[...], at: slot, in: slots, phase: .link)
        change(at: slot, in: slots, phase: .release) { $0 = record }
    }

    /// What marks one of two records goes only when the other has gone.
    package func clear(_ marks: FileAttributes, at slot: Int, in slots: FolderSlots) {
        change(at: slot, in: slots, phase: .release) { $0.metadata.attributes.subtract(marks) }
    }

    /// A record vanishes with one sector, before its other slots. Unless `phase` says otherwise, that is after any that
    /// takes its place has appeared.
    ///
    /// With `supersededAt`, the remains of the record at that slot say that its file was not deleted.
    package func remove(
        _ range: Range<Int>, from slots: FolderSlots, phase: Phase = .withdraw, supersededAt slot: Int? = nil
    ) {
        let decisive = slots.decisiveSlots(of: range)
        if let slot { change(at: slot, in: slots, phase: phase) { $0.metadata.attributes.insert(.superseded) } }
        erase(decisive, of: slots, in: phase)
        erase(range.lowerBound..<decisive.lowerBound, of: slots, in: .release)
        erase(decisive.upperBound..<range.upperBound, of: slots, in: .release)
    }

    /// A record goes to other slots of its folder. Returns what the note must say, unless one write does it.
    package func move(_ record: Record, owning runs: [Run], from old: Int, to new: Int, in slots: FolderSlots)
        -> NotedMove?
    {
        let (from, to) = (record.slots(at: old), record.slots(at: new))
        let isOneWrite = slots.decisiveSector(of: from) == slots.decisiveSector(of: to)
        if !isOneWrite { protect(at: old, in: slots) }
        insert(record.borrowedBytes, at: new, in: slots)
        remove(from, from: slots, phase: isOneWrite ? .publish : .withdraw, supersededAt: old)
        let sides = [old, new].map { NotedMove.Side(record.metadata, named: record.name, at: slots.offset(of: $0)) }
        return isOneWrite
            ? nil : NotedMove(record: record.bytes, runs: runs, leftover: sides[0], keeper: sides[1], replaced: nil)
    }

    /// Two names trade files with one sector, the pivot's. If the second name lies in another, it meanwhile has a
    /// read-only record for each file, and mending drops the one whose file the pivot has.
    func exchange(_ exchange: Exchange) {
        let (pivot, standby) = (exchange.pivot, exchange.standby)
        change(at: pivot.slot, in: pivot.slots) { $0 = pivot.record }
        guard exchange.pivotMove != nil else {
            return change(at: standby.slot, in: standby.slots) { $0 = standby.record }
        }
        insertTwin(standby.record, at: standby.slot, in: standby.slots)
    }

    /// A moved folder's `..` changes as its old record goes.
    package func setParent(_ parent: UInt32, in slots: FolderSlots, phase: Phase = .withdraw) {
        add(in: phase) { () throws(Halt) in try slots.setParent(parent) }
    }
}
