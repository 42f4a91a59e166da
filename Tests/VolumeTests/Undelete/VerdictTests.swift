import FATDisk
import FATEngine
import FATSupport
import FATUpkeep
import TestSupport
import Testing

@testable import FATFormat

@Suite struct VerdictTests {
    private func expect(
        _ found: Card.Rescued, is verdict: DeletedFile.Verdict, because reason: String = "",
        holding bytes: [UInt8]? = nil,
        sourceLocation: SourceLocation = #_sourceLocation
    ) {
        let isRight = bytes.map { $0 == found.bytes } ?? true
        #expect(
            found.file.verdict == verdict && (reason.isEmpty || found.file.reason.contains(reason)) && isRight,
            "\(found.file)", sourceLocation: sourceLocation)
    }

    private func card(_ format: VolumeFormat, deleting path: String, _ make: (Card) -> [UInt8]) throws -> (
        Card, [UInt8]
    ) {
        let card = try Card(format)
        let bytes = make(card)
        try card.mounted { try $0.put(bytes, at: path) }
        try card.mounted { try $0.remove(path) }
        return (card, bytes)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A deleted tree comes back with its names, sizes and times`(format: VolumeFormat) throws {
        let card = try Card(format)
        let paths = ["Trip/Älter/日本 😀.jpg", "Trip/exactly13.jpg", "Trip/\(String(repeating: "n", count: 120)).jpg"]
        let photos = paths.map { _ in card.photo(5000) }
        try card.mounted { for (path, photo) in zip(paths, photos) { try $0.put(photo, at: path) } }
        try card.mounted { volume in
            for path in paths { try volume.remove(path) }
            for path in ["Trip/Älter", "Trip"] { try volume.remove(path, isFolder: true) }
        }
        for (path, photo) in zip(paths, photos) {
            let found = try card.rescued("/" + path)
            expect(found, is: .whole, holding: photo)
            #expect(found.file.size == 5000 && found.file.modified.seconds == 1_700_000_060)
        }
        #expect(try card.rescued("/Trip/Älter").file.kind == .folder)
    }

    @Test(arguments: [" \0\u{3}\u{11}?*\u{1F}\u{2}/\0\0", "~/\u{10}\u{11}\u{12}\u{13}\u{14}\u{15}JPG"], [false, true])
    func `A file whose alias is a stand-in comes back by its long name`(alias: String, isFormatted: Bool) throws {
        let card = try Card(.fat16)
        let (photo, alias) = (card.photo(5000), Array(alias.utf8))
        try card.mounted { try $0.put(photo, at: "Trip/thirteen1.jpg") }
        try card.patch([RotatingSum<UInt8>.of(alias)], at: -19, after: "THIRTE~1JPG".utf8)
        try card.patch(alias, at: 0, after: "THIRTE~1JPG".utf8)
        if isFormatted { try card.quickFormat() } else { try card.mounted { try $0.remove("Trip/thirteen1.jpg") } }
        let found = try card.rescued(deep: isFormatted).first { $0.file.path.hasSuffix("/thirteen1.jpg") }
        expect(try #require(found), is: .whole, holding: photo)
    }

    @Test func `Folders past the limit of depth are left out, with a word`() throws {
        let card = try Card(.fat16)
        try card.mounted { try $0.put([1], at: String(repeating: "D/", count: 1030) + "F") }
        try card.patch(
            [0xE5], at: 0,
            after: Array(card.device.bytes(in: Range(start: card.layout.rootRegion!.lowerBound, count: 32))))
        for table in card.layout.tables { try card.device.writeZeros(table) }
        let undeleter = try Undeleter(device: card.device, options: .init())
        #expect(undeleter.numbers.count == 1025)
        #expect(undeleter.failures.map(\.error.context) == ["folders that lie more than 1024 deep were not searched"])
        #expect(undeleter.file(1024).path == "/_" + String(repeating: "/D", count: 1024))
    }

    @Test func `A long name is taken only if it fits its short one, and keeps its extension when cut`() throws {
        let card = try Card(.fat16)
        try card.mtools(
            """
            mcopy p 'v:A long name that takes three slots.jpeg'; mcopy p v:IMG_1.JPG; mcopy p 'v:Other name.jpg'
            mdel 'v:*'; : >e; mcopy e v:E
            """, files: ["p": card.photo(100)])
        try card.patch(Array("X".utf8), at: 0, after: "THERN~1".utf8)
        #expect(
            try card.rescued().map(\.file.path) == ["/A long name that takes thr~.JPE", "/_MG_1.JPG", "/_XHERN~1.JPG"])
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A file that lay between others is rebuilt, and is whole only by its chain`(format: VolumeFormat) throws {
        let card = try Card(format)
        let film = card.random.bytes(12_288)
        try card.mounted { volume in
            for part in 0..<3 {
                try volume.put(Array(film[(part * 4096)...].prefix(4096)), at: "A film")
                try volume.put([1], at: "OTHER\(part)")
            }
        }
        try card.mounted { try $0.remove("A film") }
        expect(try card.rescued("/A film"), is: format == .exfat ? .whole : .unsure, holding: film)
        guard format == .exfat else { return }

        // As exfat-fuse leaves it.
        try card.device.writeZeros(Range(start: card.layout.tableOffsets[0] + 512, count: 512))
        let structures = Structures(device: card.device, layout: card.layout, cacheSize: 0)
        let first = try #require(card.layout.cluster(holding: card.place(of: film.prefix(16))))
        try structures.table.set(first.advanced(by: 1), to: 0)
        try structures.cache.barrier()
        expect(try card.rescued("/A film"), is: .unsure, because: "chain", holding: film)
        try structures.table.set(first.advanced(by: 1), to: structures.table.format.endMark)
        try structures.cache.barrier()
        expect(try card.rescued("/A film"), is: .unsure, because: "chain", holding: film)
    }

    @Test func `A guess goes around a deleted photo that is still there, which stays whole`() throws {
        let card = try Card(.fat16)
        let (film, photo) = (card.random.bytes(8192), card.photo(3000))
        try card.mounted { volume in
            try volume.put(Array(film[..<4096]), at: "A film")
            try volume.put(photo, at: "A photo.jpg")
            try volume.put(Array(film[4096...]), at: "A film")
        }
        try card.mounted { for path in ["A film", "A photo.jpg"] { try $0.remove(path) } }
        expect(try card.rescued("/A film"), is: .unsure, holding: film)
        expect(try card.rescued("/A photo.jpg"), is: .whole, holding: photo)
    }

    @Test func `A later file makes an earlier one overwritten while it lives, and both unsure once it has gone`() throws
    {
        let card = try Card(.fat16)
        let files = ["old": card.random.bytes(5000), "new": card.random.bytes(2000)]
        try card.mtools("mmd v:A; mcopy old 'v:A/Old one'; mdel 'v:A/Old one'; mcopy new 'v:New one'", files: files)
        let rest = [UInt8](zeros: 2048) + (files["old"] ?? []).dropFirst(2048)
        expect(try card.rescued("/A/Old one"), is: .overwritten, holding: rest)
        try card.mtools("mdel 'v:New one'")
        expect(try card.rescued("/A/Old one"), is: .unsure, because: "/New one was deleted too")
        expect(try card.rescued("/New one"), is: .unsure, because: "/A/Old one was deleted too", holding: files["new"])
    }

    @Test func `A deleted folder in a file's place speaks against the file`() throws {
        let card = try Card(.fat16)
        try card.mtools(
            "mmd v:A; mcopy old 'v:A/Old one'; mdel 'v:A/Old one'; mmd v:B; mrd v:B",
            files: ["old": card.random.bytes(5000)])
        expect(try card.rescued("/A/Old one"), is: .overwritten)
        // Now not even the folder's record is left.
        try card.mtools(": >e; mcopy e v:E")
        expect(try card.rescued("/A/Old one"), is: .unsure, because: "folder's records")
    }

    @Test(arguments: VolumeFormat.allCases)
    func `The old record of a renamed file is no deleted file, and no rival`(format: VolumeFormat) throws {
        let card = try Card(format)
        let bytes = card.random.bytes(3000)
        try card.mounted { try $0.put(bytes, at: "a/First name") }
        try card.mounted { try $0.rename("a/First name", to: "b/Second name") }
        try card.mounted { try $0.rename("b", to: "a/Moved") }
        #expect(try card.rescued().isEmpty)
        try card.mounted { try $0.remove("a/Moved/Second name") }
        #expect(try card.rescued().map(\.file.path) == ["/a/Moved/Second name"])
        expect(try card.rescued("/a/Moved/Second name"), is: .whole, holding: bytes)
    }

    @Test func `A file that another system moved is said to live on`() throws {
        let card = try Card(.fat16)
        try card.mtools(
            "mmd v:A; mcopy p 'v:First name'; mmove 'v:First name' v:A/Second", files: ["p": card.photo(900)])
        expect(try card.rescued("/First name"), is: .overwritten, because: "now belongs to Second", holding: [])
    }

    @Test(arguments: [
        (0, Array("%PDF-1.7".utf8), "starts as a PDF"), (0, Array("anything".utf8), "does not start as a JPEG"),
        (8990, [UInt8](repeating: 7, count: 10), "does not end as a JPEG"),
        (4096, [0xFF, 0xD8, 0xFF, 0xE0, 0, 16] + Array("JFIF".utf8), "starts in the middle"),
    ])
    func `Bytes of a file that came and went without a record are noticed`(offset: Int, bytes: [UInt8], reason: String)
        throws
    {
        let (card, photo) = try card(.exfat, deleting: "photo.jpg") { $0.photo(9000) }
        try card.mounted { try $0.put(card.photo(100), at: "live.jpg") }
        try card.patch(bytes, at: offset, after: photo.prefix(32))
        expect(try card.rescued("/photo.jpg"), is: .unsure, because: reason)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A file that was discarded is not whole`(format: VolumeFormat) throws {
        let card = try Card(format)
        try card.mounted {
            for name in ["Gone.jpg", "Gone.bin", "Kept.jpg"] { try $0.put(card.photo(9000), at: name) }
        }
        try card.mounted(discards: true) { for name in ["Gone.jpg", "Gone.bin"] { try $0.remove(name) } }
        expect(try card.rescued("/Gone.jpg"), is: .overwritten, because: "discard")
        expect(try card.rescued("/Gone.bin"), is: .unsure, because: "discard")
    }

    @Test func `Each upper half of a first cluster is tried, and only a signature settles it`() throws {
        let card = try Card(.fat32)
        try card.fill(leaving: 2000)
        let (photo, other) = (card.photo(9000), card.random.bytes(9000))
        try card.mtools(
            "mcopy p v:PHOTO.JPG; mcopy o v:OTHER.BIN; mdel v:PHOTO.JPG v:OTHER.BIN", files: ["p": photo, "o": other])
        for name in ["HOTO   JPG", "THER   BIN"] { try card.patch([0, 0], at: 19, after: name.utf8) }
        expect(try card.rescued("/_HOTO.JPG"), is: .whole, holding: photo)
        expect(try card.rescued("/_THER.BIN"), is: .unsure, because: "half the number", holding: other)
    }

    @Test func `What lies past exFAT's valid length comes back as zeros`() throws {
        let (card, bytes) = try card(.exfat, deleting: "sparse") { $0.random.bytes(5000) }
        let structures = Structures(device: card.device, layout: card.layout, cacheSize: 0)
        let place = try card.place(of: "sparse".utf16.flatMap { [UInt8($0), 0] }) - 2 - 2 * slotSize
        var set = try card.device.bytes(in: Range(start: place, count: 3 * slotSize))
        for start in [0, 32, 64] { set[start] |= 0x80 }
        guard case .record(var record) = structures.records.item(set) else { throw VolumeError(kind: .damaged) }
        record.metadata.validSize = 1000
        set = structures.records.bytes(of: record)
        structures.records.erase(&set)
        try structures.cache.write(set, at: place)
        try structures.cache.barrier()
        expect(try card.rescued("/sparse"), is: .whole, holding: bytes[..<1000] + [UInt8](zeros: 4000))
    }

    @Test(arguments: [-64, -50])
    func `An exFAT record that is partly reused still leads to its file`(offset: Int) throws {
        let (card, bytes) = try card(.exfat, deleting: "torn") { $0.random.bytes(5000) }
        try card.patch([0x41], at: offset - 2, after: "torn".utf16.flatMap { [UInt8($0), 0] })
        expect(try card.rescued("/torn"), is: .unsure, because: "record", holding: bytes)
    }

    @Test func `Times that hint at a lost piece or at reuse count, unless the bytes confirm the file`() throws {
        let card = try Card(.fat16)
        let photo = card.photo(4000)
        try card.mounted { try $0.put(card.random.bytes(2000), at: "A log") }
        try card.mounted { try $0.put(card.random.bytes(2000), at: "A log") }
        try card.mounted { volume in
            for (name, bytes) in [("Opaque", card.random.bytes(4000)), ("Photo.jpg", photo)] {
                try volume.put(bytes, at: name)
            }
            try volume.sync()
            for name in ["A log", "Opaque", "Photo.jpg"] { try volume.remove(name) }
        }
        expect(try card.rescued("/A log"), is: .unsure, because: "may have grown")
        try card.mounted { try $0.put([1], at: "AFTER") }
        expect(try card.rescued("/Opaque"), is: .whole)
        // It takes the first slots and the first free cluster, which were the log's.
        try card.mtools("echo >small; mcopy small v:Before")
        expect(try card.rescued("/Opaque"), is: .unsure, because: "on both sides")
        expect(try card.rescued("/Photo.jpg"), is: .whole, holding: photo)
    }

    @Test func `A deleted folder is read although it states a size, and beyond a cluster of empty files`() throws {
        let card = try Card(.fat32)
        try card.mtools(": >e; mmd v:FOLDER; for n in {1..40}; do mcopy e v:FOLDER/F$n; done; mdeltree v:FOLDER")
        try card.patch([0, 4], at: 27, after: "OLDER     ".utf8)
        #expect(try card.rescued().count { $0.file.path.hasPrefix("/_OLDER/") } == 40)
    }

    @Test(
        arguments: [
            ("film.mp4", [0, 0, 0, 16] + "ftypisom0000".utf8 + [0, 0, 0x13, 0x78] + "mdat".utf8),
            ("talk.wav", "RIFF".utf8 + [0x80, 0x13, 0, 0] + "WAVE".utf8),
        ] as [(String, [UInt8])])
    func `A film or a recording is whole only if its parts add up to its size`(name: String, head: [UInt8]) throws {
        for size in [5000, 4900] {
            let (card, _) = try card(.exfat, deleting: name) { head + $0.random.bytes(size - head.count) }
            expect(try card.rescued("/" + name), is: size == 5000 ? .whole : .unsure)
        }
    }

    @Test func `A bad sector in a folder costs only its records, and all certainty`() throws {
        let card = try Card(.fat16)
        try card.mtools("echo >p; for n in {100..199}; do mcopy p v:F$n; done; mdel v:F199")
        let failing = PowerCutDevice(over: card.device)
        failing.failReads(in: Range(start: try #require(card.layout.rootRegion).lowerBound, count: 512))
        expect(try #require(card.rescued(from: failing).first), is: .unsure, because: "not every record", holding: [10])
    }

    @Test func `A chain that outlived its record is followed`() throws {
        let card = try Card(.fat16)
        let film = card.random.bytes(4096)
        try card.mounted { volume in
            for (bytes, path) in [
                (Array(film[..<2048]), "FILM.BIN"), ([1], "OTHER"), (Array(film[2048...]), "FILM.BIN"),
            ] {
                try volume.put(bytes, at: path)
            }
        }
        try card.patch([0xE5], at: 0, after: "FILM    BIN".utf8)
        expect(try card.rescued("/_ILM.BIN"), is: .unsure, because: "still marked as used", holding: film)
    }

    @Test func `A draft is never whole, and neither is a file with a bad sector`() throws {
        let (drafted, _) = try card(.fat12, deleting: "copy.part") { $0.random.bytes(100) }
        expect(try drafted.rescued("/copy.part"), is: .unsure, because: "finished")

        let (card, photo) = try card(.fat12, deleting: "A photo.jpg") { $0.photo(9000) }
        let failing = PowerCutDevice(over: card.device)
        failing.failReads(in: Range(start: try card.place(of: photo.prefix(32)) + 2048, count: 512))
        let patched = photo[..<2048] + [UInt8](zeros: 512) + photo[2560...]
        expect(
            try #require(card.rescued(deep: true, from: failing).first), is: .unsure, because: "cannot be read",
            holding: Array(patched))
        #expect(failing.sectorsWritten == 0)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `After a quick format only a deep search finds the files, and calls whole those that it can confirm`(
        format: VolumeFormat
    ) throws {
        let card = try Card(format)
        let (photos, other) = ((0..<30).map { _ in card.photo(3000) }, card.random.bytes(3000))
        try card.mounted { volume in
            // A format rewrites the first clusters.
            try volume.put(card.random.bytes(200_000), at: "FIRST")
            for (number, photo) in photos.enumerated() {
                try volume.put(photo, at: "DCIM/100CAM/A photo \(number).jpg")
            }
            try volume.put(other, at: "DCIM/Other.bin")
        }
        try card.quickFormat()
        #expect(try card.rescued().isEmpty)

        let found = try card.rescued(deep: true).filter { $0.file.kind == .file }
        #expect(found.count == 31 && found.allSatisfy { $0.file.path.hasPrefix("/lost-folder-") })
        for (number, photo) in photos.enumerated() {
            expect(
                try #require(found.first { $0.file.path.hasSuffix("/100CAM/A photo \(number).jpg") }), is: .whole,
                holding: photo)
        }
        expect(try #require(found.first { $0.file.path.hasSuffix("/Other.bin") }), is: .unsure, holding: other)
    }
}
