import FATSupport
import TestSupport
import Testing

@Test(arguments: [1, 63, 64, 65, 300])
func `A bit set agrees with an array of booleans`(count: Int) {
    var random = SeededRandom(seed: count)
    var (bits, model) = (BitSet(count: count), [Bool](repeating: false, count: count))
    for _ in 0..<300 {
        let start = random.below(count)
        let range = start..<start + random.below(count - start + 1)
        let value = random.below(2) == 0
        #expect(bits.first(value, in: range) == range.first { model[$0] == value })
        #expect(bits.set(range, to: value) == range.count { model[$0] != value })
        for index in range { model[index] = value }
        #expect(bits.setCount == model.count { $0 })
    }
}
