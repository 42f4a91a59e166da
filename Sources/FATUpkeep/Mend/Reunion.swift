import FATEngine
import FATFormat

/// Decides, file by file, what becomes of the moves that a cut has left half done. Deciding writes nothing.
///
/// Another system may since have used, emptied or deleted either record. So a record goes only if its file lives on
/// under another, or is certainly gone. No cluster is ever freed.
final class Reunion: SurveyUser {
    /// The records that are to go.
    private(set) var leftovers: [Sighting] = []
    /// Where those lie, and the records that stay in their stead.
    var involved: Set<Place> { Set((leftovers + survivors).map(\.place)) }
    /// The paths of files that go with their last record.
    private(set) var casualties: [String] = []

    let survey: Survey
    private let sightings: Sightings
    private let witnesses: [Cluster: CommitNote.Witness]
    private let moves: [NotedMove]
    private let taken: ClusterSet
    /// Twins and namesakes that stay.
    private var survivors: [Sighting] = []
    private var dropped: Set<Int> = []
    private var unprotected: [Sighting] = []
    /// Files whose clusters another system has freed: by deleting their twin, or for want of any record.
    private var reclaims: [(runs: [Run], original: Record, holder: Sighting?)] = []
    /// Files that were out of sight at the cut, with where their records lay.
    private var strays: [(original: Record, offset: Int)] = []
    /// By a folder's first cluster, the folder that keeps its record, where that is not the one the survey went by.
    private var parents: [UInt32: Int] = [:]
    private var withNamesakes: Set<Place> = []
    /// Where the moves' records lie that are as we left them.
    private var untouched: Set<Int> = []
    private var othersClusters: ClusterSet?
    /// Cross-linked chains must not lead over the same clusters for ever.
    private var spareSteps: Int

    /// Without a note, twins are known by their first cluster, their time of creation and a read-only attribute.
    init(in survey: Survey, note: CommitNote? = nil) throws(Halt) {
        (self.survey, moves, spareSteps) = (survey, note?.moves ?? [], 16 * survey.layout.clusterCount)
        let samples = note?.witnesses.filter { $0.byteCount == Layout.atomicSize && $0.sectorCount == 0 } ?? []
        witnesses = Dictionary(samples.map { ($0.cluster, $0) }) { _, last in last }
        taken = ClusterSet(note?.taken ?? [])
        sightings = try Sightings(in: survey, moves: moves)
        withNamesakes = Set(sightings.namesakes.joined().map(\.place))
        let sides = moves.flatMap { [$0.leftover, $0.keeper] }
        untouched = Set(sides.filter { sightings.byOffset[$0.offset]?.is($0) == true }.map(\.offset))

        var (unnoted, starts) = (sightings.byCluster, Set<Cluster>())
        for move in moves where spareSteps > 0 {
            let first = move.runs.first?.lowerBound
            guard let original = move.original(in: structures.records),
                first.map({ starts.insert($0).inserted }) ?? true
            else { continue }
            try judge(move, of: original, startingAlike: first.flatMap { unnoted.removeValue(forKey: $0.number) } ?? [])
        }
        for (_, family) in unnoted.sorted(by: { $0.key < $1.key })
        where family.contains(where: \.metadata.mayBeLeftover) && spareSteps > 0 {
            _ = try keepBest(of: family, in: nil)
        }
        for group in sightings.namesakes { judge(namesakes: group.filter { !isDropped($0) }) }
    }

    // MARK: Deciding

    private func judge(_ move: NotedMove, of original: Record, startingAlike: [Sighting]) throws(Halt) {
        let inPlace = [move.leftover, move.keeper].compactMap { sightings.byOffset[$0.offset] }
        let isUnchanged = try startIsUnchanged(move, of: original)
        // A shorter file on the same start, while that still holds our data, is a cross-link from before.
        var family = startingAlike.filter {
            $0.metadata.isKin(of: original.metadata) || inPlace.map(\.offset).contains($0.offset)
                || isUnchanged != true
                || $0.metadata.isFolder == original.metadata.isFolder && $0.metadata.size >= original.metadata.size
        }
        // An empty file has no cluster to be known by. One that the commit has rewritten is a file of its own.
        if move.runs.isEmpty {
            family = inPlace.filter { move.has($0) && $0.metadata.firstCluster == original.metadata.firstCluster }
        }
        if let seen = sightings.byOffset[move.leftover.offset], !original.metadata.attributes.contains(.readOnly),
            seen.metadata.isKin(of: original.metadata)
        {
            unprotected.append(seen)
        }

        guard let (best, clusters) = try keepBest(of: family, in: move) else {
            return inPlace.contains(where: move.has)
                ? () : try lookForStray(move, of: original, isUnchanged: isUnchanged)
        }
        let isOverwritten = move.has(best) && isUnchanged == false ? try othersHave(clusters?.runs ?? []) : false
        if clusters != nil, !isOverwritten {
            for seen in inPlace where best.metadata.firstCluster != 0 && isHusk(seen, of: move, original) {
                drop(seen, for: best)
            }
        } else if !move.runs.isEmpty,
            [move.leftover, move.keeper].map(\.fingerprint).contains(best.metadata.fingerprint)
        {
            // Another system may have moved it, and it must not count against itself.
            if untouched.insert(best.offset).inserted {
                (othersClusters, spareSteps) = (nil, spareSteps - layout.clusterCount)
            }
            if isUnchanged != false, try mayReclaim(move.runs) {
                reclaims.append((move.runs, original, best))
            } else {
                casualties.append(tree.path(of: best.place))
                drop(best, for: nil)
            }
        }
    }

    /// Drops the records of one file that show nothing which the best of them does not. Returns that one.
    private func keepBest(of family: [Sighting], in move: NotedMove?) throws(Halt) -> (
        Sighting, intactClusters: Extents?
    )? {
        var candidates: [(seen: Sighting, clusters: Extents?, rank: [Int])] = []
        for seen in family {
            let (clusters, isOurs) = (try intactClusters(of: seen), move?.has(seen) == true)
            // What another system has written comes first. Of ours, the note tells; without it, the attribute may.
            let merits = [move == nil || !seen.isSalvaged, !liesInItself(seen), !isOurs, clusters != nil]
            let hints =
                isOurs
                ? [seen.offset == move?.keeper.offset]
                : [!withNamesakes.contains(seen.place), !seen.metadata.mayBeLeftover]
            let size = isOurs ? 0 : seen.metadata.validSize
            candidates.append((seen, clusters, merits.map { $0 ? 1 : 0 } + [size] + hints.map { $0 ? 1 : 0 }))
        }
        guard let best = candidates.max(by: { $0.rank.lexicographicallyPrecedes($1.rank) }) else { return nil }
        for (seen, clusters, _) in candidates where seen.offset != best.seen.offset {
            let isTwin =
                seen.metadata.isKin(of: best.seen.metadata)
                && (move != nil || seen.metadata.mayBeLeftover || best.seen.metadata.mayBeLeftover)
            let isCovered = clusters.map { best.clusters?.starts(with: $0) == true } ?? true
            if move?.has(seen) == true || isTwin && isCovered { drop(seen, for: best.seen) }
        }
        if best.seen.metadata.isFolder { parents[best.seen.metadata.firstCluster] = best.seen.place.folder }
        return (best.seen, best.clusters)
    }

    /// A draft loses its record before the one that it replaces is switched. Its clusters are then nobody's.
    private func lookForStray(_ move: NotedMove, of original: Record, isUnchanged: Bool?) throws(Halt) {
        guard let replaced = move.replaced, let first = move.runs.first?.lowerBound, isUnchanged != false else {
            return
        }
        // We mark the record as we erase it. Without the mark, it is another system that has deleted the draft.
        if let erased = sightings.erased[move.leftover.offset], !erased.isSuperseded,
            erased.isKin(of: original.metadata)
        {
            return
        }
        // Otherwise it has been switched, and then deleted.
        let isUnswitched = sightings.byOffset[move.keeper.offset]?.metadata.fingerprint == replaced
        guard try structures.ledger?.isUsed(first) == true || isUnswitched, try mayReclaim(move.runs) else { return }
        reclaims.append((move.runs, original, nil))
        strays.append((original, move.leftover.offset))
    }

    /// An empty file has no cluster to be known by, and dropping one of two namesakes costs nothing if it is that.
    private func judge(namesakes group: [Sighting]) {
        let marked = group.first { $0.metadata.isSuperseded && group.contains { !$0.metadata.isSuperseded } }
        let empty = group.last { seen in
            seen.metadata.firstCluster == 0 && group.contains(where: \.metadata.mayBeLeftover)
                && group.contains { $0.offset != seen.offset && $0.record.name == seen.record.name }
        }
        guard let leftover = marked ?? empty else { return }
        drop(leftover, for: group.first { $0.offset != leftover.offset })
    }

    private func isDropped(_ seen: Sighting) -> Bool { dropped.contains(seen.offset) }

    private func drop(_ leftover: Sighting, for survivor: Sighting?) {
        guard survivor.map(isDropped) != true, dropped.insert(leftover.offset).inserted else { return }
        leftovers.append(leftover)
        if let survivor { survivors.append(survivor) }
    }

    // MARK: Evidence

    /// Of two records on the same clusters, fsck empties one. Unlike a program, it leaves the time alone.
    private func isHusk(_ seen: Sighting, of move: NotedMove, _ original: Record) -> Bool {
        let metadata = seen.metadata
        let isLeftover =
            seen.hasPlaceAndName(of: move.leftover) || seen.offset == move.leftover.offset && metadata.mayBeLeftover
        return metadata.firstCluster == 0 && metadata.isKin(of: original.metadata) && !untouched.contains(seen.offset)
            && metadata.fingerprint != move.replaced
            && (isLeftover ? metadata.modified == original.metadata.modified : seen.hasPlaceAndName(of: move.keeper))
    }

    /// Nil unless the record has all its clusters, and they are marked used.
    private func intactClusters(of seen: Sighting) throws(Halt) -> Extents? {
        guard let extents = try structures.wholeChain(of: seen.metadata) else { return nil }
        spareSteps -= extents.clusterCount
        for run in extents.runs where try structures.ledger?.usedRuns(in: run) != [run] { return nil }
        return extents
    }

    /// Whether the first cluster holds what it did. Nil if the note does not say.
    private func startIsUnchanged(_ move: NotedMove, of original: Record) throws(Halt) -> Bool? {
        guard let first = move.runs.first?.lowerBound else { return nil }
        if original.metadata.isFolder { return try structures.looksLikeFolder(first) }
        guard let witness = witnesses[first] else { return nil }
        return try structures.agrees(with: witness)
    }

    /// Whether any record reaches into `runs`, but for those that the note's moves have left as they are.
    private func othersHave(_ runs: [Run]) throws(Halt) -> Bool {
        if othersClusters == nil {
            othersClusters = try structures.ownership { [untouched] offset, _ in !untouched.contains(offset) }.owned
        }
        return runs.contains { othersClusters?.firstMember(in: $0) != nil }
    }

    /// Where the FAT says what is in use, an entry must be free or ours: a chain that no record names is still somebody's.
    private func mayReclaim(_ runs: [Run]) throws(Halt) -> Bool {
        guard try !othersHave(runs) else { return false }
        guard structures.ledger?.bitmap == nil else { return true }
        var (reader, expected) = (ClusterTable.Reader(table), ClusterTable.Entry.end)
        for cluster in runs.reversed().lazy.flatMap({ $0.reversed() }) {
            let entry = try reader.entry(of: cluster)
            // The commit may have been growing the file as well.
            guard entry == .free || entry == expected || expected == .end && entry.successor.map(taken.contains) == true
            else { return false }
            expected = .next(cluster)
        }
        return true
    }

    /// Another system may have moved a folder's new parent into it.
    private func liesInItself(_ seen: Sighting) -> Bool {
        guard seen.metadata.isFolder else { return false }
        let lineage = sequence(first: seen.place.folder) { [self] number in
            tree.folders[number].first.flatMap { parents[$0.number] } ?? tree.folders[number].place?.folder
        }
        return lineage.prefix(tree.folders.count).contains {
            tree.folders[$0].first?.number == seen.metadata.firstCluster
        }
    }

    // MARK: Settling

    /// Puts what has been decided on the device. Returns how many records that concerned, which outdates the survey.
    ///
    /// A cut on the way leaves what the same note settles the same way.
    func settle() throws(Halt) -> Int {
        let edits = PhasedEdits(structures)
        // Dropping a folder's shorter record can bring more records into sight, and a stray's may be among them.
        let returning = leftovers.isEmpty ? strays : []
        for (runs, original, holder) in reclaims where holder != nil || !returning.isEmpty {
            edits.take(runs, chaining: original.metadata.isContiguous ? [] : runs)
            guard let holder, holder.metadata.fingerprint != original.metadata.fingerprint else { continue }
            edits.change(at: holder.place.slots.lowerBound, in: try tree.slots(of: holder.place.folder)) {
                ($0.metadata.size, $0.metadata.validSize) = (original.metadata.size, original.metadata.validSize)
                $0.metadata.isContiguous = original.metadata.isContiguous
            }
        }
        for seen in leftovers {
            edits.remove(seen.place.slots, from: try tree.slots(of: seen.place.folder))
        }
        let count = try leftovers.count + reclaims.count + reparent(with: edits) + clearMarks(with: edits)
        try edits.write()
        if !returning.isEmpty { try giveBack(returning) }
        return count
    }

    /// `..` changes before the other record goes, which is what leads here again after a cut.
    private func reparent(with edits: PhasedEdits) throws(Halt) -> Int {
        var count = 0
        var settled: Set<UInt32> = []
        for seen in survivors where seen.metadata.isFolder && settled.insert(seen.metadata.firstCluster).inserted {
            guard let extents = try intactClusters(of: seen) else { continue }
            let parent = tree.dotDotValue(forChildOf: seen.place.folder)
            edits.setParent(parent, in: structures.slots(in: extents), phase: .publish)
        }
        for fault in survey.faults(.wrongParent) {
            guard let number = fault.place?.folder, let place = tree.folders[number].place,
                let metadata = try tree.entry(at: place)?.metadata, !settled.contains(metadata.firstCluster),
                metadata.mayBeLeftover || parents[metadata.firstCluster] != nil
            else { continue }
            edits.setParent(tree.dotDotValue(of: number), in: try tree.slots(of: number), phase: .publish)
            count += 1
        }
        return count
    }

    private func clearMarks(with edits: PhasedEdits) throws(Halt) -> Int {
        let protected = unprotected.filter { $0.metadata.attributes.contains(.readOnly) }.map(\.place)
        var marked = survivors.filter(\.metadata.isSuperseded).map(\.place)
        marked += survey.faults(.renameMark).compactMap(\.place)
        let gone = Set(leftovers.map(\.place))
        var count = 0
        for (mark, places) in [(FileAttributes.readOnly, protected), (.superseded, marked)] {
            for place in places where try tree.entry(at: place)?.isSalvaged == false && !gone.contains(place) {
                edits.clear(mark, at: place.slots.lowerBound, in: try tree.slots(of: place.folder))
                count += 1
            }
        }
        return count
    }

    /// Gives each stray a record in the folder that it had, or else in the root. If that has no room, a repair saves it.
    private func giveBack(_ strays: [(original: Record, offset: Int)]) throws(Halt) {
        let wanted = Set(strays.compactMap { layout.cluster(holding: $0.offset) })
        var (owners, books) = ([Cluster: Int](), [Int: NameBook]())
        for number in tree.folders.indices {
            for cluster in try tree.extents(of: number).runs.joined() where wanted.contains(cluster) {
                owners[cluster] = number
            }
        }
        let editor = FolderEditor(survey)
        for (original, offset) in strays {
            let folder = layout.cluster(holding: offset).flatMap { owners[$0] } ?? FolderTree.root
            var names =
                if let known = books.removeValue(forKey: folder) { known } else { try NameBook(tree.slots(of: folder)) }
            _ = try editor.insert(records.bytes(of: halting(try names.admit(original))), into: folder)
            books[folder] = names
        }
    }
}

extension NotedMove {
    /// Whether a record is one of the two, as the move left it.
    fileprivate func has(_ seen: Sighting) -> Bool { seen.is(leftover) || seen.is(keeper) }
}

extension Extents {
    fileprivate func starts(with other: Self) -> Bool {
        other.clusterCount <= clusterCount && runs(in: 0..<other.clusterCount) == other.runs
    }
}
