import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

struct FormatterTests {
    private func geometry(_ format: VolumeFormat?, _ size: Int, cluster: Int? = nil, sector: Int = 512, start: Int = 0)
        throws(VolumeError) -> Geometry
    {
        try Geometry(choosing: format, clusterSize: cluster, in: .init(size: size, sectorSize: sector, start: start))
    }

    @Test(
        arguments: [
            (1440 * kibibyte, VolumeFormat.fat12, 512), (8 * mebibyte, .fat12, 2048), (64 * mebibyte, .fat16, 1024),
            (2 * gibibyte, .fat16, 32_768), (4 * gibibyte, .fat32, 4096), (32 * gibibyte, .fat32, 16_384),
            (64 * gibibyte, .exfat, 131_072),
        ] as [(Int, VolumeFormat, Int)])
    func `The size decides the type and the cluster size`(size: Int, format: VolumeFormat, cluster: Int) throws {
        let chosen = try geometry(nil, size)
        #expect(chosen.format == format && chosen.clusterSize == cluster)
    }

    @Test func `Any size from 64 KiB up gets a volume that fits, with its heap aligned on the disk`() throws {
        var random = SeededRandom(seed: 1)
        for _ in 0..<300 {
            let sector = 512 << Int.random(in: 0...3, using: &random)
            let scale = 1 << Int.random(in: 16...44, using: &random)
            let size = Int.random(in: scale..<2 * scale, using: &random).roundedDown(to: sector)
            let made = try geometry(nil, size, sector: sector, start: 63 * sector)
            #expect(made.heapOffset + made.clusterCount * made.clusterSize <= made.volumeSize)
            #expect((size - size / 200...size).contains(made.volumeSize))
            #expect((63 * sector + made.heapOffset) % (size > 2 * gibibyte ? 4 * mebibyte : made.clusterSize) == 0)
        }
    }

    @Test(
        arguments: [
            (8, VolumeFormat.fat12, 8, 8), (32, .fat12, 16, 16), (64, .fat16, 16, 16), (128, .fat16, 16, 32),
            (1024, .fat16, 16, 64), (2048, .fat16, 32, 64), (3800, .fat32, 32, 4096), (32 << 10, .fat32, 32, 4096),
            (60 << 10, .exfat, 128, 16_384), (250 << 10, .exfat, 256, 32_768), (1 << 20, .exfat, 512, 65_536),
        ] as [(Int, VolumeFormat, Int, Int)])
    func `A card gets the SD standard's clusters and boundary unit`(
        mebibytes: Int, format: VolumeFormat, clusterKibibytes: Int, unitKibibytes: Int
    ) throws {
        let (size, unit) = (mebibytes * mebibyte, unitKibibytes * kibibyte)
        let made = try VolumeFormatter().geometry(size: size, deviceSectorSize: 512, placement: .card)
        #expect(made.format == format && made.clusterSize == clusterKibibytes * kibibyte)
        #expect((made.space.start + made.heapOffset) % unit == 0 && made.space.start + made.space.size == size)
        if format.hasFixedRoot {
            #expect(
                (unit..<2 * unit).contains(made.space.start) && made.tableOffset == 512 && made.rootSize == 512 * 32)
        } else {
            #expect(made.space.start == unit && (format == .fat32 || made.tableOffset == unit / 2))
        }
    }

    @Test func `Any size gets a volume under each kind of table, within the rules of its type`() throws {
        var random = SeededRandom(seed: 2)
        for placement in [VolumeFormatter.Placement.bare(), .card, .partitioned(.mbr), .partitioned(.gpt)] {
            for _ in 0..<300 {
                let scale = 1 << Int.random(in: 17...40, using: &random)
                let size = Int.random(in: scale..<2 * scale, using: &random)
                let made = try VolumeFormatter().geometry(size: size, deviceSectorSize: 512, placement: placement)
                #expect(made.space.start + made.heapOffset + made.clusterCount * made.clusterSize <= size)
                #expect((made.space.start + made.heapOffset) % made.clusterSize == 0)
                #expect(!made.format.hasFixedRoot || made.tableOffset == 512)
                #expect(made.format != .exfat || size > 32 * gibibyte)
            }
        }
    }

    @Test func `Every request gets a refusal or a boot sector that says what was meant`() throws {
        var (random, made) = (SeededRandom(seed: 3), 0)
        let placements = [
            VolumeFormatter.Placement.bare(), .bare(start: 63 * 4096), .card, .partitioned(.mbr), .partitioned(.gpt),
        ]
        for round in 0..<3000 {
            let scale = 1 << Int.random(in: 14...45, using: &random)
            let size = round % 2 == 0 ? scale : Int.random(in: scale..<2 * scale, using: &random)
            var formatter = VolumeFormatter(format: VolumeFormat.allCases.randomElement(using: &random))
            if round % 3 == 0 { formatter.clusterSize = 512 << Int.random(in: 0...16, using: &random) }
            if round % 5 == 0 { formatter.sectorSize = 512 << Int.random(in: 1...3, using: &random) }
            if round % 7 == 0 { formatter.rootEntries = [1, 500, 65_408, 65_520].randomElement(using: &random) }
            let placement = placements.randomElement(using: &random)!
            guard let geometry = try? formatter.geometry(size: size, deviceSectorSize: 512, placement: placement),
                geometry.usedClusterCount < 2000
            else { continue }
            let layout = try Blueprint(
                geometry, serial: 1, labelSlot: nil, usedCount: geometry.usedClusterCount, oldBootRecord: nil
            ).layout()
            #expect(
                (layout.format, layout.heapOffset, layout.clusterCount) == (
                    geometry.format, geometry.heapOffset, geometry.clusterCount
                ))
            made += 1
        }
        #expect(made > 500)
    }

    @Test(arguments: [(VolumeFormat.fat12, VolumeFormatter.Placement.bare()), (.exfat, .bare()), (.fat12, .card)])
    func `A cut leaves the old volume whole, or none of it`(format: VolumeFormat, placement: VolumeFormatter.Placement)
        throws
    {
        let base = MemoryDevice(size: mebibyte)
        let old = try VolumeFormatter(format: format, label: "OLD", serial: 1).write(to: base, placement: placement)
        let device = PowerCutDevice(over: base)
        try VolumeFormatter(serial: 2).write(to: device)
        var survivals = 0
        try device.forEachCut(limit: 40) { cut, _ in
            guard let place = try? VolumeLocation(on: cut, partition: nil).range,
                (try? Layout(probing: cut.slice(place)))?.serial == 1
            else { return }
            let structures = place.lowerBound + old.tableOffsets[0]..<place.lowerBound + old.heapOffset + 8192
            let isWhole = try cut.bytes(in: structures) == base.bytes(in: structures)
            #expect(isWhole)
            survivals += 1
        }
        #expect(survivals > 0)
    }

    @Test func `A small exFAT volume gets clusters small enough to have 256`() throws {
        #expect(try geometry(.exfat, mebibyte).clusterSize == 2048)
        #expect(throws: VolumeError.self) { try geometry(.exfat, mebibyte - 512) }
        #expect(throws: VolumeError.self) { try geometry(nil, 8 * mebibyte, cluster: 128 * kibibyte) }
    }

    @Test(arguments: [VolumeFormatter.Placement.card, .partitioned(.gpt)])
    func `After any cut, a new table leads to a whole volume`(placement: VolumeFormatter.Placement) throws {
        let device = PowerCutDevice(over: MemoryDevice(size: 256 * kibibyte))
        let made = try VolumeFormatter().write(to: device, placement: placement)
        try device.forEachCut(limit: 4) { cut, _ in
            guard let range = try PartitionTable(on: cut)?.partitions.first?.range else { return }
            #expect(try Layout(probing: cut.slice(range)).serial == made.serial)
        }
    }

    @Test func `After any cut in a change of type, the primary GPT is valid`() throws {
        let base = MemoryDevice(size: 256 * kibibyte)
        try VolumeFormatter().write(to: base, placement: .partitioned(.gpt))
        let (device, old) = (PowerCutDevice(over: base), try #require(try PartitionTable(on: base)?.partitions.first))
        try PartitionTable(on: base)?.setType(of: old, to: .gpt(GUID(1)), on: device)
        var types: Set<PartitionType> = []
        try device.forEachCut(limit: 8) { cut, _ in
            let withoutBackupHeader = cut.slice(0..<cut.size - 512)
            types.insert(try #require(try PartitionTable(on: withoutBackupHeader)?.partitions.first).type)
        }
        #expect(types == [old.type, .gpt(GUID(1))])
    }

    @Test(arguments: [4100..<4220, 66_000..<66_200, 66_550..<66_900])
    func `No size gives a cluster count whose type drivers disagree on`(sectorCounts: Range<Int>) throws {
        let counts = sectorCounts.flatMap { sectors in
            [VolumeFormat.fat12, .fat16, .fat32].compactMap {
                try? geometry($0, sectors * 512, cluster: 512).clusterCount
            }
        }
        #expect(!counts.isEmpty && Set(counts).isDisjoint(with: [4084, 4085, 4086, 65_524, 65_525]))
    }

    @Test(arguments: VolumeFormat.allCases)
    func `The same request gives the same bytes, whatever was there`(format: VolumeFormat) throws {
        let formatter = VolumeFormatter(
            format: format, label: "SAME", serial: 7, fixedTime: Timestamp(seconds: 1 << 30))
        let (fresh, used) = (MemoryDevice(size: 40 * mebibyte), MemoryDevice(size: 40 * mebibyte))
        try used.write([UInt8](repeating: 0xA5, count: 2 * mebibyte), at: 0)
        let layout = try formatter.write(to: fresh)
        try formatter.write(to: used)
        #expect(layout.format == format && layout.serial == 7)
        #expect(Layout(backupOn: fresh)?.clusterCount == (layout.backupOffset == nil ? nil : layout.clusterCount))
        let isSame = try fresh.bytes(in: 0..<2 * mebibyte) == used.bytes(in: 0..<2 * mebibyte)
        #expect(isSame)
    }

    @Test func `Formatting exFAT again keeps the maker's parameters`() throws {
        let device = MemoryDevice(size: 2 * mebibyte)
        let parameters = [UInt8](repeating: 0x42, count: 512)
        try VolumeFormatter(format: .exfat, serial: 1).write(to: device)
        try device.write(parameters, at: 9 * 512)
        let checksum = ExFATBootRegion.checksum(of: try device.bytes(in: 0..<12 * 512))
        try device.write((0..<512).map { UInt8(truncatingIfNeeded: checksum >> ($0 % 4 * 8)) }, at: 11 * 512)
        #expect(try VolumeFormatter(format: .exfat, serial: 2).write(to: device).serial == 2)
        #expect(try device.bytes(in: 9 * 512..<10 * 512) == parameters)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `The boot sector goes last, alone between two flushes`(format: VolumeFormat) throws {
        let device = Recorder()
        try VolumeFormatter(format: format).write(to: device)
        #expect(device.steps.suffix(3) == [nil, 0..<512, nil])
        #expect(device.steps.count { $0?.lowerBound == 0 } == 1)
    }

    /// Notes each write's range, and nil for each flush.
    private final class Recorder: BlockDevice, @unchecked Sendable {
        private let memory = MemoryDevice(size: 40 * mebibyte)
        private(set) var steps: [Range<Int>?] = []
        let (size, sectorSize, isReadOnly) = (40 * mebibyte, 512, false)

        func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
            try memory.read(into: &buffer, at: offset)
        }

        func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
            steps.append(Range(start: offset, count: bytes.byteCount))
            memory.write(bytes, at: offset)
        }

        func writeZeros(_ range: Range<Int>) throws(VolumeError) { try memory.writeZeros(range) }
        func flush() { steps.append(nil) }
    }
}
