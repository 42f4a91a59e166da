import FATFormat
import FATSupport

/// Reads folders into indexes, and keeps those that are in use within a budget.
final class FolderStore {
    private static let bytesPerRecord = 48
    private static let bytesPerFolder = 1024
    /// A scan is outside the budget, so it must stay small.
    private static let mostScannedRuns = 32

    private let structures: Structures
    private let nodes: NodeTable
    private let clusters: ClusterStore
    private let changes: Changes
    private let damage: DamageLog
    private let options: VolumeOptions

    private var indexed: [Node] = []
    private var weight = 0
    private var nextTrim = 0
    private var uses = 0
    private var budget: Int { options.cacheSize / 2 }

    init(
        _ structures: Structures, nodes: NodeTable, clusters: ClusterStore, changes: Changes, damage: DamageLog,
        options: VolumeOptions
    ) {
        (self.structures, self.nodes, self.clusters) = (structures, nodes, clusters)
        (self.changes, self.damage, self.options) = (changes, damage, options)
        nextTrim = budget
    }

    func index(of folder: Node) throws(Halt) -> FolderIndex {
        guard folder.isFolder else { throw Halt(kind: .notAFolder) }
        guard !folder.isRemoved else { throw Halt(kind: .notFound) }
        if let index = folder.storage?.index {
            noteUse(of: index)
            return index
        }
        guard nodes.claimFirstCluster(of: folder) else {
            let error = folder.damage("it shares its clusters with another folder")
            damage.note(error)
            throw .failure(error)
        }
        let index = try read(folder, from: clusters.storage(of: folder))
        keep(index, of: folder)
        return index
    }

    /// A listing that goes on at `position`. Nil if that takes the index.
    func scan(of folder: Node, from position: Int) throws(Halt) -> FolderScan? {
        guard folder.isFolder, !folder.isRemoved, folder.storage?.index == nil else { return nil }
        // Any other position might lie within a record.
        if position > 0 { return folder.storage?.scan.flatMap { $0.position == position ? $0 : nil } }
        guard nodes.claimFirstCluster(of: folder), case let storage = try clusters.storage(of: folder),
            storage.fault == nil, storage.extents.runs.count <= Self.mostScannedRuns
        else { return nil }
        storage.scan = FolderScan(of: slots(of: folder, in: storage))
        return storage.scan
    }

    /// The index of a folder, read again if the device now gives something that it would not before.
    func freshIndex(of folder: Node) throws(Halt) -> FolderIndex {
        let index = try index(of: folder)
        guard index.fault?.isDamage == false else { return index }
        var mayHaveRecovered = folder.storage?.fault?.isDamage == false
        for case let slot? in Set([index.unreadableSlots.first, index.unreadableSlots.last]) {
            do {
                _ = try index.slots.item(at: slot)
                mayHaveRecovered = true
            } catch { _ = try error.failureUnlessWaiting() }
        }
        return mayHaveRecovered ? try read(folder, from: clusters.readChain(of: folder)) : index
    }

    /// The index of a folder that is about to change.
    func soundIndex(of folder: Node) throws(Halt) -> FolderIndex {
        let index = try freshIndex(of: folder)
        if let fault = index.fault ?? folder.storage?.fault { throw .failure(fault) }
        try folder.requireUnderstood()
        return index
    }

    /// A folder's slots, which unlike its index are cheap to get.
    func slots(of folder: Node) throws(Halt) -> FolderSlots {
        if let slots = folder.storage?.index?.slots ?? folder.storage?.scan?.slots { return slots }
        let storage = try clusters.storage(of: folder)
        // A chain that the device cut short is read again next time.
        if storage.fault?.isDamage == false { folder.storage = nil }
        return slots(of: folder, in: storage)
    }

    private func slots(of folder: Node, in storage: NodeStorage) -> FolderSlots {
        structures.slots(in: folder.id == .root && structures.hasFixedRoot ? nil : storage.extents)
    }

    private func read(_ folder: Node, from storage: NodeStorage) throws(Halt) -> FolderIndex {
        let slots = slots(of: folder, in: storage)
        try fetchStart(of: slots)
        let index = try FolderIndex(reading: slots, sparing: options.sparesDeleted ? SparedSlots() : nil)
        if index.end == slots.count { index.fault = index.fault ?? storage.fault }
        let leftovers = try leftoverRecords(in: index)
        if index.damagedRecordCount > 0 {
            damage.log(folder.damage("\(index.damagedRecordCount) damaged records are not shown").description)
            damage.alert(.needsRepair)
        }
        (folder.storage, storage.index, storage.scan) = (storage, index, nil)
        for (slot, record) in leftovers { index.remove(record, at: slot, isStored: true, isSuperseded: false) }
        if !leftovers.isEmpty, !options.isReadOnly, index.fault == nil {
            changes.note(index, of: folder)
            changes.isUnasked = true
        }
        return index
    }

    /// Meets the cache's misses in a cheap pass, so that the parsing does not have to start over for each.
    private func fetchStart(of slots: FolderSlots) throws(Halt) {
        let step = min(structures.layout.clusterSize, 4096) / slotSize
        do throws(Halt) {
            for slot in stride(from: step - 1, to: min(slots.count, options.cacheSize / 8 / slotSize), by: step) {
                if structures.records.isEnd(try slots.bytes(of: slot..<slot + 1)) { return }
            }
        } catch { _ = try error.failureUnlessWaiting() }
    }

    /// The marked records that cut renames have left, on a volume from which another system has removed every other trace.
    ///
    /// Their clusters belong to the file's new record, or have been freed with that. Deleting one would free them again.
    private func leftoverRecords(in index: FolderIndex) throws(Halt) -> [(slot: Int, record: Record)] {
        guard !index.markedSlots.isEmpty else { return [] }
        do throws(Halt) {
            let owned = try structures.ownership { !$1.metadata.isSuperseded }.owned
            var leftovers: [(slot: Int, record: Record)] = []
            for slot in index.markedSlots {
                let record = try index.record(at: slot)
                guard let first = structures.layout.cluster(numbered: record.metadata.firstCluster) else { continue }
                let isFree = try structures.ledger?.isUsed(first) == false
                if isFree || owned.contains(first) { leftovers.append((slot, record)) }
            }
            return leftovers
        } catch {
            let reason = try error.failureUnlessWaiting().context
            damage.note(.damaged("a rename was cut, and its other record cannot be looked for: \(reason)"))
            return []
        }
    }

    // MARK: The budget

    /// For a folder that has just been made.
    func makeIndex(of folder: Node, in storage: NodeStorage) -> FolderIndex {
        let spared = options.sparesDeleted ? SparedSlots() : nil
        let index = FolderIndex(empty: structures.slots(in: storage.extents), sparing: spared)
        index.occupy(0..<structures.records.dotCount)
        (storage.index, storage.checkedCount) = (index, 1)
        keep(index, of: folder)
        return index
    }

    private func keep(_ index: FolderIndex, of folder: Node) {
        folder.anchors += 1
        indexed.append(folder)
        weight += Self.weight(of: index)
        noteUse(of: index)
    }

    func noteNewRecord() { weight += Self.bytesPerRecord }

    /// Once over budget, drops the indexes that were used longest ago.
    func trim() {
        guard weight > nextTrim else { return }
        let byRecency = indexed.sorted { $0.storage?.index?.lastUse ?? 0 > $1.storage?.index?.lastUse ?? 0 }
        (indexed, weight) = ([], 0)
        for folder in byRecency {
            guard let index = folder.storage?.index else { continue }
            let isPinned = index.isChanged || folder.isChanged || folder.id == .root
            if isPinned || !folder.isRemoved && (weight < budget / 2 || indexed.count < 8) {
                indexed.append(folder)
                weight += Self.weight(of: index)
            } else {
                folder.storage = nil
                folder.anchors -= 1
                nodes.dropIfUnused(folder)
            }
        }
        // One folder may outweigh the whole budget, and must not cause a trim at every turn.
        nextTrim = max(budget, weight + weight / 2)
    }

    private func noteUse(of index: FolderIndex) {
        uses += 1
        index.lastUse = uses
    }

    private static func weight(of index: FolderIndex) -> Int {
        bytesPerFolder + index.recordCount * bytesPerRecord + index.used.count / 4
    }
}
