import FATEngine
import FATFormat
import FATSupport

/// One reading of a whole volume, on which check, repair and mending all rest. It writes nothing.
///
/// It keeps a bit for each cluster and a few bytes for each folder and fault. Each cluster is claimed by
/// the first record to reach it and is not followed again, so the time is linear however chains are tangled.
final class Survey {
    /// Its `endIndex` is how many places it has ever held.
    private typealias Queue = ArraySlice<Place>

    /// The most folders, faults or doubtful records that a survey holds.
    static let limit = 1 << 22

    let structures: Structures
    let tree: FolderTree
    var layout: Layout { structures.layout }

    private(set) var faults: [Fault] = []
    private(set) var fileCount = 0
    /// The clusters that some record reaches within its size.
    var owned: BitSet
    var folderClusters = ClusterSet()
    /// Nil if the record of free space could not be read.
    var freeCount: Int?
    /// The label's slot in the root.
    var label: (slot: Int, bytes: [UInt8])?
    /// How many more clusters may be followed in the second FAT, where nothing is claimed on the way.
    var spareSteps: Int

    let progress: (String) -> Void
    private var walkedCount = 0
    /// Records that must wait, so that those more to be trusted claim their clusters first.
    private var doubtful = Queue()

    init(_ structures: Structures, progress: @escaping (String) -> Void = { _ in }) throws(Halt) {
        self.structures = structures
        self.progress = progress
        tree = FolderTree(structures)
        owned = BitSet(count: structures.layout.clusterCount)
        spareSteps = 2 * structures.layout.clusterCount

        try reading(nil, inspectBootSectors)
        try reading(nil, claimRoot)
        if !tree.folders.isEmpty {
            try reading(nil, claimSystemFiles)
            try walk()
        }
        try reading(nil, inspectLabel)
        try reading(nil, compareTables)
        try reading(nil, inspectSpace)
        if !has(.unreadable) { try reading(nil, recognizeTwins) }
    }

    /// What a cut move has left is no cross-link, and no duplicate name.
    private func recognizeTwins() throws(Halt) {
        let reunion = try Reunion(in: self)
        guard !reunion.leftovers.isEmpty else { return }
        faults.removeAll {
            [.crossLink, .duplicateName, .renameMark].contains($0.kind)
                && $0.place.map(reunion.involved.contains) == true
        }
        for leftover in reunion.leftovers { note(.twin, at: leftover.place) }
    }

    func faults(_ kinds: FaultKind...) -> [Fault] { faults(among: kinds) }
    func faults(among kinds: [FaultKind]) -> [Fault] { faults.filter { kinds.contains($0.kind) } }
    func has(_ kind: FaultKind) -> Bool { faults.contains { $0.kind == kind } }

    func note(_ kind: FaultKind, at place: Place? = nil, cluster: Cluster? = nil, count: Int = 0) {
        faults.append(Fault(kind: kind, place: place, cluster: cluster, count: count))
    }

    /// Notes a fault of some slots, as one with the last fault if that is the same and lies just before.
    func extend(_ kind: FaultKind, over place: Place) {
        let start = lastFault(kind, before: place)?.slots.lowerBound
        if start != nil { faults.removeLast() }
        note(kind, at: Place(folder: place.folder, slots: (start ?? place.slots.lowerBound)..<place.slots.upperBound))
    }

    func reclassify(before place: Place, _ kind: FaultKind, as newKind: FaultKind) {
        guard let earlier = lastFault(kind, before: place) else { return }
        faults[faults.count - 1] = Fault(kind: newKind, place: earlier)
    }

    private func lastFault(_ kind: FaultKind, before place: Place) -> Place? {
        guard let last = faults.last, last.kind == kind, last.place?.folder == place.folder else { return nil }
        return last.place?.slots.upperBound == place.slots.lowerBound ? last.place : nil
    }

    /// Runs `body`. What cannot be read is one more fault, and the survey goes on.
    func reading(_ place: Place?, _ body: () throws(Halt) -> Void) throws(Halt) {
        do {
            try body()
        } catch {
            guard try error.failureUnlessWaiting().kind != .tooLarge else { throw error }
            if place != nil || !has(.unreadable) { note(.unreadable, at: place) }
        }
    }

    func requireRoom() throws(Halt) {
        guard max(faults.count, tree.folders.count, doubtful.endIndex) > Self.limit else { return }
        throw .failure(
            VolumeError(
                kind: .tooLarge,
                "the volume has more than \(Self.limit) folders or faults, which is more than can be checked",
                remedy: "Mount it read-only and copy your files off."))
    }

    // MARK: The walk

    private func walk() throws(Halt) {
        while true {
            try requireRoom()
            if walkedCount < tree.folders.count {
                let folder = walkedCount
                walkedCount += 1
                try reading(Place(folder: folder)) { () throws(Halt) in try read(folder: folder) }
            } else if let place = doubtful.popFirst() {
                try reading(place) { () throws(Halt) in
                    if let entry = try tree.entry(at: place) { try take(entry, at: place) }
                }
            } else {
                return
            }
        }
    }

    private func read(folder: Int) throws(Halt) {
        let slots = try tree.slots(of: folder)
        var (names, aliases) = (Set<Int>(), Set<Int>())
        var slot = 0
        try inspectDots(of: folder, in: slots)
        while slot < slots.count {
            try requireRoom()
            let item = try slots.item(at: slot)
            if case .end = item { break }
            guard let entry = try recognize(item, at: slot, in: slots, of: folder) else {
                slot += item.slotCount
                continue
            }
            slot = entry.slots.upperBound
            let place = Place(folder: folder, slots: entry.slots)
            let (name, alias) = structures.records.comparableNames(of: entry.record)
            let isAliasTaken = alias.map { names.contains($0) || !aliases.insert($0).inserted } ?? false
            if !names.insert(name).inserted || aliases.contains(name) || isAliasTaken {
                note(.duplicateName, at: place)
            }
            if isDoubtful(entry) { doubtful.append(place) } else { try take(entry, at: place) }
        }
        try inspectTail(of: folder, in: slots, from: slot)
    }

    private func isDoubtful(_ entry: Entry) -> Bool {
        entry.isSalvaged || overrunsVolume(structures.allocation(of: entry.metadata))
    }

    private func take(_ entry: Entry, at place: Place) throws(Halt) {
        inspect(entry, at: place)
        if !entry.metadata.isFolder { fileCount += 1 }
        if (fileCount + tree.folders.count) % 1024 == 0 {
            progress("Reading folders: \(fileCount) files in \(counted(tree.folders.count, "folder"))")
        }
        try reading(place) { () throws(Halt) in
            _ = try claim(entry.metadata, at: place)
            try claimVendorData(structures.records.extraAllocations(of: entry.record), at: place)
        }
    }
}
