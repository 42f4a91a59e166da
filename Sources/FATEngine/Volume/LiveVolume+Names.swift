import FATFormat
import FATSupport

// Names, listings, attributes and opening.
extension LiveVolume {
    private static let missing = VolumeError(kind: .notFound).errno

    /// Nil if the folder has no such name. Otherwise the caller now holds the node.
    package func lookup(_ name: FileName, in folder: NodeID) throws(VolumeError) -> FolderEntry? {
        func code(_ entry: FolderEntry?) -> Int32 { entry == nil ? Self.missing : 0 }
        let entry = try runner.traced(.lookup, folder, name, code: code) { () throws(VolumeError) in
            try runner.reading { () throws(Halt) -> FolderEntry? in
                guard let child = try tree.child(named: name, in: tree.nodes.node(folder)) else { return nil }
                child.node.holders += 1
                defer { tree.nodes.sleepIfCrowded(child.node) }
                return tree.entry(for: child)
            }
        }
        return options.storesLinks ? entry.map(examined) : entry
    }

    /// Lets go of a node that was returned `count` times.
    package func forget(_ id: NodeID, count: Int = 1) { lock.monitor.withLock { release(id, count: count) } }

    /// Lets go of each once, the last one first.
    package func forget(_ ids: [NodeID]) {
        lock.monitor.withLock { for id in ids.reversed() { release(id, count: 1) } }
    }

    private func release(_ id: NodeID, count: Int) {
        guard !lock.isClosed else { return }
        guard let node = tree.nodes[id] else { return tree.nodes.releaseDormant(id, count: count) }
        tree.release(node, count: count)
        guard node.isRemoved else { return }
        try? committer.didChange()
        // Only now can its bytes be wiped, and the image may be about to be passed on.
        if options.wipes, committer.policy.changeSettles { committer.releaseSoon() }
    }

    package func status(of id: NodeID) throws(VolumeError) -> FileStatus {
        try runner.reading(as: .status, id) { () throws(Halt) in
            let node = try tree.nodes.node(id)
            defer { if node.holders > 0 { tree.nodes.sleepIfCrowded(node) } }
            return tree.attributes.status(of: node)
        }
    }

    /// Offers a folder's entries from `position` on, each with the position after it, until `accept` declines one.
    ///
    /// Positions start at zero, and stay valid while other entries come and go. The caller holds each node that it
    /// accepts and is `holding`. Both run under the volume's lock. Without `examining`, links may pass for files.
    package func list(
        _ id: NodeID, from position: Int, holding: (FileStatus) -> Bool = { _ in false }, examining: Bool = true,
        accept: (FolderEntry, _ next: Int) -> Bool
    ) throws(VolumeError) {
        if options.storesLinks, examining {
            return try listExamining(id, from: position, holding: holding, accept: accept)
        }
        var next = position
        try runner.reading(as: .list, id) { () throws(Halt) in
            let folder = try tree.nodes.node(id)
            func offer(_ record: Record, at slot: Int, in slots: FolderSlots) -> Bool {
                guard tree.offer(record, at: slot, in: folder, slots, holding: holding, to: { accept($0, slot + 1) })
                else { return false }
                next = slot + 1
                return true
            }
            if let scan = try tree.folders.scan(of: folder, from: next),
                try scan.run(offering: { offer($0, at: $1, in: scan.slots) })
            {
                return
            }
            let index = try next == 0 ? tree.folders.freshIndex(of: folder) : tree.folders.index(of: folder)
            while let slot = index.nextRecord(from: next) {
                guard offer(try index.record(at: slot), at: slot, in: index.slots) else { return }
            }
            // An incomplete listing gives what it has, and must then not end as if that were all.
            if let fault = index.fault { throw .failure(fault) }
        }
    }

    /// Makes an empty file, or with `.folder` among the attributes a folder. The caller holds the node.
    package func create(_ name: FileName, in folder: NodeID, attributes: FileAttributes = []) throws(VolumeError)
        -> FolderEntry
    {
        try create(name, in: folder, attributes: attributes.intersection([.settable, .folder]), openingForWriting: nil)
    }

    /// The same for a file, which is then also as after ``open(_:forWriting:)``.
    package func createAndOpen(_ name: FileName, in folder: NodeID, attributes: FileAttributes, forWriting: Bool)
        throws(VolumeError) -> FolderEntry
    {
        options.catchUpWithCard()
        return try create(
            name, in: folder, attributes: attributes.intersection(.settable), openingForWriting: forWriting)
    }

    /// With nil, it is not opened.
    @inline(__always)
    private func create(_ name: FileName, in folder: NodeID, attributes: FileAttributes, openingForWriting: Bool?)
        throws(VolumeError) -> FolderEntry
    {
        var made: NodeID?
        do {
            return try runner.changing(as: attributes.contains(.folder) ? .makeFolder : .create, folder, name) {
                () throws(Halt) in
                try tree.create(name, in: tree.nodes.node(folder), attributes: attributes) { node, storage in
                    made = node.id
                    if let openingForWriting { files.hold(node, storage, forWriting: openingForWriting) }
                }
            }
        } catch {
            // Its commit has failed, so nobody will hear of it.
            if let made, openingForWriting != nil { try? close(made, asWriter: true) }
            if let made { forget(made) }
            throw error
        }
    }

    /// Removes a file or an empty folder. A file stays usable for those who have it open.
    ///
    /// `tell` gets its id and stored name once only a commit can still fail. It runs under the lock, so whoever hears
    /// of the removal then finds it done. It must not take that lock itself.
    package func remove(
        _ name: FileName, in folder: NodeID, isFolder: Bool, onceSure tell: (NodeID, FileName) -> Void = { _, _ in }
    ) throws(VolumeError) {
        try runner.changing(as: isFolder ? .removeFolder : .remove, folder, name) { () throws(Halt) in
            try tree.remove(name, in: tree.nodes.node(folder), isFolder: isFolder, onceSure: tell)
        }
    }

    /// After a cut, the file has one of its two names, and a name that it replaces has one of the two files.
    @discardableResult
    package func rename(
        _ name: FileName, in folder: NodeID, to newName: FileName, in newFolder: NodeID, mayReplace: Bool = true
    ) throws(VolumeError) -> Renaming {
        try runner.changing(as: .rename, folder, name) { () throws(Halt) in
            try tree.rename(
                name, in: tree.nodes.node(folder), to: newName, in: tree.nodes.node(newFolder), mayReplace: mayReplace)
        }
    }

    /// Gives each of two names what the other has. After a cut they are swapped or not, and both are there.
    ///
    /// Returns the two stored names, each with the node that it had before.
    @discardableResult
    package func exchange(
        _ name: FileName, in folder: NodeID, with otherName: FileName, in otherFolder: NodeID
    ) throws(VolumeError) -> (FolderEntry, FolderEntry) {
        try runner.traced(.exchange, folder, name) { () throws(VolumeError) in
            try runner.changingAlone { () throws(Halt) in
                try tree.exchange(name, in: tree.nodes.node(folder), with: otherName, in: tree.nodes.node(otherFolder))
            }
        }
    }

    @discardableResult
    package func update(_ id: NodeID, with update: FileUpdate) throws(VolumeError) -> FileStatus {
        try runner.changing(as: .update, id) { () throws(Halt) in
            let node = try tree.nodes.node(id)
            try node.requireUnderstood()
            tree.attributes.update(node, with: update)
            return tree.attributes.status(of: node)
        }
    }

    /// Holds the file and keeps its clusters at hand, until it has been closed as often as it was opened.
    @discardableResult
    package func open(_ id: NodeID, forWriting: Bool = false) throws(VolumeError) -> LiveFile {
        options.catchUpWithCard()
        return try runner.reading(as: .open, id) { () throws(Halt) in
            let node = try tree.nodes.node(id)
            guard !node.isFolder else { throw Halt(kind: .isAFolder) }
            guard node.link.length == nil else { throw .failure(.isALink) }
            if forWriting {
                try runner.requireNoRefusal()
                try node.requireUnderstood()
            }
            let storage = try forWriting ? tree.clusters.soundStorage(of: node) : tree.clusters.storage(of: node)
            guard !storage.isReclaimed else { throw .failure(.stale) }
            return files.open(node, storage, forWriting: forWriting)
        }
    }

    /// Opens a new file that has no name, and so leaves nothing behind unless it gets one before it is closed.
    package func openUnnamedFile() throws(VolumeError) -> LiveFile {
        try runner.changing { () throws(Halt) in
            let (node, storage) = tree.makeUnnamedFile()
            return files.open(node, storage)
        }
    }

    /// Names such a file. After a cut the name has the whole of it, or what it had before.
    package func link(_ file: LiveFile, as name: FileName, in folder: NodeID, mayReplace: Bool = true)
        throws(VolumeError)
    {
        try runner.changing(as: .create, folder, name) { () throws(Halt) in
            try tree.link(file.node, as: name, in: tree.nodes.node(folder), mayReplace: mayReplace)
        }
    }

    /// Holds a folder to which no record leads, so that it can be read.
    package func holdLostFolder(_ metadata: Metadata) throws(VolumeError) -> FileStatus {
        try runner.reading { () throws(Halt) in
            let node = tree.nodes.makeNode(metadata, at: nil)
            node.holders += 1
            return tree.attributes.status(of: node)
        }
    }

    /// What the record of a held file or folder says, with its times as they are stored.
    package func metadata(of id: NodeID) throws(VolumeError) -> Metadata {
        try runner.reading { () throws(Halt) in
            let node = try tree.nodes.node(id)
            defer { tree.nodes.sleepIfCrowded(node) }
            return node.metadata
        }
    }

    /// Throws if a file that the caller holds shares clusters with another.
    package func requireNoCrossLink(in id: NodeID) throws(VolumeError) {
        try runner.reading { () throws(Halt) in
            try tree.crossLinks.requireNone(in: tree.clusters.storage(of: tree.nodes.node(id)))
        }
    }

    /// How many records of a folder are too damaged to be listed.
    package func damagedRecordCount(in folder: NodeID) throws(VolumeError) -> Int {
        try runner.reading { () throws(Halt) in
            let node = try tree.nodes.node(folder)
            return node.storage?.scan?.isWhole == true ? 0 : try tree.folders.index(of: node).damagedRecordCount
        }
    }

    /// The handle of a file that is open.
    package func file(_ id: NodeID) throws(VolumeError) -> LiveFile {
        guard let file = lock.monitor.withLock({ files[id] }) else { throw VolumeError(kind: .notOpen) }
        return file
    }

    /// As ``LiveFile/close(asWriter:)``, for those who keep only the id.
    package func close(_ id: NodeID, asWriter: Bool) throws(VolumeError) {
        try files.close(id, asWriter: asWriter) { tree.nodes[id] }
    }

    package func label() throws(VolumeError) -> String? { try runner.reading(tree.label) }

    /// An empty label removes it.
    package func setLabel(_ label: String) throws(VolumeError) {
        try runner.changing { () throws(Halt) in try tree.setLabel(label) }
    }
}
