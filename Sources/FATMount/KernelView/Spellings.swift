import CFATFuse
import FATEngine
import FATFormat
import FATSupport
import Synchronization

/// Tells apart the ways in which the path to one file can be spelled.
struct Spelling: Equatable {
    /// Each name on the way is as the volume has it.
    static let stored = Self(digest: 0)
    /// No path has this one.
    static let several = Self(digest: 2)

    fileprivate let digest: UInt32
}

/// Lets the kernel, whose name cache minds letter case, see one file under several spellings.
///
/// The stored spelling gets the node's own id, and may be cached. Any other, and everything below such a folder,
/// gets an id of its own for which the kernel caches nothing. So a rename that changes only the case has two
/// different inodes, and reaches us.
///
/// An alias would have its own size, pages and locks, so a file is not opened through one. The caller is sent to walk
/// the path again, and then gets the file's own id under a name that is not cached. See ``StaleNames``.
///
/// No folder's id is offered in one parent while the kernel has it in another. The kernel would have to move it
/// there, and gives `ESTALE` if any rename is under way.
final class Spellings: Sendable {
    private struct Alias {
        let place: Place
        let node: NodeID
        var spelling = Spelling.stored
        var lookups: UInt64 = 0
    }

    private struct State {
        var ids: [Place: fuse_ino_t] = [:]
        var aliases: [fuse_ino_t: Alias] = [:]
        /// The folders that the kernel has under their own ids, and where.
        var folders: [fuse_ino_t: (parent: fuse_ino_t, lookups: UInt64)] = [:]
        var lastID = Spellings.aliasBit
    }

    private static let aliasBit: fuse_ino_t = 1 << 63
    private static let unknownParent: fuse_ino_t = 0
    private let state = Locked(State())
    private let variety = Atomic(false)
    /// Until then, a file's own id needs no lock.
    private let hasGivenAlias = Atomic(false)

    /// Whether any path has been spelled otherwise than it is stored.
    var hasVariety: Bool { variety.load(ordering: .relaxed) }

    static func isAlias(_ inode: fuse_ino_t) -> Bool { inode & aliasBit != 0 }

    /// Whether the kernel may cache what it found at `place`.
    static func isCanonical(_ place: Place, storedAs stored: FileName) -> Bool {
        !isAlias(place.parent) && place.name == stored
    }

    func node(_ inode: fuse_ino_t) -> NodeID {
        guard Self.isAlias(inode) else { return NodeID(rawValue: inode) }
        return state.withLock { $0.aliases[inode]?.node } ?? NodeID(rawValue: 0)
    }

    func spelling(of place: Place, storedAs stored: FileName) -> Spelling {
        let above = spelling(of: place.parent)
        guard place.name != stored else { return above }
        variety.store(true, ordering: .relaxed)
        var hasher = Hasher()
        hasher.combine(above.digest)
        hasher.combine(place.name)
        return Spelling(digest: UInt32(truncatingIfNeeded: hasher.finalize()) | 1)
    }

    func spelling(of inode: fuse_ino_t) -> Spelling {
        Self.isAlias(inode) ? state.withLock { $0.aliases[inode]?.spelling } ?? .stored : .stored
    }

    /// The id to give the kernel for `entry`, which counts as one lookup. Only at a canonical place `isOwn` may be set.
    func inode(for entry: FolderEntry, at place: Place, isOwn: Bool) -> fuse_ino_t {
        if isOwn, !entry.status.isFolder, !hasGivenAlias.load(ordering: .acquiring) { return entry.status.id.rawValue }
        let (node, spelling) = (entry.status.id, isOwn ? .stored : spelling(of: place, storedAs: entry.name))
        return state.withLock { state in
            if isOwn,
                !entry.status.isFolder || state.folders[node.rawValue]?.parent ?? place.parent == place.parent
            {
                if entry.status.isFolder { state.folders[node.rawValue, default: (place.parent, 0)].lookups += 1 }
                return node.rawValue
            }
            hasGivenAlias.store(true, ordering: .releasing)
            if state.ids[place].flatMap({ state.aliases[$0]?.node }) != node {
                state.lastID += 1
                state.ids[place] = state.lastID
            }
            let id = state.ids[place, default: 0]
            state.aliases[id, default: Alias(place: place, node: node)].lookups += 1
            state.aliases[id]?.spelling = spelling
            return id
        }
    }

    /// Whether the kernel has a folder under this id of its own.
    func isFolder(_ node: NodeID) -> Bool { node == .root || state.withLock { $0.folders[node.rawValue] != nil } }

    /// The kernel moves what it has at `place` to `parent`: an alias, or one of `nodes`.
    ///
    /// It does not say which, and the last lookup need not have been the rename's own. A folder that may be in either
    /// parent gets only aliases until the kernel has forgotten it.
    func noteMove(from place: Place, to parent: fuse_ino_t, of nodes: Set<NodeID>) {
        state.withLock { state in
            let isCertain = state.ids.removeValue(forKey: place) == nil && nodes.count == 1
            for node in nodes where state.folders[node.rawValue]?.parent == place.parent && parent != place.parent {
                state.folders[node.rawValue]?.parent = isCertain ? parent : Self.unknownParent
            }
        }
    }

    func forget(_ inode: fuse_ino_t, count: UInt64) {
        state.withLock { state in
            if let (parent, lookups) = state.folders[inode] {
                state.folders[inode] = lookups > count ? (parent, lookups - count) : nil
            } else if let alias = state.aliases[inode] {
                state.aliases[inode]?.lookups -= min(count, alias.lookups)
                guard alias.lookups <= count else { return }
                state.aliases[inode] = nil
                if state.ids[alias.place] == inode { state.ids[alias.place] = nil }
            }
        }
    }
}
