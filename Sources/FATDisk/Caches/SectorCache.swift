import FATSupport
import Glibc

/// A bounded write-back cache for a volume's own structures. Its owner provides the locking.
///
/// Nothing leaves by itself. The owner edits, takes the edits as a ``Batch``, and writes batches in the
/// order that keeps the volume sound. A batch is a snapshot, so later edits cannot overtake it.
///
/// A page may also hold stale bytes of a neighbouring file. They do no harm: only edited sectors are written.
package final class SectorCache {
    private static let pageSize = 4096
    private static let leastRead = 16 * kibibyte

    fileprivate final class Page {
        var bytes: [UInt8]
        /// One bit for each sector that has been edited since the last batch.
        var edited: UInt8 = 0
        /// The bytes as of the last batch, while there are edits.
        var unedited: [UInt8] = []
        /// One bit for each sector that the device would not give. It is asked again at each use.
        var missing: UInt8 = 0
        /// How many batches have yet to put this page on the device.
        var pins = 0
        var wasUsed = true

        init(bytes: [UInt8]) { self.bytes = bytes }
    }

    /// Sectors to be written in any order, with neighbours joined.
    package struct Batch {
        fileprivate var writes: [(offset: Int, bytes: [UInt8])] = []
        fileprivate var pages: [Page] = []

        package var isEmpty: Bool { writes.isEmpty }
        package var byteCount: Int { writes.reduce(0) { $0 + $1.bytes.count } }

        package func write(to device: any BlockDevice) throws(VolumeError) {
            for (offset, bytes) in writes { try device.write(bytes, at: offset) }
        }
    }

    /// A read that the cache wants done while its owner's lock is free.
    package struct Miss {
        package let range: Range<Int>
        fileprivate let epoch: Int
    }

    /// Thrown in place of waiting for the device, while ``defersMisses`` is set.
    package static let wouldWait = VolumeError(EAGAIN, "not in the cache")

    package let device: any BlockDevice
    package var defersMisses = false
    package private(set) var miss: Miss?

    private let capacity: Int
    private var pages: [Int: Page] = [:]
    private var editedPages: [Int] = []
    private var nextSweep: Int
    private var latest: (number: Int, page: Page)?
    /// Counts batches, since one may outdate a read that began before it.
    private var epoch = 0
    private var lastFetch = 0..<0

    package init(device: any BlockDevice, byteLimit: Int) {
        self.device = device
        capacity = max(byteLimit / Self.pageSize, 64)
        nextSweep = capacity
    }

    package var byteCount: Int { pages.count * Self.pageSize }
    package var editedByteCount: Int { editedPages.count * Self.pageSize }

    // MARK: Reading

    package func bytes(in range: Range<Int>) throws(VolumeError) -> [UInt8] {
        var bytes: [UInt8] = []
        try append(range, to: &bytes)
        return bytes
    }

    package func append(_ range: Range<Int>, to bytes: inout [UInt8]) throws(VolumeError) {
        try device.requireWithin(range)
        bytes.reserveCapacity(bytes.count + range.count)
        try range.forEachPiece(of: Self.pageSize) { piece throws(VolumeError) in
            let page = try page(holding: piece, wantedUpTo: range.upperBound)
            bytes += page.bytes[Range(start: piece.lowerBound % Self.pageSize, count: piece.count)]
        }
    }

    /// Cached bytes around `offset` and the place where they start, for loops that read field after field.
    package func page(around offset: Int) throws(VolumeError) -> (start: Int, bytes: [UInt8]) {
        try device.requireWithin(offset..<offset + 1)
        let page = try page(holding: offset..<offset + 1, wantedUpTo: offset + 1)
        guard page.missing != 0 else { return (offset.roundedDown(to: Self.pageSize), page.bytes) }
        let start = offset.roundedDown(to: device.sectorSize)
        return (start, Array(page.bytes[Range(start: start % Self.pageSize, count: device.sectorSize)]))
    }

    /// Brings `range` into the cache, so that an edit which must not fail finds it there.
    package func load(_ range: Range<Int>) throws(VolumeError) {
        try device.requireWithin(range)
        try range.forEachPiece(of: Self.pageSize) { piece throws(VolumeError) in
            _ = try page(holding: piece, wantedUpTo: range.upperBound)
        }
    }

    /// The reads that would bring `ranges` into the cache, as far as a quarter of it holds them.
    package func misses(in ranges: [Range<Int>]) -> [Miss] {
        var missing: Set<Int> = []
        for range in ranges where missing.count < capacity / 4 {
            // A little more, since whatever fills the range is probably still at work.
            let wanted = (range.lowerBound..<range.upperBound + Self.leastRead / 2).clamped(to: 0..<device.size)
            let numbers = wanted.lowerBound / Self.pageSize..<wanted.upperBound.units(of: Self.pageSize)
            for number in numbers.prefix(capacity / 4) where pages[number] == nil { missing.insert(number) }
        }
        var reads: [Range<Int>] = []
        for start in missing.sorted().map({ $0 * Self.pageSize }) {
            let first = reads.last?.upperBound == start ? reads.removeLast().lowerBound : start
            reads.append(first..<min(start + Self.pageSize, device.size))
        }
        return reads.map { Miss(range: $0, epoch: epoch) }
    }

    /// Takes in the bytes that were read for a miss.
    package func fill(_ miss: Miss, with bytes: [UInt8]) {
        if miss.epoch == epoch { insert(bytes, at: miss.range.lowerBound) }
    }

    // MARK: Editing

    package func write(_ bytes: [UInt8], at offset: Int) throws(VolumeError) {
        try edit(Range(start: offset, count: bytes.count), replacesAll: true) { piece, start in
            piece.copyBytes(from: bytes[Range(start: start - offset, count: piece.count)])
        }
    }

    package func writeZeros(_ range: Range<Int>) throws(VolumeError) {
        try edit(range, replacesAll: true) { piece, _ in piece.clear() }
    }

    /// Changes `range` in place. `change` gets each cached piece of it, and that piece's offset on the device.
    package func edit(
        _ range: Range<Int>, replacesAll: Bool = false, _ change: (UnsafeMutableRawBufferPointer, Int) -> Void
    ) throws(VolumeError) {
        try device.requireWithin(range)
        try range.forEachPiece(of: Self.pageSize) { piece throws(VolumeError) in
            let (number, within) = piece.lowerBound.quotientAndRemainder(dividingBy: Self.pageSize)
            if replacesAll, piece.count == Self.pageSize, pages[number] == nil {
                insert([UInt8](zeros: Self.pageSize), at: piece.lowerBound)
            }
            let page = try page(holding: piece, wantedUpTo: replacesAll ? piece.upperBound : range.upperBound)
            if page.edited == 0 {
                editedPages.append(number)
                page.unedited = page.bytes
            }
            page.bytes.withUnsafeMutableBytes { change($0.part(from: within, count: piece.count), piece.lowerBound) }
            page.edited |= sectorBits(of: piece)
        }
    }

    /// Visits each `unit` of bytes that the next batch will change, in order, as it was and as it is.
    ///
    /// A whole page that was replaced without being read counts as having held zeros.
    package func forEachChange(
        of unit: Int, _ visit: (_ offset: Int, _ old: ArraySlice<UInt8>, _ new: ArraySlice<UInt8>) -> Void
    ) {
        for number in editedPages.sorted() {
            guard let page = pages[number] else { continue }
            page.bytes.indices.forEachPiece(of: unit) { piece in
                guard page.edited & sectorBits(of: piece) != 0, !page.unedited[piece].matches(page.bytes[piece]) else {
                    return
                }
                visit(number * Self.pageSize + piece.lowerBound, page.unedited[piece], page.bytes[piece])
            }
        }
    }

    /// Takes all edits since the last batch. Their pages stay cached until the batch is retired.
    package func takeBatch() -> Batch {
        var batch = Batch()
        let sectorSize = device.sectorSize
        for number in editedPages.sorted() {
            guard let page = pages[number] else { continue }
            for sector in 0..<Self.pageSize / sectorSize where page.edited & 1 << sector != 0 {
                let offset = number * Self.pageSize + sector * sectorSize
                if batch.writes.last.map({ $0.offset + $0.bytes.count }) != offset { batch.writes.append((offset, [])) }
                batch.writes[batch.writes.count - 1].bytes +=
                    page.bytes[Range(start: sector * sectorSize, count: sectorSize)]
            }
            (page.edited, page.unedited) = (0, [])
            page.pins += 1
            batch.pages.append(page)
        }
        editedPages.removeAll(keepingCapacity: true)
        if !batch.isEmpty { epoch += 1 }
        return batch
    }

    /// Notes that `batch` has reached the device.
    package func retire(_ batch: Batch) {
        for page in batch.pages { page.pins -= 1 }
    }

    /// Writes all edits and flushes the device, so that no later edit can land before them.
    package func barrier() throws(VolumeError) {
        let batch = takeBatch()
        guard !batch.isEmpty else { return }
        try batch.write(to: device)
        try device.flush()
        retire(batch)
    }

    // MARK: Pages

    /// The sectors of a piece within one page, a bit for each.
    private func sectorBits(of piece: Range<Int>) -> UInt8 {
        let (start, sectorSize) = (piece.lowerBound % Self.pageSize, device.sectorSize)
        return UInt8.max << (start / sectorSize) & ~(UInt8.max << (start + piece.count).units(of: sectorSize))
    }

    private func page(holding piece: Range<Int>, wantedUpTo end: Int) throws(VolumeError) -> Page {
        let number = piece.lowerBound / Self.pageSize
        if let latest, latest.number == number, latest.page.missing == 0 { return latest.page }
        if pages[number] == nil { try fetch(from: number, upTo: end) }
        guard let page = pages[number] else { throw VolumeError(EIO, "cannot read at byte \(piece.lowerBound)") }
        if page.missing != 0 { try complete(page, with: piece) }
        page.wasUsed = true
        latest = (number, page)
        return page
    }

    /// Reads those sectors of `piece` that `page` lacks, one at a time.
    private func complete(_ page: Page, with piece: Range<Int>) throws(VolumeError) {
        let sectorSize = device.sectorSize
        try piece.forEachPiece(of: sectorSize) { part throws(VolumeError) in
            guard page.missing & sectorBits(of: part) != 0 else { return }
            let start = part.lowerBound.roundedDown(to: sectorSize)
            let bytes = try device.bytes(in: Range(start: start, count: sectorSize))
            page.bytes.put(bytes, at: start % Self.pageSize)
            if page.edited != 0 { page.unedited.put(bytes, at: start % Self.pageSize) }
            page.missing &= ~sectorBits(of: part)
        }
    }

    /// Reads ahead further each time that a miss follows on from the last one.
    private func fetch(from first: Int, upTo wanted: Int) throws(VolumeError) {
        let start = first * Self.pageSize
        let ahead = start == lastFetch.upperBound ? 4 * lastFetch.count : 0
        let length = min(max(wanted - start, ahead, Self.leastRead), mebibyte, capacity / 4 * Self.pageSize)
        let limit = first + length.units(of: Self.pageSize)
        let end = (first..<limit).first { pages[$0] != nil } ?? limit
        let range = start..<min(end * Self.pageSize, device.size)
        lastFetch = range
        if defersMisses {
            miss = Miss(range: range, epoch: epoch)
            throw Self.wouldWait
        }
        if let bytes = try? device.bytes(in: range) { return insert(bytes, at: start) }
        // A bad sector must not cost its neighbours, so each is now read when it is needed.
        insert([UInt8](zeros: min(Self.pageSize, range.count)), at: start)
        pages[first]?.missing = .max
    }

    private func insert(_ bytes: [UInt8], at start: Int) {
        if pages.count >= nextSweep { sweep() }
        bytes.indices.forEachPiece(of: Self.pageSize) { piece in
            let number = (start + piece.lowerBound) / Self.pageSize
            if pages[number] == nil { pages[number] = Page(bytes: Array(bytes[piece])) }
        }
    }

    /// Drops a quarter of the cache, sparing at first the pages that were used since the last sweep.
    private func sweep() {
        latest = nil
        let idle = pages.filter { $0.value.edited == 0 && $0.value.pins == 0 }
        let order = idle.filter { !$0.value.wasUsed }.keys.sorted() + idle.filter { $0.value.wasUsed }.keys.sorted()
        for page in idle.values { page.wasUsed = false }
        for number in order.prefix(max(pages.count - capacity * 3 / 4, 0)) { pages[number] = nil }
        nextSweep = max(capacity, pages.count + pages.count / 4)
    }
}
