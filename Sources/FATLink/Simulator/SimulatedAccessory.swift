import FATDisk
import FATSupport
import Glibc

/// An accessory in software, at the end of an imperfect wire. One thread serves; any thread may call ``stop()``.
///
///     stream → splitter → inbound wire → parser → responder → outbound wire → stream
package final class SimulatedAccessory: @unchecked Sendable {
    /// Several windows' worth. Only a host that breaks the rules fills it, and then it has to wait.
    private static let backlogLimit = 8 * mebibyte

    private let stopped: WakeEvent
    private let capture: LinkCapture?
    private var responder: LinkResponder
    private var inbound: Wire
    private var outbound: Wire

    package init(
        medium: any BlockDevice, conditions: WireConditions = WireConditions(), battery: Battery? = nil,
        capture: LinkCapture? = nil
    ) throws(VolumeError) {
        stopped = try WakeEvent()
        self.capture = capture
        // On a slow wire, small frames keep each answer well within the host's patience.
        let transferSize = min((conditions.bytesPerSecond ?? .max) / 4, Frame.transferLimit)
        responder = LinkResponder(medium: medium, transferSize: transferSize)
        responder.battery = battery
        inbound = Wire(conditions, direction: 1)
        outbound = Wire(conditions, direction: 2)
    }

    /// How often each fault has struck. Ask once serving has ended.
    package var faultCounts: [WireConditions.Fault: Int] {
        inbound.faultCounts.merging(outbound.faultCounts, uniquingKeysWith: +)
    }

    package func stop() { stopped.signal() }

    /// Serves one host after another until it is stopped. A host that comes meanwhile hears nothing.
    package func serve(_ listener: SocketListener) {
        while stopped.wait(for: listener.descriptor.number) != .signalled {
            if let stream = listener.accept() { serve(stream) }
        }
    }

    /// Serves on a serial port until it is stopped. There, a disconnection only loses what is under way.
    package func serve(port: ByteStream) throws(VolumeError) {
        repeat { serve(port) } while inbound.isBroken || outbound.isBroken
        guard stopped.wait(until: .now) == .signalled else { throw VolumeError(ENODEV, "the port has hung up") }
    }

    /// Serves until the stream breaks or the accessory is stopped.
    private func serve(_ stream: ByteStream) {
        var parser = FrameParser(payloadLimit: responder.payloadLimit)
        var splitter = parser
        var inbox = [UInt8](zeros: 64 * kibibyte)
        var outbox: ArraySlice<UInt8> = []
        inbound.clear()
        outbound.clear()
        while !inbound.isBroken, !outbound.isBroken {
            let hasRoom = inbound.byteCount + outbound.byteCount < Self.backlogLimit
            let times = [
                inbound.nextArrival, outbox.isEmpty ? outbound.nextArrival : nil, splitter.pauseTime, parser.pauseTime,
            ]
            let events = (hasRoom ? POLLIN : 0) | (outbox.isEmpty ? 0 : POLLOUT)
            let outcome = stopped.wait(
                for: stream.descriptor.number, events: events, until: times.compactMap { $0 }.min())
            guard outcome != .signalled, let count = hasRoom ? stream.receive(into: &inbox) : 0 else { return }

            for event in splitter.events(after: inbox[..<count]) {
                if case .frame(let frame) = event { inbound.carry(frame.bytes) }
                if case .oversized(let frame, let length) = event { inbound.carry(frame.header(announcing: length)) }
            }
            let arrived = inbound.arrival() ?? []
            if !arrived.isEmpty { capture?.record(arrived, from: .host) }
            for event in parser.events(after: arrived) {
                if let reply = responder.reply(to: event) { outbound.carry(reply.bytes) }
            }
            if outbox.isEmpty, let bytes = outbound.arrival() {
                capture?.record(bytes, from: .accessory)
                outbox = bytes
            }
            guard let sent = outbox.isEmpty ? 0 : stream.send(outbox) else { return }
            outbox = outbox.dropFirst(sent)
        }
    }
}
