import FATFormat
import FATSupport

extension FolderSlots {
    /// Visits what looks like a record in `range`, erased or not. The trace counts its slots within `window`, which
    /// starts at the slot `base`. Returns the first end mark, where the visits end unless they are `pastEnd`.
    ///
    /// A sector that cannot be read ends it all, unless there is `passingOver` to tell.
    @discardableResult
    package func forEachTrace(
        in range: Range<Int>, pastEnd: Bool = false, passingOver: ((VolumeError) -> Void)? = nil,
        _ visit: (_ trace: Trace, _ window: [UInt8], _ base: Int, _ isPastEnd: Bool) throws(Halt) -> Void
    ) throws(Halt) -> Int? {
        var (start, end): (Int, Int?) = (range.lowerBound, nil)
        while start < range.upperBound {
            // Most folders end early, so the pieces start small.
            let piece = Range(start: start, count: start < 128 ? 64 : 1024).clamped(to: range)
            let wide = (piece.lowerBound - longestRecord..<piece.upperBound + longestRecord).clamped(to: 0..<count)
            let window = try bytes(of: wide, passingOver: passingOver)
            for slot in piece {
                if records.isEnd(window, at: (slot - wide.lowerBound) * slotSize) {
                    guard pastEnd else { return slot }
                    end = end ?? slot
                } else if let trace = records.trace(at: slot - wide.lowerBound, in: window) {
                    try visit(trace, window, wide.lowerBound, end != nil)
                }
            }
            start = piece.upperBound
        }
        return end
    }

    private func bytes(of slots: Range<Int>, passingOver: ((VolumeError) -> Void)?) throws(Halt) -> [UInt8] {
        guard let passingOver else { return try bytes(of: slots) }
        var joined: [UInt8] = []
        try slots.forEachPiece(of: slotsPerAtom) { piece throws(Halt) in
            do throws(Halt) { joined += try bytes(of: piece) } catch {
                passingOver(try error.failureUnlessWaiting())
                joined += repeatElement(records.filler, count: piece.count).joined()
            }
        }
        return joined
    }
}
