import FATEngine
import FATFormat

/// Every folder that a survey has reached, in a few bytes each. Names and extents are read again when needed.
final class FolderTree: StructuresUser {
    struct Folder {
        /// Where its record is. The root has none.
        var place: Place?
        /// Nil for the root of FAT12 and FAT16.
        var first: Cluster?
        var clusterCount: Int32 = 0
        var isContiguous = false
        var tableCopy: UInt8 = 0
    }

    static let root = 0
    /// Deeper paths are shown by their ends.
    private static let longestPath = 32

    let structures: Structures
    private(set) var folders: [Folder] = []
    private var latest: (number: Int, slots: FolderSlots)?
    private var names: [Place: String] = [:]

    init(_ structures: Structures) { self.structures = structures }

    func add(_ folder: Folder) { folders.append(folder) }

    func update(_ number: Int, to folder: Folder) {
        folders[number] = folder
        latest = nil
    }

    func extents(of number: Int) throws(Halt) -> Extents {
        let folder = folders[number]
        guard let first = folder.first else { return Extents() }
        let allocation = Allocation(
            firstCluster: first.number, size: Int(folder.clusterCount) * layout.clusterSize,
            isContiguous: folder.isContiguous)
        return try structures.chain(of: allocation, copy: Int(folder.tableCopy)).extents
    }

    func slots(of number: Int) throws(Halt) -> FolderSlots {
        if let latest, latest.number == number { return latest.slots }
        let slots =
            try folders[number].first == nil ? structures.rootSlots() : structures.slots(in: extents(of: number))
        latest = (number, slots)
        return slots
    }

    func entry(at place: Place) throws(Halt) -> Entry? {
        guard !place.slots.isEmpty else { return nil }
        let slots = try slots(of: place.folder)
        guard place.slots.upperBound <= slots.count else { return nil }
        return try slots.entry(for: slots.item(at: place.slots.lowerBound), at: place.slots.lowerBound)
    }

    /// What a folder's `..` holds if its parent is `number`.
    func dotDotValue(forChildOf number: Int) -> UInt32 { number == Self.root ? 0 : folders[number].first?.number ?? 0 }

    func dotDotValue(of number: Int) -> UInt32 { dotDotValue(forChildOf: folders[number].place?.folder ?? Self.root) }

    /// The path of the record at `place`, or of the folder if `place` holds no record.
    func path(of place: Place) -> String {
        var parts = name(at: place).map { [$0] } ?? []
        var next = folders[place.folder].place
        while let place = next, parts.count < Self.longestPath {
            parts.append(name(at: place) ?? "?")
            next = folders[place.folder].place
        }
        return (next == nil ? "/" : "/…/") + parts.reversed().joined(separator: "/")
    }

    private func name(at place: Place) -> String? {
        if names[place] == nil { names[place] = try? entry(at: place)?.record.name.description }
        return names[place]
    }
}
