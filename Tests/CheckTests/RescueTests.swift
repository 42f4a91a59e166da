import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

struct RescueTests {
    enum Ruin: CaseIterable {
        case zeros, erasedFlash, noise, oneSector

        func inflict(on card: CameraCard) throws {
            var random = SeededRandom(seed: 3)
            for table in card.layout.tables {
                switch self {
                case .zeros: try card.fill(table)
                case .erasedFlash: try card.fill(table) { [UInt8](repeating: 0xFF, count: $0) }
                case .noise: try card.fill(table) { random.bytes($0) }
                case .oneSector: try card.fill(table.prefix(512))
                }
            }
        }
    }

    @Test(arguments: VolumeFormat.allCases, Ruin.allCases)
    func `With every FAT ruined, all files come back whole, and the guesses are named`(format: VolumeFormat, ruin: Ruin)
        throws
    {
        let card = try CameraCard(format)
        try ruin.inflict(on: card)

        let report = try card.device.repair()

        #expect(report.outcome == .repaired)
        let found = try card.device.contents()
        #expect(Set(found.keys).union(card.contents.keys).filter { found[$0] != card.contents[$0] } == [])
        if ruin != .oneSector {
            #expect(report.repairs.contains { $0.path == "/LOG.BIN" && $0.message.contains("guess") })
        }
        #expect(try card.device.check().findings == [])
        try card.device.expectFsckIsContent()
    }

    @Test(arguments: [VolumeFormat.fat32, .exfat])
    func `A cut while chains are rebuilt costs no file`(format: VolumeFormat) throws {
        let card = try CameraCard(format)
        try Ruin.zeros.inflict(on: card)
        let device = PowerCutDevice(over: card.device)
        try device.repair()

        try device.forEachCut(limit: 2) { cut, _ in
            let (report, found) = (try cut.repair(), try cut.contents())
            #expect(report.remaining == [] && card.contents.keys.filter { found[$0] != card.contents[$0] } == [])
        }
    }

    @Test(arguments: [VolumeFormat.fat12, .fat16, .fat32])
    func `A first FAT of erased flash is taken from the second, with no guess`(format: VolumeFormat) throws {
        let card = try CameraCard(format)
        try card.fill(card.layout.tables[0]) { [UInt8](repeating: 0xFF, count: $0) }

        #expect(try card.device.repair().repairs == [])

        #expect(try card.device.contents() == card.contents)
    }

    @Test(arguments: VolumeFormat.allCases, [false, true])
    func `With the root's first sector blank, the files of its folders keep their names`(
        format: VolumeFormat, losesSpaceToo: Bool
    ) throws {
        let card = try CameraCard(format)
        let (root, bitmap) = (try card.rootSector, try Specimen(on: card.device).structures.ledger?.bitmap)
        if losesSpaceToo {
            for range in bitmap?.runs.map(card.layout.range) ?? card.layout.tables { try card.fill(range) }
        }
        try card.fill(root)

        #expect(try card.device.repair().outcome == .repaired)

        #expect(try card.missingByName() == [])
        if !losesSpaceToo {
            let (first, found) = (try #require(card.contents["/FIRST.BIN"] ?? nil), try card.device.contents().values)
            #expect(found.contains { $0?.starts(with: first) == true })
        }
        try card.device.expectFsckIsContent()
    }

    @Test(arguments: [UInt8(0), 0xFF])
    func `An exFAT root that has lost its system files gets the old ones back`(filler: UInt8) throws {
        let card = try CameraCard(.exfat)
        let before = try Specimen(on: card.device).structures
        try card.fill(card.rootSector) { [UInt8](repeating: filler, count: $0) }

        #expect(try card.device.repair().outcome == .repaired)

        let after = try Specimen(on: card.device).structures
        #expect(
            after.bitmapFile?.bytes == before.bitmapFile?.bytes && after.upcaseFile?.bytes == before.upcaseFile?.bytes)
        #expect(try card.missingByName() == [])
    }

    @Test func `A blank bitmap frees no file`() throws {
        let card = try CameraCard(.exfat)
        for run in try #require(Specimen(on: card.device).structures.ledger?.bitmap).runs {
            try card.fill(card.layout.range(of: run))
        }
        try Ruin.zeros.inflict(on: card)

        #expect(try card.device.repair().outcome == .repaired)

        #expect(try card.device.contents() == card.contents)
        try card.device.expectFsckIsContent()
    }

    @Test func `An empty folder that claims 250 MiB shrinks to what it has`() throws {
        let device = MemoryDevice(size: 300 * mebibyte)
        _ = try VolumeFormatter(format: .exfat, clusterSize: 4096).write(to: device)
        let specimen = try Specimen(on: device)
        try specimen.add("/empty", isFolder: true)
        try specimen.change("/empty") { ($0.size, $0.validSize) = (250 * mebibyte, 250 * mebibyte) }
        let watched = PowerCutDevice(over: try specimen.finish())

        #expect(try watched.repair().outcome == .repaired)

        #expect(try Specimen(on: watched).item("/empty").record.metadata.size == 2 * 4096)
        #expect(watched.callCount < 200)
    }

    @Test func `An up-case table that cannot be read is a failing device, not damage`() throws {
        let card = try CameraCard(.exfat)
        let first = try #require(Specimen(on: card.device).structures.upcaseFile?.allocation.firstCluster)
        let device = PowerCutDevice(over: card.device)
        device.failReads(in: Range(start: card.layout.offset(of: Cluster(index: Int(first) - 2)), count: 512))

        let report = try device.repair()

        #expect(report.findings.map(\.kind) == ["unreadable"] && report.obstacle?.contains("ddrescue") == true)
        #expect(device.sectorsWritten == 0)
    }

    @Test(arguments: VolumeFormat.allCases, [1, 2])
    func `A FAT that cannot be read is written anew, from a copy or else by guesses`(format: VolumeFormat, copies: Int)
        throws
    {
        let card = try CameraCard(format)
        let device = WornDevice(over: card.device, unreadable: Array(card.layout.tables.prefix(copies)))
        #expect(try device.check().obstacle?.contains("--repair") == true)

        let report = try device.repair()

        #expect(report.outcome == .repaired && report.findings.contains { $0.kind == "unreadable" })
        #expect(report.repairs.contains { $0.message.contains("guess") } == (copies >= card.layout.tables.count))
        #expect(try device.contents() == card.contents)
        try device.expectFsckIsContent()
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A FAT that cannot be read is left alone if a folder cannot either, or with no way back`(format: VolumeFormat)
        throws
    {
        let card = try CameraCard(format)
        let folder = Range(start: try Specimen(on: card.device).folder("/DCIM").offset(of: 0), count: 512)
        for (unreadable, caution) in [(card.layout.tables + [folder], nil), (card.layout.tables, "No.")] {
            let device = PowerCutDevice(over: WornDevice(over: card.device, unreadable: unreadable))
            #expect(try Checker(device: device).repair(caution: caution).obstacle?.contains("ddrescue") == true)
            #expect(device.sectorsWritten == 0)
        }
    }

    @Test func `A repair stops if writing does not cure the FAT`() throws {
        let card = try CameraCard(.fat16)
        let device = WornDevice(over: card.device, unreadable: [card.layout.tables[0]], isCurable: false)

        let report = try device.repair()

        #expect(report.outcome == .damaged && report.obstacle?.contains("ddrescue") == true && report.repairs == [])
        #expect(try card.device.contents() == card.contents)
    }

    @Test func `With no way back, a repair saves lost clusters but makes no guess`() throws {
        let (lost, blank) = (try Specimen.furnished(.fat16), try CameraCard(.fat16))
        try lost.store([1, 2, 3])
        try Ruin.zeros.inflict(on: blank)
        let device = PowerCutDevice(over: blank.device)

        #expect(try Checker(device: lost.finish(.dirtyElsewhere)).repair(caution: "No.").outcome == .repaired)
        #expect(try Checker(device: device).repair(caution: "No.").obstacle == "No." && device.sectorsWritten == 0)
    }
}
