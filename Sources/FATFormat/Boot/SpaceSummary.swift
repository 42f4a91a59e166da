import FATSupport

/// What a volume says of its free space without counting: FAT32's FSInfo sector, or exFAT's PercentInUse.
package struct SpaceSummary: Equatable {
    package enum Verdict { case right, stale, wrong }

    fileprivate static let freeCount = Field<UInt32>(488), nextFree = Field<UInt32>(492)
    fileprivate static let signatures = [
        (Field<UInt32>(0), 0x4161_5252), (Field(484), 0x6141_7272), (Field(508), 0xAA55_0000),
    ]

    package var freeCount: Int?
    package var nextFree: Cluster?

    package init(freeCount: Int? = nil, nextFree: Cluster? = nil) {
        (self.freeCount, self.nextFree) = (freeCount, nextFree)
    }

    /// Makes `sector` an FSInfo sector that says this.
    package func store(inInfo sector: inout [UInt8]) {
        for (field, value) in Self.signatures { sector[int: field] = value }
        (sector[Self.freeCount], sector[Self.nextFree]) = (freeCount.map(UInt32.init) ?? .max, nextFree?.number ?? .max)
    }
}

extension Layout {
    /// The sector that holds the summary.
    package var summaryPlace: Range<Int>? {
        (format == .exfat ? 0 : infoOffset).map { Range(start: $0, count: Self.atomicSize) }
    }
    /// Whether the summary is an exact count, which other systems rely on.
    package var storesFreeCount: Bool { infoOffset != nil }

    /// Nil unless an FSInfo sector begins at `start`.
    package func summary(in bytes: [UInt8], at start: Int = 0) -> SpaceSummary? {
        guard storesFreeCount, SpaceSummary.signatures.prefix(2).allSatisfy({ bytes[int: $0, from: start] == $1 })
        else { return nil }
        let (count, next) = (bytes[int: SpaceSummary.freeCount, from: start], bytes[SpaceSummary.nextFree, from: start])
        return SpaceSummary(freeCount: count <= clusterCount ? count : nil, nextFree: cluster(numbered: next))
    }

    /// A sector that is no FSInfo sector stays as it is, unless this is a repair.
    package func store(_ new: SpaceSummary, in sector: inout [UInt8], isRepair: Bool) {
        if format == .exfat {
            sector[int: ExFATBootRegion.percentInUse] = new.freeCount.map(percentInUse) ?? 0xFF
        } else if isRepair || summary(in: sector).map({ $0 != new }) == true {
            new.store(inInfo: &sector)
        }
    }

    package func verdict(onSummary sector: [UInt8], freeCount: Int) -> SpaceSummary.Verdict {
        guard format != .exfat else {
            let stated = sector[int: ExFATBootRegion.percentInUse]
            return stated != 0xFF && abs(stated - percentInUse(freeCount: freeCount)) > 1 ? .stale : .right
        }
        let (stated, next) = (sector[SpaceSummary.freeCount], sector[SpaceSummary.nextFree])
        guard SpaceSummary.signatures.allSatisfy({ sector[int: $0] == $1 }), stated == .max || Int(stated) == freeCount
        else {
            return .wrong
        }
        return stated == .max || next != .max && Int(next) > clusterCount + 2 ? .stale : .right
    }

    private func percentInUse(freeCount: Int) -> Int { (clusterCount - freeCount) * 100 / clusterCount }
}
