import FATFormat
import FATSupport

/// What is known of whether a file is a symbolic link. It does not change while anybody holds the file.
struct LinkVerdict: Equatable {
    private let code: Int16

    static let unknown = Self(code: -1)
    static let file = Self(code: 0)

    /// Of the target. Nil for anything but a link.
    var length: Int? { code > 0 ? Int(code) : nil }

    static func link(_ link: SymbolicLink) -> Self { Self(code: Int16(link.target.count)) }
}

// Symbolic links. Only its content tells one from a file, and that is read without the lock, as any file's is.
extension LiveVolume {
    package var storesLinks: Bool { options.storesLinks }

    /// Makes a link under a name that is free. After a cut it is whole or absent. The caller holds the node.
    package func createLink(_ name: FileName, in folder: NodeID, to target: [UInt8]) throws(VolumeError) -> FolderEntry
    {
        guard storesLinks else {
            throw VolumeError.forbidden("FAT cannot hold the symbolic link \"\("\(name)".printable)\"")
                .advising(.storeLinks)
        }
        let link = try SymbolicLink(to: target)
        let (bytes, file) = (link.stored, try openUnnamedFile())
        defer { try? file.close() }
        try bytes.span.withUnsafeBytes { bytes throws(VolumeError) in try file.writeAll(bytes, at: 0) }
        return try runner.changing(as: .create, folder, name) { () throws(Halt) in
            try tree.link(file.node, as: name, in: tree.nodes.node(folder), mayReplace: false)
            file.node.link = .link(link)
            file.node.holders += 1
            return tree.entry(for: file.node, named: tree.mapping.stored(name))
        }
    }

    /// Reads a link that the caller holds.
    package func readLink(_ id: NodeID) throws(VolumeError) -> SymbolicLink {
        guard try status(of: id).isLink else { throw VolumeError(kind: .invalidArgument, "this is no symbolic link") }
        guard let link = try storedLink(in: id) else { throw .damaged("the link no longer reads as it did") }
        return link
    }

    /// The entry of a node that the caller holds, once it is known whether that is a link.
    func examined(_ entry: FolderEntry) -> FolderEntry {
        guard entry.status.mayBeLink else { return entry }
        // What cannot be read counts as a file, so that it can still be listed, moved and removed.
        let link = try? storedLink(in: entry.status.id)
        return lock.monitor.withLock {
            guard let node = tree.nodes[entry.status.id] else { return entry }
            if node.link == .unknown { node.link = link.map(LinkVerdict.link) ?? .file }
            return FolderEntry(name: entry.name, status: tree.attributes.status(of: node))
        }
    }

    /// Lists up to each file that may be a link, examines that, and goes on from there.
    func listExamining(
        _ id: NodeID, from position: Int, holding: (FileStatus) -> Bool, accept: (FolderEntry, _ next: Int) -> Bool
    )
        throws(VolumeError)
    {
        var next = position
        // It is held through the next round, so that its verdict lasts until it is offered.
        var held: NodeID?
        defer { if let held { forget(held) } }
        while true {
            var doubtful: FolderEntry?
            try list(id, from: next, holding: holding, examining: false) { entry, after in
                if entry.status.mayBeLink {
                    tree.nodes[entry.status.id]?.holders += 1
                    doubtful = entry
                    return false
                }
                next = after
                return accept(entry, after)
            }
            guard let doubtful else { return }
            if let held { forget(held) }
            held = examined(doubtful).status.id
        }
    }

    private func storedLink(in id: NodeID) throws(VolumeError) -> SymbolicLink? {
        let file = try runner.reading { () throws(Halt) in
            let node = try tree.nodes.node(id)
            let storage = try tree.clusters.storage(of: node)
            guard !storage.isReclaimed else { throw .failure(.stale) }
            return files.open(node, storage)
        }
        defer { try? file.close() }
        var bytes = [UInt8](zeros: SymbolicLink.fileSize)
        let count = try bytes.withUnsafeMutableBytes { buffer in
            Result { () throws(VolumeError) in try file.read(into: buffer, at: 0) }
        }.get()
        return count == bytes.count ? SymbolicLink(stored: bytes) : nil
    }
}
