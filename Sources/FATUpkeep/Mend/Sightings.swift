import FATEngine
import FATFormat

/// A record that may have had a part in a move.
struct Sighting {
    let place: Place
    /// Where on the device its first slot lies.
    let offset: Int
    let record: Record
    /// Only a repair could piece it together.
    let isSalvaged: Bool

    var metadata: Metadata { record.metadata }

    private var side: NotedMove.Side { .init(metadata, named: record.name, at: offset) }

    /// Whether it is that record of a move, and no other system has written to its file since. fsck may have renamed it.
    func `is`(_ noted: NotedMove.Side) -> Bool { offset == noted.offset && metadata.fingerprint == noted.fingerprint }

    func hasPlaceAndName(of noted: NotedMove.Side) -> Bool { offset == noted.offset && side.nameSum == noted.nameSum }
}

extension Metadata {
    /// Whether both could be records of one file. Writing to it changes neither of these.
    func isKin(of other: Self) -> Bool { isFolder == other.isFolder && created.wallClock == other.created.wallClock }
}

/// The records that a survey's faults or a note's moves cast doubt on, found in one more reading of the folders.
struct Sightings {
    /// A cut leaves two on one cluster, and other systems add few. More than this is damage, which a repair separates.
    private static let mostPerCluster = 8
    private static let mostClusters = 1 << 18

    /// By their first cluster, in the order in which the survey met them.
    private(set) var byCluster: [UInt32: [Sighting]] = [:]
    /// Those that lie where a move had one.
    private(set) var byOffset: [Int: Sighting] = [:]
    /// What the deleted records say that start there.
    private(set) var erased: [Int: Metadata] = [:]
    /// Sets of records of one folder that have the same name.
    private(set) var namesakes: [[Sighting]] = []

    init(in survey: Survey, moves: [NotedMove]) throws(Halt) {
        let (tree, records) = (survey.tree, survey.structures.records)
        var clusters = Set(moves.compactMap(\.runs.first?.lowerBound.number))
        let offsets = Set(moves.flatMap { [$0.leftover.offset, $0.keeper.offset] })
        var names: [Int: Set<Int>] = [:]
        for fault in survey.faults(.crossLink, .duplicateName, .twin).prefix(Self.mostClusters) {
            guard let place = fault.place, let record = try tree.entry(at: place)?.record else { continue }
            if fault.kind != .crossLink { names[place.folder, default: []].insert(records.upcase.key(of: record.name)) }
            if fault.kind != .duplicateName, record.metadata.firstCluster != 0 {
                clusters.insert(record.metadata.firstCluster)
            }
        }
        guard !clusters.isEmpty || !offsets.isEmpty || !names.isEmpty else { return }

        for folder in tree.folders.indices {
            let slots = try tree.slots(of: folder)
            var byName: [Int: [Sighting]] = [:]
            try slots.forEachItem { slot, item throws(Halt) in
                // A new record whose folder has yet to grow is no file's.
                if case .damaged(_, .cutOff) = item { return }
                if case .unused = item, case let offset = slots.offset(of: slot), offsets.contains(offset) {
                    try slots.forEachTrace(in: (slot..<slots.count).prefix(longestRecord)) { trace, _, base, _ in
                        if trace.isErased, base + trace.slots.lowerBound == slot { erased[offset] = trace.metadata }
                    }
                }
                guard let entry = try slots.entry(for: item, at: slot) else { return }
                let seen = Sighting(
                    place: Place(folder: folder, slots: entry.slots), offset: slots.offset(of: slot),
                    record: entry.record, isSalvaged: entry.isSalvaged)
                if offsets.contains(seen.offset) { byOffset[seen.offset] = seen }
                if clusters.contains(seen.metadata.firstCluster) {
                    Self.add(seen, to: &byCluster[seen.metadata.firstCluster, default: []])
                }
                if let doubled = names[folder], case let key = records.upcase.key(of: entry.record.name),
                    doubled.contains(key)
                {
                    Self.add(seen, to: &byName[key, default: []])
                }
            }
            namesakes += byName.values.filter { $0.count > 1 }.sorted { $0[0].offset < $1[0].offset }
        }
    }

    private static func add(_ seen: Sighting, to group: inout [Sighting]) {
        if group.count < mostPerCluster { group.append(seen) }
    }
}
