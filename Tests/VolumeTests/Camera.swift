import FATDisk
import FATSupport
import Glibc
import TestSupport

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// Another system, as simple as those in cameras: it takes the first free clusters, and heeds no flag or mark.
struct Camera {
    let structures: Structures

    init(on device: any BlockDevice) throws {
        structures = try Structures(device: device, layout: Layout(probing: device), cacheSize: 0)
    }

    /// Stores data that no record names, as when the battery gives out during a recording.
    @discardableResult
    func record(_ bytes: [UInt8]) throws -> Extents {
        let (layout, cache) = (structures.layout, structures.cache)
        var extents = Extents()
        for cluster in Run(indexes: 0..<layout.clusterCount) {
            guard extents.clusterCount < layout.clusters(holding: bytes.count) else { break }
            if try structures.ledger?.isUsed(cluster) == false {
                extents.append(Run(start: cluster, count: 1))
            }
        }
        let padded = bytes + [UInt8](zeros: bytes.count.roundedUp(to: 512) - bytes.count)
        try cache.write(padded, over: extents.locate(padded.indices, in: layout))
        if layout.format != .exfat || extents.runs.count > 1 { try structures.table.writeChain(extents.runs) }
        for run in extents.runs { try structures.ledger?.markUsed(run) }
        try cache.barrier()
        return extents
    }

    func save(_ bytes: [UInt8], as name: String, in folder: String) throws {
        let extents = try record(bytes)
        let metadata = Metadata(
            size: bytes.count, validSize: bytes.count, firstCluster: extents[0].number,
            isContiguous: structures.layout.format == .exfat && extents.runs.count == 1)
        try link(metadata, as: name, in: folder)
    }

    /// False if the root has no such file.
    func move(_ name: String, to newName: String, in folder: String) throws -> Bool {
        guard let (slot, record) = try find(name) else { return false }
        try link(record.metadata, as: newName, in: folder)
        try structures.rootSlots().erase(Range(start: slot, count: record.slotCount))
        try structures.cache.barrier()
        return true
    }

    /// Gives a file of the root a second record with a mark, as a cut rename does.
    func leaveOldRecord(of name: String, as oldName: String, in folder: String, marked mark: FileAttributes) throws {
        guard var metadata = try find(name)?.record.metadata else { throw VolumeError(ENOENT) }
        metadata.attributes.insert(mark)
        try link(metadata, as: oldName, in: folder)
    }

    /// Deletes a folder if it is empty, without touching its cluster.
    func removeIfEmpty(_ name: String, in folder: String) throws -> Bool {
        let parent = try slots(of: folder)
        guard let (slot, record) = try find(name, in: parent) else { return false }
        let extents = try structures.chain(of: structures.allocation(of: record.metadata)).extents
        var isEmpty = true
        try structures.slots(in: extents).forEachItem { _, item in if case .record = item { isEmpty = false } }
        guard isEmpty else { return false }
        try parent.erase(Range(start: slot, count: record.slotCount))
        for run in extents.runs { try structures.ledger?.markFree(run) }
        try structures.cache.barrier()
        return true
    }

    func find(_ name: String, in folder: FolderSlots? = nil) throws -> (slot: Int, record: Record)? {
        var found: (Int, Record)?
        try (folder ?? structures.rootSlots()).forEachItem { slot, item in
            if case .record(let record) = item, record.name == FileName(name) { found = (slot, record) }
        }
        return found
    }

    func slots(of folder: String) throws -> FolderSlots {
        guard let metadata = try find(folder)?.record.metadata else { throw VolumeError(ENOENT) }
        return structures.slots(in: try structures.chain(of: structures.allocation(of: metadata)).extents)
    }

    private func link(_ metadata: Metadata, as name: String, in folder: String) throws {
        let slots = try slots(of: folder)
        var bytes = try structures.records.record(named: FileName(name), like: nil) { _ in false }.bytes
        structures.records.store(metadata, in: &bytes)
        try slots.write(bytes, at: slots.forEachItem { _, _ in })
        try structures.cache.barrier()
    }
}
