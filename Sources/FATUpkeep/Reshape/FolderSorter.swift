import FATEngine
import FATFormat

/// Writes a copy of a folder with its records in another order, and switches to that.
struct FolderSorter {
    let mover: Mover

    private var holdings: Holdings { mover.holdings }

    func sort(_ folders: [Int], by order: RecordOrder) throws(Halt) {
        let chosen = Set(folders)
        for folder in holdings.byDepth(chosen.union(foldersToAlign(for: folders))) {
            try rewrite(folder, by: chosen.contains(folder) ? order : nil)
        }
        try mover.commit()
    }

    /// Sees to it that one write can change the record of each of `ids`.
    func align(_ ids: [Int]) throws(Halt) {
        for folder in holdings.byDepth(foldersToAlign(for: ids)) { try rewrite(folder, by: nil) }
        try mover.commit()
    }

    /// A folder that is copied has a record too.
    private func foldersToAlign(for ids: [Int]) -> Set<Int> {
        var folders: Set<Int> = []
        for var id in ids {
            while holdings[id].isStraddling, folders.insert(holdings[id].parent).inserted { id = holdings[id].parent }
        }
        return folders
    }

    private func rewrite(_ folder: Int, by order: RecordOrder?) throws(Halt) {
        guard let home = holdings[folder].runs.first else {
            if let order { try FixedRootSort(of: holdings, by: order).perform(with: mover) }
            return
        }
        var newSlots: [Int: Int] = [:]
        try mover.replace(folder) { slots throws(Halt) in
            let (listing, format) = (try Listing(slots), holdings.structures.records)
            // Cameras expect exFAT's own entries in their places, also if the label's is empty.
            let leading = listing.fixtures.prefix { $0.lowerBound < listing.records.first?.slot ?? .max }
            var bytes = try leading.last.map { last throws(Halt) in try slots.bytes(of: 0..<last.upperBound) } ?? []
            for fixture in listing.fixtures.dropFirst(leading.count) { bytes += try slots.bytes(of: fixture) }
            for (slot, record) in order?.sorted(listing.records, isRoot: folder == Holdings.root) ?? listing.records {
                while !format.isRewritable(at: bytes.count / slotSize, slotCount: record.slotCount) {
                    bytes += format.filler
                }
                newSlots[slot] = bytes.count / slotSize
                bytes += record.bytes
            }
            return bytes
        }
        for child in holdings[folder].children {
            (holdings[child].slot, holdings[child].isStraddling) = (newSlots[holdings[child].slot] ?? 0, false)
        }
        // Some players look for the root where the formatter has put it.
        guard folder == Holdings.root else { return }
        try mover.move(folder, [Mover.Piece(position: 0, run: home.prefix(holdings[folder].clusterCount))])
    }
}
