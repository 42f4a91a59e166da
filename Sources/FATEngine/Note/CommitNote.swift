import FATSupport

/// What a commit is about to do. It is durable before the commit begins, so that mending can finish or undo it,
/// and can tell if another system has written there since.
struct CommitNote: Equatable {
    /// One sector's change in one phase.
    struct Edit: Equatable {
        let offset: Int
        let checksumBefore: UInt32
        let checksumAfter: UInt32
        /// It leads back in a phase that is undone after a cut, and onward in one that is finished.
        let patch: SectorPatch
    }

    /// The start of a cluster that mending may come to free. If it has changed, the cluster is somebody else's.
    struct Witness: Equatable {
        let cluster: Cluster
        var byteCount = Layout.atomicSize
        var checksum: UInt32 = 0
    }

    /// The phases that a note describes, in order. The first two show nothing to any reader.
    static let phases: [Phase] = [.prepare, .link, .publish, .withdraw, .release]
    static let hiddenPhaseCount = 2

    /// For each of ``phases``, by offset. Copies of the FAT are left out, since they follow the first.
    var edits: [[Edit]] = phases.map { _ in [] }
    var taken: [Run] = []
    var freed: [Run] = []
    var witnesses: [Witness] = []
    /// How many clusters are free after the commit.
    var freeCount: Int?
    /// What FSInfo says meanwhile. Every system that allocates changes it.
    var statedFreeCount: Int?
}

extension CommitNote {
    var bytes: [UInt8] {
        var writer = NumberWriter()
        for count in [freeCount, statedFreeCount] { writer.append(count.map { $0 + 1 } ?? 0) }
        writer.append(taken)
        writer.append(freed)
        writer.append(witnesses.count)
        for witness in witnesses {
            writer.append(witness.cluster.index)
            writer.append(witness.byteCount)
            writer.append(checksum: witness.checksum)
        }
        for phase in edits {
            writer.append(phase.count)
            var last = 0
            for edit in phase {
                writer.append((edit.offset - last) / Layout.atomicSize)
                writer.append(checksum: edit.checksumBefore)
                writer.append(checksum: edit.checksumAfter)
                edit.patch.encode(into: &writer)
                last = edit.offset
            }
        }
        return writer.bytes
    }

    /// Nil unless every place that it names lies within the volume.
    init?(bytes: [UInt8], layout: Layout) {
        var reader = NumberReader(bytes)
        do {
            func count() throws(NumberReader.Malformed) -> Int? {
                let stored = try reader.number(upTo: layout.clusterCount + 1)
                return stored > 0 ? stored - 1 : nil
            }
            (freeCount, statedFreeCount) = (try count(), try count())
            (taken, freed) = (try reader.runs(in: layout), try reader.runs(in: layout))
            for _ in 0..<(try reader.number(upTo: bytes.count)) {
                let index = try reader.number(upTo: layout.clusterCount - 1)
                let room = min((layout.clusterCount - index) * layout.clusterSize, layout.largestFolder)
                let byteCount = try reader.number(upTo: room)
                witnesses.append(
                    Witness(cluster: Cluster(index: index), byteCount: byteCount, checksum: try reader.checksum()))
            }
            for phase in edits.indices {
                var offset = 0
                for _ in 0..<(try reader.number(upTo: bytes.count)) {
                    offset +=
                        try reader.number(upTo: (layout.volumeSize - offset) / Layout.atomicSize - 1)
                        * Layout.atomicSize
                    edits[phase].append(
                        Edit(
                            offset: offset, checksumBefore: try reader.checksum(), checksumAfter: try reader.checksum(),
                            patch: try SectorPatch(from: &reader)))
                }
            }
        } catch {
            return nil
        }
    }
}
