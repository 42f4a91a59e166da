import FATDisk
import FATSupport
import Glibc

/// What an accessory's firmware does: it turns each request into at most one reply.
package struct LinkResponder {
    private typealias Answer = (status: Frame.Status, payload: [UInt8])

    package var battery: Battery?
    private let medium: any BlockDevice
    private var identity: LinkIdentity
    private var isOfferOpen = false
    private var session: UInt32?
    /// For each packet number modulo the window, the newest packet and how it went.
    private var slots: [(packet: UInt32, status: Frame.Status)?] = []

    package init(medium: any BlockDevice, transferSize: Int = Frame.transferLimit, window: Int = 32) {
        self.medium = medium
        identity = LinkIdentity(size: medium.size, sectorSize: medium.sectorSize)
        identity.isReadOnly = medium.isReadOnly
        identity.transferSize = max(transferSize.roundedDown(to: medium.sectorSize), medium.sectorSize)
        identity.window = window
        identity.offer = .random(in: 1 ... .max)
        (identity.manufacturer, identity.model) = ("swiftfat", "Simulator")
        identity.serialNumber = String(hex: identity.offer, digits: 8)
    }

    package var payloadLimit: Int { SectorRange.addressSize + identity.transferSize }

    package mutating func reply(to event: FrameParser.Event) -> Frame? {
        switch event {
        case .frame(let request) where !request.isReply:
            answer(request).map { request.reply($0.status, payload: $0.payload) }
        case .oversized(let request, _) where !request.isReply: request.reply(.oversized)
        default: nil
        }
    }

    private mutating func answer(_ request: Frame) -> Answer? {
        if request.command == .identify {
            identity.offer = max(identity.offer &+ 1, 1)
            isOfferOpen = true
            return (.ok, identity.bytes)
        }
        if isOfferOpen, request.session == identity.offer {
            (session, isOfferOpen) = (request.session, false)
            slots = Array(repeating: nil, count: identity.window)
        }
        guard request.session == session else { return (.noSession, []) }
        guard request.command != .status else { return carryOut(request) }

        // A change is made once: a repeat gets the first answer. A stale packet gets none.
        let slot = Int(request.packet) % slots.count
        if let last = slots[slot] {
            let lead = Int32(bitPattern: request.packet &- last.packet)
            if lead < 0 { return nil }
            if lead == 0, request.command != .read { return (last.status, []) }
        }
        let answer = carryOut(request)
        slots[slot] = (request.packet, answer.status)
        return answer
    }

    private func carryOut(_ request: Frame) -> Answer {
        switch request.command {
        case .status: return (.ok, Battery.bytes(of: battery))
        case .flush: return attempt { () throws(VolumeError) in if !medium.isReadOnly { try medium.flush() } }
        case .read, .write, .trim: break
        default: return (.unsupported, [])
        }
        guard let sectors = sectors(of: request), sectors.count > 0 else { return (.malformed, []) }
        let count = Int(sectors.count) * medium.sectorSize
        guard request.command == .trim || count <= identity.transferSize else { return (.oversized, []) }
        guard count <= medium.size, sectors.first <= (medium.size - count) / medium.sectorSize else {
            return (.outOfRange, [])
        }
        let range = Range(start: Int(sectors.first) * medium.sectorSize, count: count)
        if request.command == .read { return (try? (.ok, medium.bytes(in: range))) ?? (.mediumError, []) }
        guard !medium.isReadOnly else { return (.readOnly, []) }
        return attempt { () throws(VolumeError) in
            if request.command == .trim { return try medium.discard(range) }
            try medium.write(Array(request.payload[SectorRange.addressSize...]), at: range.lowerBound)
        }
    }

    private func sectors(of request: Frame) -> SectorRange? {
        guard request.command == .write else { return SectorRange(decoding: request.payload) }
        let count = request.payload.count - SectorRange.addressSize
        guard count > 0, count % medium.sectorSize == 0 else { return nil }
        return SectorRange(first: request.payload[at: 0, as: UInt64.self], count: UInt32(count / medium.sectorSize))
    }

    private func attempt(_ change: () throws(VolumeError) -> Void) -> Answer {
        do { try change() } catch { return (error.errno == EOPNOTSUPP ? .unsupported : .mediumError, []) }
        return (.ok, [])
    }
}
