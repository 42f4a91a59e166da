import FATSupport

/// What a commit is about to do. It is durable before the commit begins, so that mending can finish or undo it,
/// and can tell if another system has written there since.
package struct CommitNote: Equatable {
    /// One sector's change in one phase.
    package struct Edit: Equatable {
        package let offset: Int
        package let checksumBefore: UInt32
        package let checksumAfter: UInt32
        /// It leads back in a phase that is undone after a cut, and onward in one that is finished.
        package let patch: SectorPatch
    }

    /// The start of a cluster that mending may come to free. If it has changed, the cluster is somebody else's.
    package struct Witness: Equatable {
        package let cluster: Cluster
        package let byteCount: Int
        package var checksum: UInt32

        package init(cluster: Cluster, byteCount: Int = Layout.atomicSize, checksum: UInt32 = 0) {
            (self.cluster, self.byteCount, self.checksum) = (cluster, byteCount, checksum)
        }
    }

    /// A note describes the phases from prepare to release. The first two show nothing to any reader.
    package static let phaseCount = 5
    package static let hiddenPhaseCount = 2

    /// For each phase, by offset. Copies of the FAT are left out, since they follow the first.
    package var edits = [[Edit]](repeating: [], count: phaseCount)
    package var taken: [Run] = []
    package var freed: [Run] = []
    package var witnesses: [Witness] = []
    /// How many clusters are free after the commit.
    package var freeCount: Int?
    /// What FSInfo says meanwhile. Every system that allocates changes it.
    package var statedFreeCount: Int?

    package init(freeCount: Int? = nil, statedFreeCount: Int? = nil) {
        (self.freeCount, self.statedFreeCount) = (freeCount, statedFreeCount)
    }

    /// Mending holds every page of 4 KiB that a note edits in memory, and reads every witness.
    package var isWithinBounds: Bool {
        Set(edits.joined().map { $0.offset / 4096 }).count <= 8192
            && witnesses.reduce(0) { $0 + $1.byteCount } <= 512 * mebibyte
    }

    /// Takes in how a sector changes in a phase.
    package mutating func addEdit(
        at offset: Int, from old: ArraySlice<UInt8>, to new: ArraySlice<UInt8>, phase: Int, layout: Layout
    ) {
        guard !layout.tables.dropFirst().contains(where: { $0.contains(offset) }) else { return }
        edits[phase].append(
            Edit(
                offset: offset, checksumBefore: layout.checksum(of: old, at: offset),
                checksumAfter: layout.checksum(of: new, at: offset),
                patch: phase < Self.hiddenPhaseCount ? SectorPatch(from: new, to: old) : SectorPatch(from: old, to: new)
            ))
    }
}

extension CommitNote {
    package var bytes: [UInt8] {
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

    /// Nil unless every place that it names lies within the volume, and it ``isWithinBounds``.
    package init?(bytes: [UInt8], layout: Layout) {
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
        guard isWithinBounds else { return nil }
    }
}
