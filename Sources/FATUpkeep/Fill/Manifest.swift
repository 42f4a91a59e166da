import FATFormat
import FATSupport

/// A folder that is to go onto a volume, with all that is below it but the files' bytes.
///
/// A million items may be listed, so each is small, and a folder's names share one array.
package final class Manifest: @unchecked Sendable {
    package struct Item {
        fileprivate let nameStart: UInt32
        fileprivate let nameLength: UInt16
        package let size: Int
        package let modified: Timestamp
        /// Nil for a file.
        package let content: Manifest?

        /// A source that nobody may write, as in a build's store, must not keep a boot loader from changing its copy.
        package var attributes: FileAttributes { content != nil ? .folder : .archive }
    }

    /// Where the folder comes from.
    package let origin: String
    package private(set) var items: [Item] = []
    /// Of all the files in it and below it.
    package private(set) var byteCount = 0
    private var names: [UInt8] = []
    /// By where their names start.
    private var links: [UInt32: SymbolicLink] = [:]
    private let mapping: NameMapping

    package init(origin: String, mapping: NameMapping = .plain) { (self.origin, self.mapping) = (origin, mapping) }

    /// The name is one that FAT can hold, and `content` is complete.
    package func add(_ name: String, size: Int, modified: Timestamp, content: Manifest?) {
        items.append(
            Item(
                nameStart: UInt32(names.count), nameLength: UInt16(name.utf8.count), size: size,
                modified: modified, content: content))
        names += name.utf8
        byteCount = min(byteCount + min(content?.byteCount ?? size, .max / 4), .max / 4)
    }

    /// Adds the file that holds a link.
    package func add(_ name: String, link: SymbolicLink, modified: Timestamp) {
        links[UInt32(names.count)] = link
        add(name, size: SymbolicLink.fileSize, modified: modified, content: nil)
    }

    package func link(of item: Item) -> SymbolicLink? { links[item.nameStart] }

    package func sort() { items.sort { NaturalOrder.precedes(bytes(of: $0), bytes(of: $1)) } }

    /// As it is spelled where it comes from.
    package func name(of item: Item) -> String { String(decoding: bytes(of: item), as: UTF8.self) }
    package func storedName(of item: Item) -> FileName { mapping.stored(FileName(name(of: item))) }
    package func shownName(of item: Item) -> FileName { mapping.shown(storedName(of: item)) }
    package func path(of item: Item) -> String { path(named: name(of: item)) }
    package func path(named name: String) -> String { origin.appendingPathName(name) }

    /// Itself, and then the folders below it, level by level.
    package var folders: [Manifest] {
        var (folders, next) = ([self], 0)
        while next < folders.count {
            folders += folders[next].items.lazy.compactMap(\.content)
            next += 1
        }
        return folders
    }

    /// A checksum of all names and sizes.
    package var digest: UInt32 {
        folders.reduce(0) { sum, folder in
            folder.items.reduce(sum) { sum, item in
                CRC32.of(folder.bytes(of: item) + "/\(item.size)/".utf8, after: sum)
            }
        }
    }

    private func bytes(of item: Item) -> ArraySlice<UInt8> {
        names[Range(start: Int(item.nameStart), count: Int(item.nameLength))]
    }
}
