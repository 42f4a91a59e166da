import FATDisk
import FATLink
import FATSupport

/// Feeds a stream to the frame parser, and its frames to an accessory, to the host's decoders and to the transcript.
///
/// The input is a script for the stream, because random bytes would never get past a CRC.
package func exerciseLink(_ script: ArraySlice<UInt8>) -> String? {
    var responder = LinkResponder(medium: MemoryDevice(size: 8 * kibibyte), transferSize: 1024, window: 4)
    let greeting = responder.reply(to: .frame(Frame(.identify, packet: 0, session: 0)))
    guard let session = try? LinkIdentity(decoding: greeting?.payload ?? []).offer else { return "no session" }
    let stream = stream(from: script, session: session)
    let limit = responder.payloadLimit

    guard let events = parse(stream, inPiecesOf: stream.count + 1, limit: limit),
        let split = parse(stream, inPiecesOf: 1 + script.count % 37, limit: limit)
    else { return "the parser holds more than a frame" }
    guard events == split else { return "the frames depend on how the stream is split" }
    for event in events {
        if case .frame(let frame) = event {
            guard frame.payload.count <= limit else { return "an oversized frame got through" }
            _ = try? LinkIdentity(decoding: frame.payload)
        }
        guard responder.reply(to: event)?.payload.count ?? 0 <= limit else { return "a reply is oversized" }
    }
    var transcript = Transcript()
    let lines = transcript.add(stream, from: .host, at: 0) + transcript.finish(.host)
    return lines.allSatisfy { $0 == $0.printable } ? nil : "a transcript could steer a terminal"
}

/// Each step is a kind, a command, a packet number, a length, and that many bytes.
private func stream(from script: ArraySlice<UInt8>, session: UInt32) -> [UInt8] {
    var (script, stream) = (script, [UInt8]())
    while script.count >= 4 {
        let step = Array(script.prefix(4))
        let bytes = Array(script.dropFirst(4).prefix(Int(step[3] % 64)))
        script = script.dropFirst(4 + bytes.count)
        let packet = UInt32(truncatingIfNeeded: Int8(bitPattern: step[2]))
        var frame = Frame(.init(rawValue: step[1] % 8), packet: packet, session: session, payload: bytes)
        frame.isReply = step[1] >= 0x80
        switch step[0] % 6 {
        case 0: stream += bytes
        case 1: stream += frame.header(announcing: Int(step[2]) << 8 | Int(step[3]))
        case 2: stream += frame.bytes.dropLast(Int(step[0] / 6))
        case 3:
            frame.payload += [UInt8](zeros: 512 * Int(step[3] / 64))
            fallthrough
        default: stream += frame.bytes
        }
    }
    return stream
}

/// Nil if the parser's buffer outgrows its bound.
private func parse(_ stream: [UInt8], inPiecesOf size: Int, limit: Int) -> [FrameParser.Event]? {
    var (parser, events) = (FrameParser(payloadLimit: limit), [FrameParser.Event]())
    for start in stride(from: 0, to: stream.count, by: size) {
        parser.append(stream[start...].prefix(size))
        while let event = parser.next() { events.append(event) }
        guard parser.bufferedCount < Frame.headerSize + limit + Frame.trailerSize else { return nil }
    }
    parser.notePause()
    while let event = parser.next() { events.append(event) }
    return parser.bufferedCount == 0 ? events : nil
}
