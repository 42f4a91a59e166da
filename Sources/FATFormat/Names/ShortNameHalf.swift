/// The base or the extension of a short name: up to eight bytes in a word, the first lowest, and then blanks.
struct ShortNameHalf: Equatable {
    static let blank = UInt8(ascii: " ")

    private(set) var word = Self.eachByte(blank)

    init() {}

    /// Takes the first `count` bytes of `word`.
    init(word: UInt64, count: Int) {
        let rest = UInt64.max << (8 * count)
        self.word = word & ~rest | self.word & rest
    }

    init(_ bytes: [UInt8]) { for index in bytes.indices { self[index] = bytes[index] } }

    subscript(index: Int) -> UInt8 {
        get { UInt8(truncatingIfNeeded: word &>> (8 &* index)) }
        set { word ^= UInt64(self[index] ^ newValue) &<< (8 &* index) }
    }

    /// Without the blanks at its end.
    var length: Int { 8 &- (word ^ Self.eachByte(Self.blank)).leadingZeroBitCount / 8 }

    /// Whether all is ASCII, and nothing a control character.
    var isPlain: Bool { Self.hasNone(oddBits) }

    /// Whether it is plain, and has neither a dot nor a small letter.
    var isOrdinary: Bool {
        // Adding to plain bytes sets the top bit of each that is at least as large as this.
        func from(_ byte: UInt8) -> UInt64 { word &+ Self.eachByte(0x80 - byte) }
        return Self.hasNone(oddBits | from(0x2E) & ~from(0x2F) | from(0x61) & ~from(0x7B))
    }

    private var oddBits: UInt64 { word | (word &- Self.eachByte(Self.blank)) }

    private static func hasNone(_ topBits: UInt64) -> Bool { topBits & eachByte(0x80) == 0 }
    private static func eachByte(_ byte: UInt8) -> UInt64 { 0x0101_0101_0101_0101 * UInt64(byte) }
}
