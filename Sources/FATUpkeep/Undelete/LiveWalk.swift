import FATEngine
import FATFormat
import FATSupport

/// Goes through the folders that still exist, for the deleted records in them and for what their live ones own.
struct LiveWalk: StructuresUser {
    private static let samplesPerType = 8

    var owned: ClusterSet { walker.reach.owned }
    /// The starts of a few live files of each well-known type.
    private(set) var samples: [FileType: [Cluster]] = [:]
    private(set) var order: WritingOrder
    /// The folders that could not be read in full.
    private(set) var failures: [(folder: Int, error: VolumeError)] = []

    private let finds: Finds
    let structures: Structures
    private var walker: TreeWalker<Int>

    init(_ structures: Structures, into finds: Finds, checkpoint: () throws(VolumeError) -> Void) throws(VolumeError) {
        (self.structures, self.finds, order) = (structures, finds, WritingOrder(structures.layout))
        walker = try withoutWaiting { () throws(Halt) in try TreeWalker(structures, root: Finds.root) }
        for file in structures.systemFiles { _ = try? walker.reach.own(file.allocation) }
        if let root = structures.layout.rootCluster { finds.folderIndexes[root.number] = Finds.root }
        while let (folder, slots) = walker.next() {
            try checkpoint()
            do { try withoutWaiting { () throws(Halt) in try read(slots, as: folder) } } catch {
                failures.append((folder, error))
            }
        }
    }

    private mutating func read(_ slots: FolderSlots, as folder: Int) throws(Halt) {
        var failure: Halt?
        var initials = Initials()
        let start = finds.items.count
        defer {
            for index in start..<finds.items.count where finds.items[index].lacksFirstLetter {
                finds.items[index].name = initials.completing(finds.items[index].name)
            }
        }
        let keep = { (error: VolumeError) in failure = .failure(error) }
        try slots.forEachTrace(in: 0..<slots.count, pastEnd: true, passingOver: keep) { trace, window, _, isPastEnd in
            let remnant = records.remnant(of: trace, in: window, layout: layout)
            if layout.hasShortNames, let remnant, !remnant.lacksFirstLetter, !isPastEnd {
                initials.learn(from: remnant.name)
            }
            guard !trace.isErased, !isPastEnd else {
                guard let remnant, !isPastEnd || records.isLikely(trace, remnant) else { return }
                return finds.add(Find(remnant, trace, in: folder, isStray: isPastEnd))
            }
            do throws(Halt) { try note(trace.metadata, remnant, in: folder) } catch { failure = error }
        }
        if let failure { throw failure }
    }

    private mutating func note(_ live: Metadata, _ remnant: Remnant?, in folder: Int) throws(Halt) {
        let extents = try walker.reach.own(structures.allocation(of: live)).fresh
        guard let first = extents.first else { return }
        if !live.isFolder { order.note(live, at: first) }
        if live.isFolder {
            let name = remnant?.name ?? FileName("_")
            guard let index = finds.addFolder(named: name, in: folder, modified: live.modified) else { return }
            finds.folderIndexes[first.number] = index
            walker.enter(extents, as: index)
        } else if let type = remnant.flatMap({ FileType(named: $0.name) }), live.validSize >= ContentCheck.leastSample,
            samples[type, default: []].count < Self.samplesPerType
        {
            samples[type, default: []].append(first)
        }
    }
}

extension RecordFormat {
    /// For slots that need never have been written as records.
    func isLikely(_ trace: Trace, _ remnant: Remnant) -> Bool {
        !remnant.name.units.contains(where: FileName.isForbidden)
            && withPossibleDates(trace.metadata) == trace.metadata
    }
}
