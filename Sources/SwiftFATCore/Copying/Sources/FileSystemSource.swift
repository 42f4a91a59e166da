import FATSupport
import FATUpkeep
import Glibc

/// A file or tree of any ``FileSystem``, through that protocol alone.
final class FileSystemSource: Source {
    private let fileSystem: any FileSystem
    private let relay: Relay<CopyProgress>
    private(set) var problems: [CopyProblem] = []

    init(_ fileSystem: any FileSystem, through relay: Relay<CopyProgress>) {
        (self.fileSystem, self.relay) = (fileSystem, relay)
    }

    /// Nil if it has a problem.
    func entry(at path: Path) throws(VolumeError) -> Entry? {
        let manifest = Manifest(origin: "\(path.parent)")
        try add(info(at: "\(path)"), named: path.names.last ?? "", to: manifest)
        return manifest.entries.first
    }

    private func add(_ item: FileInfo, named name: String, to manifest: Manifest) throws(VolumeError) {
        let path = manifest.origin.appendingPathName(name)
        guard item.kind != .other else {
            let error = (try? info(at: path)) == nil ? VolumeError(EPERM, "the link leads nowhere") : .noFile
            return problems.append(CopyProblem(.specialFile, error, at: path))
        }
        guard (0 ... .max / 4).contains(item.size) else { throw .impossibleSize.about(path.printable) }
        var children: [FileInfo] = []
        do throws(VolumeError) {
            if item.kind == .folder {
                children = try relay.call { [fileSystem] () throws(VolumeError) in
                    try await fileSystem.list("\(Path(path))")
                }
            }
            // This stands in for bytes that are no Unicode, and then the name leads nowhere.
            if name.unicodeScalars.contains("\u{FFFD}") { _ = try info(at: path) }
        } catch {
            return problems.append(CopyProblem(.unreadable, error, at: path))
        }
        try relay.cancellation.check()
        let content = item.kind == .folder ? Manifest(origin: path) : nil
        manifest.add(name.utf8, size: item.size, modified: item.modified, attributes: item.attributes, content: content)
        for child in children { try add(child, named: child.name, to: content!) }
    }

    private func info(at path: String) throws(VolumeError) -> FileInfo {
        try relay.call { [fileSystem] () throws(VolumeError) in try await fileSystem.info(at: path) }
    }

    func read(_ entry: Entry, _ style: ReadingStyle, into consume: Filling.Consumer) throws(VolumeError) {
        let (fileSystem, path, size, modified) = (fileSystem, entry.sourcePath, entry.size, entry.modified)
        // Each call is a trip to another thread, so a small file takes only one.
        var file: (any OpenFile)?
        for start in stride(from: 0, to: max(size, 1), by: mebibyte) {
            let range = Range(start: start, count: min(size - start, mebibyte))
            let bytes: [UInt8]
            (file, bytes) = try relay.call { [file] () throws(VolumeError) in
                let file = if let file { file } else { try await fileSystem.open(path, for: .reading) }
                let bytes = try await file.read(range)
                guard bytes.count == range.count else { throw .changed }
                guard range.upperBound == size else { return (file, bytes) }
                try await file.close()
                guard case let now = try await fileSystem.info(at: path), now.size == size, now.modified == modified
                else { throw .changed }
                return (nil, bytes)
            }
            try bytes.span.withUnsafeBytes { bytes throws(VolumeError) in try consume(bytes, start) }
        }
    }
}
