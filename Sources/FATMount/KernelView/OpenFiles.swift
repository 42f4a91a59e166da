import FATEngine
import FATSupport
import Glibc
import Synchronization

/// How one open file description moves its data. It is kept in the kernel's file handle.
struct Handle: OptionSet {
    let rawValue: UInt64

    static let writes = Self(rawValue: 1)
    /// Around the kernel's page cache.
    static let direct = Self(rawValue: 2)
    /// Opened with `O_SYNC` or `O_DSYNC`, which only a write request says again.
    static let synchronous = Self(rawValue: 4)
}

/// Decides which handles go around the page cache, and knows when that leaves stale pages.
///
/// A handle that only writes is several times as fast without the cache. But kernels such as 6.1 do not drop the
/// pages that it overwrites, so it is only given out while no handle uses the cache.
final class OpenFiles: Sendable {
    private struct Usage {
        var handles = 0
        var writers = 0
        var hasUsedCache = false
        /// A handle has been opened for writing since the last flush request, so another is sure to come.
        var awaitsFlush = false

        mutating func open(reads: Bool, writes: Bool, isAlias: Bool) -> Handle {
            let route: Handle = isAlias || !reads && !hasUsedCache ? .direct : []
            handles += 1
            if route.isEmpty { hasUsedCache = true }
            guard writes else { return route }
            (writers, awaitsFlush) = (writers + 1, true)
            return route.union(.writes)
        }
    }

    /// Files that one thread has opened for writing in quick succession.
    private struct Burst {
        var thread: pid_t = 0
        var length = 0
        var last = Uptime.now
    }

    private struct State {
        var usage: [NodeID: Usage] = [:]
        var writerCount = 0
        var burst = Burst()
        /// Once the kernel's pages have been outdated, the files that have lost theirs since.
        var refreshed: Set<NodeID>?
    }

    private static let burstGap = Duration.milliseconds(2)
    private static let shortestBurst = 8
    /// One that is forgotten is only read again.
    private static let mostRefreshed = 65_536

    private let state = Locked(State())
    private let aliasWasOpened = Atomic(false)

    /// Until then, the kernel has had one size for each file.
    var hasServedAlias: Bool { aliasWasOpened.load(ordering: .relaxed) }

    /// `continuesBurst` says of a writer whether its thread is making one small file after another, each closed before
    /// the next, though we may hear of that late. Such a program closes the moment that its last write has been answered.
    func open(_ node: NodeID, reads: Bool, writes: Bool, isAlias: Bool, by thread: pid_t) -> (
        handle: Handle, continuesBurst: Bool
    ) {
        if isAlias { aliasWasOpened.store(true, ordering: .relaxed) }
        return state.withLock { state in
            let handle = state.usage[node, default: Usage()].open(reads: reads, writes: writes, isAlias: isAlias)
            guard writes else { return (handle, false) }
            state.writerCount += 1
            let (now, burst) = (Uptime.now, state.burst)
            let goesOn = burst.thread == thread && now - burst.last < Self.burstGap && state.writerCount <= 2
            state.burst = Burst(thread: thread, length: goesOn ? burst.length + 1 : 0, last: now)
            return (handle, state.burst.length >= Self.shortestBurst)
        }
    }

    func noteFlush(of node: NodeID) {
        state.withLock { if let entry = $0.usage.index(forKey: node) { $0.usage.values[entry].awaitsFlush = false } }
    }

    func close(_ node: NodeID, asWriter: Bool = false) {
        state.withLock { state in
            if asWriter { state.writerCount -= 1 }
            guard var usage = state.usage.removeValue(forKey: node), usage.handles > 1 else { return }
            if asWriter { usage.writers -= 1 }
            usage.handles -= 1
            state.usage[node] = usage
        }
    }

    var filesWithPages: [NodeID] { state.withLock { Array($0.usage.filter(\.value.hasUsedCache).keys) } }

    /// No file is to keep its pages when it is next opened.
    func outdatePages() { state.withLock { $0.refreshed = [] } }

    /// The kernel has had the file open, and so has dropped any outdated pages.
    func noteRefreshed(_ node: NodeID) {
        state.withLock {
            if $0.refreshed?.count == Self.mostRefreshed { $0.refreshed = [] }
            $0.refreshed?.insert(node)
        }
    }

    func mayKeepPages(of node: NodeID) -> Bool { state.withLock { $0.refreshed?.contains(node) ?? true } }
    func handleCount(of node: NodeID) -> Int { state.withLock { $0.usage[node]?.handles ?? 0 } }
    func hasWriter(_ node: NodeID) -> Bool { state.withLock { $0.usage[node]?.writers ?? 0 > 0 } }
    func awaitsFlush(_ node: NodeID) -> Bool { state.withLock { $0.usage[node]?.awaitsFlush ?? false } }
    func mayHavePages(_ node: NodeID) -> Bool { state.withLock { $0.usage[node]?.hasUsedCache ?? false } }
}
