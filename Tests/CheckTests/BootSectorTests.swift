import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

struct BootSectorTests {
    private static func geometryBytes(of format: VolumeFormat) -> [Int] {
        format == .exfat
            ? [72, 80, 88, 96, 108, 109] : Array(11..<24) + Array(32..<(format == .fat32 ? 52 : 36))
    }

    /// Either the files are where they were, or nothing is written. Where it takes a repair, only that may write.
    private func expectNoHarm(to base: any BlockDevice, at offset: Int, values: (UInt8) -> some Sequence<UInt8>) throws
    {
        let (truth, sound, contents) = (try Layout(probing: base), try base.bytes(in: 0..<512), try base.contents())
        var isTried = false
        for value in Set(values(sound[offset])).subtracting([sound[offset]]).sorted() {
            let (damaged, what) = (MemoryDevice(over: base), Comment("\(truth.format): byte \(offset) is \(value)"))
            try damaged.write(Array(sound[..<offset]) + [value] + sound[(offset + 1)...], at: 0)
            let device = PowerCutDevice(over: damaged)
            let layout = try #require(try? Layout(probing: device), what)
            guard layout.volumeSize <= device.size else {
                #expect(throws: VolumeError.self, what) { try LiveVolume(device: device) }
                #expect(
                    try device.repair().outcome == .damaged
                        ? device.sectorsWritten == 0 : device.contents() == contents, what)
                continue
            }
            #expect(layout.format == truth.format && layout.heapOffset == truth.heapOffset, what)
            #expect(layout.clusterSize == truth.clusterSize && layout.rootCluster == truth.rootCluster, what)
            #expect(truth.tableOffsets.contains(layout.tableOffsets[0]), what)
            guard layout.isFromBackup, !isTried else { continue }
            isTried = true
            #expect(try LiveVolume(device: device).isReadOnly && device.check().outcome == .damaged, what)
            #expect(device.sectorsWritten == 0, what)
            #expect(try device.repair().outcome == .repaired && device.contents() == contents, what)
            #expect(try device.check().findings == [], what)
        }
    }

    private static func nearMisses(of byte: UInt8) -> [UInt8] {
        [0, byte / 2, byte &* 2, byte &+ 1, byte &- 1, byte ^ 0x80]
    }

    @Test(arguments: VolumeFormat.allCases)
    func `No wrong byte in a boot sector misplaces a file`(format: VolumeFormat) throws {
        let card = try CameraCard(format)
        for offset in Self.geometryBytes(of: format) {
            try expectNoHarm(to: card.device, at: offset, values: Self.nearMisses)
        }
    }

    @Test(arguments: [
        "-F12 -s4 -r224 v 1440", "-F16 -s2 -f1 v 5000", "-F32 -s1 -R2 -b0 -a v 1500", "-F12 -S2048 -r64 v 2048",
    ])
    func `A volume with no folder, one FAT or no backup tells its geometry too`(options: String) throws {
        let scratch = try Scratch()
        try scratch.sh("mkfs.vfat -C \(options)")
        let device = MemoryDevice(over: try scratch.image("v"))
        let (volume, format) = (try LiveVolume(device: device), try Layout(probing: device).format)
        var random = SeededRandom(seed: 4)
        for number in 0..<4 {
            let file = try volume.create(FileName("file \(number)"), in: .root).status.id
            try volume.open(file, forWriting: true)
            _ = try random.bytes(9001 + 1000 * number).withUnsafeBytes { try volume.file(file).write($0, at: 0) }
            try volume.file(file).close()
        }
        try volume.close()
        for offset in Self.geometryBytes(of: format) {
            try expectNoHarm(to: device, at: offset, values: Self.nearMisses)
        }
    }

    @Test(arguments: [VolumeFormat.fat12, .fat16, .fat32])
    func `With all reserved sectors blank, the FATs and folders give the geometry`(format: VolumeFormat) throws {
        let card = try CameraCard(format)
        try card.fill(0..<card.layout.tableOffsets[0])

        #expect(try card.device.repair().outcome == .repaired)

        #expect(try card.device.contents() == card.contents)
        try card.device.expectFsckIsContent()
    }

    @Test(arguments: ["-F32", "-F32 -f1", "-F32 -f1 -R2 -b0", "-F12 -f1"])
    func `A sound volume keeps its boot sector, however little its root's start shows`(options: String) throws {
        let scratch = try Scratch()
        try scratch.sh("head -c 400K /dev/zero | tr '\\0' S >v; mkfs.vfat -s1 \(options) v")
        let specimen = try Specimen(on: MemoryDevice(over: scratch.image("v", isReadOnly: true)))
        if let root = specimen.layout.rootCluster {
            let more = try specimen.store([UInt8](zeros: 8 * 512))
            try specimen.table.link(root, to: more[0])
        }
        try specimen.folder("").erase(0..<80)
        try specimen.add("/folder", isFolder: true)
        for number in 0..<4 { try specimen.add("/folder/FILE\(number)", size: 700) }

        #expect(try !Layout(probing: specimen.finish()).isFromBackup)
    }

    @Test func `Two wrong fields are both put right before any file is touched`() throws {
        let card = try CameraCard(.fat16)
        var sector = try card.device.bytes(in: 0..<512)
        (sector[16], sector[17]) = (17, 1)
        try card.device.write(sector, at: 0)

        let report = try card.device.repair()

        #expect(report.outcome == .repaired && report.errorCount == 1)
        #expect(try card.device.contents() == card.contents)
    }

    @Test func `A blank boot sector before a volume with no files is not made up`() throws {
        let device = try Specimen(.fat16).device
        try device.writeZeros(0..<512)
        #expect(#expect(throws: VolumeError.self) { try device.repair() }?.kind == .noVolume)
    }

    @Test func `The same wrong number in both exFAT boot regions is refused, with no advice to copy`() throws {
        let card = try CameraCard(.exfat)
        for region in [0, 12 * 512] {
            var sector = try card.device.bytes(in: Range(start: region, count: 512))
            sector[88] -= 1
            try card.device.write(sector, at: region)
        }
        let device = PowerCutDevice(over: card.device)

        let error = try #require(throws: VolumeError.self) { try device.repair() }

        #expect(error.isDamage && !error.description.contains("Copy") && device.sectorsWritten == 0)
    }
}
