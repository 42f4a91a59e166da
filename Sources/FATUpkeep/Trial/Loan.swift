import FATDisk
import FATSupport

/// Places of a card that a test writes its marks on, once their bytes are durable in an ``UndoFile``.
///
/// All are saved before any is written. On a card that wraps, each address then has the bytes of the flash behind it.
package final class Loan {
    /// Makes an undo file, and gives the way to remove it.
    package typealias Keeper = (UndoFile.Trial) throws(VolumeError) -> (file: UndoFile, remove: () -> Void)

    let marks: Marks
    private let card: SuspectCard
    private var file: UndoFile
    private var saved: Set<Range<Int>> = []
    private var outstanding: Set<Range<Int>> = []

    private init(on card: SuspectCard, marks: Marks, file: UndoFile) {
        (self.card, self.marks, self.file) = (card, marks, file)
    }

    /// Gives the bytes back however `body` ends. If that fails, the file stays.
    static func of<Value>(
        _ pieces: [Range<Int>], on card: SuspectCard, keeper: Keeper, advance: (Int) throws(VolumeError) -> Void,
        _ body: (Loan) throws(VolumeError) -> Value
    ) throws(VolumeError) -> Value {
        let marks = Marks()
        let (file, remove) = try keeper(UndoFile.Trial(salt: marks.salt, cardSize: card.device.size))
        let loan = Loan(on: card, marks: marks, file: file)
        let outcome = Result<Value, VolumeError> { () throws(VolumeError) in
            for piece in pieces {
                try advance(piece.count)
                guard let bytes = try card.readSurely(piece) else { continue }
                try loan.file.save(bytes, at: piece.lowerBound)
                loan.saved.insert(piece)
            }
            try loan.file.end()
            return try body(loan)
        }
        if !loan.outstanding.isEmpty { try loan.giveBack() }
        remove()
        return try outcome.get()
    }

    /// Leaves out a piece that could not be saved.
    func mark(_ piece: Range<Int>) throws(VolumeError) {
        guard saved.contains(piece) else { return }
        outstanding.insert(piece)
        try card.write(marks.bytes(for: piece), at: piece.lowerBound)
    }

    func isMarked(_ piece: Range<Int>) throws(VolumeError) -> Bool {
        try outstanding.contains(piece) ? card.holds(marks.bytes(for: piece), at: piece.lowerBound) : false
    }

    /// `willRestore` sees each piece while it still has its marks.
    func giveBack(willRestore: (Range<Int>) throws(VolumeError) -> Void = { _ in }) throws(VolumeError) {
        var (isStuck, refused) = (false, Set<Range<Int>>())
        try file.forEachSaved { range, bytes throws(VolumeError) in
            guard outstanding.contains(range) else { return }
            try willRestore(range)
            if try !card.write(bytes, at: range.lowerBound) { refused.insert(range) }
        }
        try card.flush()
        for piece in outstanding.sorted(by: { $0.lowerBound < $1.lowerBound }) {
            if try card.read(piece).map(marks.appear) ?? refused.contains(piece) { isStuck = true }
        }
        if isStuck { throw VolumeError(kind: .inputOutput, "the card is faulty: it no longer takes what is written") }
        outstanding = []
    }

    /// What the end of a loan has come across.
    package struct Settlement {
        /// Without any of the marks, the card may be another.
        package fileprivate(set) var hasMarks = false
        /// The first address that showed the mark of a higher one.
        fileprivate(set) var landing: Int?
    }

    /// Ends a loan by the marks that the card shows, as after a test that was cut short.
    ///
    /// Only whole marks are replaced, so whatever has been written since stays.
    package static func settle(_ file: UndoFile, on device: any BlockDevice) throws(VolumeError) -> Settlement {
        var settlement = Settlement()
        guard let trial = file.trial, trial.cardSize == device.size else { return settlement }
        let (card, marks) = (SuspectCard(device), Marks(salt: trial.salt))
        try renewLastMark(of: file, marks, on: card)
        // A cache may still show the mark here. What was saved from here would then spoil the landing anew.
        var origin: Int?
        try file.forEachSaved { range, old throws(VolumeError) in
            guard range.upperBound <= device.size, (range.lowerBound | range.count) % device.sectorSize == 0 else {
                return
            }
            var isMark = BitSet(count: range.count / device.sectorSize)
            let whole = try card.read(range)
            for index in 0..<isMark.count {
                let place = card.sector(at: index * device.sectorSize)
                let offset = range.lowerBound + place.lowerBound
                var found = whole.map { Array($0[place]) }
                if found == nil { found = try card.read(card.sector(at: offset)) }
                guard let bytes = found, offset != origin, let address = marks.address(in: bytes) else { continue }
                isMark[index] = stride(from: 0, to: bytes.count, by: Marks.unit).allSatisfy {
                    marks.address(in: bytes, at: $0) != nil
                }
                if isMark[index], origin == nil, address > offset { (origin, settlement.landing) = (address, offset) }
            }
            try isMark.forEachRun(of: true, in: 0..<isMark.count) { run throws(VolumeError) in
                let part = run.lowerBound * device.sectorSize..<run.upperBound * device.sectorSize
                try device.write(Array(old[part]), at: range.lowerBound + part.lowerBound)
                settlement.hasMarks = true
            }
        }
        if settlement.hasMarks { try device.flush() }
        return settlement
    }

    /// The last is a ``Sounding``'s. If a cut has come just after its landing got its bytes back, only a cache still has
    /// it, and it would pass for one that has stayed where it was put. Written again, it shows where it lands.
    private static func renewLastMark(of file: UndoFile, _ marks: Marks, on card: SuspectCard) throws(VolumeError) {
        var last = 0..<0
        try file.forEachSaved { range, _ in last = range }
        guard last == card.sector(at: last.lowerBound.roundedDown(to: card.device.sectorSize)),
            last.upperBound <= card.device.size, case let mark = marks.bytes(for: last), try card.read(last) == mark
        else { return }
        try card.write(mark, at: last.lowerBound)
        try card.flush()
    }
}
