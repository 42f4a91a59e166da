import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

extension BlockDevice {
    func check() throws -> CheckReport { try Checker(device: self).check() }
    @discardableResult func repair() throws -> CheckReport { try Checker(device: self).repair() }
    fileprivate func ownContents() throws -> Damage.Contents { try contents().filter { !$0.key.hasPrefix("/FOUND.") } }
}

@Test(arguments: VolumeFormat.allCases)
func `A sound volume is clean, and neither check nor repair writes to it`(format: VolumeFormat) throws {
    let device = PowerCutDevice(over: try Specimen.furnished(format).finish())

    for report in [try device.check(), try device.repair()] {
        #expect(report.outcome == .clean && report.findings == [])
        #expect(report.fileCount == 5 && report.folderCount == 3)
    }
    #expect(device.sectorsWritten == 0)
}

@Test(arguments: Damage.all)
func `Damage is found, one repair is enough, and a cut at any write loses nothing`(damage: Damage) throws {
    for format in damage.formats {
        let specimen = try Specimen.furnished(format)
        var expected = try specimen.contents()
        damage.outcome(&expected)
        try specimen.finish()
        try damage.inflict(specimen)
        try specimen.structures.cache.barrier()
        let device = PowerCutDevice(over: specimen.device)

        #expect(try device.check().findings.contains { $0.kind == damage.kind.rawValue && !$0.isRemark }, "\(format)")
        #expect(device.sectorsWritten == 0)
        #expect(try device.repair().outcome == .repaired, "\(format)")

        #expect(try device.check().findings == [], "\(format)")
        #expect(try device.ownContents() == expected, "\(format)")
        try device.expectFsckIsContent()
        // FAT16 has nothing that FAT12 and FAT32 both lack, and is the slowest to survey.
        guard format != .fat16 else { continue }
        let saved = try device.contents().compactMap { $0.key.hasPrefix("/FOUND.") ? $0.value : nil }
        try device.forEachCut { cut, _ in
            #expect(try cut.repair().remaining == [], "\(format)")
            let contents = try cut.contents()
            #expect(contents.filter { !$0.key.hasPrefix("/FOUND.") } == expected, "\(format)")
            #expect(saved.allSatisfy { contents.values.contains($0) }, "\(format)")
        }
    }
}

@Test(arguments: VolumeFormat.allCases)
func `Another system's lost recording and overlong tail are saved in FOUND.000`(format: VolumeFormat) throws {
    let specimen = try Specimen.furnished(format)
    var random = SeededRandom(seed: 2)
    let (recording, tail) = (random.bytes(5 * 512), random.bytes(2 * 512))
    try specimen.store(recording)
    let last = try #require(try specimen.item("/notes.txt").extents.last)
    try specimen.table.link(last, to: specimen.store(tail, isScattered: true)[0])
    let device = try specimen.finish(.dirtyElsewhere)

    #expect(try device.repair().repairs == [.init(path: "/FOUND.000", message: "holds 2 lost chains")])

    #expect(try device.contents()["/FOUND.000/FILE0000.CHK"] == recording)
    #expect(try device.contents()["/FOUND.000/FILE0001.CHK"] == tail)
}

@Test(arguments: VolumeFormat.allCases)
func `What our own interrupted commit left is freed, not saved`(format: VolumeFormat) throws {
    let device = PowerCutDevice(over: try Specimen.furnished(format).finish())
    let volume = try LiveVolume(device: device)
    let file = try volume.create(FileName("new"), in: .root).status.id
    try volume.open(file, forWriting: true)
    try volume.file(file).resize(to: 3000)
    try volume.close()

    var leaks = 0
    try device.forEachFlush { cut in
        if try cut.faults().contains(.lostClusters) { leaks += 1 }
        #expect(try cut.repair().outcome != .damaged)
        #expect(try !cut.contents().keys.contains("/FOUND.000"))
    }
    #expect(leaks > 0)
}

@Test(arguments: [true, false])
func `A FAT32 boot sector with a wrong size is restored from the backup`(isLarger: Bool) throws {
    let specimen = try Specimen.furnished(.fat32)
    let (device, expected) = (try specimen.finish(), try specimen.contents())
    let sound = try device.bytes(in: 0..<512)
    var boot = sound
    // The larger size fits no device. The smaller one holds every file, and only the free count speaks against it.
    if isLarger { (boot[at: 19, as: UInt16.self], boot[35]) = (0, 1) } else { boot[at: 19, as: UInt16.self] = 1024 }
    try device.write(boot, at: 0)

    #expect(try device.repair().outcome == .repaired)

    #expect(try device.bytes(in: 0..<512) == sound && device.contents() == expected)
}

@Test func `Short names that look alike only in the wrong code page are left alone`() throws {
    let specimen = try Specimen.furnished(.fat16)
    // Two Russian words in code page 866. In 437 they differ only as é and É.
    for (name, first) in [("ONE", UInt8(0x82)), ("TWO", 0x90)] {
        try specimen.add("/\(name)", size: 10)
        try specimen.patch("/\(name)") { $0.put([first, 0x8E, 0x84, 0x80], at: 0) }
    }

    #expect(try specimen.finish().faults() == [])
}

@Test(arguments: VolumeFormat.allCases)
func `The files of a lost folder keep their names`(format: VolumeFormat) throws {
    let specimen = try Specimen.furnished(format)
    let before = try specimen.contents()
    let folder = try specimen.item("/photos")
    try folder.parent.erase(folder.slots)
    let device = try specimen.finish()

    #expect(try device.repair().outcome == .repaired)

    let after = try device.contents()
    for (path, content) in before {
        #expect(after[path.replacing("/photos", with: "/FOUND.000/DIR0000.CHK")] == content)
    }
    try device.expectFsckIsContent()
}

@Test(arguments: VolumeFormat.allCases)
func `A full folder grows to take a longer name`(format: VolumeFormat) throws {
    let specimen = try Specimen.furnished(format)
    while try specimen.folder("/other").forEachItem({ _, _ in }) <= (format == .exfat ? 29 : 30) {
        try specimen.add("/other/fifteen letters".prefix(format == .exfat ? 22 : 20).description, size: 1)
    }
    let device = PowerCutDevice(over: try specimen.finish())
    let count = try device.check().fileCount

    #expect(try device.repair().outcome == .repaired)

    #expect(try device.contents().count { $0.value != nil } == count)
    #expect(try Specimen(on: device).item("/other").extents.clusterCount > 2)
    try device.expectFsckIsContent()
}

@Test func `Lost exFAT folders that lie back to back with their files are all found at once`() throws {
    let device = MemoryDevice(size: 4 * mebibyte)
    _ = try VolumeFormatter(format: .exfat, clusterSize: 4096).write(to: device)
    let volume = try LiveVolume(device: device)
    for number in 0..<20 {
        let folder = try volume.create(FileName("d\(number)"), in: .root, attributes: .folder).status.id
        let file = try volume.create(FileName("f"), in: folder).status.id
        try volume.open(file, forWriting: true)
        _ = try [UInt8](repeating: 1, count: 5000).withUnsafeBytes { try volume.file(file).write($0, at: 0) }
        try volume.file(file).close()
    }
    try volume.close()
    let specimen = try Specimen(on: device)
    for item in try (0..<20).map({ try specimen.item("/d\($0)") }) { try item.parent.erase(item.slots) }

    #expect(try specimen.finish().repair().repairs == [.init(path: "/FOUND.000", message: "holds 20 lost folders")])

    #expect(try device.contents().count { $0.key.hasSuffix("/f") && $0.value?.count == 5000 } == 20)
}

@Test func `With no room for a copy, a cross-linked file is left whole`() throws {
    let specimen = try Specimen(.fat12)
    try specimen.link("/TWO", to: specimen.add("/ONE", size: 300 * kibibyte).record.metadata)
    let device = try specimen.finish()
    let before = try device.contents()

    let report = try device.repair()

    #expect(report.outcome == .damaged && report.obstacle?.hasPrefix("There is no room to give /TWO") == true)
    #expect(try device.contents() == before)
}

@Test func `With no cluster for FOUND.000, lost chains are saved in the root`() throws {
    let specimen = try Specimen(.fat12)
    try specimen.table.writeChain([Run(indexes: 0..<specimen.layout.clusterCount)])
    let device = try specimen.finish()

    #expect(try device.repair().outcome == .repaired)

    #expect(try device.contents().mapValues(\.?.count) == ["/FILE0000.CHK": specimen.layout.heapSize])
}

@Test func `A good exFAT boot sector is believed, though its stale backup shows fewer faults`() throws {
    let specimen = try Specimen(.exfat)
    let root = try specimen.store(specimen.folder("").bytes(of: 0..<16), isScattered: true)
    var region = try specimen.structures.cache.bytes(in: 0..<12 * 512)
    region[at: 96, as: UInt32.self] = root[0].number
    let sum = ExFATBootRegion.checksum(of: region)
    for offset in stride(from: 11 * 512, to: 12 * 512, by: 4) { region[at: offset, as: UInt32.self] = sum }
    try specimen.structures.cache.write(region, at: 0)
    let moved = try Specimen(on: specimen.finish())
    try moved.add("/new")
    try moved.patch("/new", keepsChecksum: true) { $0[2] ^= 1 }

    try moved.finish().repair()

    #expect(try moved.device.contents().keys.contains("/new"))
}

@Test(arguments: VolumeFormat.allCases)
func `A failing device is reported and not written to`(format: VolumeFormat) throws {
    let specimen = try Specimen.furnished(format)
    let device = PowerCutDevice(over: try specimen.finish())
    device.failReads(in: Range(start: try specimen.folder("/photos/old").offset(of: 0), count: 512))

    let report = try device.repair()

    #expect(report.outcome == .damaged && report.remaining.allSatisfy { $0.kind == "unreadable" })
    #expect(device.sectorsWritten == 0)
}

@Test(arguments: VolumeFormat.allCases)
func `A device that ends before the root folder is reported as too small`(format: VolumeFormat) throws {
    let specimen = try Specimen.furnished(format)
    let device = try PowerCutDevice(over: specimen.finish().slice(0..<specimen.folder("").offset(of: 0)))

    for report in [try device.check(), try device.repair()] {
        #expect(report.findings.first?.kind == "device-too-small" && report.obstacle?.hasPrefix("Enlarge") == true)
    }
    #expect(device.sectorsWritten == 0)
}

@Test func `Folders nested 10,000 deep are checked, and a fault at the bottom is named by its path's end`() throws {
    let device = MemoryDevice(size: 16 * mebibyte)
    _ = try VolumeFormatter(format: .exfat, clusterSize: 512).write(to: device)
    let specimen = try Specimen(on: device)
    var parent = try specimen.folder("")
    var slot = try parent.forEachItem { _, _ in }
    for depth in 1...10_000 {
        let extents = try specimen.store([UInt8](zeros: 512))
        var bytes = try specimen.structures.records.record(named: FileName(depth < 10_000 ? "d" : "?"), like: nil) {
            _ in false
        }.bytes
        let metadata = Metadata(
            size: 512, validSize: 512, firstCluster: extents[0].number, attributes: .folder, isContiguous: true)
        specimen.structures.records.store(metadata, in: &bytes)
        try parent.write(bytes, at: slot)
        (parent, slot) = (specimen.structures.slots(in: extents), 0)
    }

    let report = try specimen.finish().check()

    #expect(report.folderCount == 10_000)
    #expect(report.findings.map(\.path) == ["/…" + String(repeating: "/d", count: 31) + "/?"])
}

@Test func `The list of findings is bounded, and the count is not`() throws {
    let specimen = try Specimen(.fat16)
    let record = try specimen.add("/A").record.bytes
    let extents = try specimen.store(Array(repeatElement(record, count: 1200).joined()))
    try specimen.link("/D", to: Metadata(firstCluster: extents[0].number, attributes: .folder))

    let report = try specimen.finish().check()

    #expect(report.errorCount == 1200 && report.findings.count == CheckReport.longestList)
}
