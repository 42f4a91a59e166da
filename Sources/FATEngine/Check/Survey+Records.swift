import FATSupport

/// What a folder holds, slot by slot.
extension Survey {
    /// Returns the file or folder that `item` stands for. Anything else is dealt with here.
    func recognize(
        _ item: FolderItem, at slot: Int, in slots: FolderSlots, of folder: Int
    ) throws(VolumeError) -> Entry? {
        let place = Place(folder: folder, slots: Range(start: slot, count: item.slotCount))
        switch item {
        case .end, .unused: break
        case .fragment: extend(.fragment, over: place)
        case .label: try inspectLabel(slots.bytes(of: place.slots), at: place)
        case .reserved(let bytes): try inspectReserved(bytes, at: place)
        case .record(let record) where structures.isGarbage(record): extend(.garbage, over: place)
        case .record(let record):
            // A driver that knows no long names has renamed this file, or reused its slot.
            if layout.format != .exfat, record.alias == nil { reclassify(before: place, .fragment, as: .staleLongName) }
            return try slots.entry(for: item, at: slot)
        case .damaged(_, .cutOff) where try slots.bytes(of: slot..<slot + 1)[1] >= slotsPerAtom:
            // Only a set too long for one sector can reach into a cluster that its folder has yet to gain.
            note(.unfinishedRecord, at: place)
        case .damaged:
            if let entry = try slots.entry(for: item, at: slot) { return entry }
            extend(.garbage, over: place)
        }
        return nil
    }

    func inspect(_ entry: Entry, at place: Place) {
        let (record, metadata) = (entry.record, entry.metadata)
        if entry.isSalvaged { note(.damagedRecord, at: place) }
        if !structures.hasLegalName(record) {
            note(.badName, at: place)
        } else if layout.format == .exfat,
            record.bytes[at: slotSize + 4, as: UInt16.self] != structures.records.upcase.storedHash(of: record.name)
        {
            note(.wrongNameHash, at: place)
        }
        if structures.withConsistentSizes(metadata) != metadata { note(.badSize, at: place) }
        if structures.withPossibleDates(metadata) != metadata { note(.badDate, at: place) }
    }

    func inspectDots(of folder: Int, in slots: FolderSlots) throws(VolumeError) {
        guard let format = structures.records as? FATRecordFormat, let place = tree.folders[folder].place else {
            return
        }
        let first = tree.folders[folder].first
        let (dot, dotDot) = (try slots.bytes(of: 0..<1), try slots.bytes(of: 1..<2))
        guard dot.starts(with: FATRecordFormat.dot), dotDot.starts(with: FATRecordFormat.dotDot),
            format.metadata(dot).isFolder, format.metadata(dotDot).isFolder,
            format.metadata(dot).firstCluster == first?.number
        else { return note(.badDots, at: Place(folder: folder), cluster: first) }
        if format.metadata(dotDot).firstCluster != tree.dotDotValue(forChildOf: place.folder) {
            note(.wrongParent, at: Place(folder: folder), cluster: first)
        }
    }

    /// Looks behind the end mark, where some systems read on.
    func inspectTail(of folder: Int, in slots: FolderSlots, from end: Int) throws(VolumeError) {
        guard let tail = try slots.span(from: end, toLast: { $0 != 0 }) else { return }
        let hasEntries = try slots.span(from: end, toLast: structures.records.isInUse) != nil
        note(hasEntries ? .entriesPastEnd : .debrisPastEnd, at: Place(folder: folder, slots: tail))
    }

    private func inspectLabel(_ bytes: [UInt8], at place: Place) {
        let isFirst = place.folder == FolderTree.root && label == nil
        if isFirst { label = (place.slots.lowerBound, bytes) }
        let metadata = (structures.records as? FATRecordFormat)?.metadata(bytes)
        if let metadata, metadata.firstCluster != 0 || metadata.size != 0 || metadata.isFolder {
            if isFirst { note(.labelWithClusters, at: place) } else { extend(.garbage, over: place) }
        } else if !isFirst {
            extend(.strayEntry, over: place)
        }
    }

    private func inspectReserved(_ bytes: [UInt8], at place: Place) throws(VolumeError) {
        let (isRoot, slot) = (place.folder == FolderTree.root, place.slots.lowerBound)
        guard layout.format == .exfat else {
            if isRoot || slot >= 2 { extend(.strayEntry, over: place) }
            return
        }
        if bytes[0] & ExFATRecordFormat.Kind.benign != 0 {
            try claimVendorData(ExFATRecordFormat.benignAllocations(in: bytes), at: place)
        } else if isRoot, slot == structures.bitmapFile?.slot || slot == structures.upcaseFile?.slot {
            return
        } else if isRoot, layout.transactionalIndex != nil {
            try claimVendorData([ExFATRecordFormat.allocation(in: bytes, at: 0)], at: place)
        } else {
            extend(.garbage, over: place)
        }
    }
}
