import FATFormat
import FATSupport

/// A folder that is to be copied, with all that is below it but the files' bytes.
///
/// A million items may be listed, so each is small, and a folder's names share one array.
package final class Manifest: @unchecked Sendable {
    /// What a copy is to do with an item, or has done.
    package enum Fate: UInt8 {
        case new, overExisting, done
        /// The destination has it already.
        case present
        /// It was named twice.
        case skipped
        case failed
    }

    fileprivate struct Item {
        let nameStart: UInt32
        let nameLength: UInt16
        let attributes: UInt8
        var fate = Fate.new
        let size: Int
        // A `Timestamp` would leave no room for the token.
        let seconds: Int
        let nanoseconds: Int32
        let token: Int32
        let content: Manifest?
    }

    /// Where the folder comes from.
    package let origin: String
    /// The device would not give all of its records.
    package var isIncomplete = false
    fileprivate var items: [Item] = []
    private var names: [UInt8] = []
    // These go by where the item's name starts.
    fileprivate var links: [UInt32: SymbolicLink] = [:]
    fileprivate var newNames: [UInt32: FileName] = [:]

    package init(origin: String) { self.origin = origin }

    package var entries: [Entry] { items.indices.map { Entry(folder: self, index: $0) } }

    /// A folder has `content`. A link is the file that holds it.
    @discardableResult
    package func add(
        _ name: some Collection<UInt8>, size: Int = 0, modified: Timestamp, attributes: FileAttributes = [],
        content: Manifest? = nil, link: SymbolicLink? = nil, token: Int = 0
    ) -> Entry {
        if let link { links[UInt32(names.count)] = link }
        items.append(
            Item(
                nameStart: UInt32(names.count), nameLength: UInt16(clamping: name.count),
                attributes: UInt8(attributes.intersection(.settable).rawValue),
                size: content != nil ? 0 : link != nil ? SymbolicLink.fileSize : size, seconds: modified.seconds,
                nanoseconds: Int32(modified.nanoseconds), token: Int32(token), content: content))
        if name.withContiguousStorageIfAvailable({ names += $0 }) == nil { names += name }
        return Entry(folder: self, index: items.count - 1)
    }

    package func sort() {
        names.withUnsafeBytes { names in
            func name(_ item: Item) -> UnsafeRawBufferPointer {
                names.part(from: Int(item.nameStart), count: Int(item.nameLength))
            }
            items.sort { NaturalOrder.precedes(name($0), name($1)) }
        }
    }

    /// Forgets what a plan has left out, here and below. Entries from before are void.
    package func removeSkipped() {
        for folder in folders { folder.items.removeAll { $0.fate == .skipped } }
    }

    /// Itself, and then the folders below it, level by level.
    package var folders: [Manifest] {
        var (folders, next) = ([self], 0)
        while next < folders.count {
            folders += folders[next].items.lazy.compactMap { $0.content }
            next += 1
        }
        return folders
    }

    /// Of the files in it.
    package var sizes: some Sequence<Int> { items.lazy.map { $0.size } }

    /// Of all the files in it and below it.
    package var byteCount: Int { folders.reduce(0) { $1.sizes.reduce($0) { min($0 + min($1, .max / 4), .max / 4) } } }

    /// A checksum of all names and sizes.
    package var digest: UInt32 {
        folders.reduce(0) { sum, folder in
            folder.items.reduce(sum) { sum, item in
                CRC32.of(folder.bytes(of: item) + "/\(item.size)/".utf8, after: sum)
            }
        }
    }

    fileprivate func bytes(of item: Item) -> ArraySlice<UInt8> {
        names[Range(start: Int(item.nameStart), count: Int(item.nameLength))]
    }

    /// One file, link or folder.
    package struct Entry {
        package let folder: Manifest
        fileprivate let index: Int
        private var item: Item { folder.items[index] }

        package var size: Int { item.size }
        package var modified: Timestamp { Timestamp(seconds: item.seconds, nanoseconds: Int(item.nanoseconds)) }
        package var attributes: FileAttributes { FileAttributes(rawValue: UInt16(item.attributes)) }
        /// Nil unless it is a folder.
        package var content: Manifest? { item.content }
        package var link: SymbolicLink? { folder.links[item.nameStart] }
        /// The number by which its source knows it.
        package var token: Int { Int(item.token) }
        package var byteCount: Int { content?.byteCount ?? min(size, .max / 4) }

        package var sourceName: String { String(decoding: folder.bytes(of: item), as: UTF8.self) }
        package var sourcePath: String { folder.origin.appendingPathName(sourceName) }

        /// The name that its copy is to have.
        package var name: FileName {
            get {
                folder.newNames[item.nameStart]
                    ?? (try? folder.bytes(of: item).withUnsafeBufferPointer(FileName.init(utf8:)))
                    ?? FileName(sourceName)
            }
            nonmutating set { folder.newNames[item.nameStart] = newValue }
        }

        package var isDue: Bool { fate == .new || fate == .overExisting }
        package var hasArrived: Bool { fate == .done || fate == .present }
        package var isLeftOut: Bool { fate == .skipped || fate == .failed }

        package var fate: Fate {
            get { item.fate }
            nonmutating set { folder.items[index].fate = newValue }
        }
    }
}
