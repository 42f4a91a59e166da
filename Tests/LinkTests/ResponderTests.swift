import FATDisk
import FATLink
import FATSupport
import Testing

final class ResponderTests {
    private let medium = MemoryDevice(size: 64 * kibibyte)
    private lazy var responder = LinkResponder(medium: medium, transferSize: 1024, window: 4)

    private func status(of frame: Frame) -> Frame.Status? { responder.reply(to: .frame(frame))?.status }

    private func offer() throws -> UInt32 {
        let reply = responder.reply(to: .frame(Frame(.identify, packet: 0, session: 0)))
        return try LinkIdentity(decoding: reply?.payload ?? []).offer
    }

    private func write(_ value: UInt8, packet: UInt32, in session: UInt32, sector: UInt64 = 0) -> Frame {
        let payload = SectorRange(first: sector, count: 1).address + [UInt8](repeating: value, count: 512)
        return Frame(.write, packet: packet, session: session, payload: payload)
    }

    @Test(arguments: [0, UInt32.max - 2])
    func `A late repeat never overwrites a newer write`(first: UInt32) throws {
        let session = try offer()
        let old = write(100, packet: first, in: session)
        #expect(status(of: old) == .ok)
        for step in 1...9 as ClosedRange<UInt8> {
            #expect(status(of: write(step, packet: first &+ UInt32(step), in: session)) == .ok)
            #expect(status(of: old) == (step < 4 ? .ok : nil))
            #expect(try medium.bytes(in: 0..<1) == [step])
        }
    }

    @Test func `A new session shuts out the old one, and a stray identify does not`() throws {
        let old = try offer()
        #expect(status(of: write(1, packet: 0, in: old)) == .ok)
        let (withdrawn, new) = (try offer(), try offer())
        #expect(status(of: write(2, packet: 1, in: old)) == .ok)
        #expect(status(of: write(3, packet: 0, in: withdrawn)) == .noSession)
        #expect(status(of: write(4, packet: 0, in: new)) == .ok)
        #expect(status(of: write(5, packet: 2, in: old)) == .noSession)
        #expect(try medium.bytes(in: 0..<1) == [4])
    }

    @Test func `Bad requests are refused with their cause`() throws {
        let session = try offer()
        func read(_ first: UInt64, _ count: UInt32) -> Frame.Status? {
            status(
                of: Frame(.read, packet: 0, session: session, payload: SectorRange(first: first, count: count).bytes))
        }
        #expect([read(126, 2), read(127, 2), read(.max, 1)] == [.ok, .outOfRange, .outOfRange])
        #expect([read(0, 3), read(0, .max), read(0, 0)] == [.oversized, .oversized, .malformed])
        #expect(status(of: Frame(.write, packet: 1, session: session, payload: [1, 2, 3])) == .malformed)
        #expect(status(of: write(1, packet: 2, in: session, sector: 128)) == .outOfRange)
        #expect(status(of: Frame(.init(rawValue: 99), packet: 3, session: session)) == .unsupported)
    }
}
