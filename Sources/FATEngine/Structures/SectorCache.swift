import FATDisk
import FATSupport

/// A bounded write-back cache for a volume's own structures. Its owner provides the locking.
///
/// Nothing leaves by itself. The owner edits, takes the edits as a ``SectorBatch``, and writes batches in the
/// order that keeps the volume sound. A batch is a snapshot, so later edits cannot overtake it.
///
/// A page may also hold stale bytes of a neighbouring file. They do no harm: only edited sectors are written.
package final class SectorCache {
    private static let pageSize = CachedPage.size
    private static let (leastRead, mostRead) = (16 * kibibyte, mebibyte)

    /// A read that the cache wants done while its owner's lock is free.
    package struct Miss {
        package let range: Range<Int>
        fileprivate let epoch: Int
    }

    /// What to do about a sector that is not in the cache.
    enum MissPolicy {
        case read
        /// Throw a wait, so that the owner can read it without its lock.
        case halt
    }

    package let device: any BlockDevice

    private var missPolicy = MissPolicy.read
    private let capacity: Int
    private let size: Int
    private let sectorSize: Int
    private var pages: [NumberKey: CachedPage] = [:]
    private var edits: SectorEdits
    /// Empty, with the room that the last ``edit(_:_:)`` took.
    private var workspace: [UInt8] = []
    /// Fresh memory for each read would cost more than the read itself, on a fast device.
    private var spareBuffer: AlignedBuffer?
    private var nextSweep: Int
    private var latest: CachedPage?
    /// Counts batches, since one may outdate a read that began before it.
    private var epoch = 0
    private var lastFetch = 0..<0

    package init(device: any BlockDevice, byteLimit: Int) {
        (self.device, size, sectorSize) = (device, device.size, device.sectorSize)
        edits = SectorEdits(sectorSize: sectorSize)
        capacity = max(byteLimit / Self.pageSize, 64)
        nextSweep = capacity
    }

    package var byteCount: Int { pages.count * Self.pageSize }

    @inline(__always)
    func withMisses<Value, Failure>(_ policy: MissPolicy, _ body: () throws(Failure) -> Value) throws(Failure) -> Value
    {
        let outer = missPolicy
        missPolicy = policy
        defer { missPolicy = outer }
        return try body()
    }

    // MARK: Reading

    package func bytes(in range: Range<Int>) throws(Halt) -> [UInt8] { try bytes(in: CollectionOfOne(range)) }
    package func bytes(at offset: Int, count: Int) throws(Halt) -> [UInt8] { try bytes(in: offset..<offset + count) }

    /// The bytes of all `ranges`, joined.
    package func bytes(in ranges: some Sequence<Range<Int>>) throws(Halt) -> [UInt8] {
        var bytes: [UInt8] = []
        for range in ranges { try append(range, to: &bytes) }
        return bytes
    }

    private func append(_ range: Range<Int>, to bytes: inout [UInt8]) throws(Halt) {
        try requireWithin(range)
        bytes.reserveCapacity(bytes.count + range.count)
        try forEachPiece(of: range) { piece, page in bytes += page[piece] }
    }

    /// For large ranges that have no edits, and would only push out what is of more use.
    package func uncachedBytes(in range: Range<Int>) throws(Halt) -> [UInt8] {
        try halting(try device.bytes(in: range))
    }

    /// Cached bytes around `offset` and the place where they start, for loops that read field after field.
    @inline(__always)
    package func page(around offset: Int) throws(Halt) -> (start: Int, bytes: [UInt8]) {
        let page = try page(at: offset)
        guard page.missing != 0 else { return (offset.roundedDown(to: Self.pageSize), page.bytes) }
        let start = offset.roundedDown(to: sectorSize)
        return (start, Array(page[Range(start: start, count: sectorSize)]))
    }

    func byte(at offset: Int) throws(Halt) -> UInt8 { try page(at: offset).bytes[offset % Self.pageSize] }

    func isZeros(in range: Range<Int>) throws(Halt) -> Bool {
        var isZeros = true
        try forEachPiece(of: range) { piece, page in isZeros = isZeros && page[piece].isZeros }
        return isZeros
    }

    /// Brings `range` into the cache, so that an edit which must not fail finds it there.
    package func load(_ range: Range<Int>) throws(Halt) { try forEachPiece(of: range) { _, _ in } }

    /// The same for a sector that is never to leave it.
    func keep(sectorAt offset: Int) throws(Halt) { try page(at: offset).pins += 1 }

    /// The reads that would bring `ranges` into the cache, as far as a quarter of it holds them.
    func misses(in ranges: [Range<Int>]) -> [Miss] {
        guard !ranges.isEmpty else { return [] }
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

    /// Reads for a miss, within `waiting`, which may let others use the cache. False if the device refuses.
    func fill(_ miss: Miss, waiting: (() -> Bool) -> Bool = { $0() }) -> Bool {
        let isUsual = miss.range.count <= Self.mostRead
        let buffer = (isUsual ? spareBuffer.take() : nil) ?? AlignedBuffer(count: max(miss.range.count, Self.mostRead))
        defer { if isUsual { spareBuffer = buffer } else { withExtendedLifetime(buffer) {} } }
        let (bytes, start) = (buffer.bytes.part(from: 0, count: miss.range.count), miss.range.lowerBound)
        guard waiting({ (try? device.fill(bytes, startingAt: start)) != nil }) else { return false }
        guard miss.epoch == epoch else { return true }
        insert(miss.range) { Array(bytes.part(from: $0.lowerBound - start, count: $0.count)) }
        return true
    }

    // MARK: Editing

    package func write(_ bytes: [UInt8], at offset: Int) throws(Halt) { try write(bytes[...], at: offset) }

    func write(_ bytes: ArraySlice<UInt8>, at offset: Int) throws(Halt) {
        try replace(Range(start: offset, count: bytes.count)) { piece, start in
            bytes.withUnsafeBytes { piece.copyMemory(from: $0.part(from: start - offset, count: piece.count)) }
        }
    }

    /// Spreads `bytes` over `ranges`, in order.
    package func write(_ bytes: [UInt8], over ranges: [Range<Int>]) throws(Halt) {
        for (range, part) in bytes.spread(over: ranges) { try write(part, at: range.lowerBound) }
    }

    package func writeZeros(_ range: Range<Int>) throws(Halt) { try replace(range) { piece, _ in piece.clear() } }

    /// Changes a few bytes. If they stay as they are, nothing is written.
    package func edit(_ range: Range<Int>, _ change: (inout [UInt8]) -> Void) throws(Halt) {
        var bytes = exchange(&workspace, with: [])
        try append(range, to: &bytes)
        change(&bytes)
        try update(bytes[...], at: range.lowerBound)
        bytes.removeAll(keepingCapacity: bytes.count <= Self.leastRead)
        workspace = bytes
    }

    /// Writes bytes unless they are there already.
    func update(_ bytes: ArraySlice<UInt8>, at offset: Int) throws(Halt) {
        var isSame = true
        try forEachPiece(of: Range(start: offset, count: bytes.count)) { piece, page in
            isSame = isSame && page[piece].matches(bytes[piece.shifted(by: bytes.startIndex - offset)])
        }
        if !isSame { try write(bytes, at: offset) }
    }

    func setBits(_ mask: UInt8, to bits: UInt8, at offset: Int) throws(Halt) {
        let (page, index) = (try page(at: offset), offset % Self.pageSize)
        guard case let old = page.bytes[index], old & mask != bits else { return }
        edits.willEdit(offset..<offset + 1, in: page)
        page.bytes[index] = old & ~mask | bits
    }

    /// `fill` gets each cached piece of `range`, and that piece's offset on the device.
    private func replace(_ range: Range<Int>, _ fill: (UnsafeMutableRawBufferPointer, Int) -> Void) throws(Halt) {
        try requireWithin(range)
        try range.forEachPiece(of: Self.pageSize) { piece throws(Halt) in
            let (number, within) = piece.lowerBound.quotientAndRemainder(dividingBy: Self.pageSize)
            if piece.count == Self.pageSize, pages[number] == nil { insert(piece) { [UInt8](zeros: $0.count) } }
            let page = try page(holding: piece, wantedUpTo: piece.upperBound, isReplaced: true)
            edits.willEdit(piece, in: page)
            page.bytes.withUnsafeMutableBytes { fill($0.part(from: within, count: piece.count), piece.lowerBound) }
        }
    }

    /// Makes all the edits of the next batch, and visits each `unit` of bytes that they change, in order, as it was and
    /// as it is. A whole page that was replaced without being read counts as having held zeros.
    func forEachChange(
        of unit: Int, madeBy edit: () throws(Halt) -> Void,
        _ visit: (_ offset: Int, _ old: ArraySlice<UInt8>, _ new: ArraySlice<UInt8>) -> Void
    ) throws(Halt) {
        precondition(edits.pageCount == 0)
        edits.keepsOldBytes = true
        defer { edits.keepsOldBytes = false }
        try edit()
        edits.forEachChange(of: unit, visit)
    }

    /// Takes all edits since the last batch, if there are any. Their pages stay cached until the batch is retired.
    func takeBatch() -> SectorBatch? {
        guard edits.pageCount > 0 else { return nil }
        epoch += 1
        return edits.takeBatch()
    }

    /// Notes that `batch` has reached the device, and is of no more use.
    func retire(_ batch: SectorBatch) { edits.retire(batch) }

    /// Writes all edits and flushes the device, so that no later edit can land before them.
    package func barrier() throws(Halt) {
        guard let batch = takeBatch() else { return }
        try halting(try batch.write(to: device))
        try halting(try device.flush())
        retire(batch)
    }

    /// Edits stay in memory until a barrier, so a long series of independent ones needs some on the way.
    package func spill() throws(Halt) {
        if edits.pageCount * Self.pageSize >= 8 * mebibyte { try barrier() }
    }

    // MARK: Pages

    private func requireWithin(_ range: Range<Int>) throws(Halt) {
        if range.lowerBound < 0 || range.upperBound > size { try halting(try device.requireWithin(range)) }
    }

    @inline(__always)
    private func forEachPiece(of range: Range<Int>, _ visit: (Range<Int>, CachedPage) -> Void) throws(Halt) {
        try requireWithin(range)
        try range.forEachPiece(of: Self.pageSize) { piece throws(Halt) in
            visit(piece, try page(holding: piece, wantedUpTo: range.upperBound))
        }
    }

    @inline(__always)
    private func page(at offset: Int) throws(Halt) -> CachedPage {
        try requireWithin(offset..<offset + 1)
        return try page(holding: offset..<offset + 1, wantedUpTo: offset + 1)
    }

    @inline(__always)
    private func page(holding piece: Range<Int>, wantedUpTo end: Int, isReplaced: Bool = false) throws(Halt)
        -> CachedPage
    {
        let number = piece.lowerBound / Self.pageSize
        let page = if let latest, latest.number == number { latest } else { try turn(to: number, wantedUpTo: end) }
        if page.missing != 0 { try complete(page, with: piece, isReplaced: isReplaced) }
        return page
    }

    private func turn(to number: Int, wantedUpTo end: Int) throws(Halt) -> CachedPage {
        latest = pages[number]
        if latest == nil {
            try fetch(from: number, upTo: end)
            latest = pages[number]
        }
        guard let latest else { throw Halt(kind: .inputOutput, "cannot read at byte \(number * Self.pageSize)") }
        latest.wasUsed = true
        return latest
    }

    /// Reads those sectors of `piece` that `page` lacks, one at a time, unless they are about to be replaced whole.
    private func complete(_ page: CachedPage, with piece: Range<Int>, isReplaced: Bool) throws(Halt) {
        try piece.forEachPiece(of: sectorSize) { part throws(Halt) in
            let bit = CachedPage.sectorBits(of: part, sectorSize: sectorSize)
            if isReplaced, part.count == sectorSize { page.missing &= ~bit }
            guard page.missing & bit != 0 else { return }
            let start = part.lowerBound.roundedDown(to: sectorSize)
            let bytes = try uncachedBytes(in: Range(start: start, count: sectorSize))
            page.bytes.put(bytes, at: start % Self.pageSize)
            page.missing &= ~bit
        }
    }

    /// Reads ahead further each time that a miss follows on from the last one.
    private func fetch(from first: Int, upTo wanted: Int) throws(Halt) {
        let start = first * Self.pageSize
        let ahead = start == lastFetch.upperBound ? 4 * lastFetch.count : 0
        let length = min(max(wanted - start, ahead, Self.leastRead), Self.mostRead, capacity / 4 * Self.pageSize)
        let limit = first + length.units(of: Self.pageSize)
        let end = (first..<limit).first { pages[$0] != nil } ?? limit
        let range = start..<min(end * Self.pageSize, device.size)
        lastFetch = range
        let miss = Miss(range: range, epoch: epoch)
        if missPolicy == .halt { throw .wait(.sectors(miss)) }
        if fill(miss) { return }
        // A bad sector must not cost its neighbours, so each is now read when it is needed.
        insert(range.prefix(Self.pageSize)) { [UInt8](zeros: $0.count) }
        pages[first]?.missing = .max
    }

    /// Adds the pages of `range` that are not there yet.
    private func insert(_ range: Range<Int>, bytes: (_ piece: Range<Int>) -> [UInt8]) {
        if pages.count >= nextSweep { sweep() }
        range.forEachPiece(of: Self.pageSize) { piece in
            let number = piece.lowerBound / Self.pageSize
            if pages[number] == nil { pages[number] = CachedPage(number: number, bytes: bytes(piece)) }
        }
    }

    /// Drops a quarter of the cache, sparing at first the pages that were used since the last sweep.
    private func sweep() {
        latest = nil
        let idle = pages.filter { $0.value.edited == 0 && $0.value.pins == 0 }
        let order = [false, true].flatMap { wasUsed in
            idle.filter { $0.value.wasUsed == wasUsed }.keys.map(\.number).sorted()
        }
        for page in idle.values { page.wasUsed = false }
        for number in order.prefix(max(pages.count - capacity * 3 / 4, 0)) { pages[number] = nil }
        nextSweep = max(capacity, pages.count + pages.count / 4)
    }
}
