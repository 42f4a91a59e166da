import FATDisk
import FATSupport
import Foundation
import SwiftFAT
import TestSupport
import Testing

/// `Volume.test` on cards in memory: sound ones, fakes of many kinds, and cards that are pulled out.
struct CardTestTests {
    enum Lie: CaseIterable {
        case drops, wraps, ignoresOneBit, wrapsAndDrops, wrapsOntoItsEnd, hasFlashAtTheEnd

        /// Returns the real size, and the least that may be reported.
        func tell(to card: FakeCard, near size: Int) -> ClosedRange<Int> {
            let (claimed, bit) = (card.size, 1 << (Int.bitWidth - 1 - size.leadingZeroBitCount))
            let window = 37 * 4096
            card.map = {
                switch self {
                case .drops: $0 < size ? $0 : nil
                case .wraps: $0 % size
                case .ignoresOneBit: $0 & ~bit
                case .wrapsAndDrops: $0 % (2 * bit) < size ? $0 % (2 * bit) : nil
                case .wrapsOntoItsEnd: $0 < size ? $0 : size - window + ($0 - size) % window
                case .hasFlashAtTheEnd: $0 < size || $0 >= claimed - 64 * kibibyte ? $0 : nil
                }
            }
            return switch self {
            case .wraps: size...size
            case .ignoresOneBit: bit...bit
            case .wrapsOntoItsEnd: size - mebibyte...size
            default: size - size / 100...size
            }
        }
    }

    private static let size = 24 * mebibyte
    private let scratch: Scratch
    private var leftovers: [String] { (try? FileManager.default.contentsOfDirectory(atPath: scratch.path)) ?? [] }

    init() throws { scratch = try Scratch() }

    private func card(
        _ format: VolumeFormat = .exfat, table: Volume.FormatOptions.Partitioning = .bare, files: [Int] = [70_000],
        size: Int = size, sectorSize: Int = 4096
    ) async throws -> FakeCard {
        let card = FakeCard(size: size, sectorSize: sectorSize)
        var options = Volume.FormatOptions()
        (options.format, options.partitioning, options.clusterSize) = (format, table, 4096)
        try await Volume.format(.device(card.flash), options: options)
        try await Volume.with(.device(card.flash)) { volume in
            for (number, count) in files.enumerated() {
                var random = SeededRandom(seed: number)
                try await volume.write(random.bytes(count), to: "\(number).JPG")
            }
        }
        return card
    }

    private func test(
        _ card: FakeCard, isFull: Bool = false, isForced: Bool = true, soundedPlaces: Int = 128,
        progress: (@Sendable (CopyProgress) -> Void)? = nil
    ) async throws(VolumeError) -> TestReport {
        var options = Volume.TestOptions(isFull: isFull, isForced: isForced)
        (options.undoFolder, options.progress, options.log) = (scratch.path, progress, { _ in })
        (options.effort.cacheSize, options.effort.samplesPerRound) = (mebibyte, 32)
        options.effort.soundedPlaces = soundedPlaces
        return try await Volume.test(.device(card), options: options)
    }

    private func bytes(of card: FakeCard) throws -> ArraySlice<UInt8> {
        try card.replug()
        return try card.flash.bytes(in: 0..<card.size)[...]
    }

    @Test(arguments: Lie.allCases, 0..<4)
    func `A fake is found, its size is not too large, and it is left as it was`(lie: Lie, seed: Int) async throws {
        var random = SeededRandom(seed: seed + 1000 * (Lie.allCases.firstIndex(of: lie) ?? 0))
        let card = try await card(seed % 2 == 0 ? .exfat : .fat16, table: seed % 4 < 2 ? .bare : .mbr)
        let before = try bytes(of: card)
        let real = lie.tell(to: card, near: 4096 * (1100 + random.below(2900)))
        card.gap = FakeCard.Gap.allCases[random.below(4)]
        (card.cache, card.cacheSize) = (
            FakeCard.Cache.allCases[seed % 3], seed % 4 == 3 ? 0 : mebibyte >> random.below(3)
        )
        let report = try await test(card)
        #expect(report.verdict == .fake && real.contains(report.realBytes), "\(real), \(report)")
        #expect(try bytes(of: card).matches(before) && leftovers.isEmpty)
    }

    /// Its files fill most of its flash, so nearly any write beyond that lands on one.
    private func blindCard(realSize: Int) async throws -> FakeCard {
        let card = try await card(files: [realSize - 512 * kibibyte], size: 8 * mebibyte)
        _ = Lie.wraps.tell(to: card, near: realSize)
        card.firstBlindAddress = realSize
        return card
    }

    @Test(
        arguments: [(2 * mebibyte, FakeCard.Cache.ofExcess), (4096 * 331, .directMapped), (4096 * 1201, .ofExcess)],
        [0, mebibyte])
    func `A fake that wraps its writes and reads as blank there loses nothing`(
        kind: (size: Int, cache: FakeCard.Cache), cacheSize: Int
    ) async throws {
        let card = try await blindCard(realSize: kind.size)
        (card.cache, card.cacheSize) = (kind.cache, cacheSize)
        let before = try bytes(of: card)
        let report = try await test(card, soundedPlaces: 2048)
        #expect(report.verdict == .fake && report.wraps && report.realBytes == kind.size)
        #expect(try bytes(of: card).matches(before) && leftovers.isEmpty)
    }

    @Test(arguments: 1...6) func `Nor after a kill, while its cache still has the mark`(cut: Int) async throws {
        let card = try await blindCard(realSize: 3 * mebibyte)
        card.cacheSize = mebibyte
        let before = try bytes(of: card)
        card.writesLeft = cut
        await #expect(throws: VolumeError.self) { try await test(card) }
        card.writesLeft = .max
        #expect(try await test(card).realBytes == 3 * mebibyte)
        #expect(try bytes(of: card).matches(before))
    }

    @Test func `A small cache is not overflowed as if it were the largest, round after round`() async throws {
        let card = try await card()
        let real = Lie.drops.tell(to: card, near: 4096 * 1301)
        card.cacheSize = 512 * kibibyte
        var options = Volume.TestOptions(isForced: true)
        (options.undoFolder, options.effort.cacheSize) = (scratch.path, 8 * mebibyte)
        (options.effort.samplesPerRound, options.effort.soundedPlaces) = (16, 128)
        #expect(try await real.contains(Volume.test(.device(card), options: options).realBytes))
        #expect(card.writes.map(\.count).reduce(0, +) < 20 * mebibyte)
    }

    @Test(arguments: FakeCard.Cache.allCases, [Volume.FormatOptions.Partitioning.bare, .gpt])
    func `A sound card is genuine, and its files are not written`(
        cache: FakeCard.Cache, table: Volume.FormatOptions.Partitioning
    ) async throws {
        let card = try await card(table: table, files: [mebibyte], size: 6 * mebibyte + 1536, sectorSize: 512)
        (card.cache, card.cacheSize) = (cache, 256 * kibibyte)
        let before = try bytes(of: card)
        var random = SeededRandom(seed: 0)
        let start = try #require(Data(before).range(of: Data(random.bytes(64)))).lowerBound
        let report = try await test(card)
        #expect(report.verdict == .genuine && report.realBytes == card.size && report.overhangs.isEmpty)
        #expect(!card.writes.contains { $0.overlaps(0..<start + mebibyte) })
        #expect(table == .bare || !card.writes.contains { $0.upperBound == card.size })
        #expect(try bytes(of: card).matches(before))
    }

    @Test(arguments: [nil, Lie.drops, .wraps]) func `A full card is judged too`(lie: Lie?) async throws {
        let card = try await card(files: [], size: 8 * mebibyte)
        let free = try await Volume.inspect(.device(card.flash)).freeBytes
        try await Volume.with(.device(card.flash)) { volume in
            var random = SeededRandom(seed: 5)
            try await volume.write(random.bytes(free), to: "FILM")
        }
        let real = lie?.tell(to: card, near: 4096 * 1301) ?? card.size...card.size
        card.cacheSize = 256 * kibibyte
        let before = try bytes(of: card)
        let report = try await test(card)
        #expect(
            real.contains(report.realBytes) && report.overhangs.flatMap(\.lostPaths) == (lie == nil ? [] : ["/FILM"]))
        if lie == nil { #expect(Set(card.writes).count == 1) }
        #expect(try bytes(of: card).matches(before))
    }

    @Test func `A blank card needs no force, and one with files or other data does`() async throws {
        let blank = FakeCard(size: Self.size, sectorSize: 4096)
        let real = Lie.wraps.tell(to: blank, near: 3 * mebibyte)
        #expect(try await real.contains(test(blank, isForced: false).realBytes))
        #expect(try await test(card(files: []), isForced: false).verdict == .genuine)
        try blank.write([UInt8](repeating: 7, count: 4096), at: 8192)
        for card in [blank, try await card()] {
            try card.replug()
            let error = await #expect(throws: VolumeError.self) { try await test(card, isForced: false) }
            #expect(error?.kind == .alreadyExists && card.writes.isEmpty)
        }
    }

    @Test func `A full test finds one weak sector, behind a cache`() async throws {
        let card = try await card(size: 8 * mebibyte)
        (card.cache, card.cacheSize) = (.writeBack, 256 * kibibyte)
        #expect(try await test(card, isFull: true).verdict == .genuine)
        card.weakSector = 4096 * 1203
        let report = try await test(card, isFull: true)
        #expect(report.verdict == .faulty && report.realBytes == card.weakSector)
    }

    @Test(arguments: [Volume.FormatOptions.Partitioning.bare, .mbr])
    func `The size that it advises makes a fake usable`(table: Volume.FormatOptions.Partitioning) async throws {
        let card = try await card(table: table, files: [mebibyte, 11 * mebibyte])
        _ = Lie.drops.tell(to: card, near: 11 * mebibyte)
        let overhang = try #require(try await test(card).overhangs.first)
        #expect(overhang.lostPaths == ["/1.JPG"])
        try await Volume.with(.device(card)) { try await $0.remove("1.JPG") }
        let size = try #require(overhang.fittingSize)
        try await Volume.resize(.device(card), to: .bytes(size))
        #expect(try await test(card).overhangs.isEmpty)
        #expect(try await Volume.check(.device(card)).outcome == .clean)
    }

    @Test(arguments: [nil, Lie.wraps, .wrapsOntoItsEnd])
    func `After a cut at a write, a second run puts the bytes back`(lie: Lie?) async throws {
        let card = try await card(size: 8 * mebibyte)
        _ = lie?.tell(to: card, near: 3 * mebibyte)
        let before = try bytes(of: card)
        _ = try await test(card)
        let count = card.writes.count
        for cut in Set([1, 2, 3, 4, count] + stride(from: 5, to: count, by: count / 4)).sorted() {
            card.writesLeft = cut
            await #expect(throws: VolumeError.self) { try await test(card) }
            try card.replug()
            _ = try? await test(card, isForced: false)
            #expect(try bytes(of: card).matches(before), "cut at write \(cut)")
        }
    }

    @Test func `A second run spares what was written since, and another card`() async throws {
        let (card, other) = (try await card(size: 8 * mebibyte), try await card(size: 8 * mebibyte))
        card.writesLeft = 5
        await #expect(throws: VolumeError.self) { try await test(card) }
        try card.replug()
        _ = try? await test(other, isForced: false)
        #expect(other.writes.isEmpty && leftovers.count == 1)

        var random = SeededRandom(seed: 9)
        let photo = random.bytes(20_000)
        try await Volume.with(.device(card)) { try await $0.write(photo, to: "NEW.JPG") }
        _ = try await test(card)
        #expect(try await Volume.with(.device(card)) { try await $0.read("NEW.JPG") } == photo && leftovers.isEmpty)
    }

    @Test(arguments: [1, 3, 20]) func `A cancelled test leaves every byte`(writeCount: Int) async throws {
        let card = try await card()
        _ = Lie.wrapsOntoItsEnd.tell(to: card, near: 5 * mebibyte)
        let before = try bytes(of: card)
        let (running, started) = (Locked<Task<TestReport, any Error>?>(nil), DispatchSemaphore(value: 0))
        let task = Task {
            try await test(card) { _ in
                started.wait()
                started.signal()
                if card.writes.count >= writeCount { running.withLock { $0?.cancel() } }
            }
        }
        running.withLock { $0 = task }
        started.signal()
        let error = await #expect(throws: VolumeError.self) { try await task.value }
        #expect(try error?.kind == .cancelled && bytes(of: card).matches(before) && leftovers.isEmpty)
    }
}
