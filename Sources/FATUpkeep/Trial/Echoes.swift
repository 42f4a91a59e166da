import FATSupport

/// Marks that were read at another address than they were written to.
struct Echoes {
    /// The largest number that divides every distance. Zero while there are none.
    private var period = 0
    private var lowest = Int.max

    var isEmpty: Bool { period == 0 }

    /// `bytes` were read at `offset`.
    mutating func listen(to bytes: [UInt8], at offset: Int, for marks: Marks) {
        for start in stride(from: 0, to: bytes.count, by: Marks.unit) {
            guard let address = marks.address(in: bytes, at: start), address != offset + start else { continue }
            note(address, heardAt: offset + start)
        }
    }

    mutating func note(_ address: Int, heardAt place: Int) {
        lowest = min(lowest, address, place)
        var rest = abs(address - place)
        while rest > 0 { (period, rest) = (rest, period % rest) }
    }

    /// A size below which none of these addresses meet. They were looked for every `spacing` bytes.
    func realSize(of card: SuspectCard, spacing: Int) throws(VolumeError) -> Int {
        let size = period.roundedDown(to: card.device.sectorSize)
        if lowest < period { return size }
        if size < card.device.size, let first = try card.read(card.sector(at: 0)), !first.isUniform,
            try card.read(card.sector(at: size)) == first
        {
            return size
        }
        // It wraps onto some later part, and all that is sure is that this starts near the lowest echo.
        return max(lowest - spacing, 0).roundedDown(to: spacing)
    }
}
