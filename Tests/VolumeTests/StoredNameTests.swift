import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

@Suite struct StoredNameTests {
    @Test(arguments: VolumeFormat.allCases)
    func `Files that are made in order are listed in order, also across mounts`(format: VolumeFormat) throws {
        let (device, random) = (try Blank.device(format), Locked(SeededRandom(seed: 1)))
        let names = (100..<160).map { "\($0)" + String(repeating: "t", count: random.withLock { $0.below(70) }) }
        for batch in [names[..<30], names[30...]] {
            let volume = try LiveVolume(device: device, options: .small)
            for name in batch { volume.forget(try volume.create(FileName(name), in: .root).status.id) }
            try volume.close()
        }
        #expect(try LiveVolume(device: device, options: .small).contents().map(\.item.name) == names)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A last dot is part of the name, and is also found where another system stored it as it is`(
        format: VolumeFormat
    ) throws {
        let device = MemoryDevice(over: try furnished(format))
        try Camera(on: device).save([1], as: "Jr.", in: "e")
        let volume = try LiveVolume(device: device, options: .small)
        let folder = try #require(try volume.lookup(FileName("e"), in: .root)).status.id
        for name in ["R.E.M.", "R.E.M", "..."] { _ = try volume.create(FileName(name), in: folder) }
        for name in ["JR.", "r.e.m.", ".", ".."] {
            #expect(throws: VolumeError.self) { try volume.create(FileName(name), in: folder) }
        }
        #expect(try volume.lookup(FileName("Jr"), in: folder) == nil)
        #expect(Set(try volume.contents(of: folder).map(\.item.name)) == [longName, "Jr.", "R.E.M.", "R.E.M", "..."])
        try volume.close()
        let camera = try Camera(on: device)
        #expect(try camera.find("R.E.M\u{F029}", in: camera.slots(of: "e")) != nil)
    }

    @Test(arguments: [
        ("münchen.txt", 850, "MÜNCHEN.TXT"), ("õ.txt", 850, "Õ.TXT"), ("õ.txt", 437, "_~1.TXT"),
        ("表示.TXT", 932, "表示.TXT"), ("日本語名.TXT", 932, "日本語名.TXT"), ("A日本語名.TXT", 932, "A日本~1.TXT"),
        ("é.日本", 932, "_~1.日"), ("¥.TXT", 932, "_~1.TXT"), ("é é", 437, "ÉÉ~1"),
    ])
    func `A name is its own short name if the code page holds it in 8.3`(name: String, page: Int, alias: String) throws
    {
        let records = VolumeFormat.fat16.recordFormat(codePage: try CodePage(page))
        let record = try records.record(named: FileName(name), like: nil) { _ in false }
        #expect(
            records.alias(of: record) == FileName(alias) && record.slotCount == records.slotCount(for: FileName(name)))
    }

    @Test(arguments: [437, 850, 866, 932])
    func `Each byte of a code page comes back from names and from all three labels`(page: Int) throws {
        var options = VolumeOptions.small
        options.codePage = try CodePage(page)
        let device = try Blank.device(.fat32)
        let volume = try LiveVolume(device: device, options: options)
        let high = (UInt8(0x80)...0xFF).map { [$0] }
        let doubles = page == 932 ? (UInt8(0x40)...0xFF).map { [0xE5, $0] } + high.map { $0 + [0xE5] } : []
        var stored: Set<[UInt8]> = []
        for bytes in Set(high + doubles) {
            let units = options.codePage.decode(bytes)
            guard units.count == 1, options.codePage.encode(units[0]) == bytes else { continue }
            let text = FileName(units: units).description
            try volume.setLabel(text + text)
            try volume.sync()
            #expect(try volume.label() == text + text)
            for place in volume.layout.bootLabelPlaces {
                #expect(try device.bytes(in: 0..<4096)[place].starts(with: bytes + bytes + [0x20]))
            }
            guard UpcaseTable.standard[units[0]] == units[0] else { continue }
            volume.forget(try volume.create(FileName("\(text).\(text)"), in: .root).status.id)
            stored.insert(ShortName(base: bytes, extension: bytes).bytes)
        }
        try volume.setLabel(FileName(units: options.codePage.decode(page == 932 ? [0xE5, 0x5C] : [0xE5])).description)
        try volume.close()

        var found: Set<[UInt8]> = []
        try Camera(on: device).structures.rootSlots().forEachItem { _, item in
            if case .record(let record) = item { found.insert(Array(record.bytes.suffix(slotSize).prefix(11))) }
        }
        #expect(found == stored && found.count > 80)
        #expect(try LiveVolume(device: device, options: options).label()?.utf16.count == 1)
        #expect(try Survey(Camera(on: device).structures).faults.isEmpty)
    }
}
