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
    private let watcher: Watcher
    private let buffer = AlignedBuffer(count: mebibyte)
    private var queue: [Part] = []
    private var witnesses: [CommitNote.Witness] = []

    init(_ holdings: Holdings, watcher: Watcher) { (self.holdings, self.watcher) = (holdings, watcher) }

    func copy(_ runs: [Run], to start: Cluster, of id: Int) throws(Halt) {
        var target = holdings.layout.offset(of: start)
        for source in runs.flatMap({ holdings.layout.range(of: $0).pieces(of: buffer.bytes.count) }) {
            if let first = queue.first, let last = queue.last,
                (last.source.upperBound, last.target + last.source.count) != (source.lowerBound, target)
                    || source.upperBound - first.source.lowerBound > buffer.bytes.count
            {
                try transfer()
            }
            queue.append(Part(source: source, target: target, id: id))
            target += source.count
        }
    }

    /// A witness starts at a cluster, so only the first mebibyte of a larger one has a say.
    func witness(_ place: Range<Int>, checksum: UInt32) {
        guard let cluster = holdings.layout.cluster(holding: place.lowerBound),
            holdings.layout.offset(of: cluster) == place.lowerBound
        else { return }
        witnesses.append(.init(cluster: cluster, byteCount: place.count, checksum: checksum))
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
            for place in [part.source, Range(start: part.target, count: own.count)] {
                witness(place, checksum: checksum)
            }
        }
        try halting(try watcher.advance(bytes.count) { holdings.path(of: last.id) })
    }
}
