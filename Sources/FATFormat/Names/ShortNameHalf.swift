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

    /// The bytes up to that length, and then zeros.
    var trimmed: UInt64 { word ^ Self.eachByte(Self.blank) << (8 &* length) }

    /// Whether all is ASCII, and nothing a control character.
    var isPlain: Bool { (word | (word &- Self.eachByte(Self.blank))) & Self.eachByte(0x80) == 0 }

    /// If it is plain. Adding sets the top bit of each byte from "a" on, or of each past "z".
    var hasSmallLetter: Bool {
        (word &+ Self.eachByte(0x80 - 0x61)) & ~(word &+ Self.eachByte(0x80 - 0x7B)) & Self.eachByte(0x80) != 0
    }

    private static func eachByte(_ byte: UInt8) -> UInt64 { 0x0101_0101_0101_0101 * UInt64(byte) }
}
