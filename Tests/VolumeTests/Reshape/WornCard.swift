import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// Volumes after long use, at the start of a device that has room for them to grow.
enum WornCard {
    /// Files in pieces, some in the first and last clusters, folders out of order, and records that span two sectors.
    static func device(_ format: VolumeFormat, room: Int = 64 * mebibyte, seed: Int = 1) throws -> any BlockDevice {
        let device = try blank(format, room: room)
        var random = SeededRandom(seed: seed)
        let bench = try Workbench(over: device, seed: seed)
        for folder in ["Music", "Music/b", "Music/a", "Music/a/deep"] { try bench.create(folder, isFolder: true) }
        for index in 0..<6 { try bench.create("Music/gone \(index)") }
        try bench.create("empty")
        try bench.create("A game")
        for index in [10, 2, 1] {
            try bench.put("Music/\(index) Track with a long name.mp3", size: 200 + random.below(900))
            try bench.write("A game", count: 700)
        }
        try bench.put("Music/a/deep/z", size: 10)
        for index in 0..<3 { try bench.create("gone \(index)") }
        try bench.sync()
        for path in (0..<6).map({ "Music/gone \($0)" }) + (0..<3).map({ "gone \($0)" }) { try bench.remove(path) }
        try bench.close()
        try bench.device.save(to: device)

        let camera = try Camera(on: device)
        // The space that exFAT's records of ours leave at the end of a sector is none to a camera.
        for name in ["9", "8", "7", "6", "5", "4"] {
            #expect(try camera.add(random.bytes(30), as: name, to: camera.slots(of: "Music")))
        }
        let free = try camera.structures.freeRuns
        let filler = Array(free.dropLast()) + [free[free.count - 1].dropLast(3)]
        try camera.setAside(filler) {
            let isAdded = try camera.add(random.bytes(1400), as: "LAST", to: camera.structures.rootSlots())
            #expect(isAdded)
        }
        #expect(try Holdings(camera.structures).all.contains(where: \.isStraddling) == (format == .exfat))
        return try camera.finished(device)
    }

    /// All but `freeCount` clusters belong to files in pieces of any length.
    static func crowded(_ format: VolumeFormat, freeCount: Int, seed: Int) throws -> any BlockDevice {
        let device = try blank(format, room: 64 * mebibyte)
        let camera = try Camera(on: device)
        var random = SeededRandom(seed: seed)
        var pieces = try camera.structures.freeRuns.flatMap { free in
            var (pieces, rest) = ([Run](), free)
            while !rest.isEmpty {
                pieces.append(rest.prefix(1 + random.below(free.count / 12 + 1)))
                rest = rest.dropFirst(pieces[pieces.count - 1].count)
            }
            return pieces
        }
        pieces.shuffle(using: &random)
        for _ in 0..<freeCount {
            let index = pieces.indices.filter { pieces[$0].count > 1 }.randomElement(using: &random) ?? 0
            pieces[index] = pieces[index].dropLast()
        }
        for (number, share) in [1, 1, 2, 5, .max].enumerated() where !pieces.isEmpty {
            try camera.save(Array(pieces.prefix(share)), as: "F\(9 - number)", random: &random, isChained: number > 0)
            pieces.removeFirst(min(share, pieces.count))
        }
        return try camera.finished(device)
    }

    private static func blank(_ format: VolumeFormat, room: Int) throws -> any BlockDevice {
        let (small, device) = (try Blank.device(format), MemoryDevice(size: room))
        try device.write(small.bytes(in: 0..<small.size) + [UInt8](repeating: 0x53, count: 256 * kibibyte), at: 0)
        return device
    }
}

extension PowerCutDevice {
    fileprivate func save(to device: any BlockDevice) throws {
        try device.write(bytes(in: 0..<Layout(probing: self).volumeSize), at: 0)
    }
}

extension Structures {
    var freeRuns: [Run] {
        get throws {
            let used = try ledger?.usedRuns(in: Run(indexes: 0..<layout.clusterCount)) ?? []
            return SpaceMap(count: layout.clusterCount, taken: used).freeRuns
        }
    }
}

extension Camera {
    /// What a user sees of a file or folder.
    struct Seen: Equatable {
        let path: String
        let metadata: Metadata
        let data: [UInt8]?
    }

    /// In stored order, with no mending.
    func everything() throws -> [Seen] {
        try items().map { item in
            var metadata = item.record.metadata
            (metadata.firstCluster, metadata.isContiguous) = (0, false)
            if metadata.isFolder { (metadata.size, metadata.validSize) = (0, 0) }
            return Seen(path: item.path, metadata: metadata, data: metadata.isFolder ? nil : try data(of: item))
        }
    }

    func setAside(_ runs: [Run], during work: () throws -> Void) throws {
        for run in runs where !run.isEmpty {
            try structures.ledger?.markUsed(run)
            try structures.table.writeChain([run])
        }
        try work()
        for run in runs where !run.isEmpty { try structures.ledger?.markFree(run) }
    }

    fileprivate func save(_ runs: [Run], as name: String, random: inout SeededRandom, isChained: Bool) throws {
        let (layout, root) = (structures.layout, try structures.rootSlots())
        let size = runs.clusterCount * layout.clusterSize
        try structures.cache.write(random.bytes(size), over: runs.map(layout.range))
        let isContiguous = layout.allowsUnchainedRuns && !isChained
        if !isContiguous { try structures.table.writeChain(runs) }
        for run in runs { try structures.ledger?.markUsed(run) }
        var record = try structures.records.record(named: FileName(name), like: nil) { _ in false }
        record.metadata = Metadata(
            size: size, validSize: size, firstCluster: runs[0].lowerBound.number, isContiguous: isContiguous)
        let slot = try root.forEachItem { _, _ in }
        // The root has one cluster, and exFAT's has no room for all.
        guard slot + record.slotCount <= root.count else {
            for run in runs { try structures.ledger?.markFree(run) }
            return
        }
        try root.write(structures.records.bytes(of: record), at: slot)
    }

    /// Has the checker put right the counts and dates that a camera is careless with.
    fileprivate func finished(_ device: any BlockDevice) throws -> any BlockDevice {
        try structures.cache.barrier()
        _ = try Checker(device: device).repair()
        return device
    }
}

/// One run of a command.
enum Reshaping: Hashable {
    case resize(Int?, as: VolumeFormat? = nil)
    case defragment
    case sort(RecordOrder = RecordOrder())

    @discardableResult
    func run(on device: any BlockDevice, wipes: Bool = false, advance: @escaping () throws(VolumeError) -> Void = {})
        throws(VolumeError) -> ReshapeReport
    {
        let watcher = Watcher(expect: { _ in }, advance: { _, _ throws(VolumeError) in try advance() })
        let reshaper = try Reshaper(on: device, codePage: .standard, wipes: wipes, isDryRun: false, watcher: watcher)
        switch self {
        case .resize(let size, let format):
            return try reshaper.resize(by: reshaper.planResize(to: size, as: format, start: 0), in: device).report
        case .defragment: return try reshaper.defragment([])
        case .sort(let order): return try reshaper.sort([], by: order)
        }
    }
}
