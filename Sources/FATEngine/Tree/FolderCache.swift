/// Keeps the folder indexes that are in memory within a budget.
struct FolderCache {
    private static let bytesPerRecord = 48
    private static let bytesPerFolder = 1024

    private let budget: Int
    private var indexed: [Node] = []
    private var weight = 0
    private var nextTrim: Int
    private var uses = 0

    init(cacheSize: Int) {
        budget = cacheSize / 2
        nextTrim = budget
    }

    mutating func add(_ folder: Node, _ index: FolderIndex) {
        folder.anchors += 1
        indexed.append(folder)
        weight += Self.weight(of: index)
    }

    mutating func noteUse(of index: FolderIndex) {
        uses += 1
        index.lastUse = uses
    }

    mutating func noteNewRecord() { weight += Self.bytesPerRecord }

    /// Once over budget, drops the indexes that were used longest ago, and returns their folders.
    mutating func trim() -> [Node] {
        guard weight > nextTrim else { return [] }
        let byRecency = indexed.sorted { $0.storage?.index?.lastUse ?? 0 > $1.storage?.index?.lastUse ?? 0 }
        var dropped: [Node] = []
        (indexed, weight) = ([], 0)
        for folder in byRecency {
            guard let index = folder.storage?.index else { continue }
            let isPinned = index.isChanged || folder.isChanged || folder.id == .root
            if isPinned || !folder.isRemoved && (weight < budget / 2 || indexed.count < 8) {
                indexed.append(folder)
                weight += Self.weight(of: index)
            } else {
                folder.storage = nil
                folder.anchors -= 1
                dropped.append(folder)
            }
        }
        // One folder may outweigh the whole budget, and must not cause a trim at every turn.
        nextTrim = max(budget, weight + weight / 2)
        return dropped
    }

    private static func weight(of index: FolderIndex) -> Int {
        bytesPerFolder + index.recordCount * bytesPerRecord + index.used.count / 4
    }
}
