import FATDisk
import FATSupport
import TestSupport

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

// What a camera does to the files that it finds, whichever of them a cut has left.
extension Camera {
    struct Item {
        let path: String
        let folder: FolderSlots
        let slot: Int
        var record: Record

        var identity: Int { record.metadata.created.wallClock }
    }

    /// Everything that has a path, also twice.
    func items(in folder: FolderSlots? = nil, at path: String = "") throws -> [Item] {
        let folder = try folder ?? structures.rootSlots()
        var found: [Item] = []
        try folder.forEachItem { slot, item in
            guard case .record(let record) = item else { return }
            found.append(Item(path: "\(path)/\(record.name)", folder: folder, slot: slot, record: record))
        }
        return try found
            + found.filter(\.record.metadata.isFolder).flatMap {
                try items(in: structures.slots(in: extents(of: $0)), at: $0.path)
            }
    }

    func item(_ path: String) throws -> Item? { try items().first { $0.path == "/" + path } }

    func extents(of item: Item) throws -> Extents {
        try structures.chain(of: structures.allocation(of: item.record.metadata)).extents
    }

    func data(of item: Item) throws -> [UInt8] {
        try structures.cache.bytes(in: extents(of: item).locate(0..<item.record.metadata.size, in: structures.layout))
    }

    func delete(_ item: Item) throws {
        try free(item)
        try item.folder.erase(Range(start: item.slot, count: item.record.slotCount))
        try structures.cache.barrier()
    }

    /// Keeps the record, and frees the old content before it stores the new.
    func overwrite(_ item: Item, with bytes: [UInt8]) throws {
        try free(item)
        try store(bytes, in: try record(bytes), as: item)
    }

    func append(_ bytes: [UInt8], to item: Item) throws {
        var (extents, all) = (try extents(of: item), try data(of: item) + bytes)
        all += [UInt8](zeros: all.count.roundedUp(to: 512) - all.count)
        let size = item.record.metadata.size + bytes.count
        for run in try record(Array(all.dropFirst(extents.clusterCount * 512))).runs { extents.append(run) }
        try structures.cache.write(all, over: extents.locate(all.indices, in: structures.layout))
        try store(Array(all[..<size]), in: extents, as: item)
    }

    /// Makes a file in the first slots that are free. False if the folder has too few.
    func add(_ bytes: [UInt8], as name: String, to folder: FolderSlots) throws -> Bool {
        let record = try structures.records.record(named: FileName(name), like: nil) { _ in false }
        func isFree(_ slot: Int) throws -> Bool { try !structures.records.isInUse(folder.bytes(of: slot..<slot + 1)) }
        guard
            let slot = try (0..<folder.count - record.slotCount).first(where: {
                try Range(start: $0, count: record.slotCount).allSatisfy(isFree)
            })
        else { return false }
        try store(bytes, in: try self.record(bytes), as: Item(path: name, folder: folder, slot: slot, record: record))
        return true
    }

    /// As macOS does to a dirty volume, unasked.
    func freeLostChains() throws {
        let owned = try structures.ownership().owned
        for cluster in try structures.ledger?.usedRuns(in: Run(indexes: 0..<structures.layout.clusterCount)).joined()
            ?? [].joined()
        where !owned.contains(cluster) {
            try structures.ledger?.markFree(Run(start: cluster, count: 1))
        }
        for item in try items() where !item.record.metadata.isContiguous {
            if let last = try extents(of: item).last { try structures.table.endChain(at: last) }
        }
        try structures.cache.barrier()
    }

    private func free(_ item: Item) throws {
        for run in try extents(of: item).runs { try structures.ledger?.markFree(run) }
    }

    private func store(_ bytes: [UInt8], in extents: Extents, as item: Item) throws {
        var metadata = item.record.metadata
        (metadata.size, metadata.validSize, metadata.firstCluster) = (bytes.count, bytes.count, extents[0].number)
        metadata.isContiguous = structures.layout.format == .exfat && extents.runs.count == 1
        metadata.modified = Stamp(wallClock: 2_000_000_000, nanoseconds: 0, utcOffset: nil)
        if !metadata.isContiguous { try structures.table.writeChain(extents.runs) }
        var slots = item.record.bytes
        structures.records.store(metadata, in: &slots)
        try item.folder.write(slots, at: item.slot)
        try structures.cache.barrier()
    }
}
