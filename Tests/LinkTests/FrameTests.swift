import FATLink
import FATSupport
import Fuzzing
import TestSupport
import Testing

extension FrameParser {
    mutating func events(after bytes: some Sequence<UInt8>) -> [Event] {
        append(ArraySlice(bytes))
        return drain()
    }

    mutating func drain() -> [Event] {
        var events: [Event] = []
        while let event = next() { events.append(event) }
        return events
    }
}

struct FrameTests {
    private let frames = (0..<3).map {
        Frame(.write, packet: $0, session: 7, payload: Frame.sync + Frame.sync + [UInt8($0), 2, 3])
    }

    @Test func `The checksum is the standard one, in one piece or in two`() {
        let digits = Array("123456789".utf8)
        #expect(CRC32.of(digits) == 0xCBF4_3926)
        #expect(CRC32.of(digits[3...], after: CRC32.of(digits[..<3])) == 0xCBF4_3926)
    }

    @Test func `The checksum of any length is what the definition gives bit by bit`() {
        var random = SeededRandom(seed: 1)
        for bytes in (0...70).map({ random.bytes($0) }) {
            let expected = bytes.reduce(UInt32.max) { sum, byte in
                (0..<8).reduce(sum ^ UInt32(byte)) { sum, _ in sum & 1 == 1 ? sum >> 1 ^ 0xEDB8_8320 : sum >> 1 }
            }
            #expect(CRC32.of(bytes) == ~expected)
        }
    }

    @Test func `The example in the specification is what goes on the wire`() throws {
        let frame = Frame(
            .read, packet: 5, session: 0x1122_3344, serial: 9, payload: SectorRange(first: 2048, count: 8).bytes)
        let documented = try Scratch().sh(
            #"grep -E '^([0-9A-F]{2} )+' "$(dirname "$HERE")/../../docs/link.md" | cut -c1-60 | xargs"#,
            environment: ["HERE": #filePath])
        #expect(frame.bytes.map { String(hex: $0, digits: 2) }.joined(separator: " ") == documented)
    }

    @Test(arguments: [1, 2, 19, 20, 21, 1000])
    func `Frames come out whole however the stream is split`(pieceSize: Int) {
        let stream = [0x0F, 0x0F, 0xF0, 9] + frames.flatMap(\.bytes)
        var (parser, events) = (FrameParser(), [FrameParser.Event]())
        (0..<stream.count).forEachPiece(of: pieceSize) { events += parser.events(after: stream[$0]) }
        #expect(events == frames.map { .frame($0) })
        #expect(parser.skippedCount == 4)
    }

    @Test func `A flipped bit or a lost byte anywhere costs that frame alone`() {
        let middle = frames[1].bytes
        for index in middle.indices {
            var variants = (0..<8).map { bit in middle.enumerated().map { $0 == index ? $1 ^ 1 << bit : $1 } }
            variants.append(Array(middle[..<index] + middle[(index + 1)...]))
            for variant in variants {
                var parser = FrameParser()
                let sound = parser.events(after: frames[0].bytes + variant + frames[2].bytes).filter {
                    if case .frame = $0 { true } else { false }
                }
                #expect(sound == [.frame(frames[0]), .frame(frames[2])])
            }
        }
    }

    @Test func `A pause frees the frames that were taken for a lost payload`() {
        let cut = Frame(.write, packet: 9, session: 7)
        var parser = FrameParser()
        #expect(parser.events(after: cut.header(announcing: 5000) + frames[0].bytes) == [])
        parser.notePause()
        #expect(parser.drain() == [.damaged(cut), .frame(frames[0])])
    }

    @Test func `An oversized frame is refused at its header, and its payload is not kept`() {
        let large = Frame(.write, packet: 1, session: 7)
        var parser = FrameParser(payloadLimit: 520)
        #expect(parser.events(after: large.header(announcing: 521)) == [.oversized(large, length: 521)])
        #expect(parser.events(after: [UInt8](zeros: 400)) == [])
        #expect(parser.bufferedCount < Frame.headerSize)
        #expect(parser.events(after: frames[0].bytes) == [.frame(frames[0])])
    }

    @Test func `Random streams break none of the fuzzer's promises`() {
        var random = SeededRandom(seed: 5)
        for _ in 0..<100 { #expect(exerciseLink(random.bytes(random.below(512))[...]) == nil) }
    }

    @Test func `An identity that makes no sense is refused`() throws {
        let sound = LinkIdentity(size: mebibyte, sectorSize: 512)
        #expect(try LinkIdentity(decoding: sound.bytes) == sound)
        for (offset, value) in [(0, 2), (2, 0), (2, 3), (15, 0xFF), (17, 0), (18, 0), (19, 1)] as [(Int, UInt8)] {
            var bytes = sound.bytes
            bytes[offset] = value
            #expect(throws: VolumeError.self) { try LinkIdentity(decoding: bytes) }
        }
    }
}
