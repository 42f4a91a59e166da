import FATSupport

/// Spots reads that move forward through the device, and says what to fetch before it is asked for.
///
/// It knows nothing of files, so it also serves a run of small files that were written one after another.
struct ReadAhead {
    private struct Stream {
        var start: Int
        var end: Int
        var fetchedTo: Int
    }

    private static let streamLimit = 8
    /// Reading a gap of this size costs about as much as one more command.
    private static let harmlessGap = 64 * kibibyte

    private let reach: Int
    /// The most recently used is last.
    private var streams: [Stream] = []

    init(reach: Int) { self.reach = reach }

    mutating func reset() { streams = [] }

    mutating func advice(after read: Range<Int>, fence: Int?) -> Range<Int>? {
        // Threads may deliver neighbouring requests slightly out of order.
        let leeway = max(Self.harmlessGap, 2 * read.count)
        guard let index = streams.lastIndex(where: { abs(read.lowerBound - $0.end) <= leeway }) else {
            if streams.count == Self.streamLimit { streams.removeFirst() }
            streams.append(Stream(start: read.lowerBound, end: read.upperBound, fetchedTo: read.upperBound))
            return nil
        }
        var stream = streams.remove(at: index)
        defer { streams.append(stream) }
        stream.end = max(stream.end, read.upperBound)
        stream.fetchedTo = max(stream.fetchedTo, stream.end)

        // The further a stream has come, the further it is trusted to go.
        let span = min(2 * (stream.end - stream.start), reach)
        let step = min(1 << (Int.bitWidth - 1 - max(span / 2, 4096).leadingZeroBitCount), DataWindow.size)
        var target = (stream.end + span).roundedDown(to: step)
        if let fence, fence >= read.upperBound { target = min(target, fence) }
        guard target > stream.fetchedTo else { return nil }
        defer { stream.fetchedTo = target }
        return stream.fetchedTo..<target
    }
}
