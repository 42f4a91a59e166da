import FATSupport
import FoundationEssentials
import Glibc

/// A folder of items, each some bytes under an identifier.
///
/// A call has three outcomes: a value for success, nil for no data, and an error for failure. That is a
/// ``VolumeError``, or whatever your closure threw. Closures run on a thread that may block, never on the caller's.
/// Any number of calls may run at once. A reader, and a power cut, find an item's old bytes or its new ones.
public struct DataStore: Sendable {
    private let fileSystem: any FileSystem
    private let folder: Path

    /// Opens the store in the folder `name`, which is made if need be. It removes drafts that have no writer left.
    public init(named name: String, in fileSystem: some FileSystem) async throws(VolumeError) {
        self.fileSystem = fileSystem
        folder = try Path(name)
        try await fileSystem.createFolders(name)
        await fileSystem.removeAbandonedDrafts(among: try fileSystem.list(name), in: "\(folder)")
    }

    /// Stores the bytes that `make` returns, durably, in place of any item with that identifier.
    ///
    /// - Parameter id: Any text of up to 83 bytes; plain ASCII may be longer. By default it is a new UUID.
    /// - Returns: The identifier. If `make` returns nil, so does this, and nothing changes.
    @discardableResult
    public func store(id: String? = nil, _ make: @escaping @Sendable () throws -> [UInt8]?) async throws -> String? {
        let id = id ?? UUID().uuidString.lowercased()
        let path = try path(of: id)
        guard let bytes = try await blocking(in: .closures, make) else { return nil }
        try requireNotCancelled()
        try await fileSystem.write(bytes, to: path)
        return id
    }

    /// Returns what `transform` makes of an item's bytes, or nil if there is no such item.
    public func load<Value: Sendable>(_ id: String, _ transform: @escaping @Sendable ([UInt8]) throws -> Value)
        async throws -> Value?
    {
        let bytes = try await unless(ENOENT) { () throws(VolumeError) in try await fileSystem.read(path(of: id)) }
        guard let bytes else { return nil }
        return try await blocking(in: .closures) { try transform(bytes) }
    }

    /// Stores a value as JSON, and returns its identifier.
    @discardableResult
    public func store(_ value: some Encodable & Sendable, id: String? = nil) async throws -> String {
        let id = id ?? UUID().uuidString.lowercased()
        try await store(id: id) { Array(try JSONEncoder().encode(value)) }
        return id
    }

    /// Loads a value from JSON, or returns nil if there is no such item.
    public func load<Value: Decodable & Sendable>(_ id: String, as type: Value.Type) async throws -> Value? {
        try await load(id) { try JSONDecoder().decode(type, from: Data($0)) }
    }

    /// The identifiers of all items, sorted.
    public func identifiers() async throws(VolumeError) -> [String] {
        try await fileSystem.list("\(folder)").filter { $0.kind == .file }.compactMap { ItemName.id(of: $0.name) }
            .sorted()
    }

    /// Removes an item, durably. Returns whether there was one.
    @discardableResult
    public func remove(_ id: String) async throws(VolumeError) -> Bool {
        guard try await unless(ENOENT, { () throws(VolumeError) in try await fileSystem.remove(path(of: id)) }) != nil
        else { return false }
        try await fileSystem.sync("\(folder)")
        return true
    }

    private func path(of id: String) throws(VolumeError) -> String {
        let name = ItemName.name(for: id)
        guard !id.isEmpty else { throw VolumeError(EINVAL, "an identifier cannot be empty") }
        guard name.utf8.count <= 255 else {
            throw VolumeError(ENAMETOOLONG, "the identifier is too long", remedy: "Up to 83 bytes always fit.")
        }
        return "\(folder.appending(name))"
    }
}

/// How an identifier is spelled as a file's name. This is a stored format.
///
/// A name has no capitals, so no two differ only in case. Its ending is too long for a short alias, so it equals none.
/// A capital is `^` and the small letter, and any byte but `a-z0-9-_` is `%` and two hex digits: `My/id` is `^my%2fid.item`.
private enum ItemName {
    private static let suffix = ".item"

    static func name(for id: String) -> String {
        id.utf8.map { byte in
            switch Unicode.Scalar(byte) {
            case "a"..."z", "0"..."9", "-", "_": "\(Unicode.Scalar(byte))"
            case "A"..."Z": "^\(Unicode.Scalar(byte | 0x20))"
            default: "%" + String(hex: byte, digits: 2).lowercased()
            }
        }.joined() + suffix
    }

    /// Nil for a file that is no item.
    static func id(of name: String) -> String? {
        let parts = name.dropLast(suffix.count).split(separator: "^", omittingEmptySubsequences: false)
        let escaped = parts.dropFirst().reduce(String(parts[0])) { $0 + $1.prefix(1).uppercased() + $1.dropFirst() }
        let id = String(unescaping: escaped, mark: "%", digits: 2, radix: 16)
        return !id.isEmpty && self.name(for: id) == name ? id : nil
    }
}
