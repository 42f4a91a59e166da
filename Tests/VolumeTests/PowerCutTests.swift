import Glibc
import Storage
import TestSupport
import Testing

@testable import Engine

@Suite struct PowerCutTests {
    private static let longName = String(repeating: "n", count: 240)

    /// A closed volume with a few files in it.
    private func furnished(_ format: VolumeFormat, _ furnish: (Workbench) throws -> Void = { _ in }) throws
        -> any BlockDevice
    {
        let bench = try Workbench(over: Blank.device(format))
        for folder in ["d", "d/inner", "e"] { try bench.create(folder, isFolder: true) }
        for (path, size) in [
            ("a", 1100), ("Second file", 600), ("d/c", 1500), ("e/\(Self.longName)", 100), ("empty", 0),
        ] {
            try bench.put(path, size: size)
        }
        try furnish(bench)
        try bench.close()
        return bench.device
    }

    enum Scenario: CaseIterable {
        case append, swapNames, saveByRename, backupThenCreate, removeThenCreate, overwrite, shrinkThenGrow, grow
        case emptyAFolder, exchangeFolders, replaceAFolder, deleteWhileOpen, growAFolder, changeCase, reuseClusters

        func run(on bench: Workbench) throws {
            switch self {
            case .append:
                try bench.write("a", count: 1200)
                try bench.sync()
                try bench.write("a", count: 600)
                try bench.rename("a", to: "d/\(longName)")
            case .swapNames:
                for (from, to) in [("a", "t"), ("Second file", "a"), ("t", "Second file")] {
                    try bench.rename(from, to: to)
                }
            case .saveByRename:
                try bench.put("draft", size: 900)
                try bench.rename("draft", to: "a")
                try bench.rename("d/c", to: "e/\(longName)")
            case .backupThenCreate:
                try bench.rename("a", to: "a~")
                try bench.put("a", size: 700)
            case .removeThenCreate:
                for (old, new) in [("a", "a"), ("Second file", "SECOND FILE")] {
                    try bench.remove(old)
                    try bench.put(new, size: 700)
                }
            case .overwrite:
                try bench.resize("a", to: 0)
                try bench.write("a", count: 800)
                try bench.write("d/c", count: 900, at: 300)
            case .shrinkThenGrow:
                try bench.resize("d/c", to: 100)
                try bench.write("d/c", count: 1000)
                try bench.resize("a", to: 600)
            case .grow:
                try bench.resize("a", to: 2500)
                try bench.resize("empty", to: 1100, allocating: true)
                try bench.write("d/c", count: 10, at: 2200)
            case .emptyAFolder:
                try bench.rename("d/c", to: "c")
                for path in ["d/inner", "d", "e/\(longName)", "e"] { try bench.remove(path) }
            case .exchangeFolders:
                try bench.rename("d/inner", to: "inner")
                try bench.rename("d", to: "inner/d")
                try bench.rename("e", to: "inner/d/e")
            case .replaceAFolder:
                try bench.rename("e/\(longName)", to: "saved")
                try bench.rename("d", to: "e")
            case .deleteWhileOpen:
                try bench.removeWhileOpen("a")
                try bench.put("new", size: 1200)
            case .growAFolder:
                try bench.rename("a", to: "d/\(longName)")
                try bench.write("d/\(longName)", count: 600)
                for number in 1...4 { try bench.create("d/A photograph, number \(number).jpeg") }
            case .changeCase:
                for (from, to) in [("a", "A"), ("empty", "Empty"), ("d", "D")] { try bench.rename(from, to: to) }
            case .reuseClusters:
                try bench.put("filler", size: 1)
                try bench.sync()
                try bench.remove("filler")
                try bench.remove("a")
                try bench.sync()
                try bench.put("d/new", size: 1500)
            }
        }
    }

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
            _ = try Volume(device: mending, options: .small)
            if mending.sectorsWritten > 2 { mendings += 1 }
            try mending.forEachCut(limit: 2) { second, _ in
                #expect(Promise(of: bench, afterFlushes: flushes).breach(on: second) == nil)
            }
        }
        #expect(mendings > 3)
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
        try bench.remove("Second file")
        let breach = try bench.firstBreach()
        // Without the last flush nothing is lost, but the volume is not yet clean when it is said to be.
        var staysDirty = false
        try bench.device.forEachCut { cut, flushes in
            if flushes == bench.device.flushCount {
                staysDirty = try staysDirty || Volume(device: cut, options: .small).wasDirty
            }
        }
        #expect(omitted == .conclude ? staysDirty : breach != nil && !staysDirty)
    }

    @Test(arguments: [Scenario.append, .saveByRename, .overwrite, .growAFolder, .removeThenCreate, .shrinkThenGrow])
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
            try isFolder ? bench.put("tail/\(Self.longName)", size: 10) : bench.write("tail", count: 1000)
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
        #expect(structures.table.canTear(cluster))
        record.metadata.attributes = .folder
        fat.store(record.metadata, in: &record.bytes)
        try root.write(record.bytes, at: 2)
        let dots = fat.dotSlots(of: record.metadata, parent: 0)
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
            #expect(try Volume(device: MemoryDevice(over: after), options: .small).wasDirty)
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
