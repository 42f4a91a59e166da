import FATSupport

/// A cache's windows. None is ever dropped: the one that was used longest ago is put to another use.
struct WindowPool {
    /// It is only taken from the system as it is touched.
    private let arena: AlignedBuffer
    private let sectorSize: Int
    private var windows: [NumberKey: DataWindow] = [:]
    private var uses = 0

    init(count: Int, sectorSize: Int) {
        (arena, self.sectorSize) = (AlignedBuffer(count: count * DataWindow.size, alignment: 2 * mebibyte), sectorSize)
        arena.preferHugePages()
    }

    var all: [NumberKey: DataWindow].Values { windows.values }
    var byteCount: Int { windows.count * DataWindow.size }

    subscript(around offset: Int) -> DataWindow? { windows[offset.roundedDown(to: DataWindow.size)] }

    /// Nil if there is none yet, and none can be spared.
    mutating func use(around offset: Int) -> DataWindow? {
        let window = self[around: offset] ?? spare(for: offset.roundedDown(to: DataWindow.size))
        uses += 1
        window?.lastUse = uses
        return window
    }

    private mutating func spare(for start: Int) -> DataWindow? {
        let window: DataWindow
        if byteCount < arena.bytes.count {
            window = DataWindow(
                bytes: arena.bytes.part(from: byteCount, count: DataWindow.size), sectorSize: sectorSize)
        } else if let oldest = all.lazy.filter({ $0.isReusable }).min(by: { $0.lastUse < $1.lastUse }) {
            (window, windows[oldest.start]) = (oldest, nil)
        } else {
            return nil
        }
        (window.start, windows[start]) = (start, window)
        window.invalidate()
        return window
    }
}
