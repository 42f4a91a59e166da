import FATEngine
import FATFormat
import FATSupport

/// What a folder holds, slot by slot.
extension Survey {
    /// Returns the file or folder that `item` stands for. Anything else is dealt with here.
    func recognize(
        _ item: FolderItem, at slot: Int, in slots: FolderSlots, of folder: Int
    ) throws(Halt) -> Entry? {
        let place = Place(folder: folder, slots: Range(start: slot, count: item.slotCount))
        switch item {
        case .end, .unused: break
        case .fragment: extend(.fragment, over: place)
        case .label: try inspectLabel(slots.bytes(of: place.slots), at: place)
        case .reserved(let bytes): try inspectReserved(bytes, at: place)
        case .record(let record) where structures.records.isGarbage(record, in: layout): extend(.garbage, over: place)
        case .record(let record):
            // A driver that knows no long names has renamed this file, or reused its slot.
            if structures.records.adoptsFragments, record.alias == nil {
                reclassify(before: place, .fragment, as: .staleLongName)
            }
            return try slots.entry(for: item, at: slot)
        case .damaged(_, .cutOff) where try structures.records.mayOutgrowFolder(slots.bytes(of: slot..<slot + 1)):
            note(.unfinishedRecord, at: place)
        case .damaged:
            if let entry = try slots.entry(for: item, at: slot) { return entry }
            extend(.garbage, over: place)
        }
        return nil
    }

    func inspect(_ entry: Entry, at place: Place) {
        let (record, metadata) = (entry.record, entry.metadata)
        if entry.isSalvaged {
            note(.damagedRecord, at: place)
        } else if metadata.isSuperseded {
            note(.renameMark, at: place)
        }
        if !structures.records.hasLegalName(record) {
            note(.badName, at: place)
        } else if structures.records.rehashed(record) != record.bytes {
            note(.wrongNameHash, at: place)
        }
        if structures.withConsistentSizes(metadata) != metadata { note(.badSize, at: place) }
        if structures.records.withPossibleDates(metadata) != metadata { note(.badDate, at: place) }
    }

    func inspectDots(of folder: Int, in slots: FolderSlots) throws(Halt) {
        let records = structures.records
        guard records.dotCount > 0, let place = tree.folders[folder].place else { return }
        let (first, dots) = (
            tree.folders[folder].first, records.clusters(inDots: try slots.bytes(of: 0..<records.dotCount))
        )
        if dots.own != first?.number || dots.parent == nil {
            note(.badDots, at: Place(folder: folder), cluster: first)
        } else if dots.parent != tree.dotDotValue(forChildOf: place.folder) {
            note(.wrongParent, at: Place(folder: folder), cluster: first)
        }
    }

    /// Looks behind the end mark, where some systems read on.
    func inspectTail(of folder: Int, in slots: FolderSlots, from end: Int) throws(Halt) {
        guard let tail = try slots.span(from: end, toLast: { !structures.records.isEnd($0) }) else { return }
        let hasEntries = try slots.span(from: end, toLast: structures.records.isInUse) != nil
        note(hasEntries ? .entriesPastEnd : .debrisPastEnd, at: Place(folder: folder, slots: tail))
    }

    private func inspectLabel(_ bytes: [UInt8], at place: Place) {
        let isFirst = place.folder == FolderTree.root && label == nil
        if isFirst { label = (place.slots.lowerBound, bytes) }
        if !structures.records.allocations(ofOther: bytes).isEmpty {
            if isFirst { note(.labelWithClusters, at: place) } else { extend(.garbage, over: place) }
        } else if !isFirst {
            extend(.strayEntry, over: place)
        }
    }

    private func inspectReserved(_ bytes: [UInt8], at place: Place) throws(Halt) {
        let (isRoot, slot) = (place.folder == FolderTree.root, place.slots.lowerBound)
        let records = structures.records
        if records.dotCount > 0 {
            if isRoot || slot >= records.dotCount { extend(.strayEntry, over: place) }
        } else if isRoot, slot == structures.bitmapFile?.slot || slot == structures.upcaseFile?.slot {
            return
        } else if records.isBenign(bytes) {
            try claimVendorData(records.allocations(ofOther: bytes), at: place)
        } else if isRoot, layout.isTransactional {
            try claimVendorData([SystemFile.allocation(in: bytes)], at: place)
        } else {
            extend(.garbage, over: place)
        }
    }
}
