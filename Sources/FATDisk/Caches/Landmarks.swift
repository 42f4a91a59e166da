import FATSupport

/// Copies of chosen sectors as they were last written, which outlive their windows. They spare a read for each.
struct Landmarks {
    private static let byteLimit = 2 * mebibyte

    private let offsets: @Sendable (Range<Int>) -> [Int]
    private var sectors: [NumberKey: [UInt8]] = [:]

    /// `offsets` gives those that start within a range. Whether one is chosen must not depend on that range.
    init(at offsets: @escaping @Sendable (Range<Int>) -> [Int]) { self.offsets = offsets }

    subscript(offset: Int) -> [UInt8]? { sectors[offset] }

    /// The device has taken `place`, which lies in `window`.
    mutating func noteWrite(of place: Range<Int>, from window: DataWindow) {
        for offset in offsets(place) where offset % window.sectorSize == 0 {
            let hasRoom = sectors.count * window.sectorSize < Self.byteLimit
            sectors[offset] = hasRoom ? Array(window[Range(start: offset, count: window.sectorSize)]) : nil
        }
    }

    mutating func forget() { sectors = [:] }
}
