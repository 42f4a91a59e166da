import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// A folder of any ``FileSystem``, through that protocol alone.
final class FileSystemSink: Sink {
    /// What the folders of one copy share.
    fileprivate final class Target {
        let fileSystem: any FileSystem
        let relay: Relay<CopyProgress>
        var unflushed: Set<[UInt8]> = []

        init(_ fileSystem: any FileSystem, _ relay: Relay<CopyProgress>) {
            (self.fileSystem, self.relay) = (fileSystem, relay)
        }

        func call<Value: Sendable>(
            changing path: String? = nil,
            _ work: @escaping @Sendable (any FileSystem) async throws(VolumeError) -> Value
        ) throws(VolumeError) -> Value {
            if let path { unflushed.insert(Array(path.utf8)) }
            return try relay.call { [fileSystem] () throws(VolumeError) in try await work(fileSystem) }
        }
    }

    let path: String
    let rules: FileRules?
    private let target: Target
    /// What was there when it was opened. Nil if it was not listed, as that would cost more than the copy.
    private let listing: [FileName: FileInfo]?
    private lazy var foldedNames = Set((listing ?? [:]).keys.map(FileRules.common.key))

    convenience init(_ fileSystem: any FileSystem, at path: Path, listed: Bool, through relay: Relay<CopyProgress>)
        throws(VolumeError)
    {
        let isOnFAT = try relay.call { await (fileSystem as? HostFolder)?.isOnFAT("\(path)") == true }
        try self.init(Target(fileSystem, relay), "\(path)", isOnFAT ? .common : nil, listed: listed)
    }

    private init(_ target: Target, _ path: String, _ rules: FileRules?, listed: Bool) throws(VolumeError) {
        (self.target, self.path, self.rules) = (target, path, rules)
        let items = listed ? try target.call { files throws(VolumeError) in try await files.list(path) } : nil
        listing = items.map { Dictionary($0.map { (FileName($0.name), $0) }) { $1 } }
    }

    func occupant(of name: FileName) throws(VolumeError) -> Occupant? {
        let path = try Path(path(of: name))
        let found = try target.call { files throws(VolumeError) in try await files.existing(path) }
        // A dangling link shows only in the listing.
        guard let old = found ?? listing?[name] else { return nil }
        let isAlias = listing != nil && !foldedNames.contains(FileRules.common.key(of: name))
        return Occupant(
            isFolder: old.kind == .folder,
            protection: isAlias
                ? "this is the short name of another file" : old.kind == .other ? "this is no file" : nil)
    }

    func takesForOne(_ name: FileName, _ other: FileName) -> Bool {
        [name, other].contains { listing?[$0] == nil } && [name, other].allSatisfy { (try? occupant(of: $0)) != nil }
    }

    func folder(named name: FileName, isNew: Bool) throws(VolumeError) -> any Sink {
        let inner = path(of: name)
        if isNew {
            try target.call(changing: path) { files throws(VolumeError) in try await files.createFolder(inner) }
        }
        return try FileSystemSink(target, inner, rules, listed: !isNew)
    }

    func draft(for entry: Entry) throws(VolumeError) -> any Draft { try File(for: entry, in: self) }

    func stamp(like entry: Entry) throws(VolumeError) { try stamp(path, like: entry) }

    func removeAbandonedDrafts() {
        try? target.call { [listing, path] in
            await $0.removeAbandonedDrafts(among: Array((listing ?? [:]).values), in: path)
        }
    }

    func flush() throws(VolumeError) {
        let paths = exchange(&target.unflushed, with: []).map { String(decoding: $0, as: UTF8.self) }
        try target.call { files throws(VolumeError) in for path in paths { try await files.sync(path) } }
    }

    private func path(of name: FileName) -> String { path.appendingPathName("\(name.asPathComponent)") }

    private func stamp(_ path: String, like entry: Entry, closing file: (any OpenFile)? = nil) throws(VolumeError) {
        let (attributes, modified) = (entry.attributes.union(file == nil ? [] : .archive), entry.modified)
        try target.call(changing: path) { files throws(VolumeError) in
            try await file?.close()
            do throws(VolumeError) { try await files.update(path, attributes: attributes, modified: modified) } catch {
                // A mount that belongs to another user may let us write files, but not set their times.
                guard error.errno == EPERM else { throw error }
            }
        }
    }

    private final class File: Draft {
        private let entry: Entry
        private let folder: FileSystemSink
        private let draft: (path: String, file: any OpenFile)
        private var isPublished = false

        init(for entry: Entry, in folder: FileSystemSink) throws(VolumeError) {
            (self.entry, self.folder) = (entry, folder)
            let path = try Path(folder.path(of: entry.name))
            draft = try folder.target.call { files throws(VolumeError) in try await files.openDraft(for: path) }
        }

        deinit {
            guard !isPublished else { return }
            folder.target.unflushed.remove(Array(draft.path.utf8))
            try? folder.target.call { [draft] in await $0.discard(draft) }
        }

        func write(_ bytes: UnsafeRawBufferPointer, at offset: Int) throws(VolumeError) {
            try folder.target.call { [draft, bytes = Array(bytes)] _ throws(VolumeError) in
                try await draft.file.write(bytes, at: offset)
            }
        }

        func finish() throws(VolumeError) {
            try folder.stamp(draft.path, like: entry, closing: draft.file)
        }

        func publish(as name: FileName, replacing: Bool) throws(VolumeError) {
            try folder.target.call(changing: folder.path) {
                [draft, path = folder.path(of: name)] files throws(VolumeError) in
                try await files.move(draft.path, to: path, replacing: replacing)
            }
            isPublished = true
        }
    }
}
