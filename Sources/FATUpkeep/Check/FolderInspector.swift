import FATEngine
import FATFormat
import FATSupport

/// Reads every folder, slot by slot. Those that its records claim join the tree, and are read in turn.
final class FolderInspector: StructuresUser {
    private(set) var fileCount = 0
    /// The label's slot in the root.
    private(set) var label: (slot: Int, bytes: [UInt8])?
    /// Records that must wait, so that those more to be trusted claim their clusters first.
    private var doubtful: ArraySlice<Place> = []
    private let tree: FolderTree
    private let claims: ClusterClaims
    private let faults: FaultList
    private let progress: (String) -> Void
    var structures: Structures { tree.structures }

    init(_ tree: FolderTree, claims: ClusterClaims, faults: FaultList, progress: @escaping (String) -> Void) {
        (self.tree, self.claims, self.faults, self.progress) = (tree, claims, faults, progress)
    }

    func walk() throws(Halt) {
        var walkedCount = 0
        while true {
            try requireRoom()
            if walkedCount < tree.folders.count {
                let folder = walkedCount
                walkedCount += 1
                try faults.reading(Place(folder: folder)) { () throws(Halt) in try read(folder: folder) }
            } else if let place = doubtful.popFirst() {
                try faults.reading(place) { () throws(Halt) in
                    if let entry = try tree.entry(at: place) { try take(entry, at: place) }
                }
            } else {
                return
            }
        }
    }

    private func read(folder: Int) throws(Halt) {
        let slots = try tree.slots(of: folder)
        var (names, aliases) = (Set<Int>(), Set<Int>())
        var (slot, failures) = (0, FolderSlots.Failures())
        do { try inspectDots(of: folder, in: slots) } catch { failures.append((0, try error.failureUnlessWaiting())) }
        while let item = try slots.readableItem(from: &slot, failures: &failures) {
            try requireRoom()
            guard let entry = try recognize(item, at: slot, in: slots, of: folder) else {
                slot += item.slotCount
                continue
            }
            slot = entry.slots.upperBound
            let place = Place(folder: folder, slots: entry.slots)
            let (name, alias) = records.comparableNames(of: entry.record)
            let isAliasTaken = alias.map { names.contains($0) || !aliases.insert($0).inserted } ?? false
            if !names.insert(name).inserted || aliases.contains(name) || isAliasTaken {
                faults.note(.duplicateName, at: place)
            }
            if isDoubtful(entry) { doubtful.append(place) } else { try take(entry, at: place) }
        }
        if let failure = failures.first { throw .failure(failure.error) }
        try inspectTail(of: folder, in: slots, from: slot)
    }

    private func isDoubtful(_ entry: Entry) -> Bool {
        entry.isSalvaged || claims.overrunsVolume(structures.allocation(of: entry.metadata))
    }

    private func take(_ entry: Entry, at place: Place) throws(Halt) {
        inspect(entry, at: place)
        if !entry.metadata.isFolder { fileCount += 1 }
        if (fileCount + tree.folders.count) % 1024 == 0 {
            progress("Reading folders: \(fileCount) files in \(counted(tree.folders.count, "folder"))")
        }
        try faults.reading(place) { () throws(Halt) in
            try claims.claim(entry.metadata, at: place)
            try claims.claimVendorData(records.extraAllocations(of: entry.record), at: place)
        }
    }

    private func requireRoom() throws(Halt) {
        guard max(faults.all.count, tree.folders.count, doubtful.endIndex) > Survey.limit else { return }
        throw Halt(
            kind: .tooLarge,
            "the volume has more than \(Survey.limit) folders or faults, which is more than can be checked",
            remedy: "Mount it read-only and copy your files off.")
    }

    /// Returns the file or folder that `item` stands for. Anything else is dealt with here.
    private func recognize(
        _ item: FolderItem, at slot: Int, in slots: FolderSlots, of folder: Int
    ) throws(Halt) -> Entry? {
        let place = Place(folder: folder, slots: Range(start: slot, count: item.slotCount))
        switch item {
        case .end, .unused: break
        case .fragment: faults.extend(.fragment, over: place)
        case .label: try inspectLabel(slots.bytes(of: place.slots), at: place)
        case .reserved(let bytes): try inspectReserved(bytes, at: place)
        case .record(let record) where records.isGarbage(record, in: layout):
            faults.extend(.garbage, over: place)
        case .record(let record):
            // A driver that knows no long names has renamed this file, or reused its slot.
            if records.adoptsFragments, records.alias(of: record) == nil {
                faults.reclassify(before: place, .fragment, as: .staleLongName)
            }
            return try slots.entry(for: item, at: slot)
        case .damaged(_, .cutOff) where try records.mayOutgrowFolder(slots.bytes(of: slot..<slot + 1)):
            faults.note(.unfinishedRecord, at: place)
        case .damaged:
            if let entry = try slots.entry(for: item, at: slot) { return entry }
            faults.extend(.garbage, over: place)
        }
        return nil
    }

    private func inspect(_ entry: Entry, at place: Place) {
        let (record, metadata) = (entry.record, entry.metadata)
        if entry.isSalvaged {
            faults.note(.damagedRecord, at: place)
        } else if metadata.isSuperseded {
            faults.note(.renameMark, at: place)
        }
        if !records.hasLegalName(record) {
            faults.note(.badName, at: place)
        } else if records.rehashed(record) != record.bytes {
            faults.note(.wrongNameHash, at: place)
        }
        if structures.withConsistentSizes(metadata) != metadata { faults.note(.badSize, at: place) }
        if records.withPossibleDates(metadata) != metadata { faults.note(.badDate, at: place) }
    }

    private func inspectDots(of folder: Int, in slots: FolderSlots) throws(Halt) {
        guard records.dotCount > 0, let place = tree.folders[folder].place else { return }
        let first = tree.folders[folder].first
        let dots = records.clusters(inDots: try slots.bytes(of: 0..<records.dotCount))
        if dots.own != first?.number || dots.parent == nil {
            faults.note(.badDots, at: Place(folder: folder), cluster: first)
        } else if dots.parent != tree.dotDotValue(forChildOf: place.folder) {
            faults.note(.wrongParent, at: Place(folder: folder), cluster: first)
        }
    }

    /// Looks behind the end mark, where some systems read on.
    private func inspectTail(of folder: Int, in slots: FolderSlots, from end: Int) throws(Halt) {
        guard let tail = try slots.span(from: end, toLast: { !records.isEnd($0, at: $1) }) else { return }
        let hasEntries = try slots.span(from: end, toLast: records.isInUse) != nil
        faults.note(hasEntries ? .entriesPastEnd : .debrisPastEnd, at: Place(folder: folder, slots: tail))
    }

    private func inspectLabel(_ bytes: [UInt8], at place: Place) {
        // Erased flash has the label's attribute, as it has every other.
        guard bytes.contains(where: { $0 != 0xFF }) else { return faults.extend(.garbage, over: place) }
        let isFirst = place.folder == FolderTree.root && label == nil
        if isFirst { label = (place.slots.lowerBound, bytes) }
        if !records.allocations(ofOther: bytes).isEmpty {
            if isFirst { faults.note(.labelWithClusters, at: place) } else { faults.extend(.garbage, over: place) }
        } else if !isFirst {
            faults.extend(.strayEntry, over: place)
        }
    }

    private func inspectReserved(_ bytes: [UInt8], at place: Place) throws(Halt) {
        let (isRoot, slot) = (place.folder == FolderTree.root, place.slots.lowerBound)
        if records.dotCount > 0 {
            if isRoot || slot >= records.dotCount { faults.extend(.strayEntry, over: place) }
        } else if isRoot, slot == structures.bitmapFile?.slot || slot == structures.upcaseFile?.slot {
            return
        } else if records.isBenign(bytes) {
            try claims.claimVendorData(records.allocations(ofOther: bytes), at: place)
        } else if isRoot, layout.isTransactional {
            try claims.claimVendorData([SystemFile.allocation(in: bytes)], at: place)
        } else {
            faults.extend(.garbage, over: place)
        }
    }
}
