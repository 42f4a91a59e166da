import FATSupport
import Glibc

/// The host's end of a link: it carries the requests of any number of threads until each is answered.
///
/// It has no thread of its own, and so survives a fork. One of the waiting callers moves the bytes for all.
final class LinkConnection: @unchecked Sendable {
    private static let firstProbeDelay = Duration.milliseconds(10)
    private static let longestProbeDelay = Duration.seconds(1)

    private let monitor = Monitor()
    private let newRequests: WakeEvent
    private var line: LinkLine
    private var window = RequestWindow()
    private var parser = FrameParser()
    private var inbox = [UInt8](zeros: 64 * kibibyte)
    private var outbox: ArraySlice<UInt8> = []
    private var isBeingPumped = false
    /// Set for good: after a timeout, nobody knows which writes are still on their way.
    private var failure: VolumeError?

    private var timeout = Duration.zero
    private var lastProgress = Uptime.now
    private var lastTraffic = Uptime.now
    private var probeDelay = firstProbeDelay

    init(_ line: LinkLine) throws(VolumeError) {
        newRequests = try WakeEvent()
        self.line = line
    }

    /// It comes before the first request, and never while one is under way.
    func configure(session: UInt32, width: Int, timeout: Duration) {
        monitor.withLock { (window.session, window.width, self.timeout) = (session, width, timeout) }
    }

    /// Sends the requests, several at a time, and returns the last one's reply once all have ended.
    @discardableResult
    func perform(_ requests: [LinkRequest]) throws(VolumeError) -> [UInt8] {
        monitor.lock()
        defer { monitor.unlock() }
        if let failure { throw failure }
        if window.isIdle { noteProgress() }
        window.add(requests)
        if isBeingPumped { newRequests.signal() }
        for request in requests {
            while request.outcome == nil {
                if isBeingPumped { monitor.wait() } else { pump() }
            }
        }
        return try requests.map { request throws(VolumeError) in try request.outcome?.get() ?? [] }.last ?? []
    }

    /// Moves bytes until some request ends.
    private func pump() {
        isBeingPumped = true
        do throws(VolumeError) {
            while try !exchange() {}
        } catch {
            failure = error
            window.failAll(error)
        }
        isBeingPumped = false
        monitor.wakeAll()
    }

    /// Returns whether a request has ended.
    private func exchange() throws(VolumeError) -> Bool {
        guard send(), let events = receive(until: wakingTime) else {
            try reconnect()
            return false
        }
        var hasProgressed = false
        for case .frame(let reply) in events where window.receive(reply) { hasProgressed = true }
        if hasProgressed { noteProgress() } else { try requireTimeLeft() }
        return hasProgressed
    }

    private var wakingTime: Uptime {
        var time = lastProgress + timeout
        if outbox.isEmpty { time = min(time, lastTraffic + probeDelay) }
        return min(time, parser.pauseTime ?? time)
    }

    /// Sends as much as the stream takes. False if it has broken.
    private func send() -> Bool {
        while true {
            if outbox.isEmpty {
                guard let frame = window.nextFrame() ?? probeIfDue() else { return true }
                outbox = frame.bytes[...]
            }
            guard let count = line.stream.send(outbox) else { return false }
            guard count > 0 else { return true }
            line.capture?.record(outbox.prefix(count), from: .host)
            outbox = outbox.dropFirst(count)
            lastTraffic = .now
        }
    }

    private func probeIfDue() -> Frame? {
        guard lastTraffic + probeDelay <= .now else { return nil }
        probeDelay = min(probeDelay * 2, Self.longestProbeDelay)
        return window.probe()
    }

    /// Waits for bytes, for room to send, or for new requests. Nil if the stream has broken.
    private func receive(until deadline: Uptime) -> [FrameParser.Event]? {
        let (descriptor, events) = (line.stream.descriptor.number, outbox.isEmpty ? POLLIN : POLLIN | POLLOUT)
        let outcome = monitor.withoutLock { newRequests.wait(for: descriptor, events: events, until: deadline) }
        if outcome == .signalled { newRequests.reset() }
        guard let count = line.stream.receive(into: &inbox) else { return nil }
        if count > 0 {
            line.capture?.record(inbox[..<count], from: .accessory)
            lastTraffic = .now
        }
        return parser.events(after: inbox[..<count])
    }

    /// The session outlives the stream. If the accessory has forgotten it, its replies will say so.
    private func reconnect() throws(VolumeError) {
        let gone = VolumeError(ENODEV, "the accessory has gone")
        guard let redial = line.redial else { throw gone }
        try requireTimeLeft()
        shutdown(line.stream.descriptor.number, Int32(SHUT_RDWR))
        monitor.withoutLock { _ = usleep(5000) }
        do { line.stream = ByteStream(socket: try redial()) } catch {
            throw VolumeError(ENODEV, "\(gone): \(error.context)")
        }
        (parser, outbox) = (FrameParser(), [])
        window.considerAllLost()
    }

    private func noteProgress() { (lastProgress, lastTraffic, probeDelay) = (.now, .now, Self.firstProbeDelay) }

    private func requireTimeLeft() throws(VolumeError) {
        guard lastProgress + timeout <= .now else { return }
        throw VolumeError(
            ETIMEDOUT, "the accessory does not answer",
            remedy: "Check its power, the cable and the port's speed, and that no other host is using it.")
    }
}
