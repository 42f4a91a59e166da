import FATFormat
import FATSupport

/// Names a file or folder for as long as somebody holds it, through renames too. It serves as the inode number.
@usableFromInline
package struct NodeID: Hashable, Sendable {
    package static let root = Self(rawValue: 1)

    @usableFromInline package let rawValue: UInt64

    package init(rawValue: UInt64) { self.rawValue = rawValue }

    // swift-format-ignore: NoLeadingUnderscores
    @inlinable
    package func _rawHashValue(seed: Int) -> Int {
        NumberKey(Int(truncatingIfNeeded: rawValue))._rawHashValue(seed: seed)
    }
}

/// A file or folder in memory. It is ahead of the disk until the next commit. A million may exist, so it is small.
final class Node {
    let id: NodeID
    /// Nil for the root, and once it has been removed.
    var parent: Node?
    var storage: NodeStorage?
    var metadata: Metadata
    /// Users of the volume that know it by its id.
    var holders = 0
    /// Where its record starts in the parent.
    var slot: Int32 = 0
    /// Reasons of our own to keep it: children in memory, a folder index, an open file, commits that are not done.
    var anchors: Int32 = 0
    /// Its slots hold a record as of the last commit. Otherwise the record is only a draft.
    var isStored = true
    var isChanged = false
    var isRemoved = false
    var hasProgramName = false
    var hasBeenOffered = false
    /// Its record has a part that we do not know. It may be read, moved and removed, but not changed.
    var isForeign = false
    var link = LinkVerdict.unknown

    init(id: NodeID, metadata: Metadata) {
        self.id = id
        self.metadata = metadata
        self.metadata.validSize = min(metadata.validSize, metadata.size)
        self.metadata.attributes.remove(.superseded)
    }

    var isFolder: Bool { metadata.isFolder }

    /// Small devices ignore exFAT's valid length, so the disk learns of a larger size only as its zeros are written.
    var storableSize: Int {
        guard let storage, storage.owesZeros else { return metadata.size }
        return max(metadata.validSize, storage.storedSize)
    }

    var storableMetadata: Metadata {
        var storable = metadata
        storable.size = storableSize
        return storable
    }

    func requireUnderstood() throws(Halt) {
        if isForeign { throw .failure(.forbidden("the file uses an extension of exFAT that is not known")) }
    }

    /// Itself, then its parent, and so on up to the root.
    var lineage: some Sequence<Node> { sequence(first: self) { $0.parent } }

    /// For messages. Whatever is not at hand without the device is left out.
    var path: String {
        if isRemoved { return "(a deleted file)" }
        var path = ""
        for (depth, node) in lineage.enumerated() where node.parent != nil {
            guard depth < 64, let record = node.parent?.storage?.cachedRecord(at: Int(node.slot)) else {
                return "…" + path
            }
            path = "/\(record.name)" + path
        }
        return path.isEmpty ? "/" : path
    }

    func damage(_ finding: String) -> VolumeError { .damaged(finding).about(path.printable) }
}

/// The clusters of a node that is in use, and how they differ from the disk.
final class NodeStorage {
    /// They may reach beyond the size. The rest is then reserved in memory only.
    var extents: Extents
    /// Why the clusters may not be all there: damage, or a sector of the FAT that could not be read.
    var fault: VolumeError?
    /// The chain does not end with the size, and may go on at this cluster.
    var lacksEndMark = false
    var surplusStart: Cluster?

    /// What the disk has as of the last commit.
    var storedClusterCount: Int
    var storedSize: Int
    var wasResized = false
    var needsEndMark = false
    /// So many of the clusters are known to have entries in the FAT that can be read, if they need any.
    var checkedCount: Int
    /// Until the commit with this number is durable, the disk may still count bytes past the size as the file's.
    var shrunkInCommit = 0

    var openCount: Int32 = 0
    var isOpen: Bool { openCount > 0 }
    /// One thread at a time copies data in.
    var isBeingWritten = false
    var readerCount: Int32 = 0
    /// A reader may be copying from clusters that are to be given away, so new ones wait while any wants to shrink.
    var shrinkerCount: Int32 = 0
    /// How many have it open for writing, and how far they have written. Zeros that fill a gap do not count.
    var writerCount: Int32 = 0
    var writtenEnd = 0
    /// We grew the file without writing the zeros.
    var owesZeros = false
    var isGettingZeros = false
    /// The file was removed and closed, and its clusters have gone to others.
    var isReclaimed = false

    var index: FolderIndex?
    /// The last listing, until there is an index.
    var scan: FolderScan?

    init(extents: Extents = Extents(), size: Int = 0) {
        (self.extents, storedSize) = (extents, size)
        (storedClusterCount, checkedCount) = (extents.clusterCount, extents.clusterCount)
    }

    func cachedRecord(at slot: Int) -> Record? {
        (index?.slots ?? scan?.slots)?.structures.cache.withMisses(.halt) {
            try? index?.record(at: slot) ?? scan?.slots.record(at: slot)
        }
    }

    func truncate(to count: Int) {
        extents.truncate(to: count)
        checkedCount = min(checkedCount, count)
    }
}
