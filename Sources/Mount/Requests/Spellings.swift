import CFuse
import Engine
import Storage

/// Lets the kernel, whose name cache minds letter case, see one file under several spellings.
///
/// The stored spelling gets the node's own id, and may be cached. Any other, and everything below such a folder,
/// gets an id of its own for which the kernel caches nothing. So a rename that changes only the case has two
/// different inodes, and reaches us.
final class Spellings: Sendable {
    private struct Alias: Hashable {
        let parent: fuse_ino_t
        let name: FileName
        let node: NodeID
    }

    private struct State {
        var ids: [Alias: fuse_ino_t] = [:]
        var aliases: [fuse_ino_t: (alias: Alias, lookups: UInt64)] = [:]
        var lastID = Spellings.aliasBit
    }

    private static let aliasBit: fuse_ino_t = 1 << 63
    private let state = Locked(State())

    static func isAlias(_ inode: fuse_ino_t) -> Bool { inode & aliasBit != 0 }

    /// Whether the kernel may cache what it found under `name` in `parent`.
    static func isCanonical(_ name: FileName, in parent: fuse_ino_t, storedAs stored: FileName) -> Bool {
        !isAlias(parent) && name == stored
    }

    func node(_ inode: fuse_ino_t) -> NodeID {
        guard Self.isAlias(inode) else { return NodeID(rawValue: inode) }
        return state.withLock { $0.aliases[inode]?.alias.node } ?? NodeID(rawValue: 0)
    }

    /// The id to give the kernel for `entry`, which counts as one lookup.
    func inode(for entry: FolderEntry, askedAs name: FileName, in parent: fuse_ino_t) -> fuse_ino_t {
        if Self.isCanonical(name, in: parent, storedAs: entry.name) { return entry.status.id.rawValue }
        let alias = Alias(parent: parent, name: name, node: entry.status.id)
        return state.withLock {
            if $0.ids[alias] == nil {
                $0.lastID += 1
                $0.ids[alias] = $0.lastID
            }
            let id = $0.ids[alias, default: 0]
            $0.aliases[id, default: (alias, 0)].lookups += 1
            return id
        }
    }

    func forget(_ inode: fuse_ino_t, count: UInt64) {
        guard Self.isAlias(inode) else { return }
        state.withLock {
            guard let (alias, lookups) = $0.aliases[inode] else { return }
            $0.aliases[inode] = lookups > count ? (alias, lookups - count) : nil
            if lookups <= count { $0.ids[alias] = nil }
        }
    }
}
