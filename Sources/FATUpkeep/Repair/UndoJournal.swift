import FATDisk
import FATSupport

/// A device that lets no write through until what it overwrites is durable in an ``UndoFile``.
///
/// Writes wait in memory for the next flush, so that each flush costs the file one more.
package final class UndoJournal: BlockDevice, @unchecked Sendable {
    private static let mostWaiting = 16 * mebibyte

    private let base: any BlockDevice
    private var file: UndoFile
    /// The device as it will be, and where that is not yet so.
    private var future: MemoryDevice
    private var waiting: [(offset: Int, bytes: [UInt8])] = []
    private var waitingBytes = 0
    private var saved = SectorSet()
    private var watched: [Range<Int>] = []
    /// Whether there is anything to undo.
    package private(set) var hasChanges = false

    /// For one thread at a time. `file` is new.
    package init(over base: any BlockDevice, savingTo file: UndoFile) {
        (self.base, self.file, future) = (base, file, MemoryDevice(over: base))
    }

    package var size: Int { base.size }
    package var sectorSize: Int { base.sectorSize }
    package var isReadOnly: Bool { base.isReadOnly }

    package func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        try (waiting.isEmpty ? base : future).read(into: &buffer, at: offset)
    }

    package func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        future.write(bytes, at: offset)
        waiting.append((offset, bytes.withUnsafeBytes(Array.init)))
        waitingBytes += bytes.byteCount
        if waitingBytes >= Self.mostWaiting { try release() }
    }

    package func flush() throws(VolumeError) {
        try release()
        try base.flush()
    }

    /// Names the volume's structures as they lie now. If anything else changes them, the undo will be refused.
    package func watch(_ ranges: [Range<Int>]) { watched += ranges }

    /// Ends the file, once the repair has.
    package func finish() throws(VolumeError) {
        try flush()
        guard hasChanges else { return }
        try noteWatched()
        try file.end()
    }

    private func release() throws(VolumeError) {
        guard !waiting.isEmpty else { return }
        try noteWatched()
        for (offset, bytes) in waiting {
            try Range(start: offset, count: bytes.count).forEachPiece(of: UndoFile.longestRange) {
                piece throws(VolumeError) in
                try save(piece)
                try file.expect(Array(bytes[(piece.lowerBound - offset)...].prefix(piece.count)), at: piece.lowerBound)
            }
        }
        try file.flush()
        hasChanges = true
        let writes = waiting
        (waiting, waitingBytes, future) = ([], 0, MemoryDevice(over: base))
        for (offset, bytes) in writes { try base.write(bytes, at: offset) }
    }

    /// Only the first content that a sector gives is kept.
    private func save(_ range: Range<Int>) throws(VolumeError) {
        let starts = stride(from: range.lowerBound, to: range.upperBound, by: sectorSize)
        if starts.allSatisfy({ !saved.contains($0) }), let old = try? base.bytes(in: range) {
            for start in starts { saved.insert(start) }
            return try file.save(old, at: range.lowerBound)
        }
        for start in starts where !saved.contains(start) {
            guard let old = base.lastingBytes(in: Range(start: start, count: sectorSize)) else { continue }
            saved.insert(start)
            try file.save(old, at: start)
        }
    }

    private func noteWatched() throws(VolumeError) {
        while let range = watched.popLast() {
            let whole = range.lowerBound.roundedDown(to: sectorSize)..<range.upperBound.roundedUp(to: sectorSize)
            try whole.forEachPiece(of: UndoFile.longestRange) { piece throws(VolumeError) in
                if let bytes = try? base.bytes(in: piece) { try file.expect(bytes, at: piece.lowerBound) }
            }
        }
    }
}
