/// A folder is an array of slots of this many bytes. A record takes one or more.
@usableFromInline package let slotSize = 32

/// The DOS attributes of a file or folder.
public struct FileAttributes: OptionSet, Hashable, Codable, Sendable {
    /// The bits as the disk has them.
    public let rawValue: UInt16

    /// Makes a set of those bits.
    @inlinable public init(rawValue: UInt16) { self.rawValue = rawValue }

    /// The file is not to be changed.
    @inlinable public static var readOnly: Self { Self(rawValue: 0x01) }
    /// Windows leaves it out of listings.
    @inlinable public static var hidden: Self { Self(rawValue: 0x02) }
    /// It belongs to an operating system.
    @inlinable public static var system: Self { Self(rawValue: 0x04) }
    /// It has changed since the last backup.
    @inlinable public static var archive: Self { Self(rawValue: 0x20) }

    package static let settable: Self = [.readOnly, .hidden, .system, .archive]
    @inlinable package static var folder: Self { Self(rawValue: 0x10) }
    @inlinable package static var label: Self { Self(rawValue: 0x08) }
    /// Our mark, in a reserved bit, on the erased record of a file that has got a new one. GRUB skips a record that has
    /// it, so one that is in use does only if a note of version 1 went with it.
    @inlinable package static var superseded: Self { Self(rawValue: 0x80) }
}

/// All that a record says of a file, but for its name. The numbers are as found, and may be lies.
@usableFromInline
package struct Metadata: Equatable {
    package var size: Int
    /// Bytes from here to ``size`` read as zeros, whatever the disk holds. Only on exFAT can it be less.
    package var validSize: Int
    package var firstCluster: UInt32
    package var created: Stamp
    package var modified: Stamp
    package var accessed: Stamp
    @usableFromInline package var attributes: FileAttributes
    /// exFAT's NoFatChain: the clusters lie side by side, and their entries in the FAT mean nothing.
    package var isContiguous: Bool

    package init(
        size: Int = 0, validSize: Int = 0, firstCluster: UInt32 = 0, created: Stamp = .unset, modified: Stamp = .unset,
        accessed: Stamp = .unset, attributes: FileAttributes = [], isContiguous: Bool = false
    ) {
        (self.size, self.validSize) = (size, validSize)
        (self.firstCluster, self.isContiguous) = (firstCluster, isContiguous)
        (self.created, self.modified, self.accessed, self.attributes) = (created, modified, accessed, attributes)
    }

    @inlinable package var isFolder: Bool { attributes.contains(.folder) }
    package var isSuperseded: Bool { attributes.contains(.superseded) }
    /// It could be the second record that a cut has left of a file.
    package var mayBeLeftover: Bool { !attributes.isDisjoint(with: [.readOnly, .superseded]) }
}

/// One file or folder, as its parent lists it.
@usableFromInline
package struct Record {
    @usableFromInline package var name: FileName
    @usableFromInline package var metadata: Metadata
    /// Its slots lie at `place` in this. A record that was read borrows what it was read from.
    @usableFromInline var page: [UInt8]
    @usableFromInline var place: Range<Int>

    @inlinable
    package init(name: consuming FileName, metadata: Metadata, bytes: [UInt8], in place: Range<Int>? = nil) {
        self.name = name
        (self.metadata, page, self.place) = (metadata, bytes, place ?? bytes.indices)
    }

    /// The slots as they are stored. Edits patch these, since other systems keep data in reserved fields.
    package var bytes: [UInt8] {
        get { place.count == page.count ? page : Array(page[place]) }
        set { (page, place) = (newValue, newValue.indices) }
    }

    /// The same, without a copy.
    @inlinable package var borrowedBytes: ArraySlice<UInt8> { page[place] }

    @inlinable package var slotCount: Int { place.count / slotSize }
    package func slots(at first: Int) -> Range<Int> { Range(start: first, count: slotCount) }

    /// Makes it fit for a listing.
    package mutating func makeNamePathComponent() { if !name.isPathComponent { name = name.asPathComponent } }
}

/// What a folder holds at some slot.
package enum FolderItem {
    /// Nothing from here on is in use.
    case end
    case unused
    case record(Record)
    /// A volume label, in one slot.
    case label(FileName)
    /// Slots that belong to the format or to another system: `.` and `..`, the bitmap, a vendor's entries.
    case reserved([UInt8])
    /// One slot of a record whose other parts are missing.
    case fragment
    /// A record in this many slots that cannot be trusted.
    case damaged(slotCount: Int, Flaw)

    package enum Flaw: Equatable {
        /// The folder ends before the record does.
        case cutOff
        case malformed
        case wrongChecksum
    }

    package var slotCount: Int {
        switch self {
        case .record(let record): record.slotCount
        case .reserved(let bytes): bytes.count / slotSize
        case .damaged(let count, _): count
        case .end, .unused, .label, .fragment: 1
        }
    }
}

/// Clusters that an entry owns: from `firstCluster` on, enough for `size` bytes.
package struct Allocation {
    package var firstCluster: UInt32
    package var size: Int
    package var isContiguous: Bool

    package init(firstCluster: UInt32, size: Int, isContiguous: Bool = false) {
        (self.firstCluster, self.size, self.isContiguous) = (firstCluster, size, isContiguous)
    }
}
