import Storage

/// Lost clusters become files and folders in FOUND.000.
extension Repairer {
    private struct Find {
        var extents: Extents
        var isFolder = false
    }

    /// FILE0000.CHK to FILE9999.CHK.
    private static let mostFindsPerFolder = 10_000

    /// Folders come first and alone: the files in them are then no longer lost, and keep their names.
    func saveLostClusters() throws(VolumeError) {
        var taken = Set<FileName>()
        try tree.slots(of: FolderTree.root).forEachItem { _, item in
            guard case .record(let record) = item else { return }
            for name in [record.name, record.alias].compactMap(\.self) where name.units.count <= 12 {
                taken.insert(structures.records.upcase.folded(name))
            }
        }
        let folders = try lostFolders()
        guard folders.isEmpty else { return try save(folders, taken: &taken) }
        var finds: [Find] = []
        try forEachLostChain { extents throws(VolumeError) in
            finds.append(Find(extents: extents))
            guard finds.count == Self.mostFindsPerFolder else { return }
            try save(finds, taken: &taken)
            finds = []
        }
        if !finds.isEmpty { try save(finds, taken: &taken) }
    }

    // MARK: Finding

    private func forEachLostChain(_ visit: (Extents) throws(VolumeError) -> Void) throws(VolumeError) {
        var lost = BitSet(count: layout.clusterCount)
        var followers = ClusterSet()
        var reader = ClusterTable.Reader(table)
        try survey.compareSpace { run throws(VolumeError) in
            lost.set(run.indexes, to: true)
            for cluster in run {
                if case .next(let next) = try reader.entry(of: cluster) { followers.insert(Run(start: next, count: 1)) }
            }
        }
        // What is left after the chains that have a start are the circles.
        for takesAny in [false, true] {
            var index = 0
            while let start = lost.first(true, in: index..<lost.count) {
                index = start + 1
                guard takesAny || !followers.contains(Cluster(index: start)) else { continue }
                try visit(takeChain(from: Cluster(index: start), outOf: &lost, followers: followers))
            }
        }
    }

    private func takeChain(
        from first: Cluster, outOf lost: inout BitSet, followers: ClusterSet
    ) throws(VolumeError) -> Extents {
        var reader = ClusterTable.Reader(table)
        var (extents, cluster) = (Extents(), first)
        while true {
            lost[cluster.index] = false
            extents.append(Run(start: cluster, count: 1))
            guard extents.clusterCount < layout.largestFile / layout.clusterSize else { return extents }
            let entry = try reader.entry(of: cluster)
            let neighbour = cluster.advanced(by: 1)
            if case .next(let next) = entry, lost[next.index] {
                cluster = next
            } else if layout.format == .exfat, entry != .end, neighbour.index < lost.count, lost[neighbour.index],
                !followers.contains(neighbour)
            {
                // Most exFAT files lie in one piece, and have no chain.
                cluster = neighbour
            } else {
                return extents
            }
        }
    }

    /// The lost folders that no other lost folder holds.
    private func lostFolders() throws(VolumeError) -> [Find] {
        var (found, inner) = ([Find](), Set<UInt32>())
        try forEachLostChain { extents throws(VolumeError) in
            guard found.count < Self.mostFindsPerFolder, let folder = try asFolder(extents) else { return }
            var (children, isStale) = ([UInt32](), false)
            try FolderSlots(structures: structures, place: .clusters(folder)).forEachItem { _, item in
                guard case .record(let record) = item,
                    let first = layout.cluster(numbered: record.metadata.firstCluster)
                else { return }
                if record.metadata.isFolder { children.append(first.number) }
                // It was deleted long ago if its files' clusters have gone to others.
                if survey.owned[first.index] { isStale = true }
            }
            guard !isStale else { return }
            found.append(Find(extents: folder, isFolder: true))
            inner.formUnion(children)
        }
        let outer = found.filter { !inner.contains($0.extents[0].number) }
        return outer.isEmpty ? Array(found.prefix(1)) : outer
    }

    /// The part of a lost chain that is a folder, if it starts with one.
    private func asFolder(_ extents: Extents) throws(VolumeError) -> Extents? {
        var folder = extents
        folder.truncate(to: layout.largestFolder / layout.clusterSize)
        let slots = FolderSlots(structures: structures, place: .clusters(folder))
        if let format = structures.records as? FATRecordFormat {
            let dot = try slots.bytes(of: 0..<1)
            return dot.starts(with: FATRecordFormat.dot) && format.metadata(dot).firstCluster == extents[0].number
                ? folder : nil
        }
        var count = 0
        while count < folder.clusterCount, try structures.looksLikeFolder(folder[count]) {
            count += 1
            let last = count * layout.clusterSize / slotSize - 1
            if try slots.bytes(of: last..<last + 1)[0] == 0 { break }
        }
        folder.truncate(to: count)
        return count > 0 ? folder : nil
    }

    // MARK: Saving

    /// The new folder is written whole before the root gets its record.
    private func save(_ finds: [Find], taken: inout Set<FileName>) throws(VolumeError) {
        var clock = Timekeeper(zone: .local, format: layout.format)
        let now = clock.stamp(for: .now)
        func record(_ name: String, for find: Find) throws(VolumeError) -> (bytes: [UInt8], metadata: Metadata) {
            let size = find.extents.clusterCount * layout.clusterSize
            let metadata = Metadata(
                size: size, validSize: size, firstCluster: find.extents[0].number, created: now, modified: now,
                accessed: now, attributes: find.isFolder ? .folder : .archive,
                isContiguous: layout.format == .exfat && find.extents.runs.count == 1)
            var bytes = try structures.records.record(named: FileName(name), like: nil) { _ in false }.bytes
            structures.records.store(metadata, in: &bytes)
            return (bytes, metadata)
        }
        func name(_ number: Int, for find: Find) -> String {
            (find.isFolder ? "DIR" : "FILE") + String(number + 10_000).dropFirst() + ".CHK"
        }

        var body = [UInt8](zeros: structures.records.foldersHaveSizes ? 0 : 2 * slotSize)
        for (number, find) in finds.enumerated() {
            space.reserve(find.extents)
            if layout.format != .exfat, let last = find.extents.last { try table.endChain(at: last) }
            if layout.format == .exfat, find.extents.runs.count > 1 { try table.writeChain(find.extents.runs) }
            try tidier.spill()
            let bytes = try record(name(number, for: find), for: find).bytes
            let slot = structures.records.alignedStart(from: body.count / slotSize, slotCount: bytes.count / slotSize)
            while body.count < slot * slotSize {
                body += [structures.records.unusedMark(replacing: 0)] + [UInt8](zeros: slotSize - 1)
            }
            body += bytes
        }

        let what = counted(finds.count, finds[0].isFolder ? "lost folder" : "lost chain")
        let folderNames = (0..<1000).lazy.map { "FOUND." + String($0 + 1000).dropFirst() }
        if let folderName = folderNames.first(where: { !taken.contains(FileName($0)) }),
            let extents = try space.allocateFolder(layout.clusters(holding: body.count))
        {
            let (bytes, metadata) = try record(folderName, for: Find(extents: extents, isFolder: true))
            if let format = structures.records as? FATRecordFormat {
                body.put(format.dotSlots(of: metadata, parent: 0), at: 0)
            }
            try space.write(body, to: extents)
            guard try editor.insert(bytes, into: FolderTree.root) != nil else {
                for run in extents.runs { try structures.ledger?.markFree(run) }
                return lacksRoom(for: "in the root folder for \(folderName)")
            }
            taken.insert(FileName(folderName))
            return log.tell("/" + folderName, "holds \(what)")
        }

        // With no cluster to spare for a folder, the root itself will do.
        var numbers = (0..<Self.mostFindsPerFolder).makeIterator()
        for find in finds {
            var free = numbers.next()
            while let number = free, taken.contains(FileName(name(number, for: find))) { free = numbers.next() }
            guard let name = free.map({ name($0, for: find) }),
                try editor.insert(record(name, for: find).bytes, into: FolderTree.root) != nil
            else { return lacksRoom(for: "to save the lost clusters as files") }
            taken.insert(FileName(name))
            log.tell("/" + name, "holds lost clusters")
        }
    }
}
