import FATSupport

/// The windows whose data has yet to reach the device, and which of them is to go next.
struct WriteQueue {
    /// So many may wait or be on their way.
    let windowLimit: Int
    private(set) var backlog = Backlog()
    /// It grows with every write.
    private(set) var ticket = 0
    /// Oldest first.
    private var waiting: [DataWindow] = []
    private var leaving: [DataWindow] = []
    /// The window of the last write, if only padding has reached its end. Sent now, it would make the next append wait
    /// for the device, and be written again.
    private var padded: DataWindow?

    init(windowLimit: Int) { self.windowLimit = windowLimit }

    var spareCount: Int { windowLimit - waiting.count - leaving.count }

    /// The oldest that can go, if the device is idle.
    var nextInTurn: DataWindow? { leaving.isEmpty ? waiting.first(where: \.canLeave) : nil }

    /// One that is to go although nobody waits for it: a writer has reached its end, or much is waiting.
    var nextUnasked: DataWindow? {
        waiting.first { $0.canLeave && $0.dirty[$0.dirty.count - 1] && $0 !== padded }
            ?? (backlog.isHalfFull ? nextInTurn : nil)
    }

    func next(upTo ticket: Int) -> DataWindow? { waiting.first { $0.canLeave && $0.dirtySince ?? 0 <= ticket } }

    func holdsWrites(upTo ticket: Int) -> Bool {
        waiting.first?.dirtySince ?? .max <= ticket || leaving.contains { $0.leavingSince ?? .max <= ticket }
    }

    mutating func add(_ sectors: Range<Int>, of window: DataWindow, endingInPadding: Bool) {
        ticket += 1
        if sectors.upperBound == window.allSectors.upperBound {
            padded = endingInPadding ? window : nil
        } else if padded !== window {
            padded = nil
        }
        backlog.runs += 1 - window.dirtyRunCount(touching: sectors)
        backlog.bytes += window.dirty.set(sectors, to: true) * window.sectorSize
        guard window.dirtySince == nil else { return }
        window.dirtySince = ticket
        waiting.append(window)
    }

    /// Returns the places on the device that are now to be written.
    mutating func depart(_ window: DataWindow) -> [Range<Int>] {
        window.moving = window.dirty.runs(of: true, in: window.allSectors)
        for run in window.moving { window.dirty.set(run, to: false) }
        (window.leavingSince, window.dirtySince) = (window.dirtySince, nil)
        waiting.removeAll { $0 === window }
        leaving.append(window)
        return window.moving.map(window.place)
    }

    /// With no `duration` the write has failed. The window then keeps the data, so that it can be saved elsewhere.
    mutating func arrive(_ window: DataWindow, after duration: Duration?) {
        if let duration {
            let (bytes, runs) = (window.moving.reduce(0) { $0 + $1.count } * window.sectorSize, window.moving.count)
            (backlog.bytes, backlog.runs) = (backlog.bytes - bytes, backlog.runs - runs)
            backlog.learn(bytes: bytes, runs: runs, took: duration)
        } else {
            window.dirtySince = window.leavingSince
        }
        (window.moving, window.leavingSince) = ([], nil)
        leaving.removeAll { $0 === window }
    }

    /// A write that goes around the cache has overtaken all within `range`.
    mutating func drop(_ range: Range<Int>) {
        ticket += 1
        for window in waiting where range.contains(window.start) {
            backlog.runs -= window.dirtyRunCount(touching: window.allSectors)
            backlog.bytes -= window.dirty.set(window.allSectors, to: false) * window.sectorSize
            window.dirtySince = nil
        }
        waiting.removeAll { $0.dirtySince == nil }
    }
}
