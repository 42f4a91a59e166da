import CFATFuse
import FATEngine
import FATFormat
import FATSupport

/// A name in a folder, both as the kernel knows them.
struct Place: Hashable {
    let parent: fuse_ino_t
    let name: FileName
}

/// Lets the kernel, whose name cache minds letter case, see one file under several spellings.
///
/// The stored spelling gets the node's own id, and may be cached. Any other, and everything below such a folder,
/// gets an id of its own for which the kernel caches nothing. So a rename that changes only the case has two
/// different inodes, and reaches us.
///
/// No folder's id is offered in one parent while the kernel has it in another. The kernel would have to move it
/// there, and gives `ESTALE` if any rename is under way.
final class Spellings: Sendable {
    private struct Alias {
        let place: Place
        let node: NodeID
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
    private let state = Locked(State())

    static func isAlias(_ inode: fuse_ino_t) -> Bool { inode & aliasBit != 0 }

    /// Whether the kernel may cache what it found at `place`.
    static func isCanonical(_ place: Place, storedAs stored: FileName) -> Bool {
        !isAlias(place.parent) && place.name == stored
    }

    func node(_ inode: fuse_ino_t) -> NodeID {
        guard Self.isAlias(inode) else { return NodeID(rawValue: inode) }
        return state.withLock { $0.aliases[inode]?.node } ?? NodeID(rawValue: 0)
    }

    /// The id to give the kernel for `entry`, which counts as one lookup.
    func inode(for entry: FolderEntry, at place: Place, needsAlias: Bool) -> fuse_ino_t {
        let node = entry.status.id
        return state.withLock { state in
            if !needsAlias, Self.isCanonical(place, storedAs: entry.name),
                !entry.status.isFolder || state.folders[node.rawValue]?.parent ?? place.parent == place.parent
            {
                if entry.status.isFolder { state.folders[node.rawValue, default: (place.parent, 0)].lookups += 1 }
                if !state.ids.isEmpty { state.ids[place] = nil }
                return node.rawValue
            }
            if state.ids[place].flatMap({ state.aliases[$0]?.node }) != node {
                state.lastID += 1
                state.ids[place] = state.lastID
            }
            let id = state.ids[place, default: 0]
            state.aliases[id, default: Alias(place: place, node: node)].lookups += 1
            return id
        }
    }

    /// The kernel moves what it has at `place` to `parent`: an alias if it was given one, or else one of `nodes`.
    func noteMove(from place: Place, to parent: fuse_ino_t, of nodes: [NodeID]) {
        state.withLock { state in
            guard state.ids.removeValue(forKey: place) == nil else { return }
            for node in nodes where state.folders[node.rawValue]?.parent == place.parent {
                state.folders[node.rawValue]?.parent = parent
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
