import FATSupport
import Glibc

// Names, listings and attributes.
extension LiveVolume {
    /// Nil if the folder has no such name. Otherwise the caller now holds the node.
    package func lookup(_ name: FileName, in folder: NodeID) throws(VolumeError) -> FolderEntry? {
        func code(of entry: FolderEntry?) -> Int32 { entry == nil ? ENOENT : 0 }
        return try traced(.lookup, folder, name, code: code) { () throws(VolumeError) in
            try reading { () throws(VolumeError) in
                guard let child = try tree.child(named: name, in: tree.node(folder)) else { return nil }
                child.node.holders += 1
                return tree.entry(for: child)
            }
        }
    }

    /// Lets go of a node that was returned `count` times.
    package func forget(_ id: NodeID, count: Int = 1) {
        monitor.withLock {
            guard let node = tree.nodes[id], !isClosed else { return }
            let freesClusters = node.isRemoved
            tree.release(node, count: count)
            if freesClusters { try? didChange() }
        }
    }

    package func status(of id: NodeID) throws(VolumeError) -> FileStatus {
        try traced(.status, id) { () throws(VolumeError) in
            try reading { () throws(VolumeError) in tree.status(of: try tree.node(id)) }
        }
    }

    /// Offers a folder's entries from `position` on, each with the position after it, until `accept` declines one.
    ///
    /// Positions start at zero, and stay valid while other entries come and go. With `holding`, the caller holds
    /// each node that it accepts. `accept` runs under the volume's lock.
    package func list(
        _ id: NodeID, from position: Int, holding: Bool = false, accept: (FolderEntry, _ next: Int) -> Bool
    ) throws(VolumeError) {
        var next = position
        try traced(.list, id) { () throws(VolumeError) in
            try reading { () throws(VolumeError) in
                let folder = try tree.node(id)
                let index = try next == 0 ? tree.freshIndex(of: folder) : tree.index(of: folder)
                while let slot = index.nextRecord(from: next) {
                    let record = try index.record(at: slot)
                    let node = tree.node(for: record, at: slot, in: folder, index)
                    let isAccepted = accept(tree.entry(for: .init(node: node, record: record)), slot + 1)
                    if isAccepted, holding { node.holders += 1 } else { tree.dropIfUnused(node) }
                    guard isAccepted else { return }
                    next = slot + 1
                }
                // An incomplete listing gives what it has, and must then not end as if that were all.
                if let fault = index.fault { throw fault }
            }
        }
    }

    /// Makes an empty file, or with `.folder` among the attributes a folder. The caller holds the node.
    package func create(_ name: FileName, in folder: NodeID, attributes: FileAttributes = []) throws(VolumeError)
        -> FolderEntry
    {
        try traced(attributes.contains(.folder) ? .makeFolder : .create, folder, name) { () throws(VolumeError) in
            try changing { () throws(VolumeError) in
                let child = try tree.create(
                    name, in: tree.node(folder), attributes: attributes.intersection([.settable, .folder]))
                child.node.holders += 1
                return tree.entry(for: child)
            }
        }
    }

    /// Removes a file or an empty folder. A file stays usable for those who hold it.
    @discardableResult
    package func remove(_ name: FileName, in folder: NodeID, isFolder: Bool) throws(VolumeError) -> FolderEntry {
        try traced(isFolder ? .removeFolder : .remove, folder, name) { () throws(VolumeError) in
            try changing { () throws(VolumeError) in try tree.remove(name, in: tree.node(folder), isFolder: isFolder) }
        }
    }

    /// After a cut, the file has one of its two names, and a name that it replaces has one of the two files.
    @discardableResult
    package func rename(
        _ name: FileName, in folder: NodeID, to newName: FileName, in newFolder: NodeID, mayReplace: Bool = true
    ) throws(VolumeError) -> Renaming {
        try traced(.rename, folder, name) { () throws(VolumeError) in
            try changing { () throws(VolumeError) in
                try tree.rename(
                    name, in: tree.node(folder), to: newName, in: tree.node(newFolder), mayReplace: mayReplace)
            }
        }
    }

    @discardableResult
    package func update(_ id: NodeID, with update: FileUpdate) throws(VolumeError) -> FileStatus {
        try traced(.update, id) { () throws(VolumeError) in
            try changing { () throws(VolumeError) in
                let node = try tree.node(id)
                try node.requireUnderstood()
                tree.update(node, with: update)
                return tree.status(of: node)
            }
        }
    }

    package func label() throws(VolumeError) -> String? {
        try reading { () throws(VolumeError) in try tree.label() }
    }

    /// An empty label removes it.
    package func setLabel(_ label: String) throws(VolumeError) {
        try changing { () throws(VolumeError) in try tree.setLabel(label) }
    }
}
