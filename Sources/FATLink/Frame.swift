import FATSupport

/// One request or reply of the link. docs/link.md is the specification.
///
///     0      2         3        4        8         12       14       16           20        20+n
///     | sync | command | status | packet | session | serial | length | header CRC | payload | frame CRC |
package struct Frame: Equatable, Sendable {
    package struct Command: RawRepresentable, Hashable, Sendable {
        package static let identify = Self(rawValue: 1)
        package static let status = Self(rawValue: 2)
        package static let read = Self(rawValue: 3)
        package static let write = Self(rawValue: 4)
        package static let flush = Self(rawValue: 5)
        package static let trim = Self(rawValue: 6)

        package let rawValue: UInt8

        package init(rawValue: UInt8) { self.rawValue = rawValue }
    }

    package enum Status: UInt8, Sendable {
        case ok, noSession, unsupported, malformed, outOfRange, readOnly, mediumError, oversized
    }

    package static let sync: [UInt8] = [0x0F, 0xF0]
    package static let headerSize = 20
    package static let trailerSize = 4
    /// The most data that any accessory may take or give in one frame.
    package static let transferLimit = 32 * kibibyte
    private static let replyBit: UInt8 = 0x80
    private static let headerCRCOffset = 16

    package var command: Command
    package var isReply = false
    package var status = Status.ok
    /// Names a request, and stays the same when the request is repeated.
    package var packet: UInt32
    package var session: UInt32
    /// Counts the host's transmissions, so that a reply tells which earlier ones were lost.
    package var serial: UInt16
    package var payload: [UInt8]

    package init(_ command: Command, packet: UInt32, session: UInt32, serial: UInt16 = 0, payload: [UInt8] = []) {
        self.command = command
        self.packet = packet
        self.session = session
        self.serial = serial
        self.payload = payload
    }

    package func reply(_ status: Status, payload: [UInt8] = []) -> Frame {
        var reply = Frame(command, packet: packet, session: session, serial: serial, payload: payload)
        (reply.isReply, reply.status) = (true, status)
        return reply
    }

    package var bytes: [UInt8] {
        let header = header(announcing: payload.count)
        var trailer = [UInt8](zeros: Self.trailerSize)
        trailer[at: 0, as: UInt32.self] = Self.checksum(header: header, payload: payload)
        return header + payload + trailer
    }

    package func header(announcing length: Int) -> [UInt8] {
        var header = Self.sync + [UInt8](zeros: Self.headerSize - Self.sync.count)
        header[2] = command.rawValue | (isReply ? Self.replyBit : 0)
        header[3] = status.rawValue
        header[at: 4, as: UInt32.self] = packet
        header[at: 8, as: UInt32.self] = session
        header[at: 12, as: UInt16.self] = serial
        header[at: 14, as: UInt16.self] = UInt16(length)
        header[at: Self.headerCRCOffset, as: UInt32.self] = CRC32.of(header[..<Self.headerCRCOffset])
        return header
    }

    /// The frame that a header announces, still without its payload. Nil if the header is damaged.
    static func announced(by header: [UInt8]) -> (frame: Frame, length: Int)? {
        guard CRC32.of(header[..<headerCRCOffset]) == header[at: headerCRCOffset, as: UInt32.self] else { return nil }
        var frame = Frame(
            Command(rawValue: header[2] & ~replyBit), packet: header[at: 4, as: UInt32.self],
            session: header[at: 8, as: UInt32.self], serial: header[at: 12, as: UInt16.self])
        frame.isReply = header[2] & replyBit != 0
        frame.status = Status(rawValue: header[3]) ?? .mediumError
        return (frame, Int(header[at: 14, as: UInt16.self]))
    }

    /// It carries on from the header's CRC, so that a payload cannot pass under another frame's header.
    static func checksum(header: [UInt8], payload: [UInt8]) -> UInt32 {
        CRC32.of(payload[...], after: header[at: headerCRCOffset, as: UInt32.self])
    }
}
