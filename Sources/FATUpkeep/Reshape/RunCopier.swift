import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// Copies file data from one place of a volume to another. Small files that are neighbours in both share a transfer.
final class RunCopier {
    private struct Part {
        let source: Range<Int>
        let target: Int
        let id: Int
    }

    private let holdings: Holdings
    private let watcher: Reshaper.Watcher
    private let buffer = AlignedBuffer(count: mebibyte)
    private var queue: [Part] = []
    private var witnesses: [CommitNote.Witness] = []

    init(_ holdings: Holdings, watcher: Reshaper.Watcher) { (self.holdings, self.watcher) = (holdings, watcher) }

    func copy(_ runs: [Run], to start: Cluster, of id: Int) throws(Halt) {
        var target = holdings.layout.offset(of: start)
        for range in runs.map(holdings.layout.range) {
            try (0..<range.count).forEachPiece(of: buffer.bytes.count) { piece throws(Halt) in
                let source = Range(start: range.lowerBound + piece.lowerBound, count: piece.count)
                if let first = queue.first, let last = queue.last,
                    (last.source.upperBound, last.target + last.source.count) != (source.lowerBound, target)
                        || source.upperBound - first.source.lowerBound > buffer.bytes.count
                {
                    try transfer()
                }
                queue.append(Part(source: source, target: target, id: id))
                target += piece.count
            }
        }
    }

    /// Writes what is left. Returns a witness of each place, old and new, since the last call.
    func finish() throws(Halt) -> [CommitNote.Witness] {
        try transfer()
        return exchange(&witnesses, with: [])
    }

    private func transfer() throws(Halt) {
        guard let first = queue.first, let last = queue.last else { return }
        let (parts, device) = (exchange(&queue, with: []), holdings.structures.cache.device)
        let bytes = buffer.bytes.part(from: 0, count: last.source.upperBound - first.source.lowerBound)
        do throws(VolumeError) { try device.read(into: bytes, at: first.source.lowerBound) } catch {
            let culprit = parts.first { (try? device.bytes(in: $0.source)) == nil } ?? first
            throw .failure(error.about(holdings.path(of: culprit.id).printable))
        }
        try halting(try device.write(UnsafeRawBufferPointer(bytes), at: first.target))
        for part in parts {
            let own = UnsafeRawBufferPointer(bytes.part(from: part.target - first.target, count: part.source.count))
            let checksum = CRC32.of(own)
            witnesses += [part.source.lowerBound, part.target].compactMap {
                CommitNote.Witness(of: Range(start: $0, count: own.count), checksum: checksum, in: holdings.layout)
            }
        }
        try halting(try watcher.advance(bytes.count) { holdings.path(of: last.id) })
    }
}

extension CommitNote.Witness {
    /// A witness starts at a cluster, so only the first mebibyte of a larger one has a say.
    init?(of range: Range<Int>, checksum: UInt32, in layout: Layout) {
        guard let cluster = layout.cluster(holding: range.lowerBound), layout.offset(of: cluster) == range.lowerBound
        else { return nil }
        self.init(cluster: cluster, byteCount: range.count, checksum: checksum)
    }
}
