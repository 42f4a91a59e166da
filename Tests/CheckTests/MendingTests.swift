import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// Leaves on `specimen` one of everything that an interrupted commit can leave.
private func interrupt(_ specimen: Specimen) throws {
    try specimen.halfRename("/photos/old", to: "/other/moved")
    try specimen.halfRename("/notes.txt", to: "/other/notes under a name that takes several slots.txt")
    try specimen.change("/photos/B.JPG") { $0.attributes.insert(.superseded) }
    try specimen.store([UInt8](repeating: 7, count: 1500))
    let tail = try specimen.store([UInt8](repeating: 8, count: 600), isScattered: true)
    try specimen.table.link(#require(try specimen.item("/photos/B.JPG").extents.last), to: tail[0])
    let half = try specimen.link("/other/never finished.txt", to: Metadata())
    let head = half.slot + specimen.structures.records.head(ofSlotCount: half.slots.count).lowerBound
    try half.parent.erase(head..<head + 1)
    try specimen.link("/photos/ghost", to: specimen.item("/notes.txt").record.metadata, gap: 2)
    if let second = specimen.layout.tableOffsets.dropFirst().first {
        try specimen.structures.cache.write([1, 2, 3], at: second + 600)
    }
}

private func expectedAfterRenames(_ before: [String: [UInt8]?]) -> [String: [UInt8]?] {
    Dictionary(
        uniqueKeysWithValues: before.map { path, content in
            let moved = path.replacing("/photos/old", with: "/other/moved")
            return (path == "/notes.txt" ? "/other/notes under a name that takes several slots.txt" : moved, content)
        })
}

@Test(arguments: VolumeFormat.allCases)
func `Renames that bear our mark are settled without a note, also if that is cut at any write`(format: VolumeFormat)
    throws
{
    let specimen = try Specimen.furnished(format)
    let (expected, free) = (expectedAfterRenames(try specimen.contents()), try specimen.freeCount())
    try specimen.halfRename("/photos/old", to: "/other/moved")
    try specimen.halfRename("/notes.txt", to: "/other/notes under a name that takes several slots.txt")
    let device = PowerCutDevice(over: try specimen.finish(.interruptedHere))

    #expect(try device.mendsClean())

    try device.expectFsckIsContent()
    try device.forEachCut { cut, _ in
        try cut.mend()
        #expect(try cut.faults().isSubset(of: [.dirty, .fragment, .wrongParent]))
        #expect(try cut.contents() == expected && Specimen(on: cut).freeCount() == free)
    }
}

@Test(arguments: VolumeFormat.allCases, [VolumeHeader.State.dirtyElsewhere, .interruptedHere])
func `With no note, only our renames are settled`(format: VolumeFormat, state: VolumeHeader.State) throws {
    let specimen = try Specimen.furnished(format)
    let expected = expectedAfterRenames(try specimen.contents())
    try interrupt(specimen)
    let device = try specimen.finish(state)

    let mending = try device.mend()

    #expect(try Specimen(on: device).structures.header.state() != .clean && mending.hazard == nil)
    #expect(mending.remarks.last?.contains("swiftfat check --repair") == true)
    #expect(try device.contents() == expected)
    #expect(try Specimen(on: device).freeCount() == specimen.freeCount())
    let left = try device.faults()
    #expect(left.isSuperset(of: [.dirty, .lostClusters, .longChain, .entriesPastEnd]))
    #expect(left.isDisjoint(with: [.twin, .wrongParent, .crossLink]))
}

@Test(arguments: VolumeFormat.allCases)
func `A cross-link makes the mount read-only, drops our mark and frees nothing`(format: VolumeFormat) throws {
    let specimen = try Specimen.furnished(format)
    try specimen.link("/other/second", to: specimen.item("/notes.txt").record.metadata)
    try specimen.store([1, 2, 3])
    let device = try specimen.finish(.interruptedHere)

    let mending = try device.mend()

    #expect(mending.hazard == "/other/second: it shares clusters with another file or folder")
    #expect(try Specimen(on: device).structures.header.state() == .dirtyElsewhere)
    #expect(try device.faults() == [.dirty, .crossLink, .lostClusters])
}

@Test(arguments: VolumeFormat.allCases)
func `A folder that cannot be read is a hazard, and its files keep their clusters`(format: VolumeFormat) throws {
    let specimen = try Specimen.furnished(format)
    let device = PowerCutDevice(over: try specimen.finish(.interruptedHere))
    device.failReads(in: Range(start: try specimen.folder("/photos/old").offset(of: 0), count: 512))

    #expect(try device.mend().hazard?.hasSuffix("cannot be read") == true)

    device.failReads(in: 0..<0)
    #expect(try device.faults() == [.dirty])
}

@Test(arguments: VolumeFormat.allCases)
func `A folder whose new record lies under another half-moved folder keeps one record`(format: VolumeFormat) throws {
    let specimen = try Specimen.furnished(format)
    try specimen.halfRename("/photos", to: "/other/photos")
    try specimen.change("/other") { $0.attributes.insert(.superseded) }
    let device = try specimen.finish(.interruptedHere)

    #expect(try device.mendsClean())

    let moved = try Specimen.furnished(format).contents().map { ($0.replacing("/photos", with: "/other/photos"), $1) }
    #expect(try device.contents() == Dictionary(uniqueKeysWithValues: moved))
    try device.expectFsckIsContent()
}

@Test(arguments: VolumeFormat.allCases)
func `A marked record gives way to one of the same name, and its clusters are kept`(format: VolumeFormat) throws {
    let specimen = try Specimen.furnished(format)
    try specimen.change("/notes.txt") { $0.attributes.insert(.superseded) }
    let free = try #require(try specimen.freeCount())
    try specimen.link("/NOTES.TXT", to: Metadata())
    let device = try specimen.finish(.interruptedHere)

    try device.mend()

    #expect(try device.contents().keys.filter { $0.uppercased() == "/NOTES.TXT" } == ["/NOTES.TXT"])
    #expect(try Specimen(on: device).freeCount() == free)
}

@Test(arguments: VolumeFormat.allCases)
func `Mending never frees a cluster that is marked bad`(format: VolumeFormat) throws {
    let specimen = try Specimen.furnished(format)
    let cluster = try specimen.store([0])[0]
    try specimen.table.set(cluster, to: specimen.table.format.endMark - 8)
    let device = try specimen.finish(.interruptedHere)

    #expect(try device.mendsClean())

    #expect(try Specimen(on: device).freeCount() == specimen.freeCount())
}

@Test func `A long exFAT set that its folder's end cuts off is removed by a repair`() throws {
    let specimen = try Specimen.furnished(.exfat)
    let expected = try specimen.contents()
    try specimen.link("/other/" + String(repeating: "n", count: 255), to: Metadata())
    try specimen.change("/other") { ($0.size, $0.validSize) = (512, 512) }
    let device = try specimen.finish(.interruptedHere)

    #expect(try Checker(device: device).repair().outcome == .repaired)

    #expect(try device.contents().filter { !$0.key.hasPrefix("/FOUND.") } == expected)
    try device.expectFsckIsContent()
}

@Test func `A sound volume with no dirty flag is mounted without a word or a write`() throws {
    let specimen = try Specimen.furnished(.fat12)
    try specimen.finish()
    try specimen.structures.cache.write([0], at: 0x26)
    try specimen.structures.cache.barrier()
    let device = PowerCutDevice(over: specimen.device)

    let mending = try device.mend()

    #expect(mending.remarks == [] && mending.hazard == nil && device.sectorsWritten == 0)
}
