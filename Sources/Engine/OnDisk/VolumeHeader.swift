import Storage

/// The few fields of the boot sectors that change in use: the dirty flag, the free count and FAT's label.
struct VolumeHeader {
    enum State: Equatable {
        case clean
        /// Dirty, with the mark that only this driver sets.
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

    /// On exFAT our mark is ClearToZero, which any other writer must clear. On FAT it is a spare bit.
    private var flag: (offset: Int, dirty: UInt8, ours: UInt8)? {
        if layout.format == .exfat { return (ExFATBootRegion.flagsOffset, 0x02, 0x08) }
        return layout.extendedBPBOffset.map { ($0 + FATBootSector.Extended.state, 0x01, 0x80) }
    }

    /// Windows also clears this bit of the FAT's entry 1 while a volume is dirty.
    var tableCleanBit: UInt32? { layout.format == .fat16 ? 1 << 15 : layout.format == .fat32 ? 1 << 27 : nil }

    func state() throws(VolumeError) -> State {
        var reader = ClusterTable.Reader(table)
        if let tableCleanBit, try reader.value(at: 1) & tableCleanBit == 0 { return .dirtyElsewhere }
        guard let flag, !layout.isFromBackup else { return .unknown }
        let bits = try cache.bytes(in: Range(start: flag.offset, count: 1))[0]
        return bits & flag.dirty == 0 ? .clean : bits & flag.ours != 0 ? .interruptedHere : .dirtyElsewhere
    }

    func setState(_ state: State) throws(VolumeError) {
        guard let flag else { return }
        let bits = state == .clean ? 0 : state == .interruptedHere ? flag.dirty | flag.ours : flag.dirty
        try cache.edit(Range(start: flag.offset, count: 1)) { byte, _ in
            byte[0] = byte[0] & ~(flag.dirty | flag.ours) | bits
        }
    }

    /// Nil if the volume has no FSInfo sector, or one without its signatures.
    func summary() throws(VolumeError) -> Summary? {
        guard let offset = layout.infoOffset else { return nil }
        let sector = try cache.bytes(in: Range(start: offset, count: 512))
        guard sector[0..<4].elementsEqual("RRaA".utf8), sector[484..<488].elementsEqual("rrAa".utf8) else { return nil }
        let count = Int(sector[at: 488, as: UInt32.self])
        return Summary(
            freeCount: count <= layout.clusterCount ? count : nil,
            nextFree: layout.cluster(numbered: sector[at: 492, as: UInt32.self]))
    }

    /// Stores FSInfo, or exFAT's PercentInUse.
    func store(_ new: Summary) throws(VolumeError) {
        if layout.format == .exfat {
            let percent = new.freeCount.map { UInt8((layout.clusterCount - $0) * 100 / layout.clusterCount) }
            try cache.write([percent ?? 0xFF], at: ExFATBootRegion.percentInUseOffset)
        } else if let offset = layout.infoOffset, let old = try summary(), old != new {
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
