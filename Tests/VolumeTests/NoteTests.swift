import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

@Suite struct NoteTests {
    /// Written out by hand from docs/crash-safety.md. Every later release must read it.
    @Test func `Version 1 of the note has the documented bytes`() throws {
        let layout = try Layout(probing: Blank.device(.fat16))
        var target = [UInt8](repeating: 9, count: 512)
        target.put([1, 2, 0, 0, 0, 0], at: 130)
        var note = CommitNote(freeCount: 4)
        note.taken = [Run(indexes: 3..<5), Run(indexes: 200..<201)]
        note.witnesses = [.init(cluster: Cluster(index: 3), checksum: 0x0403_0201)]
        let patch = SectorPatch(from: [UInt8](repeating: 9, count: 512)[...], to: target[...])
        note.edits[2] = [.init(offset: 1024, checksumBefore: 5, checksumAfter: 6, patch: patch)]
        let body: [UInt8] =
            [5, 0, 2, 3, 2, 0xC3, 1, 1, 0, 1, 3, 0x80, 4, 1, 2, 3, 4, 0, 0]
            + [1, 2, 5, 0, 0, 0, 6, 0, 0, 0, 7, 0x82, 1, 4, 1, 2, 0, 9, 0, 0]
        note.moves = nil
        #expect(CommitNote(bytes: body, version: 1, layout: layout) == note)

        func littleEndian(_ value: UInt32) -> [UInt8] { (0..<4).map { UInt8(value >> (8 * $0) & 0xFF) } }
        let heading = [1] + littleEndian(try #require(layout.serial)) + [39] + littleEndian(CRC32.of(body)) + [0]
        var text = ("SFAT".utf8 + heading + littleEndian(CRC32.of(heading)) + body)[...]
        let sector = (0..<512).map { [0, 11].contains($0 % 32) ? 0 : text.popFirst() ?? 0 }
        let read = try #require(NotePages.heading(in: sector, layout: layout))
        #expect(read.version == 1 && NotePages.note(in: sector, under: read) == body)
    }

    /// Written out by hand from docs/crash-safety.md. Every later release must read it.
    @Test func `Version 2 of the note has the documented bytes`() throws {
        let layout = try Layout(probing: Blank.device(.fat16))
        let (table, blank) = (layout.tableOffsets[0], [UInt8](zeros: 512)[...])
        var note = CommitNote()
        for sector in 1...2 {
            let links = (1...256).flatMap { [UInt8($0 & 0xFF), UInt8(sector + $0 >> 8)] }
            note.addEdit(at: table + sector * 512, from: links[...], to: blank, phase: 4, layout: layout)
        }
        let record = [UInt8](repeating: 65, count: 32)
        note.moves = [
            NotedMove(
                record: record, runs: [Run(indexes: 9..<11), Run(indexes: 4..<5)],
                leftover: .init(offset: 64, fingerprint: 1, nameSum: 2),
                keeper: .init(offset: 96, fingerprint: 3, nameSum: 4), replaced: 5)
        ]
        let edits: [UInt8] = [0, 0, 0, 0, 1, UInt8(2 * (table / 512 + 1) + 1), 2]
        let sides: [UInt8] = [1, 1, 5, 0, 0, 0, 2, 1, 0, 0, 0, 2, 0, 0, 0, 3, 3, 0, 0, 0, 4, 0, 0, 0, 1]
        let body = [UInt8](zeros: 5) + edits + sides + record + [2, 9, 2, 4, 1]
        #expect(note.bytes == body && CommitNote(bytes: body, layout: layout) == note)
        #expect(NotePages.sectors(for: body, overflow: [], layout: layout).starts(with: [0] + "SFAT".utf8 + [2]))
    }

    @Test func `A note of several sectors goes backward, around bytes 0 and 11 of each slot`() throws {
        let layout = try Layout(probing: Blank.device(.fat16))
        func littleEndian(_ value: UInt32) -> [UInt8] { (0..<4).map { UInt8(value >> (8 * $0) & 0xFF) } }
        let body = (0..<1000).map { UInt8($0 % 255 + 1) }
        let heading = [2] + littleEndian(try #require(layout.serial)) + [0xE8, 7] + littleEndian(CRC32.of(body)) + [0]
        let whole = heading + littleEndian(CRC32.of(heading)) + body
        let sectors = [2, 1, 0].flatMap { (index: Int) -> [UInt8] in
            var text = Array("SFAT".utf8)[...] + whole.dropFirst(476 * index)
            return (0..<512).map { [0, 11].contains($0 % 32) ? 0 : text.popFirst() ?? 0 }
        }
        #expect(NotePages.sectors(for: body, overflow: [], layout: layout) == sectors)
    }

    /// A volume that one file has filled, before and just after that is deleted.
    private func deletedFilm() throws -> (before: any BlockDevice, after: any BlockDevice, layout: Layout) {
        let base = MemoryDevice(size: 48 * mebibyte)
        try VolumeFormatter(format: .fat32, clusterSize: 512).write(to: base)
        let camera = try Camera(on: base)
        let run = Run(indexes: 1..<camera.structures.layout.clusterCount)
        try camera.structures.table.writeChain([run])
        let record = try camera.structures.records.record(named: FileName("FILM"), like: nil) { _ in false }
        var bytes = record.bytes
        camera.structures.records.store(Metadata(size: run.count * 512, firstCluster: 3), in: &bytes)
        try camera.structures.rootSlots().write(bytes, at: 0)
        try camera.structures.cache.barrier()

        let device = PowerCutDevice(over: base)
        let volume = try LiveVolume(device: device, options: .small)
        try volume.remove(FileName("FILM"), in: .root, isFolder: false)
        try volume.sync()
        return (base, device, volume.layout)
    }

    @Test func `A recording is kept although it leaves one sector of the FAT just as a large deleted file had it`()
        throws
    {
        let (base, deleted, layout) = try deletedFilm()
        for sector in [1, 2, 500] {
            let device = MemoryDevice(over: deleted)
            // The camera's battery gives out before it has ended the chain.
            let entries = Range(start: layout.tableOffsets[0] + sector * 512, count: 512)
            let first = Cluster(index: sector * 128 - 2)
            try device.write([UInt8](repeating: 7, count: 128 * 512), at: layout.offset(of: first))
            try device.write(base.bytes(in: entries), at: entries.lowerBound)
            try LiveVolume(device: device, options: .small).close()
            #expect(try Survey(Camera(on: device).structures).faults(.lostClusters).map(\.count) == [128])
        }
    }

    @Test func `A long file's witnesses are not read back, and let mending free it after a cut`() throws {
        let base = MemoryDevice(size: 48 * mebibyte)
        try VolumeFormatter(format: .fat32, clusterSize: 512).write(to: base)
        let bench = try Workbench(over: base)
        try bench.put("film", size: 5 * mebibyte)
        let before = bench.device.callCount
        try bench.sync()
        // It has 80 of them, and the cache holds the last 32.
        #expect(bench.device.callCount - before < 30)
        var unnamedCount = 0
        try bench.device.forEachFlush { cut in
            if try !Survey(Camera(on: cut).structures).faults(.lostClusters).isEmpty { unnamedCount += 1 }
            try LiveVolume(device: cut, options: .small).close()
            #expect(try Checker(device: cut).check().findings.isEmpty)
        }
        #expect(unnamedCount > 0)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `The likely witnesses are the same however the volume is cut up`(format: VolumeFormat) throws {
        let layout = try Layout(probing: Blank.device(format))
        let whole = 0..<layout.volumeSize
        let firsts = layout.firstOfEachLedgerSector(in: [Run(indexes: 0..<layout.clusterCount)]).dropFirst()
        try #require(!firsts.isEmpty)
        for length in [512, 3 * 512, mebibyte] {
            #expect(whole.pieces(of: length).flatMap(layout.likelyWitnesses) == firsts.map(layout.offset))
        }
    }

    @Test func `A witness of several sectors has the documented bytes`() throws {
        let layout = try Layout(probing: Blank.device(.fat16))
        var note = CommitNote()
        note.witnesses = [.init(cluster: Cluster(index: 3), sectorCount: 3, checksum: 9)]
        let body: [UInt8] = [0, 0, 0, 0, 1, 3, 5, 9, 0, 0, 0] + [UInt8](zeros: 6)
        #expect(note.bytes == body && CommitNote(bytes: body, layout: layout) == note)
        #expect(note.witnesses[0].clusters(in: layout).map(\.number) == [5, 256, 512])
    }

    @Test func `Deleting a file of any size from a full volume needs no cluster for its note`() throws {
        let (base, device, layout) = try deletedFilm()
        // Half of the FAT is as it was, as a cut in the release leaves it.
        let half = Range(start: layout.tableOffsets[0] + 512, count: 300 * 512)
        try device.write(base.bytes(in: half), at: half.lowerBound)
        try LiveVolume(device: device, options: .small).close()
        #expect(try Checker(device: device).check().findings.isEmpty)
    }

    @Test func `A note that would take too much memory to try is refused`() throws {
        let layout = try VolumeFormatter(format: .fat32).write(to: MemoryDevice(size: 160 * mebibyte))
        let blank = [UInt8](zeros: 512)[...]
        for (pageCount, isTaken) in [(8192, true), (8193, false)] {
            var note = CommitNote()
            for page in 0..<pageCount {
                note.addEdit(at: layout.heapOffset + page * 4096, from: blank, to: blank, phase: 2, layout: layout)
            }
            #expect((CommitNote(bytes: note.bytes, layout: layout) != nil) == isTaken)
        }
    }

    @Test func `A patch turns any sector into any other`() {
        var random = SeededRandom(seed: 1)
        for _ in 0..<300 {
            let source = random.bytes(512).map { $0 & [0, 1, 0xFF][Int($0) % 3] }
            var target = source
            for _ in 0..<random.below(6) {
                let start = random.below(512)
                let count = random.below(512 - start + 1)
                target.put(random.below(2) == 0 ? [UInt8](zeros: count) : random.bytes(count), at: start)
            }
            #expect(SectorPatch(from: source[...], to: target[...]).applied(to: source) == target)
        }
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A note with any byte changed, and a right checksum, is refused or mended without a trap`(format: VolumeFormat)
        throws
    {
        let bench = try Workbench(over: furnished(format))
        try Scenario.saveByRename.run(on: bench)
        try bench.sync()
        let structures = try Camera(on: bench.device).structures
        var sound = try #require(try Notebook(structures).note())
        let bytes = sound.bytes
        // The moves come last, and a replay reads little of them.
        sound.moves = []
        let replayed = sound.bytes.indices
        var (random, malformed, refusals) = (SeededRandom(seed: 2), [Int](), [Int]())
        for index in bytes.indices {
            var changed = bytes
            changed[index] ^= UInt8(1 + random.below(255))
            guard let note = CommitNote(bytes: changed, layout: structures.layout) else {
                malformed.append(index)
                continue
            }
            if try Replay(of: note, on: structures) == nil { refusals.append(index) }
            _ = try Reunion(in: Survey(Camera(on: MemoryDevice(over: bench.device)).structures), note: note).settle()
        }
        #expect(refusals.count > 10)
        #expect((malformed + refusals).count(where: replayed.contains) > replayed.count / 4)
    }

    @Test(arguments: [VolumeFormat.fat32, .exfat])
    func `Mending reads no more on a volume of 2 TiB than its commit touched`(format: VolumeFormat) throws {
        let base = MemoryDevice(size: 2047 * gibibyte)
        try VolumeFormatter(format: format, clusterSize: 32 * kibibyte).write(to: base)
        let bench = try Workbench(over: base)
        try bench.put("a", size: 100_000)
        try bench.sync()
        try bench.rename("a", to: "b")
        try bench.close()
        var wereDirty = 0
        try bench.device.forEachFlush { cut in
            let volume = try LiveVolume(device: cut, options: .small)
            if volume.wasDirty { wereDirty += 1 }
            #expect(volume.activity.bytesRead < mebibyte && volume.committer.queue.atRest == .clean)
        }
        #expect(wereDirty > 4)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A note that outgrows its area goes on in free clusters`(format: VolumeFormat) throws {
        let bench = try Workbench(over: furnished(format) { for number in 0..<170 { try $0.create("d/\(number)") } })
        for number in 0..<170 {
            try bench.rename("d/\(number)", to: "d/\(number) with a name that takes several slots")
        }
        try bench.sync()
        try bench.create("d/first")
        for number in 0..<170 { try bench.remove("d/\(number) with a name that takes several slots") }
        try bench.sync()
        for number in 0..<170 { try bench.create("d/\(number) \(String(repeating: "é", count: 60))") }
        #expect(
            try bench.volume.lock.monitor.withLock {
                try bench.volume.committer.queue.seal()
                return bench.volume.committer.queue.waiting.last?.note?.overflow.isEmpty == false
            })
        #expect(try bench.firstBreach(limit: 1) == nil)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `Deleting from a volume without one free cluster mends whole`(format: VolumeFormat) throws {
        let base = try furnished(format) { bench in
            try bench.create("filler")
            try bench.resize("filler", to: bench.volume.freeClusterCount() * 512)
        }
        let bench = try Workbench(over: base)
        try bench.remove("filler")
        #expect(try bench.firstBreach(limit: 2) == nil)
    }

    @Test(arguments: [true, false])
    func `Freed files need a witness unless their sizes make a pattern`(areAlike: Bool) throws {
        let names = (0..<20).map { "d/\($0)" }
        let base = try furnished(.fat32) { bench in
            for (number, name) in names.enumerated() {
                try bench.put(name, size: 512 * (areAlike ? 1 : 1 + number % 3))
            }
        }
        let bench = try Workbench(over: base)
        for name in names { try bench.remove(name) }
        try bench.sync()
        #expect(try Notebook(Camera(on: bench.device).structures).note()?.witnesses.count == (areAlike ? 1 : 0))
        #expect(try bench.firstBreach(limit: 2) == nil)
    }

    @Test func `A root folder grows into the sectors that held notes`() throws {
        let bench = try Workbench(over: Blank.device(.fat12))
        for number in 0..<40 {
            try bench.put("\(number) " + String(repeating: "n", count: 130), size: 10)
            if number % 8 == 7 { try bench.sync() }
        }
        #expect(try bench.firstBreach(limit: 1) == nil)
        #expect(try bench.device.fsckComplaints() == [])
    }

    @Test(arguments: [(VolumeFormat.fat12, 200), (.fat16, 2200)])
    func `A volume of ours has a place for the note as its root fills, and once it is full`(
        format: VolumeFormat, kibibytes: Int
    ) throws {
        let base = MemoryDevice(size: kibibytes * kibibyte)
        var formatter = VolumeFormatter(format: format)
        formatter.rootEntries = 32
        let layout = try formatter.write(to: base)
        let bench = try Workbench(over: base)
        for number in 0..<32 { try bench.put("F\(number)", size: 10) }
        try bench.sync()
        try bench.remove("F3")
        try bench.put("G", size: 3000)
        try bench.sync()
        #expect(try layout.reservedSize == 512 && Notebook(Camera(on: bench.device).structures).note() != nil)
        #expect(try bench.firstBreach(limit: 2) == nil)
        #expect(try bench.device.fsckComplaints() == [])
    }

    @Test func `The smallest exFAT volume of ours has a place for the note`() throws {
        let device = MemoryDevice(size: mebibyte)
        try VolumeFormatter(format: .exfat).write(to: device)
        #expect(try Notebook(Camera(on: device).structures).areas.first?.count == Notebook.ampleSize)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A closed volume keeps no note, and a spare sector that holds something is never written`(format: VolumeFormat)
        throws
    {
        let base = MemoryDevice(over: try furnished(format))
        let area = try #require(Notebook(Camera(on: base).structures).areas.last)
        #expect(try base.bytes(in: area).allSatisfy { $0 == 0 })
        let foreign = [0] + [UInt8](repeating: 0, count: 30) + [1] + [UInt8](zeros: 480)
        try base.write(foreign, at: area.upperBound - 512)
        let bench = try Workbench(over: base)
        try bench.put("new", size: 900)
        try bench.close()
        try bench.device.forEachFlush { cut throws in #expect(try cut.bytes(in: area.suffix(512)) == foreign) }
    }
}
