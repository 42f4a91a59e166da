import FATSupport
import Glibc

/// What has happened in a folder. Each list is sorted by name.
public struct DirectoryChanges: Hashable, Codable, Sendable {
    /// What is new. A rename is a deletion and an insertion.
    public let inserted: [FileInfo]
    /// What has gone, as it last looked.
    public let deleted: [FileInfo]
    /// What has been written, replaced, or given another time or other attributes.
    public let modified: [FileInfo]
    /// All that the folder holds now.
    public let snapshot: [FileInfo]
}

/// The changes in one folder, for one loop at a time to read. Changes inside its subfolders, and drafts, are not followed.
///
/// Each element tells what is different since the one before, so a slow reader misses nothing. The sequence ends when
/// the folder or its volume goes, or the reading task is cancelled. The monitor holds nothing open between scans.
public actor DirectoryMonitor: AsyncSequence {
    /// Reads a ``DirectoryMonitor``.
    public struct Iterator: AsyncIteratorProtocol {
        fileprivate let monitor: DirectoryMonitor

        /// Waits for the next changes, or returns nil at the end.
        public func next() async throws(VolumeError) -> DirectoryChanges? { try await monitor.next() }
    }

    /// Lets a burst of changes become one element, and an unmount that follows a change go ahead of the scan.
    private static let settlingTime = Duration.milliseconds(100)
    private static let codesOfGoing = [ENOENT, ENOTDIR, ENODEV, ENXIO, ENOTCONN, ECONNABORTED, ESTALE, EBADF]

    /// The folder's content as of the latest element, or of the start.
    public private(set) var snapshot: [FileInfo] = [] {
        didSet { known = Dictionary(snapshot.map { (Array($0.name.utf8), $0) }) { first, _ in first } }
    }

    private let fileSystem: any FileSystem
    private let path: String
    private let wakeUps = Broadcast<Void, Void>()
    private var listener: Task<Void, Never>?
    private var known: [[UInt8]: FileInfo] = [:]
    /// FAT's times go in steps of two seconds, so a scan alone can miss a write.
    private var written: Set<[UInt8]> = []
    private var needsScan = false
    private var isScanning = false
    private var isRunning = true
    private var hasEnded = false

    /// Takes the first snapshot, and starts.
    public init(_ path: String, in fileSystem: some FileSystem) async throws(VolumeError) {
        self.fileSystem = fileSystem
        self.path = path
        let hints = try await fileSystem.changeHints(in: path)
        _ = advance(to: try await scan(), written: [])
        listener = Task { [weak self] in
            for await name in hints { await self?.note(name) }
            await self?.end()
        }
    }

    deinit { listener?.cancel() }

    /// Holds changes back, and leaves the folder alone. A loop over the monitor waits meanwhile.
    public func stop() { isRunning = false }

    /// Carries on. What changed since ``stop()`` arrives as one element.
    public func start() {
        isRunning = true
        note(nil)
    }

    /// Reads on from the latest element.
    public nonisolated func makeAsyncIterator() -> Iterator { Iterator(monitor: self) }

    private func next() async throws(VolumeError) -> DirectoryChanges? {
        while await waitForHint() {
            guard (try? await Task.sleep(for: Self.settlingTime)) != nil else { break }
            guard isRunning, !hasEnded else { continue }
            let hinted = written
            (needsScan, written) = (false, [])
            do {
                if let changes = advance(to: try await scan(), written: hinted) { return changes }
            } catch {
                guard Self.codesOfGoing.contains(error.errno) else { throw error }
                end()
            }
        }
        return nil
    }

    /// False if there will be none.
    private func waitForHint() async -> Bool {
        for await _ in wakeUps.stream(for: (), startingWith: ()) where needsScan && isRunning { return !hasEnded }
        return false
    }

    private func scan() async throws(VolumeError) -> [FileInfo] {
        isScanning = true
        defer { isScanning = false }
        return try await fileSystem.list(path).filter { DraftName($0.name) == nil }.sortedByName
    }

    private func advance(to items: [FileInfo], written: Set<[UInt8]>) -> DirectoryChanges? {
        let (oldItems, old) = (snapshot, known)
        snapshot = items
        let inserted = items.filter { old[Array($0.name.utf8)] == nil }
        let deleted = oldItems.filter { known[Array($0.name.utf8)] == nil }
        let modified = items.filter { item in
            let key = Array(item.name.utf8)
            return old[key].map { $0 != item || written.contains(key) } ?? false
        }
        guard !(inserted.isEmpty && deleted.isEmpty && modified.isEmpty) else { return nil }
        return DirectoryChanges(inserted: inserted, deleted: deleted, modified: modified, snapshot: items)
    }

    private func note(_ name: String?) {
        // A new name counts only while a scan may already have seen it. Otherwise a long stop would collect them all.
        if let key = name.map({ Array($0.utf8) }), known[key] != nil || isScanning { written.insert(key) }
        needsScan = true
        wakeUps.send { () }
    }

    private func end() {
        hasEnded = true
        listener?.cancel()
        wakeUps.finish()
    }
}
