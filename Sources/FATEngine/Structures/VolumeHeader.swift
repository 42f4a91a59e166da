import FATFormat
import FATSupport

/// The few fields of the boot sectors that change in use: the dirty flags, the free count and FAT's label.
package final class VolumeHeader {
    package enum State: Equatable {
        case clean
        /// Dirty, with the mark that only this driver sets. Other systems keep it, so they may have written since.
        case interruptedHere
        case dirtyElsewhere
        /// An old boot sector, which has no flag.
        case unknown
    }

    package let layout: Layout
    package let cache: SectorCache
    private var isLoaded = false

    init(layout: Layout, cache: SectorCache) { (self.layout, self.cache) = (layout, cache) }

    private func isSet(_ bit: UInt8, at offset: Int) throws(Halt) -> Bool { try cache.byte(at: offset) & bit != 0 }

    package func state() throws(Halt) -> State {
        let flag = layout.isFromBackup ? nil : layout.bootFlag
        if let flag, try isSet(flag.dirty, at: flag.offset) {
            return try hasMark() ? .interruptedHere : .dirtyElsewhere
        }
        if let other = layout.tableFlag, try !isSet(other.clean, at: layout.tableOffsets[0] + other.offset) {
            return .dirtyElsewhere
        }
        return flag == nil ? .unknown : .clean
    }

    /// Our mark outlasts the dirty flag if another system clears that.
    package func hasMark() throws(Halt) -> Bool {
        guard let flag = layout.bootFlag, !layout.isFromBackup else { return false }
        return try isSet(flag.ours, at: flag.offset)
    }

    /// Sets both flags at once. A cut between the two would leave our own FAT flag looking like another system's.
    package func setState(_ state: State) throws(Halt) {
        try setBootFlag(state)
        try setTableFlag(isDirty: state != .clean)
    }

    /// Ours goes last, and only once all else that the cache holds is on the device.
    package func markClean() throws(Halt) {
        try setTableFlag(isDirty: false)
        try cache.barrier()
        try setBootFlag(.clean)
        try cache.barrier()
    }

    /// `start` is that of the boot record, which may be the backup.
    package func setBootFlag(_ state: State, from start: Int = 0) throws(Halt) {
        guard let (offset, dirty, ours) = layout.bootFlag else { return }
        let bits = state == .clean ? 0 : state == .interruptedHere ? dirty | ours : dirty
        try cache.setBits(dirty | ours, to: bits, at: start + offset)
    }

    package func setTableFlag(isDirty: Bool) throws(Halt) {
        guard let (offset, clean) = layout.tableFlag else { return }
        for table in layout.tableOffsets { try cache.setBits(clean, to: isDirty ? 0 : clean, at: table + offset) }
    }

    /// Makes the backup boot record the same as the main one, but clean. Writing one that cannot be read may cure it.
    package func renewBackup() throws(Halt) {
        guard let backup = layout.backupPlace else { return }
        let record = try cache.bytes(in: 0..<backup.count)
        if (try? cache.bytes(in: backup)) != record { try cache.write(record, at: backup.lowerBound) }
        try setBootFlag(.clean, from: backup.lowerBound)
    }

    /// Brings the flags' sectors into the cache, for good.
    package func load() throws(Halt) {
        guard !isLoaded else { return }
        for offset in [0] + (layout.tableFlag == nil ? [] : layout.tableOffsets) { try cache.keep(sectorAt: offset) }
        isLoaded = true
    }

    /// Nil if the volume stores no count, or one that cannot be read.
    package func summary() -> SpaceSummary? {
        guard let start = layout.summaryPlace?.lowerBound, let page = try? cache.page(around: start) else { return nil }
        return layout.summary(in: page.bytes, at: start - page.start)
    }

    /// It is only a hint, so a sector that cannot be read is left alone.
    package func store(_ summary: SpaceSummary, isRepair: Bool = false) {
        guard let place = layout.summaryPlace else { return }
        try? cache.edit(place) { layout.store(summary, in: &$0, isRepair: isRepair) }
    }

    package func store(freeCount: Int?, isRepair: Bool = false) {
        store(SpaceSummary(freeCount: freeCount, nextFree: summary()?.nextFree), isRepair: isRepair)
    }

    /// Copies a label from the root's slot to the boot sectors, where they repeat it.
    package func storeLabel(from slot: [UInt8]?) throws(Halt) {
        for place in layout.bootLabelPlaces { try cache.write(Layout.bootLabel(for: slot), at: place.lowerBound) }
    }
}
