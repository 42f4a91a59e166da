import FATEngine
import FATFormat
import FATSupport

/// A file or folder that has clusters, and the way to its record.
struct Holding {
    var runs: [Run]
    let parent: Int
    var slot: Int
    let depth: Int32
    let isFolder: Bool
    /// Its record says that it needs no chain.
    var isContiguous = false
    /// Its record's checksum and its first cluster lie in different sectors, so no one write can change it.
    var isStraddling = false
    /// A boot loader may know where it lies.
    var isSystemFile = false
    /// Its record has a part that we do not understand.
    var isPinned = false
    var children = 0..<0

    var clusterCount: Int { runs.clusterCount }
}

/// Who has which clusters of a sound volume. A holding is known by its index, and follows its folder.
final class Holdings: StructuresUser {
    static let root = 0

    /// Replace them when the volume's boot sector has changed.
    var structures: Structures
    var all: [Holding]
    var space: SpaceMap
    /// Clusters that are in use and are no holding's: bad ones, exFAT's system files and what vendors keep.
    let strays: [Run]
    /// Those of them that exFAT's bitmap and up-case table have, and the others.
    let systemRuns: [Run]
    let badRuns: [Run]
    /// Whether any record names clusters in a way that we do not understand.
    let hasForeignParts: Bool
    /// Where the end mark of a fixed root is.
    var rootSlotCount = 0

    init(_ structures: Structures) throws(Halt) {
        self.structures = structures
        let root = try structures.rootSlots()
        var all = [Holding(runs: root.extents?.runs ?? [], parent: Self.root, slot: 0, depth: 0, isFolder: true)]
        var walker = try TreeWalker(structures, root: Self.root)
        var hasForeignParts = false
        while let (folder, slots) = walker.next() {
            let (records, first, depth) = (structures.records, all.count, all[folder].depth + 1)
            let end = try slots.forEachItem { slot, item throws(Halt) in
                if case .reserved(let bytes) = item, !records.allocations(ofOther: bytes).isEmpty {
                    hasForeignParts = true
                }
                guard case .record(let record) = item else { return }
                let (metadata, isPinned) = (record.metadata, records.hasUnknownPart(record))
                hasForeignParts = hasForeignParts || isPinned || !records.extraAllocations(of: record).isEmpty
                let extents = try walker.reach.own(structures.allocation(of: metadata)).fresh
                guard extents.clusterCount > 0 else { return }
                if metadata.isFolder { walker.enter(extents, as: all.count) }
                all.append(
                    Holding(
                        runs: extents.runs, parent: folder, slot: slot, depth: depth, isFolder: metadata.isFolder,
                        isContiguous: metadata.isContiguous,
                        isStraddling: !records.isRewritable(at: slot, slotCount: record.slotCount),
                        isSystemFile: !metadata.isFolder && metadata.attributes.contains(.system), isPinned: isPinned))
            }
            all[folder].children = first..<all.count
            if folder == Self.root { rootSlotCount = end }
        }
        (self.all, self.hasForeignParts) = (all, hasForeignParts)
        let used = try structures.ledger?.usedRuns(in: Run(indexes: 0..<structures.layout.clusterCount)) ?? []
        space = SpaceMap(count: structures.layout.clusterCount, taken: used)
        var rest = space
        for holding in all { rest.release(holding.runs) }
        var system: [Run] = []
        for file in structures.systemFiles { system += try structures.chain(of: file.allocation).extents.runs }
        (strays, systemRuns) = (rest.takenRuns, system)
        rest.release(system)
        badRuns = rest.takenRuns
    }

    subscript(id: Int) -> Holding {
        get { all[id] }
        _modify { yield &all[id] }
    }

    func slots(of folder: Int) -> FolderSlots {
        structures.slots(in: all[folder].runs.isEmpty ? nil : Extents(all[folder].runs))
    }

    func record(of id: Int) throws(Halt) -> Record { try slots(of: all[id].parent).record(at: all[id].slot) }

    /// `id` and all below it.
    func subtree(of id: Int) -> [Int] {
        var (ids, next) = ([id], 0)
        while next < ids.count {
            ids += all[ids[next]].children
            next += 1
        }
        return ids
    }

    /// Changes to one level of folders can share a commit.
    func byDepth(_ ids: some Sequence<Int>) -> [Int] { ids.sorted { (all[$0].depth, $0) < (all[$1].depth, $1) } }

    func path(of id: Int) -> String {
        let lineage = sequence(first: id) { self.all[$0].parent }.prefix { $0 != Self.root }
        let names = lineage.reversed().map { (try? record(of: $0).name).map(NameMapping.plain.shown) }
        return "/" + names.map { $0?.asPathComponent.description ?? "?" }.joined(separator: "/")
    }

    /// Nil for a file that has no clusters.
    func find(_ names: [String]) throws(Halt) -> Int? {
        var id: Int? = Self.root
        for name in names.map({ NameMapping.plain.stored(FileName($0)) }) {
            guard let folder = id, all[folder].isFolder else { throw Halt(kind: .notAFolder) }
            var found: Int?
            try slots(of: folder).forEachItem { [upcase = records.upcase] slot, item in
                guard case .record(let record) = item else { return }
                if [record.name, records.alias(of: record) ?? record.name].contains(where: { upcase.matches($0, name) })
                {
                    found = slot
                }
            }
            guard let found else { throw Halt(kind: .notFound, "there is no such file or folder") }
            id = all[folder].children.first { all[$0].slot == found }
        }
        return id
    }
}
