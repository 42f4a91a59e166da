import FATDisk
import FATSupport

/// The few fields of the boot sectors that change in use: the dirty flag, the free count and FAT's label.
struct VolumeHeader {
    enum State: Equatable {
        case clean
        /// Dirty, with the mark that only this driver sets. Other systems keep it, so they may have written since.
        case interruptedHere
        case dirtyElsewhere
        /// An old boot sector, which has no flag.
        case unknown
    }

    /// FAT32's FSInfo sector. Both numbers are only hints.
    struct Summary: Equatable {
        var freeCount: Int?
        var nextFree: Cluster?
    }

    let table: ClusterTable
    private var layout: Layout { table.layout }
    private var cache: SectorCache { table.cache }

    /// On exFAT our mark is ClearToZero. On FAT it is a spare bit.
    private var flag: (offset: Int, dirty: UInt8, ours: UInt8)? {
        if layout.format == .exfat { return (ExFATBootRegion.flagsOffset, 0x02, 0x08) }
        return layout.extendedBPBOffset.map { ($0 + FATBootSector.Extended.state, 0x01, 0x80) }
    }

    /// FAT's other flag, which is the only one that macOS reads: a bit of entry 1 that is set while all is clean.
    private var tableFlag: (offset: Int, clean: UInt8)? {
        layout.format == .fat16 ? (3, 0x80) : layout.format == .fat32 ? (7, 0x08) : nil
    }

    private func bootFlags() throws(VolumeError) -> (isDirty: Bool, isMarked: Bool)? {
        guard let flag, !layout.isFromBackup else { return nil }
        let bits = try cache.bytes(in: Range(start: flag.offset, count: 1))[0]
        return (bits & flag.dirty != 0, bits & flag.ours != 0)
    }

    func state() throws(VolumeError) -> State {
        let boot = try bootFlags()
        if let boot, boot.isDirty { return boot.isMarked ? .interruptedHere : .dirtyElsewhere }
        if let (offset, clean) = tableFlag,
            try cache.bytes(in: Range(start: layout.tableOffsets[0] + offset, count: 1))[0] & clean == 0
        {
            return .dirtyElsewhere
        }
        return boot == nil ? .unknown : .clean
    }

    /// Our mark outlasts the dirty flag if another system clears that.
    func hasMark() throws(VolumeError) -> Bool { try bootFlags()?.isMarked ?? false }

    /// Sets both flags. A cut between the two would leave our own FAT flag looking like another system's.
    func setState(_ state: State) throws(VolumeError) {
        try setBootFlag(state)
        try setTableFlag(isDirty: state != .clean)
    }

    func setBootFlag(_ state: State) throws(VolumeError) {
        guard let flag else { return }
        let bits = state == .clean ? 0 : state == .interruptedHere ? flag.dirty | flag.ours : flag.dirty
        try set(flag.dirty | flag.ours, to: bits, at: flag.offset)
    }

    func setTableFlag(isDirty: Bool) throws(VolumeError) {
        guard let (offset, clean) = tableFlag else { return }
        for base in layout.tableOffsets { try set(clean, to: isDirty ? 0 : clean, at: base + offset) }
    }

    /// Brings the flags' sectors into the cache.
    func load() throws(VolumeError) {
        for offset in [0] + (tableFlag == nil ? [] : layout.tableOffsets) { try cache.load(offset..<offset + 1) }
    }

    private func set(_ mask: UInt8, to bits: UInt8, at offset: Int) throws(VolumeError) {
        let old = try cache.bytes(in: Range(start: offset, count: 1))[0]
        if old & mask != bits { try cache.write([old & ~mask | bits], at: offset) }
    }

    /// The checksum of the sector at `offset`, leaving out the flags, which change in their own time.
    func checksum(of sector: ArraySlice<UInt8>, at offset: Int) -> UInt32 {
        var sector = sector
        if offset == 0, let flag { sector[sector.startIndex + flag.offset] = 0 }
        if offset == layout.tableOffsets[0], let tableFlag {
            sector[sector.startIndex + tableFlag.offset] |= tableFlag.clean
        }
        return CRC32.of(sector)
    }

    /// Nil if the volume has no FSInfo sector, or one that lacks its signatures or cannot be read.
    func summary() -> Summary? {
        guard let offset = layout.infoOffset, let sector = try? cache.bytes(in: Range(start: offset, count: 512)),
            sector[0..<4].elementsEqual("RRaA".utf8), sector[484..<488].elementsEqual("rrAa".utf8)
        else { return nil }
        let count = Int(sector[at: 488, as: UInt32.self])
        return Summary(
            freeCount: count <= layout.clusterCount ? count : nil,
            nextFree: layout.cluster(numbered: sector[at: 492, as: UInt32.self]))
    }

    /// Stores FSInfo, or exFAT's PercentInUse.
    func store(_ new: Summary) throws(VolumeError) {
        if layout.format == .exfat {
            let percent = new.freeCount.map { UInt8((layout.clusterCount - $0) * 100 / layout.clusterCount) }
            try set(.max, to: percent ?? 0xFF, at: ExFATBootRegion.percentInUseOffset)
        } else if let offset = layout.infoOffset, let old = summary(), old != new {
            var fields = [UInt8](zeros: 8)
            fields[at: 0, as: UInt32.self] = new.freeCount.map(UInt32.init) ?? .max
            fields[at: 4, as: UInt32.self] = new.nextFree?.number ?? .max
            try cache.write(fields, at: offset + 488)
        }
    }

    /// Copies the eleven bytes of a FAT label, or the words for none, to the boot sector and its backup.
    func storeLabel(_ bytes: [UInt8]?) throws(VolumeError) {
        guard let extended = layout.extendedBPBOffset else { return }
        for sector in [0, layout.backupOffset].compactMap(\.self) {
            try cache.write(bytes ?? Array("NO NAME    ".utf8), at: sector + extended + FATBootSector.Extended.label)
        }
    }
}
