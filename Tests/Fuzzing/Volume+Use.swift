import FATEngine
import FATFormat
import FATSupport
import Glibc

extension VolumeOptions {
    static func repeatable(isReadOnly: Bool) -> Self {
        var options = Self()
        options.isReadOnly = isReadOnly
        options.cacheSize = cacheSizes.lowerBound
        options.zone = .fixed(secondsEast: 0)
        options.now = { Timestamp(seconds: 1_700_000_000) }
        return options
    }
}

extension LiveVolume {
    typealias Listed = (entry: FolderEntry, folder: NodeID)

    /// More than any seed has, however it is repaired.
    private static let mostEntries = 2000

    func append(_ bytes: [UInt8], to file: NodeID) throws {
        try changing(file) { file in _ = try bytes.withUnsafeBytes { try self.file(file).write($0, at: nil) } }
    }

    /// Damage may make a volume refuse a change, but only a slip of ours can make it say that the file is not open.
    private func changing(_ file: NodeID, _ change: (NodeID) throws -> Void) throws {
        try open(file, forWriting: true)
        defer { try? self.file(file).close() }
        do { try change(file) } catch let error as VolumeError {
            precondition(error.errno != EBADF, "\(error)")
            throw error
        }
    }

    /// All that can be listed, parents first.
    func walk() -> [Listed] {
        var (found, folders) = ([Listed](), [NodeID.root])
        while let folder = folders.popLast() {
            try? list(folder, from: 0, holding: everything) { entry, _ in
                guard found.count < Self.mostEntries else { return false }
                found.append((entry, folder))
                if entry.status.isFolder { folders.append(entry.status.id) }
                return true
            }
        }
        return found
    }

    /// The start of each file that can be read.
    func contents() -> [[UInt8]] {
        walk().compactMap { entry, _ in
            guard !entry.status.isFolder, (try? open(entry.status.id)) != nil else { return nil }
            defer { try? self.file(entry.status.id).close() }
            var bytes = [UInt8](zeros: min(entry.status.size, 64 * kibibyte))
            let count = bytes.withUnsafeMutableBytes { try? self.file(entry.status.id).read(into: $0, at: 0) }
            return count.map { Array(bytes.prefix($0)) }
        }
    }

    /// Does a little of everything, and minds no refusal.
    func stir() {
        _ = try? create(FileName("a new folder"), in: .root, attributes: .folder)
        for (index, (entry, folder)) in walk().prefix(12).enumerated().reversed() {
            switch index % 4 {
            case 0: _ = try? rename(entry.name, in: folder, to: FileName("moved \(index)"), in: .root)
            case 1: try? append([UInt8](repeating: 1, count: 600), to: entry.status.id)
            case 2: try? changing(entry.status.id) { try self.file($0).resize(to: 100) }
            default: _ = try? remove(entry.name, in: folder, isFolder: entry.status.isFolder)
            }
        }
        _ = (try? label(), try? freeClusterCount(), try? close())
    }
}

private func everything(_: FileStatus) -> Bool { true }
