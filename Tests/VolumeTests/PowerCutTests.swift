import FATDisk
import FATSupport
import Glibc
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

@Suite struct PowerCutTests {
    @Test(arguments: VolumeFormat.allCases)
    func `A cut at any write of a short workload keeps the promise`(format: VolumeFormat) throws {
        let base = try furnished(format)
        for scenario in Scenario.allCases {
            let bench = try Workbench(over: base)
            try scenario.run(on: bench)
            #expect(try bench.firstBreach() == nil, "\(scenario)")
            #expect(try bench.device.fsckComplaints() == [], "\(scenario)")
        }
    }

    @Test(arguments: VolumeFormat.allCases, [(steps: 40, perSync: 4), (steps: 300, perSync: 300)])
    func `Cuts in random work keep the promise`(format: VolumeFormat, work: (steps: Int, perSync: Int)) throws {
        let base = try furnished(format)
        for seed in seeds {
            let bench = try Workbench(over: base, seed: seed)
            for step in 1...work.steps {
                try bench.doSomething()
                if step % work.perSync == 0 { try bench.sync() }
            }
            #expect(try bench.firstBreach(limit: seeds.count > 1 ? 12 : 2) == nil, "seed \(seed)")
        }
        if seeds.count > 1 { print("\(cutCount.load(ordering: .relaxed)) cuts so far") }
    }

    @Test(arguments: VolumeFormat.allCases)
    func `Hundreds of operations share one commit`(format: VolumeFormat) throws {
        let bench = try Workbench(
            over: furnished(format) { for number in 0..<40 { try $0.put("d/old \(number)", size: 30) } })
        for number in 0..<40 {
            try bench.put("e/new \(number)", size: 40)
            try bench.write("d/old \(number)", count: 500)
            try bench.rename("d/old \(number)", to: number % 2 == 0 ? "e/moved \(number)" : "e/new \(number)")
            if number % 5 == 0 { try bench.remove("e/new \(number)") }
        }
        try bench.sync()
        #expect(bench.device.flushCount <= Phase.allCases.count)
        #expect(try bench.firstBreach(limit: 8) == nil)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A nearly full volume reuses clusters only once they are free on the device`(format: VolumeFormat) throws {
        let base = try furnished(format) { bench in
            try bench.create("filler")
            try bench.resize("filler", to: (bench.volume.freeClusterCount() - 1) * 512)
        }
        let bench = try Workbench(over: base)
        try bench.remove("a")
        try bench.put("new", size: 4 * 512 + 1)
        #expect(bench.model.identity(at: "new").flatMap { bench.model.items[$0]?.data?.count } == 4 * 512)
        #expect(try bench.volume.freeClusterCount() == 0)
        #expect(try bench.firstBreach(limit: 6) == nil)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A cut during mending keeps the promise too`(format: VolumeFormat) throws {
        let bench = try Workbench(over: furnished(format))
        for scenario in [Scenario.append, .exchangeFolders] { try scenario.run(on: bench) }
        try bench.close()
        var mendings = 0
        try bench.device.forEachCut(limit: 2) { cut, flushes in
            let mending = PowerCutDevice(over: cut)
            _ = try LiveVolume(device: mending, options: .small)
            if mending.sectorsWritten > 2 { mendings += 1 }
            try mending.forEachCut(limit: 2) { second, _ in
                #expect(Promise(of: bench, afterFlushes: flushes).breach(on: second) == nil)
            }
        }
        #expect(mendings > 3)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `Cuts keep the promise while threads write, commit and overwrite at once`(format: VolumeFormat) throws {
        let bench = try Workbench(over: furnished(format))
        try bench.volume.startBackgroundWork()
        let (volume, isDone) = (bench.volume, Locked(false))
        let committer = try Job { while !isDone.withLock({ $0 }) { try volume.sync() } }
        for step in 1...60 {
            try bench.doSomething()
            // The start of a new cluster is what a note looks at.
            if let file = bench.model.paths(folders: false).last { try bench.write(file, count: 20, at: 0) }
            if step % 10 == 0 { try bench.sync() }
        }
        isDone.withLock { $0 = true }
        try committer.finish()
        #expect(try bench.firstBreach(limit: 2) == nil)
    }

    @Test(arguments: [VolumeFormat.fat32, .exfat])
    func `A file that spans the allocator's groups comes and goes under any cut`(format: VolumeFormat) throws {
        let base = MemoryDevice(size: 40 * mebibyte)
        try VolumeFormatter(format: format, clusterSize: 512).write(to: base)
        let structures = try Structures(device: base, layout: Layout(probing: base), cacheSize: 0)
        let worn = Run(indexes: 100..<32_760)
        try structures.table.store(102..<32_762) { _ in structures.table.format.badMark }
        try structures.ledger?.markUsed(worn)
        structures.header.store(.init(freeCount: structures.layout.clusterCount - worn.count - 1))
        try structures.cache.barrier()

        let bench = try Workbench(over: base)
        try bench.put("across", size: 150 * 512)
        try bench.sync()
        let extents = try bench.holding("across") {
            try bench.volume.tree.clusters.storage(of: bench.volume.tree.nodes.node($0)).extents
        }
        #expect(extents[0].index < 32_768 && extents[149].index > 32_768)
        try bench.remove("across")
        #expect(try bench.firstBreach(limit: 1) == nil)
    }

    @Test(arguments: Phase.allCases)
    func `Every flush is needed`(omitted: Phase) throws {
        let format = omitted == .summarize ? VolumeFormat.fat32 : .fat16
        let bench = try Workbench(over: furnished(format)) { options in
            options.barrier = { device, phase throws(VolumeError) in if phase != omitted { try device.flush() } }
        }
        try bench.put("new", size: 1600)
        if omitted == .link { try bench.write("a", count: 1200) }
        try bench.rename("d/c", to: "e/c")
        for path in ["Second file", "e/\(longName)"] { try bench.remove(path) }
        var breach = try bench.firstBreach()
        try bench.device.forEachCut { cut, _ in if try cut.hidesUnfinishedWork() { breach = "a flag says clean" } }
        // Without the last flush nothing is lost, but the volume is not yet clean when it is said to be.
        var staysDirty = false
        try bench.device.forEachCut { cut, flushes in
            if flushes == bench.device.flushCount {
                staysDirty = try staysDirty || LiveVolume(device: cut, options: .small).wasDirty
            }
        }
        #expect(omitted == .conclude ? staysDirty : breach != nil && !staysDirty)
    }

    @Test(arguments: [
        Scenario.append, .saveByRename, .overwrite, .growAFolder, .removeThenCreate, .shrinkThenGrow, .tradeNames,
    ])
    func `Records that others placed across sectors are moved before they change`(scenario: Scenario) throws {
        let device = MemoryDevice(
            over: try furnished(.exfat) { for number in 1...24 { try $0.create("pad \(number)") } })
        let structures = try Structures(device: device, layout: Layout(probing: device), cacheSize: 0)
        let root = try structures.rootSlots()
        var records: [String: (slot: Int, bytes: [UInt8])] = [:]
        try root.forEachItem { slot, item in
            if case .record(let record) = item { records[record.name.description] = (slot, record.bytes) }
        }
        for (name, record) in records where name.hasPrefix("pad") || ["a", "d"].contains(name) {
            try root.erase(Range(start: record.slot, count: 3))
        }
        for (name, slot) in [("a", 3 * slotsPerAtom - 1), ("d", 4 * slotsPerAtom - 1)] {
            try root.write(try #require(records[name]).bytes, at: slot)
        }
        try structures.cache.barrier()
        #expect(try device.fsckComplaints() == [])

        let bench = try Workbench(over: device)
        try scenario.run(on: bench)
        #expect(try bench.firstBreach() == nil)
    }

    @Test(arguments: [341, 682])
    func `FAT12 entries that span two sectors survive a cut`(number: Int) throws {
        for isFolder in [false, true] {
            let setUp = try Workbench(over: Blank.device(.fat12))
            try setUp.put("filler", size: (number - 2) * 512)
            try setUp.put("tail", size: 512)
            try setUp.close()
            let device = MemoryDevice(over: setUp.device)
            if isFolder { try turnIntoFolder(secondRecordOn: device) }

            let bench = try Workbench(over: device)
            try isFolder ? bench.put("tail/\(longName)", size: 10) : bench.write("tail", count: 1000)
            try bench.sync()
            if !isFolder { try bench.resize("tail", to: 10) }
            #expect(try bench.firstBreach() == nil)
        }
    }

    /// We would not put a folder on such a cluster, but others do.
    private func turnIntoFolder(secondRecordOn device: MemoryDevice) throws {
        let structures = try Structures(device: device, layout: Layout(probing: device), cacheSize: 0)
        let (root, fat) = (try structures.rootSlots(), try #require(structures.records as? FATRecordFormat))
        guard case .record(var record) = try root.item(at: 2) else { throw VolumeError(ENOENT) }
        let cluster = try #require(structures.layout.cluster(numbered: record.metadata.firstCluster))
        #expect(structures.table.format.canTear(cluster))
        record.metadata.attributes = .folder
        fat.store(record.metadata, in: &record.bytes)
        try root.write(record.bytes, at: 2)
        let dots = fat.dots(of: record.metadata, parent: 0)
        try structures.cache.write(dots + [UInt8](zeros: 512 - dots.count), at: structures.layout.offset(of: cluster))
        try structures.cache.barrier()
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A failing sector is reported, stops all writing, and leaves the volume dirty and mendable`(
        format: VolumeFormat
    ) throws {
        let base = try furnished(format)
        let layout = try Layout(probing: base)
        let table = layout.tableOffsets[0]
        for bad in [table..<layout.heapOffset, layout.heapOffset + 8 * kibibyte..<base.size] {
            let log = Lines()
            let bench = try Workbench(over: base) { $0.log = log.append }
            bench.device.failWrites(in: bad)
            try bench.write("d/c", count: 9000)
            #expect(throws: VolumeError.self) { try bench.volume.sync() }
            #expect(#expect(throws: VolumeError.self) { try bench.write("a", count: 1) }?.errno == EROFS)
            #expect(try bench.agrees())
            #expect(#expect(throws: VolumeError.self) { try bench.volume.close() }?.errno == EIO)
            #expect(log.all.contains { $0.contains("lost") && $0.contains("/d/c") })

            let after = MemoryDevice(over: bench.device)
            #expect(try LiveVolume(device: MemoryDevice(over: after), options: .small).wasDirty)
            #expect(Promise(of: bench, afterFlushes: 0).breach(on: after) == nil)
        }
    }
}

final class Lines: @unchecked Sendable {
    private let monitor = Monitor()
    private var lines: [String] = []

    var all: [String] { monitor.withLock { lines } }
    @Sendable func append(_ line: String) { monitor.withLock { lines.append(line) } }
}
