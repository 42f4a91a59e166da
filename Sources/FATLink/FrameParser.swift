import FATSupport

/// Finds frames in a stream of untrusted bytes, however it is split.
///
/// If ``next()`` is called until it returns nil, less than one frame of the permitted size stays buffered.
package struct FrameParser {
    package enum Event: Equatable {
        case frame(Frame)
        /// A sound header that announces too long a payload, which is never waited for.
        case oversized(Frame, length: Int)
        /// A sound header whose payload was damaged or cut short.
        case damaged(Frame)
    }

    /// A frame whose bytes pause for this long has lost some of them.
    package static let longestPause = Duration.milliseconds(100)

    /// How many bytes so far belonged to no sound frame.
    package private(set) var skippedCount = 0
    private let payloadLimit: Int
    private var buffer: [UInt8] = []
    private var start = 0
    private var hasPaused = false
    private var lastArrival = Uptime.now

    package init(payloadLimit: Int = Frame.transferLimit + SectorRange.addressSize) { self.payloadLimit = payloadLimit }

    package var bufferedCount: Int { buffer.count - start }
    var pauseTime: Uptime? { bufferedCount > 0 ? lastArrival + Self.longestPause : nil }

    /// For a live stream, on which it notices for itself when a frame's bytes have paused.
    mutating func events(after bytes: ArraySlice<UInt8>) -> [Event] {
        if !bytes.isEmpty {
            append(bytes)
            lastArrival = .now
        } else if let pauseTime, pauseTime <= .now {
            notePause()
        }
        var events: [Event] = []
        while let event = next() { events.append(event) }
        return events
    }

    package mutating func append(_ bytes: ArraySlice<UInt8>) {
        buffer.removeFirst(start)
        buffer += bytes
        (start, hasPaused) = (0, false)
    }

    /// Gives up waiting for the rest of a frame. Whole frames may have been taken for its payload; they come out next.
    package mutating func notePause() { hasPaused = true }

    package mutating func next() -> Event? {
        while bufferedCount >= Frame.headerSize {
            guard buffer[start] == Frame.sync[0], buffer[start + 1] == Frame.sync[1],
                case let header = Array(buffer[Range(start: start, count: Frame.headerSize)]),
                var (frame, length) = Frame.announced(by: header)
            else {
                skip()
                continue
            }
            guard length <= payloadLimit else { return skip(reporting: .oversized(frame, length: length)) }
            let payload = Range(start: start + Frame.headerSize, count: length)
            length += Frame.headerSize + Frame.trailerSize
            guard bufferedCount >= length else { return hasPaused ? skip(reporting: .damaged(frame)) : nil }
            let bytes = Array(buffer[payload])
            guard Frame.checksum(header: header, payload: bytes) == buffer[at: payload.upperBound, as: UInt32.self]
            else { return skip(reporting: .damaged(frame)) }
            frame.payload = bytes
            start += length
            return .frame(frame)
        }
        while hasPaused, bufferedCount > 0 { skip() }
        return nil
    }

    /// Only one byte goes: if bytes were lost, the next frame starts inside this one.
    @discardableResult
    private mutating func skip(reporting event: Event? = nil) -> Event? {
        start += 1
        skippedCount += 1
        return event
    }
}
