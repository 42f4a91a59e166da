import Testing

@testable import FATLink

@Test func `After a break, one request goes out alone until it is answered`() throws {
    var window = RequestWindow()
    window.width = 8
    window.add((0..<4).map { _ in LinkRequest(.flush) })
    func sendAll() -> [Frame] { Array(AnyIterator { window.nextFrame() }) }
    let packets = sendAll().map(\.packet)
    #expect(packets.count == 4)

    window.considerAllLost()
    let repeats = sendAll()
    var reply = try #require(repeats.first)
    #expect(repeats.map(\.packet) == [packets[0]])
    reply.isReply = true
    let hasEnded = window.receive(reply)
    #expect(hasEnded && sendAll().map(\.packet) == Array(packets[1...]))
}
