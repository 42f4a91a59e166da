import FATEngine
import FATFormat
import FATSupport

/// Lost clusters become files and folders in FOUND.000.
struct LostAndFound: RepairPart {
    let editor: FolderEditor
    let log: RepairLog

    private struct Find {
        var extents: Extents
        var isFolder = false
    }

    /// FILE0000.CHK to FILE9999.CHK.
    private static let mostFindsPerFolder = 10_000

    /// Folders come first and alone: the files in them are then no longer lost, and keep their names.
    func saveAll() throws(Halt) {
        var names = try NameBook(tree.slots(of: FolderTree.root))
        var lost = try LostSpace(survey, spared: log.spared)
        let folders = try lost.folders().prefix(Self.mostFindsPerFolder).map { Find(extents: $0, isFolder: true) }
        guard folders.isEmpty else { return try save(folders, among: &names) }
        var finds: [Find] = []
        try lost.takeChains { extents throws(Halt) in
            finds.append(Find(extents: extents))
            guard finds.count == Self.mostFindsPerFolder else { return }
            try save(finds, among: &names)
            finds = []
        }
        if !finds.isEmpty { try save(finds, among: &names) }
    }

    /// The new folder is written whole before the root gets its record.
    private func save(_ finds: [Find], among names: inout NameBook) throws(Halt) {
        var clock = Timekeeper(zone: .local, format: layout.format)
        let now = clock.stamp(for: .now)
        func record(_ name: String, for find: Find) throws(Halt) -> (bytes: [UInt8], metadata: Metadata) {
            let size = find.extents.clusterCount * layout.clusterSize
            let metadata = Metadata(
                size: size, validSize: size, firstCluster: find.extents[0].number, created: now, modified: now,
                accessed: now, attributes: find.isFolder ? .folder : .archive,
                isContiguous: layout.allowsUnchainedRuns && find.extents.runs.count == 1)
            var bytes = try halting(try records.record(named: FileName(name), like: nil) { _ in false }).bytes
            records.store(metadata, in: &bytes)
            return (bytes, metadata)
        }
        func name(_ number: Int, for find: Find) -> String {
            (find.isFolder ? "DIR" : "FILE") + String(number + 10_000).dropFirst() + ".CHK"
        }

        var body = [UInt8](zeros: records.dotCount * slotSize)
        for (number, find) in finds.enumerated() {
            if !layout.allowsUnchainedRuns || find.extents.runs.count > 1 { try table.writeChain(find.extents.runs) }
            try cache.spill()
            let bytes = try record(name(number, for: find), for: find).bytes
            let slot = records.alignedStart(from: body.count / slotSize, slotCount: bytes.count / slotSize)
            while body.count < slot * slotSize { body += records.filler }
            body += bytes
        }

        let what = counted(finds.count, finds[0].isFolder ? "lost folder" : "lost chain")
        let folderNames = (0..<1000).lazy.map { "FOUND." + String($0 + 1000).dropFirst() }
        if let folderName = folderNames.first(where: { names.reserve($0) }),
            let extents = try editor.allocate(layout.clusters(holding: body.count), forFolder: true)
        {
            let (bytes, metadata) = try record(folderName, for: Find(extents: extents, isFolder: true))
            body.put(records.dots(of: metadata, parent: 0), at: 0)
            try structures.write(body, to: extents)
            guard try editor.insert(bytes, into: FolderTree.root) else {
                for run in extents.runs { try structures.ledger?.markFree(run) }
                return log.lacksRoom(for: "in the root folder for \(folderName)")
            }
            return log.tell("/" + folderName, "holds \(what)")
        }

        // With no cluster to spare for a folder, the root itself will do.
        var candidates = (0..<Self.mostFindsPerFolder).map { name($0, for: finds[0]) }[...]
        for find in finds {
            candidates = candidates.drop { !names.reserve($0) }
            guard let name = candidates.popFirst(),
                try editor.insert(record(name, for: find).bytes, into: FolderTree.root)
            else { return log.lacksRoom(for: "to save the lost clusters as files") }
            log.tell("/" + name, "holds lost clusters")
        }
    }
}
