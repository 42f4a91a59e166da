import FATSupport
import Glibc

/// One stay of a card in a reader. Once the reader reports a change, every transfer fails for good.
package protocol CardInReader: BlockDevice {
    /// The stay that is under way now, if that is a later one.
    var successor: (any CardInReader)? { get }
    /// Whether the reader itself has been unplugged.
    var isReaderGone: Bool { get }
}

/// A volume in a reader that may report a change of card when it has merely slept.
///
/// After such a report it goes on only if its ``SectorSums`` prove that the card is the same, and as it was left. File
/// data has no sums, so whoever keeps some must drop it then.
package final class ResumingDevice: BlockDevice {
    package let sums = SectorSums()
    package let size: Int
    package let sectorSize: Int
    package let isReadOnly: Bool
    private let range: Range<Int>
    private let patience: Duration
    private let log: @Sendable (String) -> Void
    private let stay: Locked<any CardInReader>
    /// The writes that a card which lost its power may have dropped, after so many that it cannot have.
    private let unflushed = Locked<(earlierCount: Int, ranges: [Range<Int>])>((0, []))
    /// Held while a failure is looked into, which one thread does for all.
    private let inquiry = Locked<(hasWaited: Bool, isOver: Bool)>((false, false))
    private let forgetters = Locked<[@Sendable () -> Void]>([])

    /// Linux fails every transfer from a reader's report until it next polls the reader, which it does every 2 s.
    /// `patience` must outlast that.
    package init(
        _ card: any CardInReader, range: Range<Int>, patience: Duration = .seconds(4),
        log: @escaping @Sendable (String) -> Void
    ) {
        (self.range, self.patience, self.log) = (range, patience, log)
        (size, sectorSize, isReadOnly) = (range.count, card.sectorSize, card.isReadOnly)
        stay = Locked(card)
    }

    /// Has `forget` called each time, in the order of these calls, before any transfer goes on. It must not wait for one.
    package func whenResuming(_ forget: @escaping @Sendable () -> Void) { forgetters.withLock { $0.append(forget) } }

    /// Looks into a report that no transfer has met yet, for a caller that is about to rely on a cache.
    package func catchUp(willWait: () -> Void) {
        guard case let current = stay.withLock({ $0 }), current.successor != nil else { return }
        willWait()
        _ = stay(after: current)
    }

    package func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        try resuming { card throws(VolumeError) in try card.read(into: &buffer, at: range.lowerBound + offset) }
    }

    package func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        let place = Range(start: offset, count: bytes.byteCount)
        try resuming { card throws(VolumeError) in try card.write(bytes, at: range.lowerBound + offset) }
        sums.forget(place)
        unflushed.withLock { $0.ranges.append(place) }
    }

    package func flush() throws(VolumeError) {
        let count = unflushed.withLock { $0.earlierCount + $0.ranges.count }
        try resuming { card throws(VolumeError) in try card.flush() }
        unflushed.withLock {
            $0.ranges.removeFirst(max(count - $0.earlierCount, 0))
            $0.earlierCount = max(count, $0.earlierCount)
        }
    }

    package func discard(_ range: Range<Int>) throws(VolumeError) {
        try stay.withLock { $0 }.slice(self.range).discard(range)
        sums.forget(range)
    }

    private func resuming(_ transfer: (any BlockDevice) throws(VolumeError) -> Void) throws(VolumeError) {
        let tried = stay.withLock { $0 }
        do { try transfer(tried) } catch {
            guard let next = stay(after: tried) else { throw error }
            try transfer(next)
        }
    }

    /// Nil if the failure stands.
    private func stay(after failed: any CardInReader) -> (any CardInReader)? {
        inquiry.withLock { inquiry in
            if case let current = stay.withLock({ $0 }), current !== failed { return current }
            guard !inquiry.isOver, sums.canRecognise else { return nil }
            let deadline = Uptime.now + (inquiry.hasWaited ? .zero : patience)
            repeat {
                if let next = failed.successor {
                    // A reader that has just woken may not be ready.
                    if let isSame = try? recognises(next, as: failed) {
                        inquiry = (hasWaited: false, isOver: !isSame)
                        log(isSame ? Self.sameCard : Self.otherCard)
                        guard isSame else { return nil }
                        for forget in forgetters.withLock({ $0 }) { forget() }
                        stay.withLock { $0 = next }
                        return next
                    }
                } else if failed.isReaderGone || !failed.slice(range).hasGone(trying: []) && failed.successor == nil {
                    return nil
                }
            } while Uptime.now < deadline && usleep(100_000) == 0
            inquiry = (hasWaited: true, isOver: failed.successor != nil)
            return nil
        }
    }

    private func recognises(_ next: any CardInReader, as old: any CardInReader) throws(VolumeError) -> Bool {
        guard next.size > 0 else { throw VolumeError(ENOMEDIUM) }
        // File data has no sums, so nothing would show that some of it had been dropped.
        guard next.size == old.size, unflushed.withLock({ $0.ranges }).allSatisfy(sums.cover) else { return false }
        return try sums.match(next.slice(range))
    }

    private static let sameCard = "the reader has reported a change, but has the same card, with the same files"
    private static let otherCard = "the card in the reader may be another, or have been changed, and is left alone"
}
