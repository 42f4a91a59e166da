import FATEngine
import FATFormat
import FATSupport

/// The record of something deleted, and what has been learnt of it. A large card has very many, so it is small.
struct Find {
    var name: FileName
    let metadata: Metadata
    /// Its clusters, as far as they are known or guessed.
    var runs: [Run] = []
    private(set) var doubt: Doubt?
    /// An index into ``Finds/folders``.
    let folder: Int32
    let lacksFirstLetter: Bool
    let isErased: Bool
    /// No path from the root led to its record, which may be of any age.
    let isStray: Bool
    /// It starts with the signature that its name promises.
    var isConfirmed = false
    /// A rename of ours left this record behind, and the file has a later one.
    var isLeftover = false

    init(_ remnant: Remnant, _ trace: Trace, in folder: Int, isStray: Bool) {
        (name, lacksFirstLetter) = (remnant.name, remnant.lacksFirstLetter)
        (metadata, isErased, self.folder, self.isStray) = (trace.metadata, trace.isErased, Int32(folder), isStray)
        doubt = remnant.isTorn ? .tornRecord : nil
    }

    var verdict: DeletedFile.Verdict { doubt?.verdict ?? .whole }

    /// The first of the gravest doubts is the one to tell.
    mutating func note(_ new: Doubt) {
        if doubt == nil || verdict == .unsure && new.verdict == .overwritten { doubt = new }
    }

    mutating func noteLivingOn(as name: FileName) {
        (doubt, isLeftover) = (.livesOn(name), metadata.isSuperseded)
    }

    func possibleStarts(on structures: Structures) -> [Cluster] {
        guard !isErased else { return structures.records.possibleStarts(of: metadata, in: structures.layout) }
        return structures.layout.cluster(numbered: metadata.firstCluster).map { [$0] } ?? []
    }

    /// Whether it stands for clusters of its own.
    var isDistinct: Bool { if case .livesOn = doubt { false } else { !isLeftover } }
}

/// All that a search has found, within a bound on memory.
final class Finds {
    struct Folder {
        let name: FileName
        let parent: Int32
        let pathLength: Int32
        let modified: Stamp
        var lacksFirstLetter = false
        var depth: Int16 = 0
    }

    static let root = 0
    /// As for any path. The work on a find grows with its depth.
    static let depthLimit = 1024
    /// With the list that is made of them, and the bitmaps, a search then stays within 256 MiB.
    private static let budget = 128 * mebibyte

    var items: [Find] = []
    /// Live ones too, since they are in the paths.
    private(set) var folders = [Folder(name: FileName(units: []), parent: -1, pathLength: 0, modified: .unset)]
    /// Each folder's index by its first cluster. Its children call the root's 0.
    var folderIndexes: [UInt32: Int] = [0: root]
    private var weight = 0
    /// A folder has been left out for its depth.
    private(set) var isTooDeep = false

    var isFull: Bool { weight >= Self.budget }

    /// It is left out if there is no room.
    func add(_ find: Find) {
        guard !isFull else { return }
        weight += 400 + 4 * find.name.units.count + Int(folders[Int(find.folder)].pathLength)
        items.append(find)
    }

    func addFolder(named name: FileName, lacksFirstLetter: Bool = false, in parent: Int, modified: Stamp) -> Int? {
        guard !isFull else { return nil }
        guard folders[parent].depth < Self.depthLimit else {
            isTooDeep = true
            return nil
        }
        let length = name.units.count
        weight += 128 + 2 * length
        folders.append(
            Folder(
                name: name, parent: Int32(parent),
                pathLength: Int32(clamping: Int(folders[parent].pathLength) + 3 * length + 1), modified: modified,
                lacksFirstLetter: lacksFirstLetter, depth: folders[parent].depth + 1))
        return folders.count - 1
    }

    /// The folders on the way to one, outermost first, without the root.
    func lineage(of folder: Int) -> [Folder] {
        sequence(first: folders[folder]) { $0.parent < 0 ? nil : self.folders[Int($0.parent)] }.dropLast().reversed()
    }
}
