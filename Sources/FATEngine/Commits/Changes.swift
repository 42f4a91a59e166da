import FATSupport

/// What has happened to the tree since the last commit was sealed.
struct Changes {
    /// Nodes whose record or chain differs from the disk.
    var nodes: [Node] = []
    /// Folders that gained or lost records.
    var folders: [(node: Node, index: FolderIndex)] = []
    /// Folders that have a new parent.
    var movedFolders: [NodeID: Node] = [:]
    /// Folders that go, with how many of their bytes held anything.
    var removedFolders: [(runs: [Run], byteCount: Int)] = []
    /// Clusters to mark as free on the disk.
    var freed: [Run] = []
    /// Clusters that may be used again once the commit is durable.
    private(set) var released: [Run] = []
    private(set) var releasedCount = 0
    var newFolderBytes = 0
    /// A new FAT label for the boot sector. The inner nil means no label.
    var bootLabel: [UInt8]??

    var touchesDisk: Bool { !nodes.isEmpty || !folders.isEmpty || !freed.isEmpty }
    var isEmpty: Bool { !touchesDisk && released.isEmpty }

    /// Roughly how much memory the changes and their commit take.
    var weight: Int { (nodes.count + folders.count) * 512 + released.count * 128 + 2 * newFolderBytes }

    mutating func release(_ runs: [Run]) {
        released += runs
        releasedCount += runs.clusterCount
    }
}

/// What this mount has to do about the volume's dirty flag.
struct DirtyFlag {
    /// What the volume says between commits: clean, unless it came to us dirty or has no flag.
    let atRest: VolumeHeader.State
    /// A commit has gone out, and the free count and the clean flag have yet to follow.
    var isUnsettled = false
    /// Damage that we came across. The volume then stays dirty, without our mark.
    var damage: VolumeError?

    var whileUnsettled: VolumeHeader.State { atRest == .clean ? .interruptedHere : atRest }
    var onceSettled: VolumeHeader.State { atRest == .clean && damage != nil ? .dirtyElsewhere : atRest }
}
