import FATSupport

/// What a commit is about to do. It is durable before the commit begins, so that mending can finish or undo it,
/// and can tell if another system has written there since.
package struct CommitNote: Equatable {
    /// One sector's change in one phase.
    package struct Edit: Equatable, Sendable {
        package let offset: Int
        package let checksumBefore: UInt32
        package let checksumAfter: UInt32
        /// It leads back in a phase that is undone after a cut, and onward in one that is finished.
        package let patch: SectorPatch
        /// All clusters in this sector of the FAT or bitmap are taken or freed, in one run. So its place says the rest.
        var isPlain = false
    }

    /// The start of a cluster that mending may come to free. If it has changed, the cluster is somebody else's.
    package struct Witness: Equatable {
        package let cluster: Cluster
        package let byteCount: Int
        /// If not zero, it vouches for so many sectors of the FAT or bitmap, and its sum also covers the first cluster of
        /// each later one. So a file of any size needs only one.
        package var sectorCount: Int
        package var checksum: UInt32

        package init(cluster: Cluster, byteCount: Int = Layout.atomicSize, sectorCount: Int = 0, checksum: UInt32 = 0) {
            (self.cluster, self.byteCount) = (cluster, byteCount)
            (self.sectorCount, self.checksum) = (sectorCount, checksum)
        }

        /// Those whose first ``byteCount`` bytes are summed.
        package func clusters(in layout: Layout) -> [Cluster] {
            var clusters = [cluster]
            while clusters.count < sectorCount,
                case let next = layout.endOfLedgerSector(holding: clusters[clusters.count - 1]),
                next.index < layout.clusterCount
            {
                clusters.append(next)
            }
            return clusters
        }
    }

    /// A note describes the phases from prepare to release. The first two show nothing to any reader.
    package static let phaseCount = 5
    package static let hiddenPhaseCount = 2
    private static let mostPages = 8192
    private static let noEdits = [[Edit]](repeating: [], count: phaseCount)

    /// For each phase, by offset. Copies of the FAT are left out, since they follow the first.
    package var edits = noEdits
    package var taken: [Run] = []
    package var freed: [Run] = []
    package var witnesses: [Witness] = []
    /// Nil in version 1, whose commits marked the records that they superseded.
    package var moves: [NotedMove]? = []
    /// How many clusters are free after the commit.
    package var freeCount: Int?
    /// What FSInfo says meanwhile. Every system that allocates changes it.
    package var statedFreeCount: Int?

    package init(freeCount: Int? = nil, statedFreeCount: Int? = nil) {
        (self.freeCount, self.statedFreeCount) = (freeCount, statedFreeCount)
    }

    /// Mending holds every page of 4 KiB that a note edits in memory, and reads every witness.
    package var isWithinBounds: Bool {
        (edits.reduce(0) { $0 + $1.count } <= Self.mostPages
            || Set(edits.joined().map { $0.offset / 4096 }).count <= Self.mostPages)
            && witnesses.reduce(0) { $0 + $1.byteCount * max($1.sectorCount, 1) } <= 512 * mebibyte
    }

    /// Takes in how a sector changes in a phase.
    package mutating func addEdit(
        at offset: Int, from old: ArraySlice<UInt8>, to new: ArraySlice<UInt8>, phase: Int, layout: Layout
    ) {
        guard !layout.isInTableCopy(offset) else { return }
        let (source, target) = phase < Self.hiddenPhaseCount ? (new, old) : (old, new)
        var edit = Edit(
            offset: offset, checksumBefore: layout.checksum(of: old, at: offset),
            checksumAfter: layout.checksum(of: new, at: offset), patch: SectorPatch(from: source, to: target))
        edit.isPlain =
            edit.patch.isShort && target.isZeros && source.matches(layout.plainSector(at: offset)[...])
        edits[phase].append(edit)
    }
}

extension Layout {
    /// The first cluster whose state lies in a later sector of the FAT or bitmap than that of `cluster`.
    package func endOfLedgerSector(holding cluster: Cluster) -> Cluster {
        guard bitmapSize != nil else { return TableFormat(self).endOfSector(holding: cluster) }
        return Cluster(index: min((cluster.index + 1).roundedUp(to: 8 * Self.atomicSize), clusterCount))
    }

    /// Where those clusters start, within `range`, that are the first of such a sector. They vouch for a long file.
    package func likelyWitnesses(in range: Range<Int>) -> [Int] {
        let run = clusters(touching: range.lowerBound - 1..<range.upperBound)
        return firstOfEachLedgerSector(in: [run]).dropFirst().map(offset)
    }

    /// Of the clusters in `runs` that are not `skipped`, the first in each such sector. The runs are in order.
    package func firstOfEachLedgerSector(in runs: [Run], skipping skipped: ClusterSet = ClusterSet()) -> [Cluster] {
        var (clusters, next) = ([Cluster](), Cluster(index: 0))
        for run in runs {
            while next < run.upperBound,
                let first = skipped.first(false, in: max(run.lowerBound, next)..<run.upperBound)
            {
                clusters.append(first)
                next = endOfLedgerSector(holding: first)
            }
        }
        return clusters
    }

    fileprivate func isInTableCopy(_ offset: Int) -> Bool {
        tableOffsets.dropFirst().contains { ($0..<$0 + tableSize).contains(offset) }
    }

    /// A sector of the FAT in which each cluster leads to the next, or one of the bitmap in which all are in use.
    fileprivate func plainSector(at offset: Int) -> [UInt8] {
        var sector = [UInt8](repeating: 0xFF, count: Self.atomicSize)
        guard tables[0].contains(offset), format != .fat12 else { return sector }
        let width = format.entryBits / 8
        let numbers = Range(start: (offset - tableOffsets[0]) / width, count: Self.atomicSize / width)
        sector = [UInt8](zeros: Self.atomicSize)
        TableFormat(self).store(numbers, in: &sector) { UInt32(truncatingIfNeeded: $0 + 1) }
        return sector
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
            writer.append(witness.sectorCount > 0 ? 2 * witness.sectorCount - 1 : witness.byteCount)
            writer.append(checksum: witness.checksum)
        }
        for phase in edits { Self.encode(phase, into: &writer) }
        writer.append(moves?.count ?? 0)
        for move in moves ?? [] { move.encode(into: &writer) }
        return writer.bytes
    }

    /// Plain edits that lie side by side are given by their number, so a file of any size makes a short note.
    private static func encode(_ edits: [Edit], into writer: inout NumberWriter) {
        func joinsLast(_ index: Int) -> Bool {
            index > 0 && edits[index].isPlain && edits[index - 1].isPlain
                && edits[index - 1].offset + Layout.atomicSize == edits[index].offset
        }
        writer.append(edits.indices.count { !joinsLast($0) })
        var last = 0
        for (index, edit) in edits.enumerated() where !joinsLast(index) {
            writer.append(2 * (edit.offset - last) / Layout.atomicSize + (edit.isPlain ? 1 : 0))
            last = edit.offset
            guard !edit.isPlain else {
                writer.append(1 + (index + 1..<edits.count).prefix(while: joinsLast).count)
                continue
            }
            writer.append(checksum: edit.checksumBefore)
            writer.append(checksum: edit.checksumAfter)
            edit.patch.encode(into: &writer)
        }
    }

    private mutating func readEdits(of phase: Int, from reader: inout NumberReader, version: Int, layout: Layout)
        throws(NumberReader.Malformed)
    {
        var offset = 0
        var room: Int { (layout.volumeSize - offset) / Layout.atomicSize }
        for _ in 0..<(try reader.number(upTo: reader.rest.count)) {
            let step = version == 1 ? 2 * (try reader.number(upTo: room - 1)) : try reader.number(upTo: 2 * room - 1)
            offset += step / 2 * Layout.atomicSize
            guard step % 2 == 1 else {
                edits[phase].append(
                    Edit(
                        offset: offset, checksumBefore: try reader.checksum(), checksumAfter: try reader.checksum(),
                        patch: try SectorPatch(from: &reader)))
                continue
            }
            for index in 0..<(try reader.number(upTo: min(room, 8 * Self.mostPages - edits[phase].count))) {
                let place = offset + index * Layout.atomicSize
                let (used, blank) = (layout.plainSector(at: place)[...], [UInt8](zeros: Layout.atomicSize)[...])
                let (old, new) = phase < Self.hiddenPhaseCount ? (blank, used) : (used, blank)
                guard !layout.isInTableCopy(place) else { throw NumberReader.Malformed() }
                addEdit(at: place, from: old, to: new, phase: phase, layout: layout)
            }
        }
    }

    /// Nil unless every place that it names lies within the volume, and it ``isWithinBounds``.
    package init?(bytes: [UInt8], version: Int = NotePages.version, layout: Layout) {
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
                let (cluster, count) = (Cluster(index: index), try reader.number(upTo: room))
                let sum = try reader.checksum()
                witnesses.append(
                    count % 2 == 0
                        ? Witness(cluster: cluster, byteCount: count, checksum: sum)
                        : Witness(cluster: cluster, sectorCount: count / 2 + 1, checksum: sum))
            }
            for phase in edits.indices { try readEdits(of: phase, from: &reader, version: version, layout: layout) }
            if version == 1 { moves = nil }
            for _ in 0..<(version == 1 ? 0 : try reader.number(upTo: reader.rest.count)) {
                moves?.append(try NotedMove(from: &reader, layout: layout))
            }
        } catch {
            return nil
        }
        let movedCount = moves?.reduce(0) { $0 + $1.runs.clusterCount } ?? 0
        guard isWithinBounds, movedCount <= layout.clusterCount else { return nil }
    }
}
