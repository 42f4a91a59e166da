import FATSupport

/// One request, from the caller's asking until the accessory's answer. It borrows the waiting caller's memory.
final class LinkRequest {
    let command: Frame.Command
    private let arguments: [UInt8]
    private let data: UnsafeRawBufferPointer?
    private let destination: UnsafeMutableRawBufferPointer?

    /// Given at the first transmission.
    var packet: UInt32 = 0
    /// The count of transmissions at this request's latest one.
    var serial = 0
    /// The reply's payload, unless that went to the destination.
    private(set) var outcome: Result<[UInt8], VolumeError>?

    init(
        _ command: Frame.Command, arguments: [UInt8] = [], data: UnsafeRawBufferPointer? = nil,
        destination: UnsafeMutableRawBufferPointer? = nil
    ) {
        self.command = command
        self.arguments = arguments
        self.data = data
        self.destination = destination
    }

    var payload: [UInt8] { data.map { arguments + $0 } ?? arguments }

    func finish(with reply: Frame) {
        if let failure = reply.status.failure { return fail(failure) }
        guard let destination else {
            outcome = .success(reply.payload)
            return
        }
        guard reply.payload.count == destination.count else {
            return fail(.nonsense("it sent \(reply.payload.count) bytes for a read of \(destination.count)"))
        }
        reply.payload.withUnsafeBytes { destination.copyMemory(from: $0) }
        outcome = .success([])
    }

    func fail(_ failure: VolumeError) { outcome = .failure(failure) }
}

/// Decides what the host sends next. It does no I/O and has no clock.
///
/// The accessory answers in the order of arrival. So a reply shows that every earlier transmission which is still
/// unanswered was lost, and nothing is ever repeated on a guess about timing.
struct RequestWindow {
    var session: UInt32 = 0
    var width = 1
    private var waiting: ArraySlice<LinkRequest> = []
    /// In the order of their packet numbers.
    private var inFlight: [LinkRequest] = []
    /// A random start keeps replies to an earlier host from passing as ours.
    private var nextPacket = UInt32.random(in: 0 ... .max)
    private var sentCount = 0
    /// Transmissions up to this one have been answered or lost.
    private var settledCount = 0
    /// Nothing has been answered since the stream broke. A whole window might break it again before any reply, for ever.
    private var isWary = false

    var isIdle: Bool { waiting.isEmpty && inFlight.isEmpty }

    mutating func add(_ requests: [LinkRequest]) { waiting = ArraySlice(Array(waiting) + requests) }

    mutating func nextFrame() -> Frame? {
        guard !isWary || settledCount == sentCount else { return nil }
        guard let request = inFlight.first(where: { $0.serial <= settledCount }) ?? admit() else { return nil }
        defer { request.serial = sentCount }
        return frame(request.command, packet: request.packet, payload: request.payload)
    }

    /// A tiny request whose only use is its reply, for when the last frames before a silence may have been lost.
    mutating func probe() -> Frame { frame(.status, packet: nextPacket &- 0x8000_0000, payload: []) }

    /// Returns whether the reply finished a request.
    mutating func receive(_ reply: Frame) -> Bool {
        guard reply.isReply, reply.session == session else { return false }
        let age = Int(UInt16(truncatingIfNeeded: sentCount) &- reply.serial)
        settledCount = max(settledCount, sentCount - age)
        guard let index = inFlight.firstIndex(where: { $0.packet == reply.packet && $0.command == reply.command })
        else { return false }
        inFlight.remove(at: index).finish(with: reply)
        isWary = false
        return true
    }

    mutating func considerAllLost() { (settledCount, isWary) = (sentCount, true) }

    mutating func failAll(_ failure: VolumeError) {
        for request in inFlight + waiting { request.fail(failure) }
        (inFlight, waiting) = ([], [])
    }

    /// The accessory remembers `width` packets, so a new one must not push out one that may yet be repeated.
    private mutating func admit() -> LinkRequest? {
        if let oldest = inFlight.first, nextPacket &- oldest.packet >= width { return nil }
        guard let request = waiting.popFirst() else { return nil }
        request.packet = nextPacket
        nextPacket &+= 1
        inFlight.append(request)
        return request
    }

    private mutating func frame(_ command: Frame.Command, packet: UInt32, payload: [UInt8]) -> Frame {
        sentCount += 1
        return Frame(
            command, packet: packet, session: session, serial: UInt16(truncatingIfNeeded: sentCount), payload: payload)
    }
}
