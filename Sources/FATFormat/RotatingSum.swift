/// The one checksum that FAT and exFAT use, in three widths: rotate right by a bit, then add a byte.
struct RotatingSum<Word: FixedWidthInteger & UnsignedInteger> {
    private(set) var value: Word = 0

    static func of(_ bytes: some Sequence<UInt8>) -> Word {
        var sum = Self()
        sum.add(bytes)
        return sum.value
    }

    mutating func add(_ byte: UInt8) { value = (value &>> 1 | value &<< Word(Word.bitWidth - 1)) &+ Word(byte) }

    mutating func add(_ bytes: some Sequence<UInt8>) {
        for byte in bytes { add(byte) }
    }
}
