import FATDisk
import FATSupport
import SwiftFAT
import TestSupport
import Testing

/// Copies and checks on cards that lie, fail or are pulled out.
struct DoubtTests {
    /// A card with faults that no call reports, and with some that calls do.
    private final class Card: BlockDevice {
        struct Faults {
            /// Each read gives another value for this byte.
            var weakByte: Int?
            /// Writes from here on are dropped.
            var realSize = Int.max
            var unreadable = 0..<0
            var failedReads: [Int] = []
            var noise: UInt8 = 0
        }

        let base: any BlockDevice
        let faults = Locked(Faults())
        let (sectorSize, isReadOnly) = (512, false)
        var size: Int { base.size }

        init(_ base: any BlockDevice) { self.base = base }

        func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
            let range = Range(start: offset, count: buffer.byteCount)
            let now = faults.withLock {
                if range.overlaps($0.unreadable) { $0.failedReads.append(offset) }
                if let weak = $0.weakByte, range.contains(weak) { $0.noise += 1 }
                return $0
            }
            guard !range.overlaps(now.unreadable) else { throw VolumeError(kind: .inputOutput) }
            try base.read(into: &buffer, at: offset)
            guard let weak = now.weakByte, range.contains(weak) else { return }
            buffer.withUnsafeMutableBytes { $0[weak - offset] ^= now.noise }
        }

        func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
            let count = min(bytes.byteCount, faults.withLock(\.realSize) - offset)
            if count > 0 { try base.write(bytes.extracting(first: count), at: offset) }
        }

        func flush() {}
    }

    let scratch: Scratch

    init() throws { scratch = try Scratch() }

    private func card(_ format: VolumeFormat, with script: String) async throws -> Card {
        try scratch.sh("mkdir in; cd in; \(script)")
        var options = Volume.FormatOptions()
        (options.format, options.source, options.spare, options.clusterSize) = (format, scratch["in"], 4 << 20, 2048)
        try await Volume.format(scratch["image"], options: options)
        return Card(try scratch.image("image"))
    }

    /// The sector that has these bytes.
    private func sector(of marker: some Sequence<UInt8>) throws -> Range<Int> {
        Range(start: try scratch.offset(of: Array(marker), in: "image").roundedDown(to: 512), count: 512)
    }

    private func options(_ change: (inout CopyOptions) -> Void = { $0.verifies = true }) -> CopyOptions {
        var options = CopyOptions()
        change(&options)
        return options
    }

    private func get(_ path: String, from card: Card, _ options: CopyOptions = CopyOptions()) async throws -> CopyReport
    {
        try await Volume.with(.device(card), options: .init(isReadOnly: true, log: { _ in })) {
            try await $0.copyOut([path], to: scratch["out"], options: options)
        }
    }

    private func counts(_ report: CopyReport?) -> [Int?] {
        [report?.copied, report?.skipped, report?.verified, report?.failed]
    }

    private static let photos = "seq 9999 >a; (seq 99999; echo WORN; seq 99999) >b; seq 8888 >c"

    @Test(arguments: [VolumeFormat.fat16, .exfat])
    func `A copy that a reader has garbled does not get its name, and a second run fetches only that`(
        format: VolumeFormat
    ) async throws {
        let card = try await card(format, with: Self.photos)
        let weak = try sector(of: "WORN".utf8).lowerBound
        card.faults.withLock { $0.weakByte = weak }
        let first = try await get("/", from: card, options())
        #expect(counts(first) == [2, 0, 2, 1] && first.problems.map(\.path) == ["/b"])
        #expect(try scratch.sh("ls -A out | xargs") == "a b.unsure c")
        card.faults.withLock { $0.weakByte = nil }
        #expect(counts(try await get("/", from: card, options())) == [1, 2, 3, 0])
        try scratch.sh("diff -r -x b.unsure in out")
    }

    @Test(arguments: [VolumeFormat.fat16, .exfat])
    func `What a fake card drops is not stored, and the file that it was to replace stays`(format: VolumeFormat)
        async throws
    {
        let card = try await card(format, with: "echo OLD >b; mkdir ../new; cd ../new; seq 99 >a; seq 300000 >b")
        let (end, last) = (try sector(of: "OLD".utf8).lowerBound + 1 << 20, Locked<CopyReport?>(nil))
        card.faults.withLock { $0.realSize = end }
        var verifying = options()
        verifying.conclusion = { report in last.withLock { $0 = report } }
        let volume = try await Volume.open(.device(card))
        let error = await #expect(throws: VolumeError.self) {
            try await volume.copyIn([scratch["new/."]], to: "/", options: verifying)
        }
        #expect(
            error?.causes.map(\.subject) == [scratch["new/./b"]] && counts(last.withLock { $0 }) == [1, 0, 1, 1])
        #expect(try await volume.text("b") == "OLD\n")
        card.faults.withLock { $0.realSize = .max }
        #expect(counts(try await volume.copyIn([scratch["new/."]], to: "/", options: verifying)) == [1, 1, 2, 0])
        try await volume.close()
        #expect(try await Volume.check(.device(card)).outcome == .clean)
    }

    @Test(arguments: [false, true])
    func `A fake's cache does not hide the end of a verified copy`(isThereAlready: Bool) async throws {
        try scratch.sh("seq 500000 >film")
        let card = FakeCard(size: 8 * mebibyte, sectorSize: 4096)
        try await Volume.format(.device(card))
        (card.map, card.cacheSize) = ({ $0 < 3 * mebibyte ? $0 : nil }, mebibyte)
        if isThereAlready { try await Volume.with(.device(card)) { try await $0.copyIn([scratch["film"]], to: "/") } }
        try await Volume.with(.device(card)) { volume in
            await #expect(throws: VolumeError.self) {
                try await volume.copyIn([scratch["film"]], to: "/", options: options())
            }
            let names = try await volume.names()
            #expect(names == (isThereAlready ? ["film"] : []))
        }
    }

    @Test func `Emptying a card's cache spares its deleted files`() async throws {
        let card = try await card(.exfat, with: "seq 99999 >deleted; seq 9 >../new")
        try await Volume.with(.device(card)) { try await $0.remove("deleted") }
        try await Volume.with(.device(card)) { _ = try await $0.copyIn([scratch["new"]], to: "/", options: options()) }
        try scratch.sh("grep -qa ^77777 image")
        #expect(try await Volume.check(.device(card)).outcome == .clean)
    }

    @Test func `A name that was misread does not pass`() async throws {
        let card = try await card(.fat16, with: "seq 9999 >FIRSTP; seq 999 >SECOND")
        let letter = try scratch.offset(of: Array("FIRSTP".utf8), in: "image") + 5
        card.faults.withLock { $0.weakByte = letter }
        #expect(counts(try await get("/", from: card, options())) == [1, 0, 1, 1])
    }

    @Test func `A record that was misread does not pass, though it leads to the same bytes twice`() async throws {
        let card = try await card(.fat16, with: "seq 9999 >FIRST; seq 999 >SECOND")
        let size = try scratch.offset(of: Array("FIRST".utf8), in: "image") + 29
        card.faults.withLock { $0.weakByte = size }
        #expect(counts(try await get("/", from: card, options())) == [1, 0, 1, 1])
        try scratch.sh("test ! -e out/FIRST")
    }

    @Test func `A folder that a fake card has dropped fails a verified copy`() async throws {
        let card = try await card(.exfat, with: "echo OLD >old; mkdir -p ../new; touch ../new/empty")
        let end = try sector(of: "OLD".utf8).upperBound
        card.faults.withLock { $0.realSize = end }
        try await Volume.with(.device(card)) { volume in
            let error = await #expect(throws: VolumeError.self) {
                try await volume.copyIn([scratch["new"]], to: "/", options: options())
            }
            #expect(error?.context.contains("trust none") == true)
        }
    }

    @Test func `The sound files come first, and a harmed one goes on from where it failed`() async throws {
        let (card, order) = (try await card(.exfat, with: Self.photos), Locked<[String]>([]))
        let (worn, last) = (try sector(of: "WORN".utf8), Locked(0))
        card.faults.withLock { $0.unreadable = worn }
        let report = try await get(
            "/", from: card,
            options {
                $0.progress = { progress in
                    order.withLock { if $0.last != progress.path { $0.append(progress.path) } }
                    last.withLock { $0 = progress.copiedBytes }
                }
            })
        #expect(order.withLock { $0 } == ["/a", "/b", "/c", "/b"] && counts(report) == [2, 0, 0, 1])
        #expect(try scratch.sh("cat in/* | wc -c") == "\(last.withLock { $0 })")
        #expect(try scratch.sh("cmp -l in/b out/b.partial | wc -l || true") == "512")
        #expect(card.faults.withLock(\.failedReads).count < 20)
    }

    @Test func `A card that is pulled out is told of once, and what was read is kept`() async throws {
        let card = try await card(.fat16, with: "for n in {1..9}; do seq 300000 >$n; done")
        let pulling = options {
            $0.progress = { if $0.path == "/2" { card.faults.withLock { $0.unreadable = 0 ..< .max } } }
        }
        let error = await #expect(throws: VolumeError.self) { try await get("/", from: card, pulling) }
        #expect(error?.kind == .disconnected && error?.causes.count ?? 9 <= 1)
        try scratch.sh("cmp in/1 out/1; test ! -e out/9")
    }

    @Test(arguments: [VolumeFormat.fat16, .exfat], ["DCIM", "/"])
    func `The folders below one that cannot be read are found`(format: VolumeFormat, path: String) async throws {
        let card = try await card(
            format,
            with:
                "for n in {100..119}; do mkdir -p DCIM/${n}CANON/RAW; seq $n >DCIM/${n}CANON/A.JPG; seq $n 999 >DCIM/${n}CANON/RAW/B.CR2; done"
        )
        let bad = try sector(of: format == .exfat ? "100CANON".utf8.flatMap { [$0, 0] } : Array("100CANON".utf8))
        card.faults.withLock { $0.unreadable = bad }
        let report = try await get(path, from: card)
        #expect(report.copied == 40 && report.failed == 1)
        try scratch.sh(
            #"sums() { find $1 -type f -exec cksum {} + | cut -d' ' -f1 | sort; }; diff <(sums in) <(sums out)"#)
        try scratch.sh("cd out/\(path == "/" ? "DCIM" : ""); ls lost-folder-*/RAW/B.CR2 119CANON/A.JPG")
    }

    @Test(arguments: [VolumeFormat.fat16, .exfat])
    func `The folders of a root that cannot be read are found`(format: VolumeFormat) async throws {
        let card = try await card(format, with: "mkdir -p DCIM/INNER; seq 999 >DCIM/INNER/A.JPG")
        let bad = try sector(of: format == .exfat ? "DCIM".utf8.flatMap { [$0, 0] } : Array("DCIM".utf8))
        card.faults.withLock { $0.unreadable = bad }
        let shares = Locked<[Double]>([])
        let watching = options {
            $0.progress = { step in shares.withLock { $0 += [step.searchedShare].compactMap(\.self) } }
        }
        #expect(try await get("/", from: card, watching).copied == 1)
        #expect(shares.withLock { !$0.isEmpty && $0 == $0.sorted() && $0.allSatisfy((0...1).contains) })
        try scratch.sh("diff -r in/DCIM out/lost-folder-*")
    }

    @Test(arguments: [VolumeFormat.fat16, .exfat])
    func `A check of the surface names the harmed files, and no others`(format: VolumeFormat) async throws {
        let card = try await card(format, with: Self.photos + "; echo SMALL >d; seq 77 >e")
        let (worn, small) = (try sector(of: "WORN".utf8), try sector(of: "SMALL".utf8))
        let slack = Range(start: small.upperBound, count: 512)
        for (bad, harmed) in [
            (0..<0, []), (worn, ["/b"]), (slack, []), (worn.lowerBound..<small.upperBound, ["/b", "/c", "/d"]),
        ] {
            card.faults.withLock { ($0.unreadable, $0.failedReads) = (bad, []) }
            let report = try await Volume.checkSurface(.device(card))
            #expect(report.errors.map(\.path) == harmed && report.outcome == (harmed.isEmpty ? .clean : .damaged))
            #expect(card.faults.withLock(\.failedReads).count < 20)
        }
    }

    @Test func `A volume is not formatted from itself, nor from one that cannot be listed`() async throws {
        let (card, new) = (try await card(.fat16, with: "mkdir d; seq 9 >d/INNER"), try await Medium.formatted())
        try await Volume.with(new) { try await $0.put("kept", "file") }
        var options = Volume.FormatOptions()
        (options.original, options.isErasing) = (.device(card), true)
        #expect(await code { try await Volume.format(.device(card), options: options) } != 0)
        #expect(try await Volume.with(.device(card)) { try await $0.names() } == ["d"])
        let bad = try sector(of: "INNER".utf8)
        card.faults.withLock { $0.unreadable = bad }
        #expect(await code { try await Volume.format(new, options: options) } != 0)
        #expect(try await Volume.with(new) { try await $0.text("file") } == "kept")
    }
}
