import FATDisk
import FATSupport
import Synchronization
import TestSupport

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// How many cuts have been judged in this run.
let cutCount = Atomic(0)

/// The crash promise, as a judge of what a cut has left.
struct Promise {
    /// The state at the last sync before the cut, and each one after it up to the next sync.
    let states: ArraySlice<Model>
    private let view: VolumeOptions

    init(of bench: Workbench, afterFlushes flushes: Int) {
        let last = bench.syncs.lastIndex { $0.flushes <= flushes } ?? 0
        let next = bench.syncs.dropFirst(last + 1).first?.state ?? bench.history.count - 1
        states = bench.history[bench.syncs[last].state...next]
        view = bench.view
    }

    /// Mounts the device, which mends it, and says how the promise is broken.
    func breach(on device: any BlockDevice) -> String? {
        do {
            let volume = try LiveVolume(device: device, options: view)
            if let reason = volume.readOnlyReason { return reason.description }
            let found = try volume.contents()
            try volume.close()
            return try breach(in: found) ?? Checker(device: device).check().findings.first.map { "\($0)" }
        } catch {
            return "\(error)"
        }
    }

    func breach(in found: [(identity: Int, item: Model.Item)]) -> String? {
        for (identity, item) in found {
            let versions = states.compactMap { $0.items[identity] }
            guard versions.contains(where: { $0.parent == item.parent && $0.name == item.name }) else {
                return "\(item.name) is where it never was"
            }
            if let data = item.data, !Self.isMixture(data, of: versions.compactMap(\.data)) {
                return "\(item.name) holds bytes that were not written to it"
            }
            if found.count(where: { $0.identity == identity }) > 1 {
                return "\(item.name) is there twice"
            }
        }
        for (identity, item) in states.first?.items ?? [:] {
            if states.allSatisfy({ $0.items[identity] != nil }), !found.contains(where: { $0.identity == identity }) {
                return "\(item.name) is lost"
            }
            func isNamesake(_ other: Model.Item) -> Bool { other.parent == item.parent && other.name == item.name }
            if states.allSatisfy({ $0.items.values.contains(where: isNamesake) }),
                states.allSatisfy({ item.parent == Model.root || $0.items[item.parent] != nil }),
                !found.contains(where: { isNamesake($0.item) })
            {
                return "the name \(item.name) is gone"
            }
        }
        return nil
    }

    /// Each sector's content is one that it had. So is the size, unless the file was still being filled with zeros.
    static func isMixture(_ data: [UInt8], of versions: [[UInt8]]) -> Bool {
        func isSize(of version: [UInt8]) -> Bool {
            version.count >= data.count && version[data.count...].allSatisfy { $0 == 0 }
        }
        func isKnown(_ range: Range<Int>) -> Bool {
            versions.contains { $0.count >= range.upperBound && $0[range] == data[range] }
        }
        return versions.contains(data)
            || versions.contains(where: isSize)
                && stride(from: 0, to: data.count, by: 512).allSatisfy { start in
                    let sector = start..<min(start + 512, data.count)
                    // A write after a shortening may land before it does. The sector then keeps its old end.
                    return isKnown(sector)
                        || versions.contains {
                            sector.dropFirst().contains($0.count) && $0[start...] == data[start..<$0.count]
                                && isKnown($0.count..<sector.upperBound)
                        }
                }
    }
}

extension BlockDevice {
    /// Whether a FAT16 or FAT32 volume has a commit's leftovers while either of its flags says that it is clean.
    func hidesUnfinishedWork() throws -> Bool {
        let structures = try Camera(on: self).structures
        let faults = Set(try Survey(structures).faults.map(\.kind))
        let entry = try bytes(in: Range(start: structures.layout.tableOffsets[0], count: 8))
        let isCleanInTable = structures.layout.format == .fat16 ? entry[3] & 0x80 != 0 : entry[7] & 0x08 != 0
        let isProtecting = try Camera(on: self).items().contains(where: \.record.metadata.mayBeLeftover)
        return try (isProtecting || !faults.isDisjoint(with: [.lostClusters, .twin, .fragment]))
            && (isCleanInTable || structures.header.state() != .interruptedHere)
    }
}

extension Workbench {
    /// Closes the volume, and returns the first way in which any cut breaks the promise.
    func firstBreach(limit: Int = .max) throws -> String? {
        struct Breach: Error { let text: String }
        try close()
        do {
            try device.forEachCut(limit: limit) { cut, flushes in
                cutCount.add(1, ordering: .relaxed)
                if let text = Promise(of: self, afterFlushes: flushes).breach(on: cut) {
                    throw Breach(text: "after \(flushes) flushes, \(text)")
                }
            }
        } catch let breach as Breach {
            return breach.text
        }
        return nil
    }
}
