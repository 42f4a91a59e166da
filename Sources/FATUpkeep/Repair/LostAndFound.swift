import FATEngine
import FATFormat
import FATSupport

/// Lost clusters become files and folders in FOUND.000.
struct LostAndFound: RepairPart {
    let editor: FolderEditor
    let log: RepairLog

    /// FILE0000.CHK to FILE9999.CHK.
    private static let mostFindsPerFolder = 10_000

    /// Folders come first and alone: the files in them are then no longer lost, and keep their names.
    func saveAll() throws(Halt) {
        var names = try NameBook(tree.slots(of: FolderTree.root))
        var lost = try LostSpace(survey, spared: log.spared)
        let folders = try Array(lost.folders().prefix(Self.mostFindsPerFolder))
        guard folders.isEmpty else { return try save(folders, as: .folder, among: &names) }
        var finds: [Extents] = []
        try lost.takeChains { extents throws(Halt) in
            finds.append(extents)
            guard finds.count == Self.mostFindsPerFolder else { return }
            try save(exchange(&finds, with: []), as: .archive, among: &names)
        }
        if !finds.isEmpty { try save(finds, as: .archive, among: &names) }
    }

    /// The new folder is written whole before the root gets its record.
    private func save(_ finds: [Extents], as kind: FileAttributes, among names: inout NameBook) throws(Halt) {
        var clock = Timekeeper(zone: .local, format: layout.format)
        let now = clock.stamp(for: .now)
        func record(_ name: String, _ metadata: Metadata) throws(Halt) -> [UInt8] {
            var bytes = try halting(try records.record(named: FileName(name), like: nil) { _ in false }).bytes
            records.store(metadata, in: &bytes)
            return bytes
        }
        func metadata(of find: Extents) -> Metadata { Metadata(taking: find, in: layout, as: kind, made: now) }
        func name(_ number: Int) -> String {
            (kind == .folder ? "DIR" : "FILE") + String(number + 10_000).dropFirst() + ".CHK"
        }

        var body = [UInt8](zeros: records.dotCount * slotSize)
        for (number, find) in finds.enumerated() {
            if !layout.allowsUnchainedRuns || find.runs.count > 1 { try table.writeChain(find.runs) }
            try cache.spill()
            let bytes = try record(name(number), metadata(of: find))
            let slot = records.alignedStart(from: body.count / slotSize, slotCount: bytes.count / slotSize)
            while body.count < slot * slotSize { body += records.filler }
            body += bytes
        }

        let what = counted(finds.count, kind == .folder ? "lost folder" : "lost chain")
        let folderNames = (0..<1000).lazy.map { "FOUND." + String($0 + 1000).dropFirst() }
        if let folderName = folderNames.first(where: { names.reserve($0) }),
            let extents = try editor.allocate(layout.clusters(holding: body.count), forFolder: true)
        {
            let folder = Metadata(taking: extents, in: layout, as: .folder, made: now)
            body.put(records.dots(of: folder, parent: 0), at: 0)
            try structures.write(body, to: extents)
            guard try editor.insert(record(folderName, folder), into: FolderTree.root) else {
                for run in extents.runs { try structures.ledger?.markFree(run) }
                return log.lacksRoom(for: "in the root folder for \(folderName)")
            }
            return log.tell("/" + folderName, "holds \(what)")
        }

        // With no cluster to spare for a folder, the root itself will do.
        var candidates = (0..<Self.mostFindsPerFolder).map(name)[...]
        for find in finds {
            candidates = candidates.drop { !names.reserve($0) }
            guard let name = candidates.popFirst(),
                try editor.insert(record(name, metadata(of: find)), into: FolderTree.root)
            else { return log.lacksRoom(for: "to save the lost clusters as files") }
            log.tell("/" + name, "holds lost clusters")
        }
    }
}

extension Metadata {
    /// Of a file or folder that fills `extents`.
    init(taking extents: Extents, in layout: Layout, as kind: FileAttributes, made now: Stamp = .unset) {
        let size = extents.clusterCount * layout.clusterSize
        self.init(
            size: size, validSize: size, firstCluster: extents[0].number, created: now, modified: now, accessed: now,
            attributes: kind, isContiguous: layout.allowsUnchainedRuns && extents.runs.count == 1)
    }
}
