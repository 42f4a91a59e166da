import FATEngine
import FATFormat

/// One reading of a whole volume, on which check, repair and mending all rest. It writes nothing.
///
/// It keeps a bit for each cluster and a few bytes for each folder and fault.
final class Survey: StructuresUser {
    /// The most folders, faults or doubtful records that a survey holds.
    static let limit = 1 << 22

    let structures: Structures
    let tree: FolderTree
    let claims: ClusterClaims
    let folders: FolderInspector
    let volume: VolumeInspector
    /// Nil if the record of free space could not be read.
    private(set) var freeCount: Int?
    let list = FaultList()

    var faults: [Fault] { list.all }

    init(_ structures: Structures, progress: @escaping (String) -> Void = { _ in }) throws(Halt) {
        (self.structures, tree) = (structures, FolderTree(structures))
        claims = ClusterClaims(tree, faults: list)
        folders = FolderInspector(tree, claims: claims, faults: list, progress: progress)
        volume = VolumeInspector(structures: structures, claims: claims, faults: list, progress: progress)

        try list.reading(nil, volume.inspectBootSectors)
        try list.reading(nil, claims.claimRoot)
        if !tree.folders.isEmpty {
            try list.reading(nil, claims.claimSystemFiles)
            try folders.walk()
        }
        try list.reading(nil) { () throws(Halt) in try volume.inspectLabel(folders.label?.bytes) }
        try list.reading(nil, volume.compareTables)
        try list.reading(nil) { () throws(Halt) in try volume.inspectSpace(freeCount: &freeCount) }
        if !has(.unreadable) { try list.reading(nil, recognizeTwins) }
    }

    func faults(_ kinds: FaultKind...) -> [Fault] { faults(among: kinds) }
    func faults(among kinds: [FaultKind]) -> [Fault] { faults.filter { kinds.contains($0.kind) } }
    func has(_ kind: FaultKind) -> Bool { list.has(kind) }

    /// What the record that has the fault allots, or the root's chain.
    func allocation(of fault: Fault) throws(Halt) -> Allocation? {
        guard let place = fault.place else { return nil }
        guard !place.slots.isEmpty else { return structures.rootAllocation }
        return try tree.entry(at: place).map { structures.allocation(of: $0.metadata) }
    }

    /// What a cut move has left is no cross-link, and no duplicate name.
    private func recognizeTwins() throws(Halt) {
        let reunion = try Reunion(in: self)
        guard !reunion.leftovers.isEmpty else { return }
        let involved = reunion.involved
        list.all.removeAll {
            [.crossLink, .duplicateName, .renameMark].contains($0.kind) && $0.place.map(involved.contains) == true
        }
        for leftover in reunion.leftovers { list.note(.twin, at: leftover.place) }
    }
}

/// What works on a volume's structures, and has their parts at hand.
protocol StructuresUser {
    var structures: Structures { get }
}

extension StructuresUser {
    var layout: Layout { structures.layout }
    var cache: SectorCache { structures.cache }
    var table: ClusterTable { structures.table }
    var header: VolumeHeader { structures.header }
    var records: any RecordFormat { structures.records }
}

/// What goes by a survey, and reaches the volume through it.
protocol SurveyUser: StructuresUser {
    var survey: Survey { get }
}

extension SurveyUser {
    var structures: Structures { survey.structures }
    var tree: FolderTree { survey.tree }
}
