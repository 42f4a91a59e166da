import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// What resizing, defragmenting and sorting do with volumes that leave them little room.
struct ReshapeTests {
    private func expectSound(_ device: any BlockDevice, holding files: [Camera.Seen], _ comment: Comment) throws {
        #expect(try Camera(on: device).everything() == files, comment)
        #expect(try Checker(device: device).check().errors == [], comment)
    }

    @Test(arguments: VolumeFormat.allCases, [2, 40, 300])
    func `A nearly full volume is defragmented`(format: VolumeFormat, freeCount: Int) throws {
        // With two clusters to work in, a larger volume takes thousands of commits.
        guard freeCount > 2 || format == .fat12 else { return }
        for seed in seeds {
            let device = try WornCard.crowded(format, freeCount: freeCount, seed: seed)
            let before = try Camera(on: device).everything()
            let report = try Reshaping.defragment.run(on: device)
            let camera = try Camera(on: device)
            #expect(report.changedCount > 0 && report.unfinished == [], "seed \(seed)")
            #expect(try camera.items().allSatisfy { try camera.extents(of: $0).runs.count == 1 }, "seed \(seed)")
            try expectSound(device, holding: before, "seed \(seed)")
        }
    }

    @Test func `While one FAT stands for two, the other's chains do not pass for a larger volume's`() throws {
        let scratch = try Scratch()
        try scratch.sh(
            "mkfs.vfat -C -F32 -s1 v.img 40000; seq 9999 >a; mmd -i v.img ::D; mcopy -i v.img a ::D; truncate -s 70M v.img"
        )
        let device = PowerCutDevice(over: try scratch.image("v.img"))
        try Reshaping.resize(70 * mebibyte).run(on: device)
        try device.forEachFlush { cut in
            let layout = try Layout(probing: cut)
            #expect(!layout.isFromBackup)
        }
    }

    @Test func `A rerun keeps the boot code of a FAT32 whose summary was spoilt`() throws {
        let base = try WornCard.device(.fat32)
        let code = [UInt8](repeating: 0x90, count: 512)
        try base.write([UInt8](zeros: 512), at: 512)
        try base.write(code, at: 12 * 512)
        let device = PowerCutDevice(over: base)
        let job = Reshaping.resize(600 * kibibyte)
        try job.run(on: device)
        var lossCount = 0
        try device.forEachFlush { cut in
            try job.run(on: cut)
            if try cut.bytes(in: 12 * 512..<13 * 512) != code { lossCount += 1 }
        }
        #expect(lossCount == 0)
    }

    @Test func `No cut tears a link of FAT12`() throws {
        let device = PowerCutDevice(over: try WornCard.crowded(.fat12, freeCount: 150, seed: 3))
        let before = try Camera(on: device).everything()
        try Reshaping.defragment.run(on: device)
        let table = try Layout(probing: device).tables[0]
        var tornCount = 0
        try device.forEachSector(in: table) { cut, _ in if try Camera(on: cut).everything() != before { tornCount += 1 }
        }
        #expect(tornCount == 0)
    }

    @Test(arguments: [VolumeFormat.fat12, .fat16, .fat32, .exfat])
    func `A full volume grows, in several steps if need be`(format: VolumeFormat) throws {
        let device = try WornCard.crowded(format, freeCount: 0, seed: 1)
        let before = try Camera(on: device).everything()
        let size = [.fat12: 1900 * kibibyte, .fat16: 30 * mebibyte][format] ?? device.size
        try Reshaping.resize(size).run(on: device)
        let layout = try Layout(probing: device)
        #expect(layout.volumeSize == size && layout.tableOffsets.count == (format == .exfat ? 1 : 2))
        try expectSound(device, holding: before, "grown")
        #expect(try device.slice(0..<size).fsckComplaints() == [])
    }

    @Test(arguments: VolumeFormat.allCases) func `A volume goes through any sizes, or names one that it can have`(
        format: VolumeFormat
    ) throws {
        for seed in seeds {
            let device = try WornCard.device(format, seed: seed)
            var random = SeededRandom(seed: seed)
            let before = try Camera(on: device).everything()
            for _ in 0..<8 {
                let size = random.below(5) == 0 ? nil : (device.size >> random.below(10)) - 512 * random.below(100)
                let watched = PowerCutDevice(over: device)
                do throws(VolumeError) { try Reshaping.resize(size).run(on: watched) } catch {
                    #expect(watched.sectorsWritten == 0)
                    let offer = try #require(error.description.firstMatch(of: /(is|reaches) (\d+[KM])\b/), "\(error)")
                    try Reshaping.resize(Int(size: String(offer.2))).run(on: device)
                    continue
                }
                try Reshaping.resize(size).run(on: device)
                try expectSound(device, holding: before, "seed \(seed), size \(size ?? 0)")
            }
        }
    }

    @Test func `Growing keeps exFAT's bitmap in the first cluster, and sorting leaves the boot sector as it was`()
        throws
    {
        let device = try WornCard.device(.exfat)
        let boot = try device.bootRecord()
        try Reshaping.sort().run(on: device)
        #expect(try device.bootRecord()[..<112] == boot[..<112] && device.bootRecord()[113...] == boot[113...])
        try Reshaping.resize(40 * mebibyte).run(on: device)
        #expect(try Camera(on: device).structures.bitmapFile?.allocation.firstCluster == 2)
    }

    @Test func `Bad clusters keep their places, and no FAT comes to lie on one`() throws {
        for (index, canGrow) in [(3000, true), (100, false)] {
            let device = try WornCard.device(.fat16)
            let old = try Camera(on: device).structures
            try old.table.set(Cluster(index: index), to: old.table.format.badMark)
            try old.cache.barrier()
            let report = try? Reshaping.resize(30 * mebibyte).run(on: device)
            #expect((report != nil) == canGrow)
            let new = try Camera(on: device).structures
            var reader = ClusterTable.Reader(new.table)
            let cluster = try #require(new.layout.cluster(holding: old.layout.offset(of: Cluster(index: index))))
            #expect(try reader.entry(of: cluster) == .bad)
        }
    }

    @Test(arguments: VolumeFormat.allCases) func `Folders come first, by name or by time, either way round`(
        format: VolumeFormat
    ) throws {
        let device = try WornCard.device(format)
        func names(by order: RecordOrder) throws -> [String] {
            try Reshaping.sort(order).run(on: device)
            let watched = PowerCutDevice(over: device)
            #expect(try Reshaping.sort(order).run(on: watched).changedCount == 0 && watched.sectorsWritten == 0)
            let camera = try Camera(on: device)
            return try camera.items(in: camera.slots(of: "Music")).filter { $0.path.count { $0 == "/" } == 1 }
                .map { String($0.path.dropFirst().prefix { $0 != " " }) }
        }
        #expect(try names(by: RecordOrder()) == ["a", "b", "1", "2", "4", "5", "6", "7", "8", "9", "10"])
        #expect(try names(by: RecordOrder(reversed: true)) == ["b", "a", "10", "9", "8", "7", "6", "5", "4", "2", "1"])
        #expect(try names(by: RecordOrder(by: .time)) == ["b", "a", "10", "2", "1", "4", "5", "6", "7", "8", "9"])
    }

    @Test(arguments: [512, 500]) func `A fixed root is sorted if it has room to, and else left alone`(slotCount: Int)
        throws
    {
        let device = try Blank.device(.fat16)
        let camera = try Camera(on: device)
        let (root, records) = (try camera.structures.rootSlots(), camera.structures.records)
        for number in 0..<slotCount / 2 {
            var record = try records.record(named: FileName("Track \(number * 37 % 256)"), like: nil) { _ in false }
            record.bytes.put(Array("T\(1000 + number)".utf8), at: slotSize)
            record.bytes[13] = ShortName(slot: record.bytes[slotSize...]).checksum
            try root.write(record.bytes, at: 2 * number)
        }
        try camera.structures.cache.barrier()
        let watched = PowerCutDevice(over: device)
        guard slotCount < root.count else {
            #expect(#expect(throws: VolumeError.self) { try Reshaping.sort().run(on: watched) }?.kind == .noSpace)
            return #expect(watched.sectorsWritten == 0)
        }
        try Reshaping.sort().run(on: watched)
        let numbers = try Camera(on: watched).items().compactMap { Int($0.path.dropFirst(7)) }
        #expect(numbers == (0..<slotCount / 2).map { $0 * 37 % 256 }.sorted())
    }

    @Test(arguments: [Reshaping.defragment, .resize(1200 * kibibyte)])
    func `An image keeps no old copy of what has moved`(job: Reshaping) throws {
        let device = try WornCard.device(.fat12)
        let game = try #require(Camera(on: device).everything().first { $0.path == "/A game" }?.data)
        try job.run(on: device, wipes: true)
        let all = try device.bytes(in: 0..<2 * mebibyte)
        #expect(stride(from: 0, to: all.count, by: 512).count { all[$0...].starts(with: game.prefix(64)) } == 1)
    }

    @Test func `Any change to exFAT's first sector can be balanced, and makes no partition table of it`() throws {
        var random = SeededRandom(seed: 1)
        // As Windows has it, the only padding lies where an MBR has its entries.
        let windows = random.bytes(446) + [UInt8](repeating: 0xFF, count: 61) + [1, 2, 3, 0x55, 0xAA]
        for var sector in [windows, [UInt8](zeros: 510) + [0x55, 0xAA]] {
            let (sum, status) = (ExFATBootRegion.sum(of: sector[...]).value, sector[446])
            for _ in 0..<200 {
                var changed = sector
                changed.put(random.bytes(28), at: 72)
                sector = try #require(Counterweight(in: sector)?.balancing(changed))
                #expect(ExFATBootRegion.sum(of: sector[...]).value == sum && sector[446] == status)
                #expect(status != 0 || sector[446..<510].allSatisfy { $0 == 0 })
            }
        }
        #expect(Counterweight(in: random.bytes(512)) == nil)
    }

    /// Moving on FAT12 takes two free clusters, so the nearest size lies beyond the one that is asked for.
    @Test func `A full volume that is to grow by too little is told the nearest size`() throws {
        let device = MemoryDevice(size: 2 * mebibyte)
        let formatter = VolumeFormatter(format: .fat12, clusterSize: 4096)
        let layout = try formatter.write(to: device.slice(0..<mebibyte))
        let camera = try Camera(on: device)
        #expect(try camera.add([UInt8](zeros: layout.heapSize), as: "FULL", to: camera.structures.rootSlots()))
        try camera.structures.cache.barrier()

        let error = #expect(throws: VolumeError.self) { try Reshaping.resize(mebibyte + 512).run(on: device) }
        let nearest = try #require(error?.remedy.flatMap { Int($0.filter(\.isNumber)) }) * kibibyte
        #expect(error?.kind == .noSpace && nearest > mebibyte + 4096)
        #expect(try Reshaping.resize(nearest).run(on: device).size == nearest)
    }
}
