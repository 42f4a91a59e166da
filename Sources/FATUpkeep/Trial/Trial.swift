import FATDisk
import FATSupport

/// Finds out how much of a card is there.
///
/// A card that wraps shows a stretch of marks a second time, so one read in each such length finds it, whatever its
/// real size. A card that drops writes loses single marks that are spread over it, and a further round spreads them
/// between the last that held and the first that did not. Before marks are read, much else is written to push them out
/// of any cache. That is written with the bytes that are there already, so it needs no undoing. A ``Sounding`` comes
/// first, since all this relies on a write landing where the bytes were read.
package final class Trial {
    /// How hard it tries.
    package struct Effort: Sendable {
        /// The largest cache that it sees through, and what a full test has on loan at once.
        package var cacheSize = 768 * mebibyte
        package var samplesPerRound = 512
        /// At how many places a ``Sounding`` looks for its mark.
        package var soundedPlaces = 8192

        package init() {}
    }

    private struct Sample {
        let place: Range<Int>
        /// It holds data.
        var isPrecious = false
    }

    /// A small transfer takes about as long as this many bytes of a large one.
    private static let seekCost = 8 * kibibyte
    /// It has room for the backup of a GPT.
    private static let tailSize = 32 * kibibyte
    private static let sentinelCount = 64

    private let card: SuspectCard
    private let contents: CardContents
    private let effort: Effort
    private let keeper: Loan.Keeper
    private let watcher: Watcher
    private let warn: () -> Void
    private var report: TestReport
    private var echoes = Echoes()
    private var doneBytes = 0
    private var activity = "the size"
    /// No two addresses below it are known to be the same flash.
    private var limit: Int

    private var spare: SpareSpace { contents.spare }
    private var sectorSize: Int { card.device.sectorSize }
    /// The length of a stretch of marks, at which writing it and looking for it take about equally long.
    private var spacing: Int {
        let ideal = (Int(Double(limit).squareRoot()) * 32).roundedUpToPowerOfTwo
        return max(min(ideal, (limit / 16).roundedUpToPowerOfTwo), sectorSize)
    }

    /// It calls `warn` before it writes on anything but free space.
    package init(
        of device: any BlockDevice, holding contents: CardContents, effort: Effort = Effort(),
        keeper: @escaping Loan.Keeper, watcher: Watcher, warn: @escaping () -> Void
    ) {
        (card, limit) = (SuspectCard(device), device.size.roundedDown(to: device.sectorSize))
        (self.contents, self.effort, self.keeper, self.watcher, self.warn) = (contents, effort, keeper, watcher, warn)
        report = TestReport(claimedBytes: device.size, realBytes: limit)
    }

    package func run(isFull: Bool) throws(VolumeError) -> TestReport {
        let size = limit
        var edge = try findEdge(thenTrying: isFull ? spare.byteCount(in: 0..<limit) : 0)
        if isFull { try tryFreeSpace(below: edge.lowerBound) }
        if !echoes.isEmpty { edge = try findEdge(thenTrying: 0) }
        report.realBytes = edge.lowerBound
        if let fault = card.firstFault, fault.upperBound <= edge.lowerBound { report.realBytes = fault.lowerBound }
        // A bad spot at the end makes no fake, and neither does a card that takes nothing any more.
        if report.wraps || edge.lowerBound > 0 && edge.upperBound < size - Self.tailSize {
            report.verdict = .fake
            report.overhangs = contents.overhangs(beyond: report.realBytes, wraps: report.wraps)
        } else if report.realBytes < size {
            report.verdict = .faulty
        }
        (report.readBytesPerSecond, report.writeBytesPerSecond) = (
            card.reading.bytesPerSecond, card.writing.bytesPerSecond
        )
        return report
    }

    // MARK: The size

    /// The flash ends somewhere in the range that this returns.
    private func findEdge(thenTrying laterBytes: Int) throws(VolumeError) -> Range<Int> {
        var (edge, isFirst, isBold) = (0..<limit, true, false)
        while true {
            if !echoes.isEmpty {
                limit = min(try echoes.realSize(of: card, spacing: spacing), limit - sectorSize)
                // What looked like faults were marks that had landed on each other.
                (edge, isFirst, echoes, card.firstFault, report.wraps) = (0..<limit, true, Echoes(), nil, true)
            }
            if isFirst { try sound() }
            guard echoes.isEmpty else { continue }
            let samples = try samples(in: edge, isFirst: isFirst, isBold: isBold)
            guard !samples.isEmpty else { return edge }
            let stretches = isFirst ? try stretches() : []
            let marked = 3 * (stretches.reduce(0) { $0 + $1.count } + samples.count * Self.seekCost)
            let searched = isFirst ? 3 * limit / spacing * Self.seekCost : 0
            watcher.expect(doneBytes + marked + searched + min(effort.cacheSize, limit) + 3 * min(laterBytes, limit))
            let held = try round(samples.map(\.place), stretches: stretches, voidFrom: edge.upperBound)
            guard echoes.isEmpty else { continue }

            guard let first = held.firstIndex(of: false), !isFirst || Self.showsVoid(held) else {
                return edge.upperBound..<edge.upperBound
            }
            edge = (samples[..<first].last?.place.upperBound ?? 0)..<samples[first].place.lowerBound
            isBold = isBold || !isFirst && samples[first].isPrecious
            if edge.isEmpty || !isFirst && edge.count <= edge.lowerBound / 128 { return edge }
            isFirst = false
        }
    }

    /// Most fakes have little flash, and a sounding of a smaller part can look at smaller blocks.
    private func sound() throws(VolumeError) {
        watcher.expect(doneBytes + (2 * effort.soundedPlaces + 3 * limit / spacing) * Self.seekCost + effort.cacheSize)
        let end = limit - Self.tailSize
        try sound(below: end / 8, mayBorrow: false)
        if echoes.isEmpty { try sound(below: end, mayBorrow: true) }
    }

    /// One echo gives a multiple of the real size. With a second, from just below that, the size itself follows.
    private func sound(below top: Int, mayBorrow: Bool) throws(VolumeError) {
        var end = top
        for _ in 0..<2 where end > 0 {
            guard let sounding = try Sounding(of: card, below: end, placeCount: effort.soundedPlaces, spare: spare)
            else { return }
            if !spare.contains(sounding.target) {
                guard mayBorrow else { return }
                warn()
            }
            guard let landing = try sounding.landing(keeper: keeper, advance: advance) else { return }
            echoes.note(sounding.target.lowerBound, heardAt: landing)
            end = min(try echoes.realSize(of: card, spacing: spacing), end)
        }
    }

    /// Some fakes have flash behind their last addresses, and a real card may have a bad spot.
    private static func showsVoid(_ held: [Bool]) -> Bool {
        held.indices.contains { index in
            !held[index...].prefix(2).contains(true) && 2 * held[index...].count { !$0 } >= held.count - index
        }
    }

    /// Sectors that are spread over `range`, among them its last. As few as will do are not free.
    private func samples(in range: Range<Int>, isFirst: Bool, isBold: Bool) throws(VolumeError) -> [Sample] {
        let step = max(range.count.units(of: effort.samplesPerRound).roundedUpToPowerOfTwo, sectorSize)
        // The last that has held is tried again, in case that was a cache's doing.
        var samples = range.lowerBound > 0 ? [Sample(place: card.sector(at: range.lowerBound - sectorSize))] : []
        try range.forEachPiece(of: step) { piece throws(VolumeError) in
            let isEnd = piece.upperBound == range.upperBound
            // At even distances, they would share their places in a cache with nothing but each other.
            let shift = isFirst && !isEnd ? (samples.count + 1) * sectorSize % step : 0
            let last = piece.dropLast(shift).suffix(sectorSize)
            let free = spare.contains(last) ? last : isEnd ? nil : spare.stretches(in: piece).first { _ in true }
            if let free { return samples.append(Sample(place: free.suffix(sectorSize))) }
            guard isEnd || !isFirst else { return }
            let sample = Sample(place: last, isPrecious: try card.read(last)?.isUniform == false)
            if isFirst, sample.isPrecious, let near = Array(spare.stretches(in: range.suffix(Self.tailSize))).last {
                return samples.append(Sample(place: near.suffix(sectorSize)))
            }
            // Flash that is not there mostly reads as blank, so of a row of sectors with data, the last will tell.
            if sample.isPrecious, !isBold, samples.last?.isPrecious == true { samples.removeLast() }
            samples.append(sample)
        }
        return samples
    }

    /// One stretch as low as can be, where a write is safe even on a card that wraps, and one at the end.
    private func stretches() throws(VolumeError) -> [Range<Int>] {
        let (length, half) = (spacing, (limit / 2).roundedDown(to: sectorSize))
        func free(in range: Range<Int>) -> Range<Int>? { spare.stretches(in: range).first { $0.count >= length } }
        let low = free(in: 0..<limit)?.prefix(length) ?? (0..<half).suffix(length)
        let high = (free(in: (half..<limit).suffix(2 * length)) ?? half..<limit).suffix(length)
        var needed: [Range<Int>] = []
        for stretch in low.overlaps(high) ? [high] : [low, high] {
            if !spare.contains(stretch), try !mayRepeat(stretch) { continue }
            needed.append(stretch)
        }
        return needed
    }

    /// Data that is found nowhere else proves as much as marks would, with no write.
    private func mayRepeat(_ stretch: Range<Int>) throws(VolumeError) -> Bool {
        var sums: Set<Int> = []
        func sum(_ sector: ArraySlice<UInt8>) -> Int {
            var hasher = Hasher()
            sector.withUnsafeBytes { hasher.combine(bytes: $0) }
            return hasher.finalize()
        }
        for piece in stretch.pieces {
            guard let bytes = try card.read(piece) else { return true }
            bytes.indices.forEachPiece(of: sectorSize) { sums.insert(sum(bytes[$0])) }
        }
        guard sums.count == stretch.count / sectorSize else { return true }
        var repeats = false
        try search { bytes, offset in repeats = repeats || !stretch.contains(offset) && sums.contains(sum(bytes[...])) }
        return repeats
    }

    /// Returns whether each sample has held, unless it ends early for echoes.
    private func round(_ samples: [Range<Int>], stretches: [Range<Int>], voidFrom void: Int) throws(VolumeError)
        -> [Bool]
    {
        let (low, high) = (stretches.first?.pieces ?? [], stretches.dropFirst().flatMap(\.pieces))
        let sentinels = try sentinels(from: void, besides: low + high + samples)
        let pieces = low + high + samples + sentinels
        if !pieces.allSatisfy(spare.contains) { warn() }
        return try Loan.of(pieces, on: card, keeper: keeper, advance: advance) { loan throws(VolumeError) in
            func hearsEchoes() throws(VolumeError) -> Bool {
                guard !stretches.isEmpty else { return !echoes.isEmpty }
                try search { echoes.listen(to: $0, at: $1, for: loan.marks) }
                for piece in low + high {
                    if let bytes = try card.read(piece) {
                        echoes.listen(to: bytes, at: piece.lowerBound, for: loan.marks)
                    }
                }
                return !echoes.isEmpty
            }
            /// A cache may hold the bytes that are given back, while lower addresses still show the marks.
            func retreat(from end: Int) throws(VolumeError) -> [Bool] {
                guard try end > echoes.realSize(of: card, spacing: spacing) else { return [] }
                try loan.giveBack()
                try overflowCache(around: [], of: loan, voidFrom: void)
                return []
            }
            for batch in [low, high + samples + sentinels] {
                try mark(batch, of: loan)
                if try hearsEchoes() { return try retreat(from: batch.last?.upperBound ?? 0) }
            }
            // A cache can only hide a loss, so it does not matter once the lowest sample is lost.
            if try loan.isMarked(samples[0]) {
                try overflowCache(around: pieces, of: loan, voidFrom: void, watching: sentinels)
                if try hearsEchoes() { return try retreat(from: limit) }
            }
            var held: [Bool] = []
            for piece in pieces.dropLast(sentinels.count) {
                try advance(piece.count)
                held.append(try loan.isMarked(piece))
            }
            return held.suffix(samples.count)
        }
    }

    /// Sectors that a fake has no flash for, at uneven distances. Once their marks are gone, its cache has been filled.
    private func sentinels(from void: Int, besides taken: [Range<Int>]) throws(VolumeError) -> [Range<Int>] {
        let (first, end) = (min(void, limit - limit / 16) / sectorSize, (limit - Self.tailSize) / sectorSize)
        guard first < end else { return [] }
        var places: Set<Range<Int>> = []
        for number in 1...Self.sentinelCount {
            let scattered = Int((UInt64(number) &* 0x9E37_79B9_7F4A_7C15) >> 16)
            let place = card.sector(at: (first + scattered % (end - first)) * sectorSize)
            guard !taken.contains(where: place.overlaps) else { continue }
            if try spare.contains(place) ? true : card.isBlank(place) { places.insert(place) }
        }
        return places.count < Self.sentinelCount / 2 ? [] : Array(places)
    }

    private func mark(_ pieces: [Range<Int>], of loan: Loan) throws(VolumeError) {
        for piece in pieces {
            try advance(piece.count)
            try loan.mark(piece)
        }
        try card.flush()
    }

    private func search(_ visit: ([UInt8], _ offset: Int) -> Void) throws(VolumeError) {
        for offset in stride(from: 0, to: limit, by: spacing) {
            try advance(0)
            if let bytes = try card.read(card.sector(at: offset)) { visit(bytes, offset) }
        }
    }

    /// Goes down from the end, or from within what is known to be `void`, since a fake may cache only what it has no flash for.
    ///
    /// Besides free space it takes only what reads as blank, as the missing part of a full fake does. It writes
    /// at most twice as much as it took to lose all `sentinels`.
    private func overflowCache(
        around marked: [Range<Int>], of loan: Loan, voidFrom void: Int, watching sentinels: [Range<Int>] = []
    ) throws(VolumeError) {
        var (written, enough, nextLook) = (0, effort.cacheSize, effort.cacheSize / 16)
        var sentinels = sentinels[...]
        let end = min(limit, void + 2 * effort.cacheSize)
        let blankZone = max(min(void, end / 2), end - 2 * effort.cacheSize)..<limit
        for start in stride(from: (end - 1).roundedDown(to: mebibyte), through: 0, by: -mebibyte) {
            if !sentinels.isEmpty, written >= nextLook {
                while let first = sentinels.first, try !loan.isMarked(first) { sentinels.removeFirst() }
                if sentinels.isEmpty { enough = min(2 * written, enough) }
                nextLook = written + effort.cacheSize / 16
            }
            guard written < enough else { break }
            let block = start..<min(start + mebibyte, limit)
            guard block.overlaps(blankZone) || spare.byteCount(in: block) > 0 else { continue }
            for gap in block.without(marked) {
                var parts = Array(spare.stretches(in: gap))
                if parts != [gap], blankZone.contains(gap.lowerBound), try card.isBlank(gap) { parts = [gap] }
                for part in parts {
                    try advance(part.count)
                    written += try rewrite(part, isVoid: part.lowerBound >= void, sparing: loan.marks)
                }
            }
        }
        try card.flush()
        report.cacheBytes = max(written, report.cacheBytes)
    }

    /// Returns how many bytes it has tried, which are those where no mark shows.
    private func rewrite(_ part: Range<Int>, isVoid: Bool, sparing marks: Marks) throws(VolumeError) -> Int {
        guard let bytes = try card.readSurely(part) else { return part.count }
        guard marks.appear(in: bytes) else {
            try card.write(bytes, at: part.lowerBound)
            return part.count
        }
        if !isVoid { echoes.listen(to: bytes, at: part.lowerBound, for: marks) }
        var isClear = BitSet(count: bytes.count / sectorSize)
        for index in 0..<isClear.count { isClear[index] = bytes[at: index * sectorSize, as: UInt64.self] != marks.salt }
        try isClear.forEachRun(of: true, in: 0..<isClear.count) { run throws(VolumeError) in
            let clear = run.lowerBound * sectorSize..<run.upperBound * sectorSize
            try card.write(Array(bytes[clear]), at: part.lowerBound + clear.lowerBound)
        }
        return isClear.setCount * sectorSize
    }

    // MARK: All free space

    private func tryFreeSpace(below end: Int) throws(VolumeError) {
        activity = "free space"
        watcher.expect(doneBytes + 3 * spare.byteCount(in: 0..<end))
        var (batch, byteCount) = ([Range<Int>](), 0)
        func tryBatch() throws(VolumeError) {
            try Loan.of(batch, on: card, keeper: keeper, advance: advance) { loan throws(VolumeError) in
                try mark(batch, of: loan)
                for offset in stride(from: 0, to: end, by: spacing) {
                    try watcher.advance(0) { activity }
                    if let bytes = try card.read(card.sector(at: offset)) {
                        echoes.listen(to: bytes, at: offset, for: loan.marks)
                    }
                }
                // Giving back the earlier pieces pushes the later ones out of a cache.
                try loan.giveBack { piece throws(VolumeError) in
                    try advance(piece.count)
                    _ = try loan.isMarked(piece)
                }
            }
            report.triedBytes += byteCount
            (batch, byteCount) = ([], 0)
        }
        for stretch in spare.stretches(in: 0..<end) {
            try stretch.forEachPiece(of: UndoFile.longestRange) { piece throws(VolumeError) in
                guard echoes.isEmpty else { return }
                batch.append(piece)
                byteCount += piece.count
                if byteCount >= effort.cacheSize || batch.count == 1 << 15 { try tryBatch() }
            }
        }
        if !batch.isEmpty { try tryBatch() }
    }

    private func advance(_ byteCount: Int) throws(VolumeError) {
        let cost = max(byteCount, Self.seekCost)
        doneBytes += cost
        try watcher.advance(cost) { activity }
    }
}

extension Range<Int> {
    fileprivate func without(_ holes: [Self]) -> [Self] {
        holes.filter(overlaps).reduce([self]) { parts, hole in
            parts.flatMap { [$0.clamped(to: 0..<hole.lowerBound), $0.clamped(to: hole.upperBound..<Int.max)] }
                .filter { !$0.isEmpty }
        }
    }

    fileprivate var pieces: [Self] {
        var pieces: [Self] = []
        forEachPiece(of: UndoFile.longestRange) { pieces.append($0) }
        return pieces
    }
}
