import FATSupport

/// Finds out where one write near a card's end lands, before any other is risked there.
///
/// A fake may wrap its writes and yet read as blank beyond its flash. What is saved from such an address is then not
/// what a write to it destroys. But flash is mapped in large blocks, so a write keeps its place within one. A sector
/// is saved at each such place, all over the card, and the one that shows the mark gets its bytes back.
struct Sounding {
    /// Of the last so many places, one is taken for the mark.
    private static let choices = 16

    private let card: SuspectCard
    private let places: [Range<Int>]
    /// The sector that gets the mark.
    let target: Range<Int>

    /// Nil if the card ends in data, which shows that it does not read as blank there.
    init?(of card: SuspectCard, below end: Int, placeCount: Int, spare: SpareSpace) throws(VolumeError) {
        let sectorSize = card.device.sectorSize
        let block = max(end.units(of: placeCount).roundedUpToPowerOfTwo, sectorSize)
        // The middle of a block is the least likely to hold a boot sector.
        places = stride(from: (block / 2).roundedDown(to: sectorSize), to: end, by: block).map(card.sector)
        var target = places.suffix(Self.choices).last(where: spare.contains)
        for place in places.suffix(Self.choices).reversed() where target == nil {
            if try card.isBlank(place) { target = place }
        }
        guard let target else { return nil }
        (self.card, self.target) = (card, target)
    }

    /// Returns the lower address at which the mark has turned up, if it has.
    func landing(keeper: Loan.Keeper, advance: (Int) throws(VolumeError) -> Void) throws(VolumeError) -> Int? {
        guard let old = try card.readSurely(target) else { return nil }
        let marks = Marks()
        var (file, remove) = try keeper(UndoFile.Trial(salt: marks.salt, cardSize: card.device.size))
        do throws(VolumeError) {
            for place in places where place.lowerBound < target.lowerBound {
                try advance(place.count)
                if let bytes = try card.read(place) { try file.save(bytes, at: place.lowerBound) }
            }
            try file.save(old, at: target.lowerBound)
            try file.end()
        } catch {
            remove()
            throw error
        }
        try card.write(marks.bytes(for: target), at: target.lowerBound)
        try card.flush()
        let landing = try Loan.settle(file, on: card.device).landing
        // A weak sector has garbled the mark, which is then not known for one.
        if landing == nil, let found = try card.read(target), found != old {
            try card.write(old, at: target.lowerBound)
            try card.flush()
        }
        remove()
        return landing
    }
}
