import FATEngine
import FATFormat
import FATSupport

/// Goes through the folders of a volume that may be damaged: each at most once, and only to a certain depth.
final class TreeWalk {
    /// The volume is locked while it lists.
    private static let batchSize = 256

    private let engine: LiveVolume
    private let cancellation: Cancellation
    private var visited: Set<UInt32> = []
    private var depth = 0

    init(_ engine: LiveVolume, _ cancellation: Cancellation) {
        (self.engine, self.cancellation) = (engine, cancellation)
    }

    /// Visits a folder's entries in their stored order, and returns why some are missing. Each is held meanwhile.
    func forEachEntry(in folder: FileStatus, _ visit: (FolderEntry) throws(VolumeError) -> Void) throws(VolumeError)
        -> VolumeError?
    {
        guard depth < Path.depthLimit else {
            return VolumeError(kind: .invalidArgument, "the folders are nested too deeply")
        }
        guard folder.firstCluster == 0 || visited.insert(folder.firstCluster).inserted else {
            return .damaged("it shares its clusters with another folder")
        }
        depth += 1
        defer { depth -= 1 }
        var position = 0
        while true {
            var (batch, fault): ([FolderEntry], VolumeError?) = ([], nil)
            defer { for entry in batch { engine.forget(entry.status.id) } }
            do {
                try engine.list(folder.id, from: position, holding: true) { entry, next in
                    guard batch.count < Self.batchSize else { return false }
                    batch.append(entry)
                    position = next
                    return true
                }
            } catch {
                fault = error.withoutSubject
            }
            for entry in batch {
                try cancellation.check()
                try visit(entry)
            }
            if fault != nil || batch.count < Self.batchSize { return fault ?? hiddenDamage(in: folder.id) }
        }
    }

    private func hiddenDamage(in folder: NodeID) -> VolumeError? {
        guard let count = try? engine.damagedRecordCount(in: folder), count > 0 else { return nil }
        return .damaged("\(counted(count, "record")) in it cannot be read")
    }

    /// Visits all that is below a folder, each folder before its content. Returns what is missing.
    func descend(
        into folder: FileStatus, at path: String, recursively: Bool,
        visit: (_ path: String, FolderEntry) throws(VolumeError) -> Void
    ) throws(VolumeError) -> [CopyProblem] {
        var problems: [CopyProblem] = []
        let fault = try forEachEntry(in: folder) { entry throws(VolumeError) in
            let path = path.appendingPathName("\(entry.name)")
            try visit(path, entry)
            guard recursively, entry.status.isFolder else { return }
            problems += try descend(into: entry.status, at: path, recursively: true, visit: visit)
        }
        return problems + [fault].compactMap { $0.map { CopyProblem(.unreadable, $0, at: path) } }
    }

    /// Removes a file, or a folder with all that is in it.
    func remove(_ entry: FolderEntry, from folder: NodeID, at path: String, with eraser: Eraser) throws(VolumeError) {
        var fault: VolumeError?
        if entry.status.isFolder {
            fault = try forEachEntry(in: entry.status) { child throws(VolumeError) in
                try remove(child, from: entry.status.id, at: path.appendingPathName("\(child.name)"), with: eraser)
            }
        }
        do throws(VolumeError) {
            if let fault { throw fault }
            try eraser.remove(entry, from: folder, isFolderKept: depth == 0)
        } catch {
            throw error.withoutSubject.about(path.printable)
        }
    }
}
