import FATEngine
import FATFormat
import FATSupport

/// Rebuilds chains that break off at a blank entry, from the starts and sizes that records give.
///
/// It allocates nothing and writes only the FAT, so it can come before every step that might take such a file's
/// clusters for free. Any part of its writes leads the next repair to the same guess.
final class ChainGuesser: SurveyUser {
    private struct Break {
        let place: Place
        let last: Cluster
        /// How many more clusters the size asks for, or allows.
        let missing: Int
        let isFolder: Bool
    }

    private static let mostPieces = 1 << 18

    let survey: Survey
    private let log: RepairLog
    private var breaks: [Break] = []
    /// A bitmap that knows of the root can be asked what is in use. A blank one cannot.
    private var bitmap: SpaceLedger?
    /// Guesses that fail could go over the same clusters again and again.
    private var stepsLeft: Int
    private var reader: ClusterTable.Reader

    init(_ survey: Survey, log: RepairLog) throws(Halt) {
        (self.survey, self.log, stepsLeft) = (survey, log, 8 * survey.layout.clusterCount)
        reader = ClusterTable.Reader(survey.structures.table)
        if let ledger = structures.ledger, let root = layout.rootCluster, ledger.bitmap != nil, try ledger.isUsed(root)
        {
            bitmap = ledger
        }
        for fault in survey.faults(.shortChain) {
            guard let place = fault.place, let last = fault.cluster, try isBlank(last),
                let allocation = try survey.allocation(of: fault), !allocation.isContiguous
            else { continue }
            let missing = layout.clusters(holding: allocation.size) - fault.count
            breaks.append(
                Break(place: place, last: last, missing: missing, isFolder: survey.claims.folderClusters.contains(last))
            )
        }
        breaks.sort { $0.last < $1.last }
    }

    private func isBlank(_ cluster: Cluster) throws(Halt) -> Bool { try reader.entry(of: cluster).isBlank }

    private func extend(_ broken: Break, by rest: Extents) throws(Halt) {
        try table.writeChain([Run(broken.last)] + rest.runs)
        try noteEdit()
    }

    private func noteEdit() throws(Halt) {
        reader = ClusterTable.Reader(table)
        try cache.spill()
    }

    // MARK: Folders

    /// A folder ends where it has its end mark. If it is full, its next cluster may lie anywhere.
    func rebuildFolders() throws(Halt) -> Bool {
        var tails: [(broken: Break, piece: FolderPiece)] = []
        for broken in breaks where broken.isFolder {
            tails.append((broken, try FolderPiece(broken.last, in: structures)))
        }
        let lacksRoot = survey.folders.fileCount == 0 && tree.folders.count == 1 || survey.has(.entriesPastEnd)
        if tails.contains(where: \.piece.isFull) || log.hasBlankTable && lacksRoot { try findPieces() }
        guard !tails.isEmpty else { return false }

        let successors = try links(among: unownedPieces(), after: tails.map(\.piece))
        for (broken, piece) in tails {
            var (rest, last) = (Extents(), piece.cluster)
            while rest.clusterCount < broken.missing,
                let next = try reader.entry(of: last).successor ?? successors[last],
                !survey.claims.owned[next.index]
            {
                survey.claims.owned[next.index] = true
                rest.append(Run(next))
                last = next
            }
            if rest.clusterCount > 0 {
                let path = tree.path(of: broken.place)
                log.tellGuess(path, "was rebuilt from clusters that hold records; some may be another folder's")
            }
            try extend(broken, by: rest)
        }
        return true
    }

    /// Reads the start of every cluster that may be in use and has no owner, once in a repair.
    func findPieces() throws(Halt) {
        guard log.folderPieces == nil else { return }
        var (found, sieve) = ([Cluster](), FolderSieve(structures))
        try (0..<layout.clusterCount).forEachPiece(of: 4096) { piece throws(Halt) in
            survey.volume.progress("Looking for folders: \(piece.lowerBound * 100 / layout.clusterCount)%")
            for run in try bitmap?.usedRuns(in: Run(indexes: piece)) ?? [Run(indexes: piece)] {
                for cluster in run where !survey.claims.owned[cluster.index] && found.count < Self.mostPieces {
                    if try sieve.passes(cluster) { found.append(cluster) }
                }
            }
        }
        log.folderPieces = found
    }

    /// Leaves out what is older than the last format: its files start where those of today lie.
    private func unownedPieces() throws(Halt) -> [FolderPiece] {
        var likelyOwned = survey.claims.owned
        for broken in breaks where !broken.isFolder {
            let run = (broken.last.index + 1..<layout.clusterCount).prefix(broken.missing)
            likelyOwned.set(run.lowerBound..<(survey.claims.owned.first(true, in: run) ?? run.upperBound), to: true)
        }
        var pieces: [FolderPiece] = []
        for cluster in log.folderPieces ?? [] where !survey.claims.owned[cluster.index] {
            let piece = try FolderPiece(cluster, in: structures)
            let clashes = piece.children.count { likelyOwned[$0.run.lowerBound.index] }
            if piece.isStart || !piece.isEmpty, clashes == 0 || clashes * 2 < piece.children.count {
                pieces.append(piece)
            }
        }
        return pieces
    }

    /// Guesses a successor for each full piece that the FAT gives none.
    private func links(among pieces: [FolderPiece], after tails: [FolderPiece]) throws(Halt) -> [Cluster: Cluster] {
        var (open, placed) = ([FolderPiece](), ClusterSet())
        for piece in tails + pieces {
            let entry = try reader.entry(of: piece.cluster)
            if let next = entry.successor { placed.insert(Run(next)) }
            if piece.isFull, entry.isBlank { open.append(piece) }
            for (run, child) in piece.children where child.isFolder {
                placed.insert(child.isContiguous ? run : run.prefix(1))
            }
        }
        return FolderPiece.successors(of: open, among: pieces.filter { !$0.isStart && !placed.contains($0.cluster) })
    }

    /// Sets aside the folders that no path leads to, so that they count as lost and are saved, and spares their files.
    func keepOrphans() throws(Halt) -> Bool {
        guard bitmap == nil, log.folderPieces != nil else { return false }
        let pieces = try unownedPieces().filter { !$0.isEmpty }
        let successors = try links(among: pieces, after: [])
        for piece in pieces {
            survey.claims.owned[piece.cluster.index] = true
            if try isBlank(piece.cluster) {
                try table.set(piece.cluster, to: successors[piece.cluster]?.number ?? table.format.endMark)
            }
            try structures.ledger?.markUsed(Run(piece.cluster))
            try noteEdit()
        }
        for (run, child) in pieces.flatMap(\.children) where stepsLeft > 0 {
            let chain = try structures.chain(of: structures.allocation(of: child))
            for run in chain.ending == .mark ? chain.extents.runs : [run] {
                log.spared.insert(run)
                survey.claims.owned.set(run.indexes, to: true)
                stepsLeft -= run.count
            }
        }
        return !pieces.isEmpty
    }

    // MARK: Files

    /// Most files lie in one piece. The others lie around those, since a driver takes the next free cluster.
    func rebuildFiles() throws(Halt) -> Bool {
        let files = breaks.filter { !$0.isFolder }
        let scattered = try rebuild(files, mayHop: false, "was rebuilt by the guess that it lies in one piece")
        var hasChanged = log.hasBlankTable ? try keepOrphans() : false
        let rest = try rebuild(scattered, mayHop: true, "was rebuilt by the guess that it lies around other files")
        for broken in rest where log.hasBlankTable {
            // It will be cut, but no sooner than it must.
            var end = broken.last.advanced(by: 1)
            while broken.last.distance(to: end) <= broken.missing, try mayFollow(end), try isBlank(end) {
                survey.claims.owned[end.index] = true
                end = end.advanced(by: 1)
            }
            try extend(broken, by: Extents([broken.last.advanced(by: 1)..<end]))
            hasChanged = true
        }
        return hasChanged || rest.count < files.count
    }

    /// Returns those for which the guess does not work out.
    private func rebuild(_ files: [Break], mayHop: Bool, _ words: String) throws(Halt) -> [Break] {
        var failed: [Break] = []
        for broken in files {
            guard let rest = try continuation(of: broken, mayHop: mayHop) else {
                failed.append(broken)
                continue
            }
            try extend(broken, by: rest)
            log.tellGuess(tree.path(of: broken.place), words + "; see whether its content is right")
        }
        return failed
    }

    private func mayFollow(_ cluster: Cluster) throws(Halt) -> Bool {
        guard cluster.index < layout.clusterCount, !survey.claims.owned[cluster.index] else { return false }
        guard try bitmap?.isUsed(cluster) != false else { return false }
        return try reader.entry(of: cluster) != .bad
    }

    /// Follows what is left of the FAT, and goes straight on where that is blank. It must end just where the file does.
    private func continuation(of broken: Break, mayHop: Bool) throws(Halt) -> Extents? {
        var (rest, cluster) = (Extents(), broken.last)
        while stepsLeft > 0 {
            let entry = try reader.entry(of: cluster)
            if rest.clusterCount == broken.missing, entry.isBlank || entry == .end { return rest }
            guard rest.clusterCount < broken.missing, entry.isBlank || entry.successor != nil else { break }
            var next = entry.successor ?? cluster.advanced(by: 1)
            while mayHop, entry.isBlank, stepsLeft > 0, next.index < layout.clusterCount,
                try !mayFollow(next)
            {
                let unowned =
                    survey.claims.owned.first(false, in: next.index + 1..<layout.clusterCount) ?? layout.clusterCount
                stepsLeft -= 1 + (unowned - next.index) / 4096
                next = Cluster(index: unowned)
            }
            guard try mayFollow(next) else { break }
            survey.claims.owned[next.index] = true
            rest.append(Run(next))
            (cluster, stepsLeft) = (next, stepsLeft - 1)
        }
        for run in rest.runs { survey.claims.owned.set(run.indexes, to: false) }
        return nil
    }
}

extension ClusterTable.Entry {
    /// In the middle of a chain, it says nothing of how that goes on.
    fileprivate var isBlank: Bool { self == .free || self == .invalid }
}
