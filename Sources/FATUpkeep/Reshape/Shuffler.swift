import FATEngine
import FATFormat
import FATSupport

/// Brings clusters to the places that a plan has given them, and others out of their way, with whatever space is free.
///
/// A cluster moves at most twice: aside, to a place that nothing wants, and to its own.
struct Shuffler {
    let mover: Mover

    private var holdings: Holdings { mover.holdings }
    private var table: TableFormat { holdings.structures.table.format }

    /// Empties `zone` of files, and of folders too where they lie in `folderZones`. Throws if there is no room.
    func vacate(_ zone: Run, folderZones: [Run]) throws(Halt) {
        func intruders(_ id: Int) -> [Range<Int>] {
            let zones = holdings[id].isFolder ? folderZones : [zone]
            return Mover.Piece.row(holdings[id].runs).flatMap {
                $0.positions(of: zones.map($0.run.clamped).filter { !$0.isEmpty })
            }
        }
        try FolderSorter(mover: mover).align(holdings.all.indices.filter { !intruders($0).isEmpty })
        while case var ids = holdings.byDepth(holdings.all.indices.filter { !intruders($0).isEmpty })[...], !ids.isEmpty
        {
            var spare = holdings.space
            spare.take([zone])
            guard try evict(&ids, to: &spare, intruders) > 0 else {
                throw .failure(VolumeError(kind: .noSpace, "there is no room for the files that are in the way"))
            }
        }
    }

    /// `plan` has the pieces of each holding, in order. Whatever lies in one of their runs is itself in the plan.
    func arrange(_ plan: [Int: [Mover.Piece]]) throws(Halt) {
        let targets = plan.flatMap { id, pieces in pieces.map { (run: $0.run, id: id) } }
            .sorted { $0.run.lowerBound < $1.run.lowerBound }
        let wanted = SpaceMap(count: holdings.layout.clusterCount, taken: targets.map(\.run))
        var spare = holdings.space
        spare.take(targets.map(\.run))
        func misplaced(_ id: Int) -> [Mover.Piece] { holdings.misplaced(id, of: plan[id, default: []]) }
        func intruders(_ id: Int) -> [Range<Int>] {
            let extents = Extents(holdings[id].runs)
            return misplaced(id).flatMap { Mover.Piece.row(extents.runs(in: $0.positions), from: $0.position) }
                .flatMap { $0.positions(of: wanted.runs(taken: true, in: $0.run)) }
        }
        // A round looks only at those whose places have just come free, since a full volume takes very many rounds.
        var ready = Set<Int>()
        func takeStock() {
            for run in mover.takeFreedRuns() {
                spare.release(wanted.runs(taken: false, in: run))
                let first = targets.firstIndex(past: { $0.run.upperBound <= run.lowerBound })
                ready.formUnion(targets[first...].lazy.prefix { $0.run.lowerBound < run.upperBound }.map(\.id))
            }
        }

        _ = mover.takeFreedRuns()
        var before: Int
        repeat {
            (before, ready) = (mover.movedBytes, Set(plan.keys))
            var (blockers, waitingCount) = (holdings.byDepth(ready)[...], Self.misplacedCount(in: plan, of: holdings))
            while !ready.isEmpty {
                let (freeCount, start) = (holdings.space.freeCount, mover.movedBytes)
                for id in holdings.byDepth(ready) { try mover.move(id, placeable(misplaced(id), of: id)) }
                try mover.commit()
                ready = []
                takeStock()
                // While places come free by themselves at a good rate, nothing needs to be copied twice.
                let placedCount = (mover.movedBytes - start) / holdings.layout.clusterSize
                waitingCount -= placedCount
                guard ready.isEmpty || placedCount * 4 < min(freeCount, waitingCount) else { continue }
                try evict(&blockers, to: &spare, intruders)
                takeStock()
            }
        } while mover.movedBytes > before
    }

    /// How many clusters are not where `plan` has them.
    static func misplacedCount(in plan: [Int: [Mover.Piece]], of holdings: Holdings) -> Int {
        plan.reduce(0) { $0 + holdings.misplaced($1.key, of: $1.value).map(\.run).clusterCount }
    }

    /// Moves what `intruders` names to `spare` clusters, as far as there are any, and drops the `ids` that are done.
    /// Returns how many clusters that was.
    @discardableResult
    private func evict(_ ids: inout ArraySlice<Int>, to spare: inout SpaceMap, _ intruders: (Int) -> [Range<Int>])
        throws(Halt) -> Int
    {
        let spareCount = spare.freeCount
        while spare.freeCount > 0, let id = ids.first {
            var pieces: [Mover.Piece] = []
            let extents = Extents(holdings[id].runs)
            for stretch in intruders(id) {
                let done = pieces.last?.positions.upperBound ?? 0
                let position = max(holdings.safeStart(of: stretch.lowerBound, in: extents), done)
                let count = min(stretch.upperBound - position, spare.freeCount)
                guard position + count > stretch.lowerBound else { break }
                pieces += Mover.Piece.row(spare.take(count) ?? [], from: position)
            }
            try mover.move(id, pieces)
            if spare.freeCount > 0 { ids.removeFirst() }
        }
        try mover.commit()
        return spareCount - spare.freeCount
    }

    /// The parts of `pieces` whose places are free, and that neither need nor leave a switch that can tear.
    private func placeable(_ pieces: [Mover.Piece], of id: Int) -> [Mover.Piece] {
        let extents = Extents(holdings[id].runs)
        return pieces.flatMap { piece in
            piece.positions(of: holdings.space.runs(taken: false, in: piece.run)).compactMap { free in
                let start = free.first { holdings.safeStart(of: $0, in: extents) == $0 } ?? free.upperBound
                let part = piece.part(start..<free.upperBound)
                guard let last = part.run.last else { return nil }
                guard table.canTear(last), free.upperBound < piece.positions.upperBound else { return part }
                return part.run.count > 1 ? piece.part(part.positions.dropLast()) : nil
            }
        }
    }
}

extension Holdings {
    /// An entry of FAT12 that spans two sectors cannot be a switch, so its cluster moves with the next.
    fileprivate func safeStart(of position: Int, in extents: Extents) -> Int {
        (0...position).last { $0 == 0 || !table.format.canTear(extents[$0 - 1]) } ?? 0
    }

    /// The parts of `pieces` whose clusters lie elsewhere yet.
    fileprivate func misplaced(_ id: Int, of pieces: [Mover.Piece]) -> [Mover.Piece] {
        let extents = Extents(all[id].runs)
        return pieces.flatMap { piece in
            var parts: [Range<Int>] = []
            for now in Mover.Piece.row(extents.runs(in: piece.positions), from: piece.position)
            where now.run != piece.part(now.positions).run {
                let start = max(safeStart(of: now.position, in: extents), piece.position)
                let joined = parts.last.map { $0.upperBound >= start } == true ? parts.removeLast().lowerBound : start
                parts.append(joined..<now.positions.upperBound)
            }
            return parts.map(piece.part)
        }
    }
}
