import FATSupport
import Glibc

/// A bounded buffer between file data and the device: it gathers writes into large ones, and reads ahead.
///
/// It takes any byte range, from any thread. It holds its lock while it copies, and never while the device works.
/// Without ``startPumps()`` it has no threads, and callers do the transfers that they would otherwise wait for.
/// Unwritten data is then bounded by memory alone, and not by a ``Backlog``, so that a run repeats exactly.
package final class DataCache: @unchecked Sendable {
    /// Two, so that the device has its next command before it has finished the last.
    private static let pumpCount = 2
    private static let hugePage = 2 * mebibyte

    private let device: any BlockDevice
    private let sectorSize: Int
    private let willWait: @Sendable () -> Void
    private let now: @Sendable () -> Uptime
    /// Memory for windows. It is only taken from the system as it is touched.
    private let arena: AlignedBuffer
    private let dirtyWindowLimit: Int

    private let monitor = Monitor()
    private let work = Condition()
    private var windows: [Int: DataWindow] = [:]
    /// Oldest first.
    private var dirtyWindows: [DataWindow] = []
    private var leavingWindows: [DataWindow] = []
    private var backlog = Backlog()
    private var uses = 0
    private var tickets = 0
    private var frozenSectors: [Int] = []
    private var failure: VolumeError?
    private var readAhead: ReadAhead
    private var wanted: [Range<Int>] = []
    private var pumps: [SystemThread] = []
    private var isStopping = false

    /// `willWait` is called on a thread just before it waits for the device.
    package init(
        device: any BlockDevice, byteLimit: Int, willWait: @escaping @Sendable () -> Void = {},
        now: @escaping @Sendable () -> Uptime = { .now }
    ) {
        let windowCount = max(byteLimit / DataWindow.size, 2)
        self.device = device
        self.willWait = willWait
        self.now = now
        sectorSize = device.sectorSize
        arena = AlignedBuffer(count: windowCount * DataWindow.size, alignment: Self.hugePage)
        arena.preferHugePages()
        dirtyWindowLimit = max(windowCount * 3 / 4, 1)
        readAhead = ReadAhead(reach: min(3 * DataWindow.size, windowCount * DataWindow.size / 5))
    }

    /// A number that grows with every write, for ``drain(upTo:)``.
    package var ticket: Int { monitor.withLock { tickets } }

    /// The device has refused data that was accepted.
    package var hasFailed: Bool { monitor.withLock { failure != nil } }

    package var statistics: (unwrittenBytes: Int, cachedBytes: Int) {
        monitor.withLock { (backlog.bytes, cachedBytes) }
    }

    // MARK: Reading

    /// Reading ahead from here does not pass `fence`.
    package func read(into buffer: UnsafeMutableRawBufferPointer, at offset: Int, fence: Int? = nil) throws(VolumeError)
    {
        let range = Range(start: offset, count: buffer.count)
        try device.requireWithin(range)
        monitor.lock()
        defer { monitor.unlock() }
        if !pumps.isEmpty, let ahead = readAhead.advice(after: range, fence: fence) { want(ahead) }
        try range.forEachPiece(of: DataWindow.size) { piece throws(VolumeError) in
            let window = try loadedWindow(for: piece)
            buffer.part(from: piece.lowerBound - offset, count: piece.count)
                .copyMemory(from: .init(window.bytes.part(from: piece.lowerBound - window.start, count: piece.count)))
        }
    }

    /// Shows `use` the bytes where they lie, in one piece or two. False if they cannot all be in memory at once.
    package func lend(_ range: Range<Int>, fence: Int?, to use: ([UnsafeRawBufferPointer]) -> Void) throws(VolumeError)
        -> Bool
    {
        try device.requireWithin(range)
        monitor.lock()
        defer { monitor.unlock() }
        if !pumps.isEmpty, let ahead = readAhead.advice(after: range, fence: fence) { want(ahead) }
        var parts: [(window: DataWindow, piece: Range<Int>)] = []
        try range.forEachPiece(of: DataWindow.size) { piece throws(VolumeError) in
            parts.append((try loadedWindow(for: piece), piece))
        }
        // Loading one may have cost us another. Keeping each while waiting for the next could leave nobody enough.
        func isThere(_ window: DataWindow, _ piece: Range<Int>) -> Bool {
            window.start == piece.lowerBound.roundedDown(to: DataWindow.size)
                && window.valid.first(false, in: sectors(of: piece)) == nil
        }
        guard parts.allSatisfy(isThere) else { return false }
        for (window, _) in parts { window.borrowerCount += 1 }
        let bytes = parts.map { UnsafeRawBufferPointer($0.bytes.part(from: $1.lowerBound - $0.start, count: $1.count)) }
        monitor.withoutLock { use(bytes) }
        for (window, _) in parts { window.borrowerCount -= 1 }
        monitor.wakeAll()
        return true
    }

    /// Hands all writes to the device and forgets what was read, so that the next read of anything asks the device.
    package func empty() throws(VolumeError) {
        try drain(upTo: ticket)
        monitor.withLock {
            wanted = []
            readAhead.reset()
            while windows.values.contains(where: { !$0.moving.isEmpty || $0.borrowerCount > 0 }) { wait() }
            for window in windows.values where window.isReusable { window.valid.set(window.allSectors, to: false) }
        }
    }

    private func want(_ range: Range<Int>) {
        range.clamped(to: 0..<device.size).forEachPiece(of: DataWindow.size) { piece in
            if wanted.count < dirtyWindowLimit { wanted.append(piece) }
            work.wakeOne()
        }
    }

    private func loadedWindow(for piece: Range<Int>) throws(VolumeError) -> DataWindow {
        while true {
            let window = try window(around: piece.lowerBound)
            guard let missing = window.valid.firstRun(of: false, in: sectors(of: piece)) else { return window }
            try load(missing, of: window)
        }
    }

    /// Lets go of the lock, so the caller must look again at what it needs.
    private func load(_ sectors: Range<Int>, of window: DataWindow) throws(VolumeError) {
        guard window.moving.isEmpty else { return wait() }
        window.moving = [sectors]
        defer {
            window.moving = []
            monitor.wakeAll()
            if window.isRipe { work.wakeOne() }
        }
        willWait()
        let (bytes, offset) = place(of: sectors, in: window)
        try monitor.withoutLock { () throws(VolumeError) in try device.read(into: bytes, at: offset) }
        window.valid.set(sectors, to: true)
    }

    // MARK: Writing

    /// Writes `bytes`, and then `padding` zeros. Padding to the end of a sector saves reading it first.
    package func write(_ bytes: UnsafeRawBufferPointer, at offset: Int, padding: Int = 0) throws(VolumeError) {
        let range = Range(start: offset, count: bytes.count + padding)
        try device.requireWithin(range)
        monitor.lock()
        defer { monitor.unlock() }
        var rest = range
        while !rest.isEmpty {
            let (window, piece) = try writableWindow(forStartOf: rest)
            rest = piece.upperBound..<rest.upperBound
            let target = window.bytes.part(from: piece.lowerBound - window.start, count: piece.count)
            let source = Range(start: piece.lowerBound - offset, count: piece.count).clamped(to: bytes.indices)
            target.copyMemory(from: bytes.part(from: source.lowerBound, count: source.count))
            target.part(from: source.count, count: piece.count - source.count).clear()

            tickets += 1
            window.valid.set(sectors(of: piece), to: true)
            backlog.runs += 1 - window.dirtyRunCount(touching: sectors(of: piece))
            backlog.bytes += window.dirty.set(sectors(of: piece), to: true) * sectorSize
            if window.dirtySince == nil {
                window.dirtySince = tickets
                dirtyWindows.append(window)
            }
            if window.isRipe || isPressed { work.wakeOne() }
        }
    }

    /// Whether a write of this size is unlikely to wait for the device.
    package func hasRoom(for count: Int) -> Bool {
        monitor.withLock {
            failure == nil && backlog.isWithinLimit(adding: count)
                && dirtyWindows.count + leavingWindows.count + count.units(of: DataWindow.size) <= dirtyWindowLimit
        }
    }

    /// Whole windows go straight to the device, which may have a cheap way to zero them.
    package func writeZeros(_ range: Range<Int>) throws(VolumeError) {
        let start = range.lowerBound.roundedUp(to: DataWindow.size)
        let end = range.upperBound.roundedDown(to: DataWindow.size)
        let nothing = UnsafeRawBufferPointer(start: nil, count: 0)
        guard start < end else { return try write(nothing, at: range.lowerBound, padding: range.count) }
        try device.requireWithin(range)
        try write(nothing, at: range.lowerBound, padding: start - range.lowerBound)
        willWait()
        try forget(start..<end)
        do { try device.writeZeros(start..<end) } catch { throw monitor.withLock { fail(error) } }
        try forget(start..<end)  // Reading ahead may have brought the old bytes back.
        try write(nothing, at: end, padding: range.upperBound - end)
    }

    /// Returns once every write up to `ticket` has been handed to the device.
    package func drain(upTo ticket: Int) throws(VolumeError) {
        monitor.lock()
        defer { monitor.unlock() }
        func isDue(_ since: Int?) -> Bool { since.map { $0 <= ticket } ?? false }
        while true {
            if let failure { throw failure }
            if let window = dirtyWindows.first(where: { isDue($0.dirtySince) && $0.canLeave }) {
                writeOut(window)
            } else if isDue(dirtyWindows.first?.dirtySince)
                || leavingWindows.contains(where: { isDue($0.leavingSince) })
            {
                wait()
            } else {
                return
            }
        }
    }

    /// Returns these sectors as the device has them, or nil where it cannot tell. Writes to them wait for ``thaw()``.
    package func freeze(sectorsAt offsets: [Int]) throws(VolumeError) -> [[UInt8]?] {
        monitor.lock()
        defer { monitor.unlock() }
        frozenSectors = offsets
        return try offsets.map { offset throws(VolumeError) in
            let range = Range(start: offset, count: sectorSize)
            let sector = sectors(of: range)
            while let window = windows[offset.roundedDown(to: DataWindow.size)], window.valid[sector.lowerBound] {
                if let failure { throw failure }
                guard window.dirty[sector.lowerBound] || window.isMoving(sector) else {
                    return Array(place(of: sector, in: window).bytes)
                }
                if window.canLeave { writeOut(window) } else { wait() }
            }
            return monitor.withoutLock { try? device.bytes(in: range) }
        }
    }

    package func thaw() {
        monitor.withLock {
            if !frozenSectors.isEmpty { monitor.wakeAll() }
            frozenSectors = []
        }
    }

    /// The first piece of `range`, once it can be overwritten: there is room, and its partial sectors have been read.
    private func writableWindow(forStartOf range: Range<Int>) throws(VolumeError) -> (DataWindow, Range<Int>) {
        while true {
            if let failure { throw failure }
            let portion = pumps.isEmpty ? DataWindow.size : max(backlog.portion, sectorSize)
            let piece = range.clamped(to: Range(start: range.lowerBound.roundedDown(to: portion), count: portion))
            let sectors = sectors(of: piece)
            let isDirty = windows[piece.lowerBound.roundedDown(to: DataWindow.size)]?.dirtySince != nil
            if !pumps.isEmpty && !backlog.hasRoom(for: piece.count)
                || !isDirty && dirtyWindows.count + leavingWindows.count >= dirtyWindowLimit
            {
                makeRoom()
                continue
            }
            let window = try window(around: piece.lowerBound)
            if window.isMoving(sectors)
                || frozenSectors.contains(where: { piece.overlaps(Range(start: $0, count: sectorSize)) })
            {
                wait()
            } else if piece.lowerBound % sectorSize != 0, !window.valid[sectors.lowerBound] {
                try load(sectors.prefix(1), of: window)
            } else if piece.upperBound % sectorSize != 0, !window.valid[sectors.upperBound - 1] {
                try load(sectors.suffix(1), of: window)
            } else {
                return (window, piece)
            }
        }
    }

    /// The device is idle, although much is waiting.
    private var isPressed: Bool { leavingWindows.isEmpty && backlog.isHalfFull }

    private func makeRoom() {
        guard leavingWindows.isEmpty, let oldest = dirtyWindows.first(where: \.canLeave) else { return wait() }
        willWait()
        writeOut(oldest)
    }

    private func writeOut(_ window: DataWindow) {
        window.dirty.forEachRun(of: true, in: window.allSectors) { window.moving.append($0) }
        window.dirty.set(window.allSectors, to: false)
        (window.leavingSince, window.dirtySince) = (window.dirtySince, nil)
        dirtyWindows.removeAll { $0 === window }
        leavingWindows.append(window)
        defer { monitor.wakeAll() }

        let writes = window.moving.map { place(of: $0, in: window) }
        let byteCount = writes.reduce(0) { $0 + $1.bytes.count }
        let start = now()
        do throws(VolumeError) {
            try monitor.withoutLock { () throws(VolumeError) in
                for (bytes, offset) in writes { try device.write(UnsafeRawBufferPointer(bytes), at: offset) }
            }
            backlog.bytes -= byteCount
            backlog.runs -= writes.count
            backlog.learn(bytes: byteCount, runs: writes.count, took: now() - start)
        } catch {
            // The window keeps the data, so that it can still be read and saved elsewhere.
            window.dirtySince = window.leavingSince
            _ = fail(error)
        }
        (window.moving, window.leavingSince) = ([], nil)
        leavingWindows.removeAll { $0 === window }
        if window.isRipe || isPressed { work.wakeOne() }
    }

    private func fail(_ error: VolumeError) -> VolumeError {
        failure = failure ?? error
        return error
    }

    // MARK: Windows

    /// A window is never dropped, only put to another use, so this much of the arena is taken.
    private var cachedBytes: Int { windows.count * DataWindow.size }

    private func window(around offset: Int) throws(VolumeError) -> DataWindow {
        let start = offset.roundedDown(to: DataWindow.size)
        while true {
            if let window = windows[start] ?? spareWindow(for: start) {
                uses += 1
                window.lastUse = uses
                return window
            }
            if let failure, windows.values.allSatisfy({ $0.moving.isEmpty && $0.borrowerCount == 0 }) { throw failure }
            if failure == nil { makeRoom() } else { wait() }
        }
    }

    private func spareWindow(for start: Int) -> DataWindow? {
        let window: DataWindow
        if cachedBytes < arena.bytes.count {
            window = DataWindow(
                bytes: arena.bytes.part(from: cachedBytes, count: DataWindow.size), sectorSize: sectorSize)
        } else if let oldest = windows.values.lazy.filter(\.isReusable).min(by: { $0.lastUse < $1.lastUse }) {
            (window, windows[oldest.start]) = (oldest, nil)
        } else {
            return nil
        }
        window.start = start
        window.valid.set(window.allSectors, to: false)
        windows[start] = window
        return window
    }

    /// Empties the windows within `range`, as the device is about to hold something newer.
    private func forget(_ range: Range<Int>) throws(VolumeError) {
        monitor.lock()
        defer { monitor.unlock() }
        while windows.values.contains(where: { range.contains($0.start) && !$0.moving.isEmpty }) { wait() }
        if let failure { throw failure }
        tickets += 1
        dirtyWindows.removeAll { range.contains($0.start) }
        for window in windows.values where range.contains(window.start) {
            backlog.runs -= window.dirtyRunCount(touching: window.allSectors)
            backlog.bytes -= window.dirty.set(window.allSectors, to: false) * sectorSize
            window.valid.set(window.allSectors, to: false)
            window.dirtySince = nil
        }
        monitor.wakeAll()
    }

    private func sectors(of piece: Range<Int>) -> Range<Int> {
        let start = piece.lowerBound % DataWindow.size
        return start / sectorSize..<(start + piece.count).units(of: sectorSize)
    }

    private func place(
        of sectors: Range<Int>, in window: DataWindow
    ) -> (bytes: UnsafeMutableRawBufferPointer, offset: Int) {
        let start = sectors.lowerBound * sectorSize
        return (window.bytes.part(from: start, count: sectors.count * sectorSize), window.start + start)
    }

    private func wait() {
        willWait()
        monitor.wait()
    }

    // MARK: Pumps

    /// Starts the threads that write behind and read ahead. They sleep while there is nothing to do.
    package func startPumps() throws(VolumeError) {
        for _ in 0..<Self.pumpCount {
            let thread = try SystemThread(name: "pump") { self.pump() }
            monitor.withLock { pumps.append(thread) }
        }
    }

    package func stopPumps() {
        let threads = monitor.withLock {
            isStopping = true
            work.wakeAll()
            defer { pumps = [] }
            return pumps
        }
        for thread in threads { thread.join() }
    }

    private func pump() {
        monitor.lock()
        defer { monitor.unlock() }
        while !isStopping {
            if !wanted.isEmpty {
                // If this fails, a reader that does need the bytes will try again and hear of it.
                _ = try? loadedWindow(for: wanted.removeFirst())
            } else if failure == nil, let window = dirtyWindows.first(where: \.isRipe) {
                writeOut(window)
            } else if failure == nil, isPressed, let oldest = dirtyWindows.first(where: \.canLeave) {
                writeOut(oldest)
            } else {
                monitor.wait(for: work)
            }
        }
    }
}
