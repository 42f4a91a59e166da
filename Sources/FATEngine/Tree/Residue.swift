import FATFormat
import FATSupport

/// The old records of what has been removed or renamed, on a volume that is to keep no trace of those.
///
/// Mending may need them, so they are wiped only once no commit is under way.
final class Residue {
    /// Each folder is anchored.
    private var oldSlots: [NodeID: (folder: Node, ranges: Set<Range<Int>>)] = [:]
    private let nodes: NodeTable
    private let folders: FolderStore

    init(nodes: NodeTable, folders: FolderStore) { (self.nodes, self.folders) = (nodes, folders) }

    var isEmpty: Bool { oldSlots.isEmpty }

    func note(_ slots: Range<Int>, of folder: Node) {
        if oldSlots[folder.id] == nil { folder.anchors += 1 }
        oldSlots[folder.id, default: (folder, [])].ranges.insert(slots)
    }

    /// The records of a folder that goes are wiped with its clusters.
    func forget(_ folder: Node) { if oldSlots.removeValue(forKey: folder.id) != nil { folder.anchors -= 1 } }

    /// No file or record changes, so a cut does no harm.
    func wipe(through structures: Structures) throws(VolumeError) {
        try withoutWaiting { () throws(Halt) in try blankOldSlots(as: structures.records) }
        guard let batch = structures.cache.takeBatch() else { return }
        try batch.write(to: structures.cache.device)
        structures.cache.retire(batch)
    }

    private func blankOldSlots(as records: any RecordFormat) throws(Halt) {
        let filler = records.filler
        for (folder, ranges) in oldSlots.values {
            let slots = try folders.slots(of: folder)
            for slot in ranges.joined() where slot < slots.count {
                let bytes = try slots.bytes(of: slot..<slot + 1)
                if !records.isInUse(bytes), !records.isEnd(bytes) { try slots.write(filler, at: slot) }
            }
            forget(folder)
            nodes.dropIfUnused(folder)
        }
    }
}
