import FATEngine
import FATSupport

/// What a volume holds. A file is known by the time of its creation, which is unique and survives renames.
struct Model: Equatable {
    struct Item: Equatable {
        var parent: Int
        var name: String
        /// Nil for a folder.
        var data: [UInt8]?
    }

    static let root = 0

    var items: [Int: Item] = [:]

    /// A link counts as a file with this content.
    static func data(ofLinkTo target: [UInt8]) -> [UInt8] { Array("link to ".utf8) + target }

    func identity(at path: String) -> Int? {
        path.split(separator: "/").reduce(Self.root) { folder, name -> Int? in
            items.first { $0.value.parent == folder && $0.value.name.lowercased() == name.lowercased() }?.key
        }
    }

    func path(of identity: Int) -> String {
        items[identity].map { ($0.parent == Self.root ? "" : path(of: $0.parent) + "/") + $0.name } ?? ""
    }

    func paths(folders: Bool) -> [String] {
        items.keys.sorted().filter { (items[$0]?.data == nil) == folders }.map(path)
    }
}

extension LiveVolume {
    /// Everything on the volume. A cut can leave one identity under two names.
    func contents(of folder: NodeID = .root, identity: Int = Model.root) throws -> [(identity: Int, item: Model.Item)] {
        var entries: [FolderEntry] = []
        try list(folder, from: 0, holding: everything) { entry, _ in
            entries.append(entry)
            return true
        }
        return try entries.flatMap { entry in
            let status = entry.status
            defer { forget(status.id) }
            let link = status.isLink ? Model.data(ofLinkTo: try readLink(status.id).target) : nil
            let item = Model.Item(
                parent: identity, name: entry.name.description,
                data: status.isFolder ? nil : try link ?? data(of: status.id))
            let below = status.isFolder ? try contents(of: status.id, identity: status.created.seconds) : []
            return [(status.created.seconds, item)] + below
        }
    }

    func model() throws -> Model { Model(items: Dictionary(uniqueKeysWithValues: try contents())) }

    func data(of file: NodeID) throws -> [UInt8] {
        try open(file)
        defer { try? self.file(file).close() }
        var bytes = [UInt8](zeros: try status(of: file).size + 1)
        let count = try bytes.withUnsafeMutableBytes { try self.file(file).read(into: $0, at: 0) }
        return Array(bytes[..<count])
    }

    func write(_ bytes: [UInt8], to file: NodeID, at offset: Int?) throws -> Int {
        try bytes.withUnsafeBytes { try self.file(file).write($0, at: offset) }
    }
}

/// For a listing that is to hold all that it gives.
func everything(_: FileStatus) -> Bool { true }
