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

    private enum Step {
        case edit(Edit)
        /// A commit may have thousands of these, and a closure for each would take an allocation.
        case write(ArraySlice<UInt8>, slot: Int, FolderSlots)
    }

    private let structures: Structures
    private var steps: [(phase: Phase, step: Step)] = []
    private var phaseBits = 0

    package init(_ structures: Structures) {
        self.structures = structures
        steps.reserveCapacity(16)
    }

    /// Edits of one phase are made in the order in which they were added.
    package func add(in phase: Phase, _ edit: @escaping Edit) { add(.edit(edit), in: phase) }

    private func add(_ step: Step, in phase: Phase) {
        steps.append((phase, step))
        phaseBits |= 1 << phase.rawValue
    }

    func hasAny(in phase: Phase) -> Bool { phaseBits & 1 << phase.rawValue != 0 }

    /// Makes the edits of one phase in the cache.
    package func perform(_ phase: Phase) throws(Halt) {
        for index in steps.indices where steps[index].phase == phase {
            switch steps[index].step {
            case .edit(let edit): try edit()
            case .write(let bytes, let slot, let slots): try slots.write(bytes, at: slot)
            }
        }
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
        _ bytes: [UInt8], at start: Int, in slots: FolderSlots, fresh: Int = .max, phase: Phase = .publish
    ) {
        let range = Range(start: start, count: bytes.count / slotSize)
        let decisive = slots.decisiveSlots(of: range)
        range.forEachPiece(of: slotsPerAtom) { piece in
            let part = bytes[Range(start: (piece.lowerBound - start) * slotSize, count: piece.count * slotSize)]
            let due = piece.lowerBound >= fresh ? .announce : piece == decisive ? phase : .prepare
            add(.write(part, slot: piece.lowerBound, slots), in: due)
        }
    }

    /// A record changes in place, within one sector.
    package func change(
        at slot: Int, in slots: FolderSlots, phase: Phase = .publish, _ change: @escaping (inout Record) -> Void
    ) {
        add(in: phase) { [structures] () throws(Halt) in
            var record = try slots.record(at: slot)
            change(&record)
            try slots.rewrite(structures.records.bytes(of: record), at: slot)
        }
    }

    /// Deleting one of a file's two records would free the other's clusters. Cameras leave a read-only one alone.
    func protect(at slot: Int, in slots: FolderSlots) {
        change(at: slot, in: slots, phase: .prepare) { $0.metadata.attributes.insert(.readOnly) }
    }

    /// A file's second record comes read-only, and is so until the first has gone.
    package func insertTwin(_ record: Record, at slot: Int, in slots: FolderSlots) {
        var protected = record
        protected.metadata.attributes.insert(.readOnly)
        insert(structures.records.bytes(of: protected), at: slot, in: slots, phase: .link)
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
        add(in: phase) { () throws(Halt) in try slots.erase(decisive) }
        guard decisive != range else { return }
        add(in: .release) { () throws(Halt) in
            try slots.erase(range.lowerBound..<decisive.lowerBound)
            try slots.erase(decisive.upperBound..<range.upperBound)
        }
    }

    /// A record goes to other slots of its folder. Returns what the note must say, unless one write does it.
    package func move(_ record: Record, owning runs: [Run], from old: Int, to new: Int, in slots: FolderSlots)
        -> NotedMove?
    {
        let (from, to) = (record.slots(at: old), record.slots(at: new))
        let isOneWrite = slots.decisiveSector(of: from) == slots.decisiveSector(of: to)
        if !isOneWrite { protect(at: old, in: slots) }
        insert(record.bytes, at: new, in: slots)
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
