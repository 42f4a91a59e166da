import FATDisk
import FATSupport

/// Finds out how much of a card is there.
///
/// A card that wraps shows a stretch of marks a second time, so one read in each such length finds it, whatever its
/// real size. A card that drops writes loses single marks that are spread over it, and a further round spreads them
/// between the last that held and the first that did not. Before marks are read, much else is written to push them out
/// of any cache. That is written with the bytes that are there already, so it needs no undoing.
package final class Trial {
    /// How hard it tries.
    package struct Effort: Sendable {
        /// The largest cache that it sees through, and what a full test has on loan at once.
        package var cacheSize = 768 * mebibyte
        package var samplesPerRound = 512

        package init() {}
    }

    private struct Sample {
        let place: Range<Int>
        /// It holds data.
        let isPrecious: Bool
    }

    /// A small transfer takes about as long as this many bytes of a large one.
    private static let seekCost = 8 * kibibyte

    private let card: SuspectCard
    private let contents: CardContents
    private let effort: Effort
    private let keeper: Loan.Keeper
    private let watcher: Reshaper.Watcher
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
        keeper: @escaping Loan.Keeper, watcher: Reshaper.Watcher, warn: @escaping () -> Void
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
        report.realBytes = min(edge.lowerBound, card.firstFault ?? size)
        // One bad sector at the end makes no fake, and neither does a card that takes nothing any more.
        if report.wraps || edge.lowerBound > 0 && edge.upperBound < size - sectorSize {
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
            let samples = try samples(in: edge, isFirst: isFirst, isBold: isBold)
            guard !samples.isEmpty else { return edge }
            let stretches = isFirst ? try stretches() : []
            let marked = 3 * (stretches.reduce(0) { $0 + $1.count } + samples.count * Self.seekCost)
            let searched = isFirst ? 3 * limit / spacing * Self.seekCost : 0
            watcher.expect(doneBytes + marked + searched + min(effort.cacheSize, limit) + 3 * min(laterBytes, limit))
            let held = try round(samples.map(\.place), stretches: stretches, voidFrom: edge.upperBound)
            guard echoes.isEmpty else { continue }

            // Some fakes have flash behind their last addresses, and a real card may have a bad spot.
            let first = held.indices.first { index in
                !isFirst && !held[index]
                    || !held[index...].prefix(2).contains(true)
                        && 2 * held[index...].count { !$0 } >= held.count - index
            }
            let start = samples[..<(first ?? samples.count)].last?.place.upperBound ?? edge.lowerBound
            edge = start..<(first.map { samples[$0].place.lowerBound } ?? edge.upperBound)
            isBold = isBold || !isFirst && first.map { samples[$0].isPrecious } == true
            if edge.isEmpty || !isFirst && edge.count <= edge.lowerBound / 128 { return edge }
            isFirst = false
        }
    }

    /// Sectors that are spread over `range`, among them its last. As few as will do are not free.
    private func samples(in range: Range<Int>, isFirst: Bool, isBold: Bool) throws(VolumeError) -> [Sample] {
        let step = max(range.count.units(of: effort.samplesPerRound).roundedUpToPowerOfTwo, sectorSize)
        var samples: [Sample] = []
        try range.forEachPiece(of: step) { piece throws(VolumeError) in
            let (last, isEnd) = (piece.suffix(sectorSize), piece.upperBound == range.upperBound)
            let free = spare.contains(last) ? last : isEnd ? nil : spare.stretches(in: piece).first { _ in true }
            if let free { return samples.append(Sample(place: free.suffix(sectorSize), isPrecious: false)) }
            guard isEnd || !isFirst else { return }
            let sample = Sample(place: last, isPrecious: try card.read(last)?.isUniform == false)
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
        let pieces = low + high + samples
        if !pieces.allSatisfy(spare.contains) { warn() }
        return try Loan.of(pieces, on: card, keeper: keeper, advance: advance) { loan throws(VolumeError) in
            func hearsEchoes() throws(VolumeError) -> Bool {
                guard !stretches.isEmpty else { return false }
                try search { echoes.listen(to: $0, at: $1, for: loan.marks) }
                for piece in low + high {
                    if let bytes = try card.read(piece) {
                        echoes.listen(to: bytes, at: piece.lowerBound, for: loan.marks)
                    }
                }
                return !echoes.isEmpty
            }
            for batch in [low, high + samples] {
                try mark(batch, of: loan)
                if try hearsEchoes() { return [] }
            }
            // A cache can only hide a loss, so it does not matter once the lowest sample is lost.
            if try stretches.isEmpty ? loan.isMarked(samples[0]) : true {
                try overflowCache(around: pieces, of: loan, voidFrom: void)
                if try hearsEchoes() { return [] }
            }
            var held: [Bool] = []
            for piece in pieces {
                try advance(piece.count)
                held.append(try loan.isMarked(piece))
            }
            return held.suffix(samples.count)
        }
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

    /// Goes down from the end, since a fake may cache only what it has no flash for. Data is never written again.
    private func overflowCache(around marked: [Range<Int>], of loan: Loan, voidFrom void: Int) throws(VolumeError) {
        var (written, looksLeft) = (0, 2 * effort.cacheSize.units(of: mebibyte))
        for start in stride(from: (limit - 1).roundedDown(to: mebibyte), through: 0, by: -mebibyte) {
            guard written < effort.cacheSize else { break }
            let block = start..<min(start + mebibyte, limit)
            var parts = Array(spare.stretches(in: block))
            if parts != [block], looksLeft > 0 {
                looksLeft -= 1
                if try card.read(block.prefix(sectorSize))?.isUniform == true, try card.read(block)?.isUniform == true {
                    parts = [block]
                }
            }
            for hole in parts.isEmpty ? [] : marked where hole.overlaps(block) {
                parts = parts.flatMap {
                    [$0.clamped(to: 0..<hole.lowerBound), $0.clamped(to: hole.upperBound..<limit)]
                }
                .filter { !$0.isEmpty }
            }
            for part in parts {
                try advance(part.count)
                written += part.count
                guard let bytes = try part.lowerBound >= void ? card.read(part) : card.readSurely(part) else {
                    continue
                }
                if loan.marks.appear(in: bytes) {
                    if void == limit { echoes.listen(to: bytes, at: part.lowerBound, for: loan.marks) }
                } else {
                    try card.write(bytes, at: part.lowerBound)
                }
            }
        }
        try card.flush()
        report.cacheBytes = written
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
    fileprivate var pieces: [Self] {
        var pieces: [Self] = []
        forEachPiece(of: UndoFile.longestRange) { pieces.append($0) }
        return pieces
    }
}
