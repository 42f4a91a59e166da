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

    var slots: Range<Int> { record.slots(at: slot) }

    /// Whether one sector write can both remove the old record and make one in `newSlots` of a folder.
    func sharesSector(with newSlots: Range<Int>, in other: FolderIndex) -> Bool {
        index === other && index.slots.decisiveSector(of: slots) == index.slots.decisiveSector(of: newSlots)
    }
}
