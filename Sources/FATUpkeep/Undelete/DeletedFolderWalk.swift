import FATEngine
import FATFormat
import FATSupport

/// Reads the folders that lie in free space. All that they list counts as deleted, marked so or not.
struct DeletedFolderWalk: StructuresUser {
    /// How many clusters are tried for the rest of a folder, where no scan has shown the likely ones.
    private static let reach = 2048

    /// What a deep scan has found, in order.
    var scanned: [Cluster]?
    /// Clusters that look like a folder's, but may as well be part of a file, such as a disk image.
    private(set) var strayClusters = ClusterSet()

    let finds: Finds
    let structures: Structures
    let free: FreeSpace
    let checkpoint: () throws(VolumeError) -> Void
    var nextFind = 0
    /// A folder may be looked for in a thousand places.
    var probesLeft = 1 << 20

    /// Enters each folder among the finds, and those that this turns up.
    mutating func followRecords() throws(VolumeError) {
        // The record of a folder that seems to have moved waits, as a later one may yet turn up.
        var waiting: [Int] = []
        while nextFind < finds.items.count || !waiting.isEmpty {
            let isLastCall = nextFind == finds.items.count
            let batch =
                isLastCall ? waiting : (nextFind..<finds.items.count).filter { finds.items[$0].metadata.isFolder }
            nextFind = finds.items.count
            if isLastCall { waiting = [] }
            // Of those that claim one cluster, it is the latest whose records are there.
            func rank(_ index: Int) -> (Int, Int, Int) {
                let metadata = finds.items[index].metadata
                return (metadata.isSuperseded ? 0 : 1, metadata.created.wallClock, index)
            }
            for index in batch.sorted(by: { rank($0) > rank($1) }) {
                try checkpoint()
                let find = finds.items[index]
                guard let first = start(of: find) else {
                    if !isEmptied(find) { finds.items[index].note(.startTaken) }
                    continue
                }
                if !isLastCall, find.metadata.isSuperseded || hasOtherParent(first, than: Int(find.folder)) {
                    waiting.append(index)
                } else {
                    enter(index, at: first)
                }
            }
        }
    }

    /// Reads the folders to which no record leads.
    mutating func adoptScanned() throws(VolumeError) {
        let clusters = scanned?.filter(isUnread) ?? []
        // An inner folder gets its name from the outer one, and a later cluster from the first.
        var inner: Set<UInt32> = []
        var kinds: [FolderCluster?] = []
        for cluster in clusters {
            try checkpoint()
            kinds.append(try? structures.folderCluster(cluster))
            let slots = structures.slots(of: cluster)
            _ = try? slots.forEachTrace(in: 0..<slots.count) { trace, _, _, _ in
                if trace.metadata.isFolder, inner.count < 1 << 20 { inner.insert(trace.metadata.firstCluster) }
            }
        }
        func turn(_ index: Int) -> (Int, Int) {
            (inner.contains(clusters[index].number) ? 2 : kinds[index] == .part ? 1 : 0, index)
        }
        for index in clusters.indices.sorted(by: { turn($0) < turn($1) }) where isUnread(clusters[index]) {
            var parent = Finds.root
            if case .start(let number?) = kinds[index] { parent = finds.folderIndexes[number] ?? parent }
            if finds.folders[parent].depth == Finds.depthLimit { parent = Finds.root }
            let (first, name) = (clusters[index], FileName("lost-folder-\(clusters[index].number)"))
            guard let folder = finds.addFolder(named: name, in: parent, modified: .unset) else { return }
            _ = read(
                from: Extents([Run(first)]), size: nil, as: folder, isStray: true,
                isCertain: kinds[index] != .part)
            try followRecords()
        }
    }

    private func hasOtherParent(_ first: Cluster, than folder: Int) -> Bool {
        guard case .start(let parent?) = try? structures.folderCluster(first) else { return false }
        return finds.folderIndexes[parent] != folder
    }

    private func isUnread(_ cluster: Cluster) -> Bool { free.contains(cluster) && !strayClusters.contains(cluster) }

    private mutating func enter(_ index: Int, at first: Cluster) {
        let find = finds.items[index]
        let folder = finds.addFolder(
            named: find.name, lacksFirstLetter: find.lacksFirstLetter, in: Int(find.folder),
            modified: find.metadata.modified)
        guard let folder else { return }
        var (known, size) = (Extents([Run(first)]), nil as Int?)
        if records.foldersHaveSizes {
            size = layout.clusters(holding: structures.allocation(of: find.metadata).size)
            // Whatever follows a cluster that has been reused is somebody else's.
            let chain = (try? structures.extents(of: find.metadata).runs) ?? []
            for cluster in chain.joined().dropFirst() {
                guard isUnread(cluster), (try? structures.folderCluster(cluster)) == .part else { break }
                known.append(Run(cluster))
            }
        }
        finds.items[index].isConfirmed = true
        if let doubt = read(from: known, size: size, as: folder, isStray: find.isStray, isCertain: true) {
            finds.items[index].note(doubt)
        }
    }

    private mutating func start(of folder: Find) -> Cluster? {
        for cluster in folder.possibleStarts(on: structures).prefix(max(probesLeft, 1)) {
            probesLeft -= 1
            if isUnread(cluster), (try? structures.startsFolder(cluster)) == true { return cluster }
        }
        return nil
    }

    /// In a format without dots, a folder that never held anything is all zeros.
    private func isEmptied(_ folder: Find) -> Bool {
        guard records.dotCount == 0, let first = folder.possibleStarts(on: structures).first,
            isUnread(first)
        else { return false }
        let sector = try? cache.bytes(at: layout.offset(of: first), count: Layout.atomicSize)
        return sector?.allSatisfy { $0 == 0 } == true
    }

    /// Reads a folder that starts with the `known` clusters and has `size` of them, if its record says.
    private mutating func read(from known: Extents, size: Int?, as folder: Int, isStray: Bool, isCertain: Bool)
        -> Doubt?
    {
        var (extents, doubt) = (known, nil as Doubt?)
        if let first = known.first { finds.folderIndexes[first.number] = folder }
        for run in known.runs { note(run, isCertain: isCertain) }
        var searched = 0
        while extents.clusterCount < size ?? layout.largestFolder / layout.clusterSize {
            let slots = structures.slots(in: extents)
            var lastFile: Metadata?
            let end =
                try? slots.forEachTrace(in: searched..<slots.count) { trace, _, _, _ in
                    if trace.metadata.firstCluster != 0 { lastFile = trace.metadata }
                } ?? slots.count
            guard end == slots.count else { break }
            guard let last = extents.last, let next = successor(of: last, after: lastFile) else {
                doubt = .folderCutShort
                break
            }
            note(Run(next), isCertain: isCertain)
            extents.append(Run(next))
            (searched, doubt) = (slots.count, .folderGuessed)
        }

        let slots = structures.slots(in: extents)
        let noteLoss = { (_: VolumeError) in doubt = .unreadable }
        _ = try? slots.forEachTrace(in: 0..<slots.count, passingOver: noteLoss) {
            [layout] trace, window, _, _ in
            guard let remnant = records.remnant(of: trace, in: window, layout: layout), records.isLikely(trace, remnant)
            else { return }
            finds.add(Find(remnant, trace, in: folder, isStray: isStray))
        }
        return doubt
    }

    private mutating func note(_ run: Run, isCertain: Bool) {
        if isCertain { free.take(run) } else { strayClusters.insert(run) }
    }

    private mutating func successor(of tail: Cluster, after lastFile: Metadata?) -> Cluster? {
        let (free, strays, scanned) = (free, strayClusters, scanned)
        let reach = probesLeft > 0 ? Self.reach : 0
        var probes = 0
        defer { probesLeft -= 16 * probes }
        return try? structures.continuation(of: tail, after: lastFile) { start in
            free.run(from: start, limit: 1)?.first.flatMap { strays.contains($0) ? nil : $0 }
        } candidates: { start in
            guard let scanned else {
                let run = free.run(from: start, limit: max(reach, 1)) ?? start..<start
                probes = run.count
                return Array(run)
            }
            return Array(scanned[scanned.firstIndex(past: { $0 < start })...].prefix(4))
        }
    }
}
