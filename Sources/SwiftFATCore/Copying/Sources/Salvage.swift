import FATEngine
import FATSupport
import FATUpkeep

/// Reads all that a failing card still gives of one file.
struct Salvage {
    let file: LiveFile
    let size: Int
    let volume: Volume
    let buffer: UnsafeMutableRawBufferPointer
    let cancellation: Cancellation
    private var sectorSize: Int { max(volume.engine.layout.sectorSize, volume.device.sectorSize) }

    /// Hands on the bytes in order, and throws if any are missing.
    func read(_ style: ReadingStyle, into consume: Filling.Consumer) throws(VolumeError) {
        var (offset, savedBytes, suspectEnd, badEnd) = (style.start, style.start, 0, 0)
        var cause: VolumeError?
        // Near bad sectors, the cache's reading ahead and its retries would only run into them again and again.
        var isCareful = if case .pastBadSectors = style { true } else { false }
        while offset < size {
            let length = offset < badEnd ? badEnd - offset : offset < suspectEnd ? sectorSize : .max
            let piece = buffer.part(from: 0, count: min(length, buffer.count, size - offset))
            if offset < badEnd {
                piece.clear()
            } else if let error = failure(reading: piece.count, at: offset, carefully: isCareful).map(volume.diagnosed)
            {
                if case .hasty = style, error.kind == .inputOutput { throw error }
                guard offset < suspectEnd else {
                    (suspectEnd, isCareful) = (offset + piece.count, true)
                    continue
                }
                cause = error.kind == .disconnected ? error : cause ?? error
                guard case .pastBadSectors = style, error.kind == .inputOutput else { break }
                badEnd = endOfBadStretch(at: offset)
                if badEnd >= size, savedBytes == 0 { break }
                continue
            } else {
                savedBytes += piece.count
            }
            try consume(UnsafeRawBufferPointer(piece), offset)
            offset += piece.count
        }
        guard var cause else { return }
        if savedBytes > 0, style.salvages {
            cause.context += "; \(size - savedBytes) of its \(size) bytes are lost"
        }
        throw cause
    }

    /// A card can take seconds over each bad sector. So the steps grow with the stretch, by an eighth of it, and the
    /// last is halved until the edge is found. A gibibyte takes about 130 tries.
    private func endOfBadStretch(at start: Int) -> Int {
        func isBad(_ sector: Int) -> Bool {
            let offset = start + sector * sectorSize
            return offset < size && !cancellation.isRequested
                && failure(reading: min(sectorSize, size - offset), at: offset, carefully: true).map(volume.diagnosed)?
                    .kind == .inputOutput
        }
        var (bad, good) = (0, 1)
        while isBad(good) { (bad, good) = (good, good + 1 + good / 8) }
        while good - bad > 1 {
            let middle = (bad + good) / 2
            if isBad(middle) { bad = middle } else { good = middle }
        }
        return start + good * sectorSize
    }

    private func failure(reading count: Int, at offset: Int, carefully: Bool) -> VolumeError? {
        do {
            let piece = buffer.part(from: 0, count: count)
            let read = try file.read(into: piece, at: offset, from: carefully ? volume.device : nil)
            return read == count ? nil : .changed
        } catch {
            return error
        }
    }
}
