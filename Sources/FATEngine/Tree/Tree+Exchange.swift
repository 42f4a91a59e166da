import FATFormat

/// The records of two names that trade their files, as a commit is to store them.
///
/// It is a class since it is large, and every commit asks whether there is one.
final class Exchange {
    struct Side {
        let slots: FolderSlots
        let slot: Int
        let record: Record
    }

    /// The first name's record, which is rewritten in place.
    let pivot: Side
    /// The second name's new record.
    let standby: Side
    /// What the first name had. Nil if both records lie in one sector, and are simply rewritten.
    let pivotMove: Move?

    init(pivot: Side, standby: Side, pivotMove: Move?) {
        (self.pivot, self.standby, self.pivotMove) = (pivot, standby, pivotMove)
    }
}

// Swapping two names.
extension Tree {
    /// Returns the two as they were.
    ///
    /// An exchange has its commit to itself, so the caller must seal before it lets go of the lock.
    func exchange(_ name: FileName, in folder: Node, with otherName: FileName, in otherFolder: Node) throws(Halt)
        -> (FolderEntry, FolderEntry)
    {
        let first = try childToChange(named: name, in: folder)
        defer { nodes.dropIfUnused(first.node) }
        let second = try childToChange(named: otherName, in: otherFolder)
        defer { nodes.dropIfUnused(second.node) }
        if first.node !== second.node {
            guard !otherFolder.lineage.contains(where: { $0 === first.node }),
                !folder.lineage.contains(where: { $0 === second.node })
            else { throw Halt(kind: .invalidArgument, "a folder cannot trade places with what is in it") }
            try swap(first, with: second)
        }
        return (entry(for: first), entry(for: second))
    }

    private func swap(_ first: Child, with second: Child) throws(Halt) {
        let (folder, index, otherFolder, otherIndex) = (first.folder, first.index, second.folder, second.index)
        // Mending tells the records apart by their first clusters, so the disk must have those already.
        guard !changes.touchesDisk else { throw .wait(.seal) }
        let pivot = try record(of: second, under: first)
        var standby = try record(of: first, under: second)
        let movedFolders = folder === otherFolder ? [] : [first.node, second.node].filter(\.isFolder)
        for node in movedFolders where records.dotCount > 0 {
            _ = try clusters.soundStorage(of: node)
            _ = try folders.slots(of: node).parentLink(to: 0)
        }
        try requireRewritable(first)
        let (pivotMove, standbyMove) = (try departure(of: first), try departure(of: second))
        let (slot, oldSlots) = (Int(first.node.slot), Range(start: Int(second.node.slot), count: standby.slotCount))
        let isOneWrite =
            pivotMove?.sharesSector(with: oldSlots, in: otherIndex) == true
            && records.isRewritable(at: oldSlots.lowerBound, slotCount: oldSlots.count)
        // fsck.fat renames one of two records with the same short name, and overwrites all that lies between the clusters
        // of its long name as it does.
        if !isOneWrite, records.alias(of: standby) != nil {
            standby = try halting(try records.record(named: standby.name, like: standby, isTaken: otherIndex.isTaken))
        }
        let otherSlot =
            isOneWrite ? oldSlots.lowerBound : try storedRoom(for: standby.slotCount, in: otherFolder, otherIndex)
        // Sealing must not come upon a sector that cannot be read.
        try structures.header.load()
        for node in [folder, otherFolder] {
            if let parent = node.parent { _ = try folders.slots(of: parent).item(at: Int(node.slot)) }
        }

        if isOneWrite {
            nodes.detach(second.node)
        } else {
            changes.moves[second.node.id] = standbyMove
            unplace(second, isSuperseded: true)
            otherIndex.insert(standby, at: otherSlot)
        }
        nodes.detach(first.node)
        nodes.attach(second.node, at: slot, in: folder, offset: index.slots.offset(of: slot))
        nodes.attach(first.node, at: otherSlot, in: otherFolder, offset: otherIndex.slots.offset(of: otherSlot))
        (first.node.hasProgramName, second.node.hasProgramName) = (standby.name.isProgramName, pivot.name.isProgramName)
        for node in movedFolders { changes.movedFolders[node.id] = node }
        for node in [first.node, second.node] { changes.anchor(node) }
        changes.note(index, of: folder)
        changes.exchange = Exchange(
            pivot: .init(slots: index.slots, slot: slot, record: pivot),
            standby: .init(slots: otherIndex.slots, slot: otherSlot, record: standby),
            pivotMove: isOneWrite ? nil : pivotMove)
        attributes.touch(folder)
        attributes.touch(otherFolder)
    }

    private func record(of file: Child, under name: Child) throws(Halt) -> Record {
        guard var record = records.graft(file.record, onto: name.record) else {
            throw Halt(kind: .invalidArgument, "a file with another system's extra entries cannot be exchanged")
        }
        record.metadata = file.record.metadata
        record.metadata.attributes.remove(.superseded)
        return record
    }

    /// Replaces a record that one sector write cannot change, or that still bears the mark of a rename.
    private func requireRewritable(_ child: Child) throws(Halt) {
        if !records.isRewritable(at: Int(child.node.slot), slotCount: child.record.slotCount) {
            try realign(child)
        } else if child.record.metadata.isSuperseded {
            changes.note(child.node)
        }
        if changes.touchesDisk { throw .wait(.seal) }
    }

    /// Finds free slots before the end mark on the disk, where a record is in sight as soon as it is written.
    private func storedRoom(for count: Int, in folder: Node, _ index: FolderIndex) throws(Halt) -> Int {
        let slots = Range(start: try room(for: count, in: folder, index), count: count)
        guard slots.upperBound > index.storedEnd else { return slots.lowerBound }
        index.occupy(slots)
        index.free(slots)
        changes.note(index, of: folder)
        throw .wait(.seal)
    }
}
