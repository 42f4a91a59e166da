import FATDisk
import FATEngine
import FATFormat
import FATSupport

extension Undeleter {
    /// A failing card can take seconds over each bad sector.
    private static let badSectorLimit = 256

    /// Whether anything of a file may still be there.
    package func hasRemains(_ number: Int) -> Bool {
        let find = finds.items[number]
        guard find.verdict == .overwritten else { return find.metadata.size == 0 || !find.runs.isEmpty }
        if case .erased = find.doubt { return false }
        return find.runs.contains { free.first(isFree: true, in: $0) != nil }
    }

    /// Hands a file's bytes to `take`, with zeros for what another file has now and for what cannot be read.
    ///
    /// Only this looks at all of them, so the file may have a worse verdict afterwards. Returns the first read error.
    package func read(_ number: Int, into take: (UnsafeRawBufferPointer) throws(VolumeError) -> Void)
        throws(VolumeError) -> VolumeError?
    {
        let find = finds.items[number]
        let extents = Extents(find.runs)
        let size = min(find.metadata.size, extents.clusterCount * layout.clusterSize)
        let buffer = AlignedBuffer(count: min(size.roundedUp(to: Layout.atomicSize), mebibyte))
        defer { withExtendedLifetime(buffer) {} }
        var (position, failures) = (0, [VolumeError]())
        // Cut so that each cluster's first sector lies within one piece.
        for piece in extents.locate(0..<size, in: layout).flatMap({ $0.pieces(of: mebibyte) }) {
            let sectors = buffer.bytes.part(from: 0, count: piece.count.roundedUp(to: Layout.atomicSize))
            let (offset, bytes) = (piece.lowerBound, sectors.part(from: 0, count: piece.count))
            try fill(sectors, from: offset, &failures)
            let valid = min(max(find.metadata.validSize - position, 0), bytes.count)
            bytes.part(from: valid, count: bytes.count - valid).clear()
            if find.verdict == .overwritten { blankOthers(in: bytes, from: offset) }
            if finds.items[number].verdict == .whole,
                let doubt = doubt(in: UnsafeRawBufferPointer(bytes), from: offset, isStart: position == 0)
            {
                finds.items[number].note(doubt)
            }
            try take(UnsafeRawBufferPointer(bytes))
            position += piece.count
        }
        if !failures.isEmpty { finds.items[number].note(.unreadable) }
        return failures.first
    }

    private func fill(_ buffer: UnsafeMutableRawBufferPointer, from offset: Int, _ failures: inout [VolumeError])
        throws(VolumeError)
    {
        let device = cache.device
        guard failures.count < Self.badSectorLimit else { return buffer.clear() }
        do { try device.fill(buffer, startingAt: offset) } catch {
            guard error.kind == .inputOutput else { throw error }
            let step = buffer.count > 64 * kibibyte ? 64 * kibibyte : device.sectorSize
            guard buffer.count > step else {
                failures.append(error)
                return buffer.clear()
            }
            try buffer.indices.forEachPiece(of: step) { piece throws(VolumeError) in
                try fill(
                    buffer.part(from: piece.lowerBound, count: piece.count), from: offset + piece.lowerBound, &failures)
            }
        }
    }

    private func blankOthers(in bytes: UnsafeMutableRawBufferPointer, from offset: Int) {
        let whole = Range(start: offset, count: bytes.count)
        for cluster in layout.clusters(touching: whole) where !free.contains(cluster) {
            let part = layout.range(of: Run(cluster)).clamped(to: whole)
            bytes.part(from: part.lowerBound - offset, count: part.count).clear()
        }
    }

    /// A file or folder that came and went may have left no record, but it started where a cluster does.
    private func doubt(in bytes: UnsafeRawBufferPointer, from offset: Int, isStart: Bool) -> Doubt? {
        for cluster in layout.clusters(touching: Range(start: offset, count: bytes.count)).dropFirst(isStart ? 1 : 0) {
            let start = layout.offset(of: cluster) - offset
            guard start >= 0 else { continue }
            let sample = bytes.part(from: start, count: min(bytes.count - start, layout.folderSampleSize))
            if let type = FileType(unmistakablyAt: sample) { return .fileInside(type) }
            if sample.count >= Layout.atomicSize, structures.wasFolder(cluster, startingWith: sample) {
                return .folderInside
            }
        }
        return nil
    }
}
