import FATSupport

/// What a boot record may have said before it was damaged. These are only candidates: the volume must bear one out.
package struct BootVariants {
    private typealias Boot = FATBootSector
    private typealias Change = (inout [UInt8]) -> Void

    /// What a search of the device has found, in bytes from the volume's start.
    package struct Landmarks {
        /// The sectors that start as a FAT does.
        package var tables: [Int] = []
        /// The first sector that holds records.
        package var folder: Int?
        package var isFAT32 = false

        package init() {}
    }

    /// The sizes that formatters give a root of its own, in slots.
    package static let usualRootSlots = [512, 1024, 224, 112, 256, 2048, 4096, 128, 64, 240]

    private let sector: [UInt8]
    private let landmarks: Landmarks
    private let deviceSize: Int

    package init(of sector: [UInt8], landmarks: Landmarks, deviceSize: Int) {
        (self.sector, self.landmarks, self.deviceSize) = (sector, landmarks, deviceSize)
    }

    /// Whether a FAT starts with these bytes. A sector of erased flash does not.
    package static func startsTable(_ sector: ArraySlice<UInt8>) -> Bool {
        let start = sector.startIndex
        return Boot.isMedia(sector[start]) && sector[start + 1] == 0xFF && sector[start + 2] == 0xFF
            && sector.contains { $0 != 0xFF }
    }

    /// FAT32's first entry has 28 bits.
    package static func isFAT32Start(_ sector: ArraySlice<UInt8>) -> Bool { sector[sector.startIndex + 3] == 0x0F }

    /// The sector with one field put right. With `keepsHeap`, the clusters are known to lie where it says.
    package func nearest(keepsHeap: Bool) -> [[UInt8]] {
        var changes = sizes
        if sector[Boot.shortTableSectors] == 0 { changes.append { $0[Boot.rootCluster] = 2 } }
        if !keepsHeap {
            changes += placements(in: sector) + (1...4).map { count in { $0[int: Boot.tableCount] = count } }
            changes += [{ $0[Boot.shortTableSectors] = 0 }, { $0[Boot.rootSlots] = 0 }]
            if !Boot.isMedia(sector[Boot.media]) { changes.append { $0[Boot.media] = 0xF8 } }
            changes += Layout.sectorSizes.map { size in { $0[int: Boot.sectorSize] = size } }
            changes += Self.clusterSizes + rootSizes(Self.usualRootSlots, in: sector)
        }
        return Self.variants(of: [sector], by: changes).filter { $0 != sector }
    }

    /// Every geometry that has its FATs where they were found. It keeps all else of a sector that `isBootSector`.
    package func all(isBootSector: Bool, sectorSize: Int, serial: UInt32) -> [[UInt8]] {
        let base = isBootSector ? sector : blank(sectorSize: sectorSize, serial: serial)
        let placed = Self.variants(of: [base], by: landmarks.tables.isEmpty ? [{ _ in }] : placements(in: base))
        let slots = Self.usualRootSlots + stride(from: 16, to: 1024, by: 16) + stride(from: 1280, to: 4096, by: 256)
        let rooted = Self.variants(of: placed, by: [{ _ in }] + rootSizes(slots, in: placed.first ?? base))
        return Self.variants(
            of: Self.variants(of: rooted, by: Self.clusterSizes), by: isBootSector ? [{ _ in }] : sizes)
    }

    private static func variants(of sectors: [[UInt8]], by changes: [Change]) -> [[UInt8]] {
        var seen = Set<[UInt8]>()
        return sectors.flatMap { sector in
            changes.compactMap { change in
                var variant = sector
                change(&variant)
                return seen.insert(Array(variant[..<Boot.Extended.start(isFAT32: true)])).inserted ? variant : nil
            }
        }
    }

    /// Smallest first, since a formatter makes the FAT no larger than it must.
    private static var clusterSizes: [Change] { (0..<8).map { shift in { $0[Boot.clusterSectors] = 1 << shift } } }

    private func rootSizes(_ slots: [Int], in base: [UInt8]) -> [Change] {
        base[Boot.shortTableSectors] == 0 ? [] : slots.map { count in { $0[int: Boot.rootSlots] = count } }
    }

    /// The other count of sectors, and as many as the device has and a FAT of either width can serve.
    private var sizes: [Change] {
        let widths: [Change] = [VolumeFormat.fat16, .fat12].map { format in
            { [deviceSize] sector in
                let unit = max(sector[int: Boot.sectorSize], Layout.atomicSize)
                let isFAT32 = sector[Boot.shortTableSectors] == 0
                let table = isFAT32 ? sector[int: Boot.tableSectors] : sector[int: Boot.shortTableSectors]
                let heap =
                    sector[int: Boot.reservedSectors] + sector[int: Boot.tableCount] * table
                    + (sector[int: Boot.rootSlots] * slotSize).units(of: unit)
                var clusters = max(table * unit * 8 / (isFAT32 ? 32 : format.entryBits) - 2, 0)
                if format == .fat12, !isFAT32 { clusters = min(clusters, Boot.largestFAT12) }
                let count = min(heap + clusters * sector[int: Boot.clusterSectors], deviceSize / unit)
                Boot.store(sectorCount: count, in: &sector, isFAT32: isFAT32)
            }
        }
        return [{ $0[Boot.shortSectorCount] = 0 }] + widths
    }

    /// Where the FATs may start and how long they may be, if the landmarks are theirs and the root's.
    private func placements(in base: [UInt8]) -> [Change] {
        let (unit, count) = (base[int: Boot.sectorSize], base[int: Boot.tableCount])
        guard Layout.sectorSizes.contains(unit), count > 0 else { return [] }
        let isFAT32 = base[Boot.rootSlots] == 0
        let stated = (isFAT32 ? base[int: Boot.tableSectors] : base[int: Boot.shortTableSectors]) * unit
        let first = landmarks.tables.first ?? base[int: Boot.reservedSectors] * unit
        var places = landmarks.tables.dropFirst().map { (first, $0 - first) } + [(first, stated)]
        if let folder = landmarks.folder {
            places += [(first, (folder - first) / count), (folder - count * stated, stated)]
        }
        return places.compactMap { start, size in
            guard start > 0, size > 0, (start | size) % unit == 0, let reserved = UInt16(exactly: start / unit),
                size / unit <= (isFAT32 ? Int(UInt32.max) : Int(UInt16.max))
            else { return nil }
            return { sector in
                sector[Boot.reservedSectors] = reserved
                Boot.store(tableSectors: size / unit, in: &sector, isFAT32: isFAT32)
            }
        }
    }

    private func blank(sectorSize: Int, serial: UInt32) -> [UInt8] {
        var sector = Boot.blank(
            isFAT32: landmarks.isFAT32, sectorSize: sectorSize, serial: serial, labelSlot: nil, type: "FAT     ")
        if !landmarks.isFAT32 {
            sector[int: Boot.rootSlots] = Self.usualRootSlots[0]
        } else if landmarks.tables.first ?? 0 <= 7 * sectorSize {
            sector[Boot.backupSector] = 0
        }
        return sector
    }

    /// An exFAT boot region with the checksum that it should have, or nil if `region` is none.
    package static func resealed(_ region: [UInt8]) -> [UInt8]? {
        ExFATBootRegion.isAnnounced(by: region) && ExFATBootRegion.size(startingWith: region) == region.count
            ? ExFATBootRegion.sealed(region) : nil
    }
}

extension Layout {
    /// Whether two boot sectors of FAT32 or exFAT agree in all that says where things lie.
    package static func statesSameGeometry(_ one: [UInt8], _ other: [UInt8]) -> Bool {
        let fields =
            ExFATBootRegion.isAnnounced(by: one)
            ? [72..<ExFATBootRegion.rootCluster.end, 108..<ExFATBootRegion.tableCount.end]
            : [11..<FATBootSector.shortTableSectors.end, 32..<FATBootSector.backupSector.end]
        return fields.allSatisfy { one[$0] == other[$0] }
    }

    /// Whether the FAT has no entries for a third of the room, or more. No formatter rounds that badly.
    package var outgrowsTable: Bool { (volumeSize - heapOffset) / clusterSize * 2 > clusterCount * 3 }
}
