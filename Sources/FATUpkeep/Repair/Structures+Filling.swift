import FATEngine
import FATFormat
import FATSupport

// What a repair does with the clusters that it has been given.
extension Structures {
    func occupy(_ extents: Extents) throws(Halt) {
        try table.writeChain(extents.runs)
        for run in extents.runs { try ledger?.markUsed(run) }
    }

    func zero(_ range: Range<Int>) throws(Halt) {
        try range.forEachPiece(of: mebibyte) { piece throws(Halt) in
            try cache.writeZeros(piece)
            try cache.spill()
        }
    }

    func write(_ bytes: [UInt8], to extents: Extents, at offset: Int = 0) throws(Halt) {
        try cache.write(bytes, over: extents.locate(Range(start: offset, count: bytes.count), in: layout))
        try cache.spill()
    }
}
