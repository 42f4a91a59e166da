import FATSupport

/// A bounded buffer between file data and the device: it gathers writes into large ones, and reads ahead.
///
/// It takes any byte range, from any thread. It holds its lock while it copies, and never while the device works.
/// Without ``startPumps()`` it has no threads, and callers do the transfers that they would otherwise wait for.
/// Unwritten data is then bounded by memory alone, and not by a ``Backlog``, so that a run repeats exactly.
package final class DataCache: @unchecked Sendable {
    /// Two, so that the device has its next command before it has finished the last.
    private static let pumpCount = 2

    private let device: any BlockDevice
    private let sectorSize: Int
    private let willWait: @Sendable () -> Void
    private let now: @Sendable () -> Uptime

    private let monitor = Monitor()
    private let work = Condition()
    private var windows: WindowPool
    private var queue: WriteQueue
    private var landmarks: Landmarks
    private var frozenSectors: [Int] = []
    private var failure: VolumeError?
    private var readAhead: ReadAhead
    private var wanted: [Range<Int>] = []
    private var pumps: [SystemThread] = []
    private var isStopping = false

    /// `willWait` is called on a thread just before it waits for the device. `landmarks` gives the sectors within a range
    /// that ``freeze(sectorsAt:)`` is likely to ask for.
    package init(
        device: any BlockDevice, byteLimit: Int, willWait: @escaping @Sendable () -> Void = {},
        landmarks: @escaping @Sendable (Range<Int>) -> [Int] = { _ in [] },
        now: @escaping @Sendable () -> Uptime = { .now }
    ) {
        let windowCount = max(byteLimit / DataWindow.size, 2)
        (self.device, self.willWait, self.now, sectorSize) = (device, willWait, now, device.sectorSize)
        windows = WindowPool(count: windowCount, sectorSize: sectorSize)
        queue = WriteQueue(windowLimit: max(windowCount * 3 / 4, 1))
        self.landmarks = Landmarks(at: landmarks)
        readAhead = ReadAhead(reach: min(3 * DataWindow.size, windowCount * DataWindow.size / 5))
    }

    /// A number that grows with every write, for ``drain(upTo:)``.
    package var ticket: Int { monitor.withLock { queue.ticket } }

    /// The device has refused data that was accepted.
    package var hasFailed: Bool { monitor.withLock { failure != nil } }

    package var statistics: (unwrittenBytes: Int, cachedBytes: Int) {
        monitor.withLock { (queue.backlog.bytes, windows.byteCount) }
    }

    // MARK: Reading

    /// Reading ahead from here does not pass `fence`.
    package func read(into buffer: UnsafeMutableRawBufferPointer, at offset: Int, fence: Int? = nil) throws(VolumeError)
    {
        monitor.lock()
        defer { monitor.unlock() }
        try load(Range(start: offset, count: buffer.count), fence: fence) { window, piece in
            buffer.part(from: piece.lowerBound - offset, count: piece.count).copyMemory(from: .init(window[piece]))
        }
    }

    /// Shows `use` the bytes where they lie, in one piece or two. False if they cannot all be in memory at once.
    package func lend(_ range: Range<Int>, fence: Int?, to use: ([UnsafeRawBufferPointer]) -> Void) throws(VolumeError)
        -> Bool
    {
        monitor.lock()
        defer { monitor.unlock() }
        var parts: [(window: DataWindow, piece: Range<Int>)] = []
        try load(range, fence: fence) { parts.append(($0, $1)) }
        // Loading one may have cost us another. Keeping each while waiting for the next could leave nobody enough.
        guard parts.allSatisfy({ $0.holds($1) }) else { return false }
        for (window, _) in parts { window.borrowerCount += 1 }
        let bytes = parts.map { UnsafeRawBufferPointer($0[$1]) }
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
            while !windows.all.allSatisfy(\.isIdle) { wait() }
        }
        forgetWhatWasRead()
    }

    /// This neither waits nor transfers. What is on its way to the device, or has yet to go, stays.
    package func forgetWhatWasRead() {
        monitor.withLock {
            landmarks.forget()
            for window in windows.all {
                // Nothing tells which sectors a failed write had, and they may be the only copy.
                if failure != nil, window.dirtySince != nil { continue }
                window.valid = window.dirty
                for run in window.moving where window.leavingSince != nil { window.valid.set(run, to: true) }
            }
        }
    }

    /// Visits each piece of `range` as soon as its window has it, and has the pumps read ahead.
    private func load(_ range: Range<Int>, fence: Int?, _ visit: (DataWindow, Range<Int>) -> Void) throws(VolumeError) {
        try device.requireWithin(range)
        if !pumps.isEmpty, let ahead = readAhead.advice(after: range, fence: fence) {
            ahead.clamped(to: 0..<device.size).forEachPiece(of: DataWindow.size) { piece in
                if wanted.count < queue.windowLimit { wanted.append(piece) }
                work.wakeOne()
            }
        }
        try range.forEachPiece(of: DataWindow.size) { piece throws(VolumeError) in
            visit(try loadedWindow(for: piece), piece)
        }
    }

    private func loadedWindow(for piece: Range<Int>) throws(VolumeError) -> DataWindow {
        while true {
            let window = try window(around: piece.lowerBound)
            guard let missing = window.valid.firstRun(of: false, in: window.sectors(of: piece)) else { return window }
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
            wakePumpIfDue()
        }
        willWait()
        let place = window.place(of: sectors)
        try monitor.withoutLock { () throws(VolumeError) in try device.read(into: window[place], at: place.lowerBound) }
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
            let (target, sectors) = (window[piece], window.sectors(of: piece))
            let source = piece.shifted(by: -offset).clamped(to: bytes.indices)
            target.copyMemory(from: bytes.part(from: source.lowerBound, count: source.count))
            target.part(from: source.count, count: piece.count - source.count).clear()

            window.valid.set(sectors, to: true)
            queue.add(sectors, of: window, endingInPadding: !bytes.isEmpty && source.count < piece.count)
            wakePumpIfDue()
        }
    }

    /// Whether a write of this size is unlikely to wait for the device.
    package func hasRoom(for count: Int) -> Bool {
        monitor.withLock {
            failure == nil && queue.backlog.isWithinLimit(adding: count)
                && count.units(of: DataWindow.size) <= queue.spareCount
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
        do { try device.writeZeros(start..<end) } catch {
            monitor.withLock { failure = failure ?? error }
            throw error
        }
        try forget(start..<end)  // Reading ahead may have brought the old bytes back.
        try write(nothing, at: end, padding: range.upperBound - end)
    }

    /// Returns once every write up to `ticket` has been handed to the device.
    package func drain(upTo ticket: Int) throws(VolumeError) {
        monitor.lock()
        defer { monitor.unlock() }
        while true {
            if let failure { throw failure }
            guard queue.holdsWrites(upTo: ticket) else { return }
            if let window = queue.next(upTo: ticket) { writeOut(window) } else { wait() }
        }
    }

    /// Returns these sectors as the device has them, or nil where it cannot tell. Writes to them wait for ``thaw()``.
    package func freeze(sectorsAt offsets: [Int]) throws(VolumeError) -> [[UInt8]?] {
        monitor.lock()
        defer { monitor.unlock() }
        frozenSectors = offsets
        return try offsets.map { offset throws(VolumeError) in
            let range = Range(start: offset, count: sectorSize)
            while let window = windows[around: offset], window.holds(range) {
                if let failure { throw failure }
                let sector = window.sectors(of: range)
                guard window.dirty[sector.lowerBound] || window.isMoving(sector) else { return Array(window[range]) }
                if window.canLeave { writeOut(window) } else { wait() }
            }
            return landmarks[offset] ?? monitor.withoutLock { try? device.bytes(in: range) }
        }
    }

    /// Ends a commit, after which others may write to the clusters that it has freed.
    package func thaw() {
        monitor.withLock {
            landmarks.forget()
            if !frozenSectors.isEmpty { monitor.wakeAll() }
            frozenSectors = []
        }
    }

    /// The first piece of `range`, once it can be overwritten: there is room, and its partial sectors have been read.
    private func writableWindow(forStartOf range: Range<Int>) throws(VolumeError) -> (DataWindow, Range<Int>) {
        while true {
            if let failure { throw failure }
            let portion = pumps.isEmpty ? DataWindow.size : max(queue.backlog.portion, sectorSize)
            let piece = range.clamped(to: Range(start: range.lowerBound.roundedDown(to: portion), count: portion))
            let isDirty = windows[around: piece.lowerBound]?.dirtySince != nil
            if !pumps.isEmpty && !queue.backlog.hasRoom(for: piece.count) || !isDirty && queue.spareCount <= 0 {
                makeRoom()
                continue
            }
            let window = try window(around: piece.lowerBound)
            let sectors = window.sectors(of: piece)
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

    private func makeRoom() {
        guard let oldest = queue.nextInTurn else { return wait() }
        willWait()
        writeOut(oldest)
    }

    private func writeOut(_ window: DataWindow) {
        let (places, start) = (queue.depart(window), now())
        do throws(VolumeError) {
            try monitor.withoutLock { () throws(VolumeError) in
                for place in places { try device.write(UnsafeRawBufferPointer(window[place]), at: place.lowerBound) }
            }
            queue.arrive(window, after: now() - start)
            for place in places { landmarks.noteWrite(of: place, from: window) }
        } catch {
            failure = failure ?? error
            queue.arrive(window, after: nil)
        }
        wakePumpIfDue()
        monitor.wakeAll()
    }

    // MARK: Windows

    private func window(around offset: Int) throws(VolumeError) -> DataWindow {
        while true {
            if let window = windows.use(around: offset) { return window }
            if let failure, windows.all.allSatisfy(\.isIdle) { throw failure }
            if failure == nil { makeRoom() } else { wait() }
        }
    }

    /// Empties the windows within `range`, as the device is about to hold something newer.
    private func forget(_ range: Range<Int>) throws(VolumeError) {
        monitor.lock()
        defer { monitor.unlock() }
        while windows.all.contains(where: { range.contains($0.start) && !$0.moving.isEmpty }) { wait() }
        if let failure { throw failure }
        queue.drop(range)
        landmarks.forget()
        for window in windows.all where range.contains(window.start) { window.invalidate() }
        monitor.wakeAll()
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
            return exchange(&pumps, with: [])
        }
        for thread in threads { thread.join() }
    }

    private func wakePumpIfDue() { if queue.nextUnasked != nil { work.wakeOne() } }

    private func pump() {
        monitor.lock()
        defer { monitor.unlock() }
        while !isStopping {
            if !wanted.isEmpty {
                // If this fails, a reader that does need the bytes will try again and hear of it.
                _ = try? loadedWindow(for: wanted.removeFirst())
            } else if failure == nil, let window = queue.nextUnasked {
                writeOut(window)
            } else {
                monitor.wait(for: work)
            }
        }
    }
}
