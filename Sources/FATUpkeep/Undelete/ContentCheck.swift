import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// Judges a place for a deleted file by the first and last bytes there.
struct ContentCheck: StructuresUser {
    /// Fewer bytes than this say nothing by being blank, or by looking like text.
    static let leastSample = 16

    let structures: Structures
    /// Those of which some file on this volume starts as it should. None does on a card that a phone has encrypted.
    private var typesInUse: Set<FileType> = []

    init(_ structures: Structures, liveSamples: [FileType: [Cluster]]) {
        self.structures = structures
        for (type, clusters) in liveSamples
        where clusters.contains(where: { head(at: $0, count: Self.leastSample).map(type.starts) == true }) {
            typesInUse.insert(type)
        }
    }

    /// Takes note of a deleted file that starts as its type does.
    mutating func learn(from find: Find, at start: Cluster) {
        guard let type = FileType(named: find.name), !typesInUse.contains(type),
            find.metadata.validSize >= Self.leastSample,
            head(at: start, count: find.metadata.validSize).map(type.starts) == true
        else { return }
        typesInUse.insert(type)
    }

    /// What speaks against `start`, and whether a signature there speaks for it.
    func judge(_ start: Cluster, for find: Find) -> (doubt: Doubt?, isConfirmed: Bool) {
        let size = min(find.metadata.validSize, find.metadata.size)
        guard size > 0 else { return (nil, false) }
        guard let sector = head(at: start, count: Layout.atomicSize) else { return (.unreadable, false) }
        let (head, type) = (Array(sector.prefix(size)), FileType(named: find.name))
        if let type, type != .text, type.starts(head) { return (nil, true) }
        if size >= Self.leastSample ? head.isBlank : sector.isBlank {
            return (type.map(typesInUse.contains) == true && type != .text ? .erased : .blankStart, false)
        }
        if sector.withUnsafeBytes({ structures.wasFolder(start, startingWith: $0) }) { return (.folderInside, false) }
        guard let type, !type.starts(head) else { return (nil, false) }
        if let other = FileType(signatureIn: head) { return (.otherType(other), false) }
        return (typesInUse.contains(type) ? .wrongStart(type) : nil, false)
    }

    /// What speaks against the end of `runs`, and whether it is just as the file's type demands.
    func judgeEnd(of runs: [Run], for find: Find, isGuess: Bool) -> (doubt: Doubt?, isConfirmed: Bool) {
        let (size, extents) = (min(find.metadata.validSize, find.metadata.size), Extents(runs))
        guard size > 0, extents.clusterCount >= layout.clusters(holding: size) else { return (nil, false) }
        func read(_ range: Range<Int>) -> [UInt8]? { try? cache.device.bytes(in: extents.locate(range, in: layout)) }
        guard let tail = read(max(size - FileType.tailSize, 0)..<size) else { return (.unreadable, false) }
        if find.isConfirmed, let type = FileType(named: find.name),
            let isRight = type.endsRight(at: size, tail: tail, read: read)
        {
            return (isRight ? nil : .wrongEnd(type), isRight)
        }
        let last = Array(tail.suffix((size - 1) % layout.clusterSize + 1))
        return (isGuess && last.count >= Self.leastSample && last.isBlank ? .blankEnd : nil, false)
    }

    private func head(at cluster: Cluster, count: Int) -> [UInt8]? {
        try? cache.device.bytes(
            in: Range(start: layout.offset(of: cluster), count: min(count, Layout.atomicSize)))
    }
}
