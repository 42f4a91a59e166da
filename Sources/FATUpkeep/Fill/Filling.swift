import FATEngine
import FATFormat
import FATSupport

/// What a new volume is to hold, and how much room that takes on one of any geometry.
package final class Filling {
    package typealias Consumer = (_ bytes: UnsafeRawBufferPointer, _ offset: Int) throws(VolumeError) -> Void
    /// Hands on a file's bytes in order, or throws. If they are bound for an image, it may put whole mebibytes from their start there by itself.
    package typealias Reader = (Manifest.Entry, ImagePlace?, Consumer) throws(VolumeError) -> Void

    let root: Manifest
    let mapping: NameMapping
    let read: Reader
    /// For what comes from another volume: its format, and each item's record there.
    package var original: (format: VolumeFormat, metadata: (Manifest.Entry) throws(VolumeError) -> Metadata)?
    /// The least that any volume needs.
    package let byteCount: Int
    /// Bytes that are to stay free.
    private let spare: Int
    /// The root keeps a slot for it, which must not stay blank.
    package var hasLabel: Bool { didSet { slotCounts = [:] } }
    private let folders: [Manifest]
    // A search for the smallest size asks the same again and again.
    private var slotCounts: [VolumeFormat: [ObjectIdentifier: Int]] = [:]
    private var fileClusterCounts: [Int: Int] = [:]

    package init(_ root: Manifest, mapping: NameMapping, spare: Int, hasLabel: Bool, read: @escaping Reader) {
        (self.root, self.mapping, self.read, self.spare, self.hasLabel) = (root, mapping, read, spare, hasLabel)
        (folders, byteCount) = (root.folders, root.byteCount + min(spare, .max / 4))
    }

    /// What no volume of this format can hold, however large.
    package func obstacles(on format: VolumeFormat, rootEntries: Int?) -> [(path: String, error: VolumeError)] {
        crowdedFolders(on: format, rootEntries: rootEntries)
            + folders.flatMap {
                $0.entries.filter { $0.size > format.largestFile }.map { ($0.sourcePath, .tooLargeForFAT) }
            }
    }

    private func crowdedFolders(on format: VolumeFormat, rootEntries: Int?) -> [(path: String, error: VolumeError)] {
        folders.compactMap { folder in
            let isFixed = folder === root && format.hasFixedRoot
            let (needed, limit) = (
                slotCount(of: folder, on: format),
                isFixed ? rootEntries ?? Geometry.usualRootEntries : format.largestFolder / slotSize
            )
            guard needed.units(of: slotsPerAtom) > limit.units(of: slotsPerAtom) else { return nil }
            let error = VolumeError(
                kind: .noSpace,
                "its names take \(needed) entries, and \(isFixed ? "the root folder has" : "\(format.title) allows") \(limit)",
                remedy: "Spread them over more folders.")
            return (folder.origin, isFixed ? error.advising(.widenRoot) : error)
        }
    }

    func fits(_ geometry: Geometry) -> Bool {
        packing(in: geometry).usedCount + spare.units(of: geometry.clusterSize) <= geometry.clusterCount
            && (geometry.rootSize == 0 || slotCount(of: root, on: geometry.format) * slotSize <= geometry.rootSize)
    }

    private func fileClusterCount(clusterSize: Int) -> Int {
        if let count = fileClusterCounts[clusterSize] { return count }
        let count = folders.reduce(0) { $1.sizes.reduce($0) { min($0 + $1.units(of: clusterSize), 1 << 40) } }
        fileClusterCounts[clusterSize] = count
        return count
    }

    func packing(in geometry: Geometry) -> Packing {
        // An empty volume ends with its root's one cluster, if that has any.
        let isChained = geometry.rootSize == 0
        let first =
            isChained ? Range(start: geometry.usedClusterCount - 1, count: clusterCount(of: root, in: geometry)) : 0..<0
        let filesStart = folders.dropFirst().reduce(first.upperBound) { $0 + clusterCount(of: $1, in: geometry) }
        let usedCount = filesStart + fileClusterCount(clusterSize: geometry.clusterSize)
        return Packing(root: first, firstFileIndex: filesStart, usedCount: usedCount)
    }

    func clusterCount(of folder: Manifest, in geometry: Geometry) -> Int {
        max((slotCount(of: folder, on: geometry.format) * slotSize).units(of: geometry.clusterSize), 1)
    }

    func reservedRootSlots(on format: VolumeFormat) -> Int { Blueprint.rootSlotCount(of: format, hasLabel: hasLabel) }

    private func slotCount(of folder: Manifest, on format: VolumeFormat) -> Int {
        if let count = slotCounts[format]?[ObjectIdentifier(folder)] { return count }
        let records = format.recordFormat()
        let count = folder.entries.reduce(folder === root ? reservedRootSlots(on: format) : records.dotCount) {
            next, item in
            let length = records.slotCount(for: mapping.stored(item.name))
            return records.alignedStart(from: next, slotCount: length) + length
        }
        slotCounts[format, default: [:]][ObjectIdentifier(folder)] = count
        return count
    }
}

/// Where a filling lies, in clusters counted from zero: the root, then the other folders, and then the files.
struct Packing {
    let root: Range<Int>
    let firstFileIndex: Int
    let usedCount: Int
}

/// A place in an image file.
package struct ImagePlace {
    package let file: Descriptor
    package let offset: Int

    package init(in file: Descriptor, at offset: Int) { (self.file, self.offset) = (file, offset) }

    func advanced(by count: Int) -> Self { Self(in: file, at: offset + count) }
}
