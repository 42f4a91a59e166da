import FATDisk
import FATSupport
import Foundation
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// A small volume from the distribution's mkfs, kept in memory, that a test fills and damages by hand.
final class Specimen {
    /// A record, and where it lies.
    struct Item {
        var record: Record
        var parent: FolderSlots
        var slot: Int
        var extents: Extents

        var slots: Range<Int> { Range(start: slot, count: record.slotCount) }
    }

    private static let blanks = Result {
        let scratch = try Scratch()
        try scratch.sh(
            """
            mkfs.vfat -C -F12 -s1 fat12 512; mkfs.vfat -C -F16 -s1 fat16 2200; mkfs.vfat -C -F32 -s1 fat32 1024
            truncate -s 3M exfat; mkfs.exfat -c 512 -b 16384 exfat
            """)
        return try VolumeFormat.allCases.reduce(into: [VolumeFormat: MemoryDevice]()) { blanks, format in
            let bytes = [UInt8](try Data(contentsOf: URL(filePath: scratch[format.rawValue])))
            blanks[format] = MemoryDevice(size: bytes.count)
            try blanks[format]?.write(bytes, at: 0)
        }
    }

    let device: any BlockDevice
    let structures: Structures
    private var nextIndex = 40

    var layout: Layout { structures.layout }
    var table: ClusterTable { structures.table }

    convenience init(_ format: VolumeFormat) throws {
        try self.init(on: MemoryDevice(over: #require(try Self.blanks.get()[format])))
    }

    init(on device: any BlockDevice) throws {
        self.device = device
        structures = try Structures(device: device, layout: Layout(probing: device), cacheSize: mebibyte)
    }

    /// A volume with a few files and folders, some of them in scattered clusters.
    static func furnished(_ format: VolumeFormat) throws -> Specimen {
        let specimen = try Specimen(format)
        if case .chain(let root) = specimen.layout.root {
            let more = try specimen.store([UInt8](zeros: specimen.layout.clusterSize), isScattered: true)
            try specimen.table.link(root, to: more[0])
        }
        try specimen.add("/photos", isFolder: true)
        try specimen.add("/photos/A long name for a picture.jpeg", size: 2000)
        try specimen.add("/photos/B.JPG", size: 1500, isScattered: true)
        try specimen.add("/photos/old", isFolder: true)
        try specimen.add("/photos/old/C.JPG", size: 700)
        try specimen.add("/other", isFolder: true)
        try specimen.add("/notes.txt", size: 1800, isScattered: true)
        try specimen.add("/EMPTY")
        return specimen
    }

    // MARK: Building

    /// Marks fresh clusters as used, chains them, and fills them with `bytes`.
    @discardableResult
    func store(_ bytes: [UInt8], isScattered: Bool = false) throws -> Extents {
        var extents = Extents()
        for _ in 0..<layout.clusters(holding: bytes.count) {
            extents.append(Run(start: Cluster(index: nextIndex), count: 1))
            nextIndex += isScattered ? 2 : 1
        }
        nextIndex += 1
        if layout.format != .exfat || isScattered { try table.writeChain(extents.runs) }
        for run in extents.runs { try structures.ledger?.markUsed(run) }
        var rest = bytes[...]
        for range in extents.locate(bytes.indices, in: layout) {
            try structures.cache.write(Array(rest.prefix(range.count)), at: range.lowerBound)
            rest = rest.dropFirst(range.count)
        }
        return extents
    }

    @discardableResult
    func add(_ path: String, size: Int = 0, isFolder: Bool = false, isScattered: Bool = false) throws -> Item {
        var random = SeededRandom(seed: nextIndex)
        let bytes = isFolder ? [UInt8](zeros: 2 * layout.clusterSize) : random.bytes(size)
        let extents = try store(bytes, isScattered: isScattered)
        let metadata = Metadata(
            size: bytes.count, validSize: bytes.count, firstCluster: extents.first?.number ?? 0,
            modified: Stamp(packed: 0x5021_0000), attributes: isFolder ? .folder : .archive,
            isContiguous: layout.format == .exfat && !isScattered && !bytes.isEmpty)
        if isFolder, let format = structures.records as? FATRecordFormat {
            let parent = try split(path).parent.isEmpty ? 0 : item(split(path).parent).record.metadata.firstCluster
            try structures.slots(in: extents)
                .write(format.dots(of: metadata, parent: parent), at: 0)
        }
        return try link(path, to: metadata)
    }

    /// Appends a record to a folder, `gap` slots after its end mark.
    @discardableResult
    func link(_ path: String, to metadata: Metadata, gap: Int = 0) throws -> Item {
        let parent = try folder(split(path).parent)
        var aliases = Set<Int>()
        let end = try parent.forEachItem { _, item in
            guard case .record(let record) = item else { return }
            aliases.insert(structures.records.upcase.key(of: structures.records.alias(of: record) ?? record.name))
        }
        var record = try structures.records.record(
            named: FileName(split(path).name), like: nil, isTaken: aliases.contains)
        record.metadata = metadata
        structures.records.store(metadata, in: &record.bytes)
        try parent.write(record.bytes, at: end + gap)
        return Item(record: record, parent: parent, slot: end + gap, extents: try extents(of: metadata))
    }

    func change(_ path: String, _ edit: (inout Metadata) -> Void) throws {
        var item = try item(path)
        edit(&item.record.metadata)
        structures.records.store(item.record.metadata, in: &item.record.bytes)
        try item.parent.write(item.record.bytes, at: item.slot)
    }

    /// Changes a record's bytes. On exFAT the checksum is then made right again, unless `keepsChecksum` is set.
    func patch(_ path: String, keepsChecksum: Bool = false, _ edit: (inout [UInt8]) -> Void) throws {
        var item = try item(path)
        edit(&item.record.bytes)
        if layout.format == .exfat, !keepsChecksum {
            item.record.bytes[at: 2, as: UInt16.self] = ExFATRecordFormat.checksum(of: item.record.bytes)
        }
        try item.parent.write(item.record.bytes, at: item.slot)
    }

    /// Leaves things as a rename does that is cut after its new record has been written.
    func halfRename(_ old: String, to new: String) throws {
        try link(new, to: item(old).record.metadata)
        try change(old) { $0.attributes.insert(.superseded) }
    }

    /// Writes everything out, with a true count of free space unless that is left for the test to spoil.
    @discardableResult
    func finish(_ state: VolumeHeader.State = .clean) throws -> any BlockDevice {
        structures.header.store(freeCount: try freeCount())
        try structures.header.setState(state)
        try structures.cache.barrier()
        return device
    }

    // MARK: Looking

    func freeCount() throws -> Int? {
        let usage = try structures.ledger?.usage(of: Run(indexes: 0..<layout.clusterCount))
        return usage.map { layout.clusterCount - $0.setCount }
    }

    func folder(_ path: String) throws -> FolderSlots {
        path.isEmpty
            ? try structures.rootSlots() : structures.slots(in: try item(path).extents)
    }

    func item(_ path: String) throws -> Item {
        try #require(try items(in: folder(split(path).parent)).last { $0.record.name == FileName(split(path).name) })
    }

    /// Every path, with a file's content as far as it can be read, or nil for a folder.
    func contents() throws -> [String: [UInt8]?] {
        var contents: [String: [UInt8]?] = [:]
        var pending = [("", try structures.rootSlots())]
        var seen = Set<Cluster?>()
        while let (path, folder) = pending.popLast() {
            for item in try items(in: folder) {
                let (path, metadata) = ("\(path)/\(item.record.name)", item.record.metadata)
                if metadata.isFolder {
                    contents[path] = .some(nil)
                    let slots = structures.slots(in: item.extents)
                    if seen.insert(item.extents.first).inserted { pending.append((path, slots)) }
                } else {
                    let size = min(metadata.size, item.extents.clusterCount * layout.clusterSize)
                    contents[path] = try item.extents.locate(0..<size, in: layout).flatMap(structures.cache.bytes)
                }
            }
        }
        return contents
    }

    private func items(in folder: FolderSlots) throws -> [Item] {
        var items: [Item] = []
        try folder.forEachItem { slot, item throws(Halt) in
            guard case .record(let record) = item else { return }
            items.append(Item(record: record, parent: folder, slot: slot, extents: try extents(of: record.metadata)))
        }
        return items
    }

    private func extents(of metadata: Metadata) throws(Halt) -> Extents {
        try structures.chain(of: structures.allocation(of: metadata)).extents
    }

    private func split(_ path: String) -> (parent: String, name: String) {
        let slash = path.lastIndex(of: "/") ?? path.startIndex
        return (String(path[..<slash]), String(path[slash...].dropFirst()))
    }
}

extension BlockDevice {
    func contents() throws -> [String: [UInt8]?] { try Specimen(on: self).contents() }

    /// The kinds of fault that a survey finds, less mere remarks.
    func faults() throws -> Set<FaultKind> {
        Set(try Survey(Specimen(on: self).structures).faults.map(\.kind).filter { !$0.isRemark })
    }

    @discardableResult
    func mend() throws -> Mending { try Mending(of: Specimen(on: self).structures) }

    /// Whether mending leaves the volume marked clean.
    func mendsClean() throws -> Bool {
        try mend().hazard == nil && Specimen(on: self).structures.header.state() == .clean
    }

    /// Fails the test unless the distribution's checker is content.
    func expectFsckIsContent(sourceLocation: SourceLocation = #_sourceLocation) throws {
        let scratch = try Scratch()
        try Data(bytes(in: 0..<size)).write(to: URL(filePath: scratch["v"]))
        let outcome = try scratch.run("fsck.\(Layout(probing: self).format == .exfat ? "exfat" : "vfat") -n v")
        #expect(
            outcome.status == 0 && !outcome.output.contains("ERROR"), "\(outcome.output)",
            sourceLocation: sourceLocation)
    }
}
