import FATSupport

/// The parts of a card on which nothing depends. It takes at most 4 MiB, so a huge card is known more coarsely.
struct SpareSpace {
    private let grain: Int
    private var bits: BitSet

    /// Nothing is spare yet.
    init(size: Int, sectorSize: Int) {
        grain = max(size.units(of: 1 << 25).roundedUpToPowerOfTwo, sectorSize)
        bits = BitSet(count: size / grain)
    }

    mutating func insert(_ range: Range<Int>) { bits.set(grains(within: range), to: true) }

    mutating func remove(_ range: Range<Int>) {
        bits.set((range.lowerBound / grain..<range.upperBound.units(of: grain)).clamped(to: 0..<bits.count), to: false)
    }

    func contains(_ range: Range<Int>) -> Bool {
        let end = range.upperBound.units(of: grain)
        return end <= bits.count && bits.first(false, in: range.lowerBound / grain..<end) == nil
    }

    /// The spare stretches within `range`, from its start on.
    func stretches(in range: Range<Int>) -> some Sequence<Range<Int>> {
        sequence(state: grains(within: range)) { rest in
            guard let run = bits.firstRun(of: true, in: rest) else { return nil }
            rest = run.upperBound..<rest.upperBound
            return run.lowerBound * grain..<run.upperBound * grain
        }
    }

    func byteCount(in range: Range<Int>) -> Int { bits.setCount(in: grains(within: range)) * grain }

    private func grains(within range: Range<Int>) -> Range<Int> {
        let first = range.lowerBound.units(of: grain)
        return (first..<max(first, range.upperBound / grain)).clamped(to: 0..<bits.count)
    }
}

extension Int {
    var roundedUpToPowerOfTwo: Int { self <= 1 ? 1 : 1 << (bitWidth - (self - 1).leadingZeroBitCount) }
}
