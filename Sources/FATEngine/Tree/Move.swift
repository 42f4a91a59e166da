import FATFormat

/// A file or folder that has got another record since the last commit, and where the disk still has its old one.
struct Move {
    let node: Node
    /// The folder that it has left.
    let index: FolderIndex
    let slot: Int
    /// As it is stored.
    let record: Record
    /// The clusters of that record, or none if its chain is broken.
    let runs: [Run]
    /// It takes the name of a file that is on the disk.
    var replaces = false

    var slots: Range<Int> { Range(start: slot, count: record.slotCount) }

    /// Whether one sector write can both remove the old record and make one in `newSlots` of a folder.
    func sharesSector(with newSlots: Range<Int>, in other: FolderIndex) -> Bool {
        index === other && index.slots.decisiveSector(of: slots) == index.slots.decisiveSector(of: newSlots)
    }
}

extension Tree {
    /// What a child leaves on the disk if it moves, or nil if the disk has no record of it. This changes nothing.
    func departure(of child: Child, from index: FolderIndex) throws(Halt) -> Move? {
        try changes.requireSettled(child.node)
        if let earlier = changes.moves[child.node.id] { return earlier }
        let slot = Int(child.node.slot)
        guard child.node.isStored, index.drafts[slot] == nil else { return nil }
        // The two records of a folder must lead to the same files.
        if child.node.isFolder, child.node.storage?.wasResized == true { throw .wait(.seal) }
        let runs = try structures.wholeChain(of: child.record.metadata)?.runs ?? []
        return Move(node: child.node, index: index, slot: slot, record: child.record, runs: runs)
    }

    /// Gives a child another record. This is the only way in which one moves.
    func move(
        _ child: Child, from folder: Node, _ index: FolderIndex, leaving departure: Move?, to placement: Placement,
        in newFolder: Node, _ newIndex: FolderIndex
    ) {
        changes.moves[child.node.id] = departure
        unplace(child, from: folder, index, isSuperseded: true)
        place(child.node, placement, in: newFolder, newIndex)
        guard let departure, departure.index === newIndex else { return }
        newIndex.inherit(departure.slots.clamped(to: Range(start: placement.slot, count: placement.record.slotCount)))
    }
}
