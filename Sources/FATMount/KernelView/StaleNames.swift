import FATEngine
import FATSupport
import Glibc
import Synchronization

/// Knows which calls may have reached a node by a name that it has lost under another spelling.
///
/// The kernel can drop such a name only after the request that ended it. Until then the node's attributes are not
/// cached, so each use comes to us, and `ESTALE` makes the kernel walk the path again and look up every part.
/// It does that only once, so whatever a thread finds on its second walk must not be turned away.
///
/// A call that was turned away from a file is no rename, so on its second walk it can have the file's own id under any
/// spelling. That is also how a file comes to be opened by its own id when the first walk has found an alias.
final class StaleNames: @unchecked Sendable {
    /// Which id a lookup gives.
    enum Grant {
        /// The node's own, under its stored name.
        case cached
        /// The name is spelled otherwise, or the node's own id could be turned away.
        case alias
        /// The node's own, under a name that is not cached.
        case own
    }

    /// What a request does with a node.
    enum Use {
        /// `stat`, or the kernel's look at the mode before it goes on.
        case examine
        /// The last request of its call.
        case act
        /// The walk may lead on.
        case follow
    }

    /// A node of which the kernel may cache nothing.
    private struct Watch {
        var isSuspect = false
        /// Threads that cannot be holding a stale name of it.
        var cleared: Set<pid_t> = []
        /// Threads that found it on a second walk. It has had no cached name since, so they stay cleared.
        var retriers: Set<pid_t> = []
        var end = Uptime.now
    }

    private struct Retry {
        var seeksFile: Bool
        var hasBegun = false
        var found: (node: NodeID, spelling: Spelling)?
        /// A call examines its file once, after its last lookup. So any more of either is the next call's.
        var hasExamined = false
        let end = Uptime.now + StaleNames.longestWalk
    }

    /// How long a call may take from one of its requests to the next.
    private static let grace = Duration.seconds(2)
    /// A second walk queues for its folders' locks, behind changes that wait for the device. This only forgets threads
    /// that have ended, since any other's next call ends its retry.
    private static let longestWalk = Duration.seconds(600)
    /// A request that waits for a name to be dropped may hold the very lock that this needs, so few do, and briefly.
    private static let patience = Duration.milliseconds(50)
    private static let waiterLimit = 8

    private let kernelChecksPermissions: Bool
    private let willWait: @Sendable () -> Void
    private let isInUse = Atomic(false)
    private let monitor = Monitor()
    private var undropped: [(place: Place, node: NodeID)] = []
    private var watches: [NodeID: Watch] = [:]
    private var retries: [pid_t: Retry] = [:]
    private var waiterCount = 0
    private var nextSweep = Uptime.now

    init(kernelChecksPermissions: Bool, willWait: @escaping @Sendable () -> Void) {
        (self.kernelChecksPermissions, self.willWait) = (kernelChecksPermissions, willWait)
    }

    func add(_ place: Place, of node: NodeID) {
        monitor.withLock {
            undropped.append((place, node))
            var watch = watches[node] ?? Watch()
            (watch.isSuspect, watch.cleared) = (true, [])
            watches[node] = watch
            isInUse.store(true, ordering: .relaxed)
        }
    }

    func didDrop(_ place: Place, of node: NodeID) {
        monitor.withLock {
            if let index = undropped.firstIndex(where: { $0 == (place, node) }) { undropped.remove(at: index) }
            watches[node]?.end = .now + Self.grace
            monitor.wakeAll()
        }
    }

    /// The nodes that the kernel may still wrongly have under a name.
    func nodes(at place: Place) -> [NodeID] { ifInUse { undropped.filter { $0.place == place }.map(\.node) } ?? [] }

    func forbidsCaching(_ node: NodeID) -> Bool { ifInUse { watches[node] != nil } ?? false }

    func noteMiss(by thread: pid_t) {
        _ = ifInUse {
            noteWalk(of: thread)
            retries[thread]?.seeksFile = false
            retries[thread]?.found = nil
        }
    }

    func noteLookup(of status: FileStatus, isCanonical: Bool, spelling: @autoclosure () -> Spelling, by thread: pid_t)
        -> Grant
    {
        ifInUse {
            let node = status.id
            noteWalk(of: thread)
            if retries[thread]?.seeksFile == true, !status.isFolder, !status.isLink {
                retries[thread]?.found = (node, spelling())
                watches[node, default: Watch()].end = .now + Self.grace
                return .own
            }
            guard isCanonical else { return .alias }
            guard !hasStaleName(node) else { return retries[thread] == nil ? .cached : .alias }
            watches[node]?.cleared.insert(thread)
            if retries[thread] != nil {
                watches[node, default: Watch()].retriers.insert(thread)
                watches[node]?.end = .now + Self.grace
            }
            return .cached
        } ?? (isCanonical ? .cached : .alias)
    }

    /// Whether a thread's request is to get `ESTALE`. `canRetry` and `isFolder` are asked only if there is reason to.
    func turnsAway(_ thread: pid_t, from node: NodeID, for use: Use, canRetry: () -> Bool, isFolder: () -> Bool) -> Bool
    {
        ifInUse {
            if let retry = retries[thread], retry.found?.node == node {
                guard use == .examine else { return false }
                retries[thread]?.hasExamined = true
                if retry.hasExamined || !kernelChecksPermissions { retries[thread] = nil }
                if !retry.hasExamined { return false }
            }
            // What a second walk meets before any lookup is where it starts from, such as the working folder.
            let isStart = retries[thread]?.hasBegun == false
            retries[thread]?.hasBegun = true
            guard let watch = watches[node], watch.isSuspect, !watch.cleared.contains(thread),
                !watch.retriers.contains(thread), canRetry()
            else { return false }
            awaitDrops(of: node)
            if isStart || !hasStaleName(node) { watches[node]?.cleared.insert(thread) }
            if !isStart { beginRetry(of: thread, seeksFile: use != .follow && !isFolder()) }
            return !isStart
        } ?? false
    }

    /// Notes that a thread which wants a file gets `ESTALE` for another reason. False if it may have had one in this
    /// call already. Threads that our namespace hides all show as 0, so of them that is never known.
    func mayRetry(_ thread: pid_t) -> Bool {
        guard thread != 0, ifInUse({ retries[thread].map { $0.found == nil } }) != true else { return false }
        monitor.withLock { beginRetry(of: thread, seeksFile: true) }
        return true
    }

    /// Notes a call's last request. Returns how it spelled `node`, if it found that on a second walk.
    @discardableResult
    func endCall(of thread: pid_t, on node: NodeID) -> Spelling? {
        ifInUse { retries.removeValue(forKey: thread)?.found.flatMap { $0.node == node ? $0.spelling : nil } }
    }

    private func beginRetry(of thread: pid_t, seeksFile: Bool) {
        retries[thread] = Retry(seeksFile: seeksFile && thread != 0)
        isInUse.store(true, ordering: .relaxed)
    }

    private func noteWalk(of thread: pid_t) {
        if retries[thread]?.hasExamined == true { retries[thread] = nil }
        retries[thread]?.hasBegun = true
    }

    private func hasStaleName(_ node: NodeID) -> Bool { undropped.contains { $0.node == node } }

    private func awaitDrops(of node: NodeID) {
        guard hasStaleName(node), waiterCount < Self.waiterLimit else { return }
        willWait()
        waiterCount += 1
        let due = Uptime.now + Self.patience
        while hasStaleName(node), Uptime.now < due { monitor.wait(until: due) }
        waiterCount -= 1
    }

    /// Most mounts never see a stale name, and pay only for the flag.
    private func ifInUse<Value>(_ body: () -> Value?) -> Value? {
        guard isInUse.load(ordering: .relaxed) else { return nil }
        return monitor.withLock {
            let now = Uptime.now
            if now >= nextSweep {
                nextSweep = now + Self.grace / 4
                retries = retries.filter { now < $0.value.end }
                watches = watches.filter { node, watch in
                    now < watch.end || hasStaleName(node) || watch.retriers.contains { retries[$0] != nil }
                }
                isInUse.store(!watches.isEmpty || !retries.isEmpty, ordering: .relaxed)
            }
            return body()
        }
    }
}
