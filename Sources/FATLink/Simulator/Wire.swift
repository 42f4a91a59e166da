import FATSupport
import Glibc

/// How slow and how unreliable a simulated link is. Each direction is treated alike, and apart.
package struct WireConditions: Sendable {
    package enum Fault: String, CaseIterable, Sendable {
        /// One bit of the frame flips.
        case damage
        /// The frame vanishes.
        case lose
        /// The end of the frame vanishes.
        case cut
        /// The frame comes again, up to 100 frames later.
        case `repeat`
        /// The frame comes in two parts.
        case split
        /// The socket closes, and the host must connect again.
        case disconnect
    }

    /// One way.
    package var latency = Duration.zero
    package var bytesPerSecond: Int?
    /// The share of frames, from 0 to 1, that meets each fault.
    package var faults: [Fault: Double] = [:]
    package var seed = 1

    package init() {}
}

/// One direction of a simulated link. Frames go in; bytes come out when they are due.
struct Wire {
    private let conditions: WireConditions
    private var dice: [UInt16]
    private var travelling: ArraySlice<(due: Uptime, bytes: ArraySlice<UInt8>)> = []
    private var repeats: [(framesToGo: Int, bytes: [UInt8])] = []
    private var busyUntil = Uptime.now
    private(set) var byteCount = 0
    private(set) var isBroken = false
    private(set) var faultCounts: [WireConditions.Fault: Int] = [:]

    init(_ conditions: WireConditions, direction: UInt16) {
        self.conditions = conditions
        dice = [
            direction, UInt16(truncatingIfNeeded: conditions.seed), UInt16(truncatingIfNeeded: conditions.seed >> 16),
        ]
    }

    var nextArrival: Uptime? { travelling.first?.due }

    mutating func carry(_ frame: [UInt8]) {
        var bytes = frame
        if strikes(.disconnect) { isBroken = true }
        if strikes(.repeat) { repeats.append((number(below: 100), frame)) }
        if strikes(.damage) { bytes[number(below: bytes.count)] ^= 1 << number(below: 8) }
        if strikes(.cut) { bytes.removeLast(1 + number(below: bytes.count - 1)) }
        if strikes(.lose) { bytes = [] }
        let seam = strikes(.split) ? number(below: bytes.count) : 0
        transmit(bytes[..<seam])
        transmit(bytes[seam...], after: seam > 0 ? .milliseconds(1) : .zero)

        for late in repeats where late.framesToGo == 0 { transmit(late.bytes[...]) }
        repeats = repeats.filter { $0.framesToGo > 0 }.map { ($0.framesToGo - 1, $0.bytes) }
    }

    /// The bytes that have arrived next, if any have.
    mutating func arrival() -> ArraySlice<UInt8>? {
        guard let (due, bytes) = travelling.first, due <= .now else { return nil }
        travelling[travelling.startIndex].bytes = []
        travelling.removeFirst()
        byteCount -= bytes.count
        return bytes
    }

    /// Drops what is under way. Late repeats stay, to trouble the next connection.
    mutating func clear() { (travelling, byteCount, isBroken, busyUntil) = ([], 0, false, .now) }

    private mutating func transmit(_ bytes: ArraySlice<UInt8>, after pause: Duration = .zero) {
        guard !bytes.isEmpty else { return }
        let duration = conditions.bytesPerSecond.map { Duration.seconds(bytes.count) / $0 } ?? .zero
        busyUntil = max(busyUntil, .now) + (pause + duration)
        travelling.append((busyUntil + conditions.latency, bytes))
        byteCount += bytes.count
    }

    private mutating func strikes(_ fault: WireConditions.Fault) -> Bool {
        guard let rate = conditions.faults[fault], erand48(&dice) < rate else { return false }
        faultCounts[fault, default: 0] += 1
        return true
    }

    private mutating func number(below limit: Int) -> Int { Int(erand48(&dice) * Double(limit)) }
}
