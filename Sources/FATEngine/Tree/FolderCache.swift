/// Keeps the folder indexes that are in memory within a budget, and notices folders that share a cluster.
struct FolderCache {
    private static let bytesPerRecord = 48
    private static let bytesPerFolder = 1024

    private let budget: Int
    private var indexed: [Node] = []
    private var weight = 0
    private var nextTrim: Int
    private var uses = 0
    private var owners: [UInt32: NodeID] = [:]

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

    /// False if another folder starts at the same cluster. Following both could make the tree endless.
    mutating func claimFirstCluster(of folder: Node) -> Bool {
        let cluster = folder.metadata.firstCluster
        guard cluster != 0 else { return true }
        if owners[cluster] == nil { owners[cluster] = folder.id }
        return owners[cluster] == folder.id
    }

    mutating func forget(_ node: Node) {
        if node.isFolder, owners[node.metadata.firstCluster] == node.id { owners[node.metadata.firstCluster] = nil }
    }

    /// Once over budget, drops the indexes that were used longest ago, and returns their folders.
    mutating func trim() -> [Node] {
        guard weight > nextTrim else { return [] }
        let byRecency = indexed.sorted { $0.content?.index?.lastUse ?? 0 > $1.content?.index?.lastUse ?? 0 }
        var dropped: [Node] = []
        (indexed, weight) = ([], 0)
        for folder in byRecency {
            guard let index = folder.content?.index else { continue }
            let isPinned = index.isChanged || folder.isChanged || folder.id == .root
            if isPinned || !folder.isRemoved && (weight < budget / 2 || indexed.count < 8) {
                indexed.append(folder)
                weight += Self.weight(of: index)
            } else {
                folder.content = nil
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
