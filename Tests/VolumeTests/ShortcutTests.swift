import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// What spares time and memory must not show.
struct ShortcutTests {
    @Test(arguments: VolumeFormat.allCases)
    func `Held files take no nodes, and keep their ids whatever happens to them`(format: VolumeFormat) throws {
        let bench = try Workbench(
            over: furnished(format) { for number in 0..<60 { try $0.put("d/inner/file \(number)", size: number) } })
        let (volume, nodes) = (bench.volume, bench.volume.tree.nodes)
        var held: [String: NodeID] = [:]
        try bench.holding("d/inner") { folder in
            for _ in 0..<2 {
                try volume.list(folder, from: 0, holding: everything) { entry, _ in
                    held["\(entry.name)"] = entry.status.id
                    return true
                }
            }
        }
        #expect(held.count == 60 && held.values.allSatisfy { nodes[$0] == nil })

        try bench.rename("d/inner/file 1", to: "moved")
        try bench.rename("d/inner", to: "e/inner")
        try bench.write("e/inner/file 2", count: 700)
        try bench.remove("e/inner/file 3")
        try bench.put("e/inner/file 3", size: 99)
        try bench.sync()
        for (name, path, size) in [
            ("file 1", "moved", 1), ("file 2", "e/inner/file 2", 702), ("file 4", "e/inner/file 4", 4),
        ] {
            #expect(
                try bench.holding(path) { $0 } == held[name] && volume.status(of: #require(held[name])).size == size)
        }
        #expect(try volume.status(of: #require(held["file 3"])).isRemoved && bench.agrees())

        let last = try #require(held["file 59"])
        for id in held.values { volume.forget(id) }
        #expect(try volume.status(of: last).size == 59)
        for id in held.values { volume.forget(id) }
        #expect(throws: VolumeError.stale) { try volume.status(of: last) }
        #expect(try bench.firstBreach(limit: 1) == nil)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A listing needs no index, and goes on rightly from any position and after any change`(format: VolumeFormat)
        throws
    {
        let names = (0..<30).map { "a long name" + String(repeating: "x", count: 3 * $0) }
        let device = try furnished(format) { for name in names { try $0.put("d/inner/\(name)", size: 1) } }
        func list(_ bench: Workbench, _ folder: NodeID, from position: Int, count: Int = .max) throws -> [(
            name: String, next: Int
        )] {
            var found: [(name: String, next: Int)] = []
            try bench.volume.list(folder, from: position) { entry, next in
                guard found.count < count else { return false }
                found.append(("\(entry.name)", next))
                return true
            }
            return found
        }
        for position in 1..<12 {
            let bench = try Workbench(over: device)
            try bench.holding("d/inner") { folder in
                let start = try list(bench, folder, from: 0, count: 10)
                let all = try start + list(bench, folder, from: start[9].next)
                #expect(all.map(\.name) == names && bench.volume.tree.nodes[folder]?.storage?.index == nil)
                #expect(
                    try list(bench, folder, from: position).map(\.name) == all.filter { $0.next > position }.map(\.name)
                )
            }
        }
        let bench = try Workbench(over: device)
        try bench.holding("d/inner") { folder in
            let next = try list(bench, folder, from: 0, count: 10)[9].next
            try bench.remove("d/inner/\(names[10])")
            #expect(try list(bench, folder, from: next).map(\.name) == Array(names[11...]))
        }
    }

    @Test func `A dormant file whose folder cannot be read is an error until the device recovers`() throws {
        let first = try Workbench(over: Blank.device(.fat16, kibibytes: 8192))
        try first.create("e", isFolder: true)
        for number in 0..<40 { try first.put("e/file \(number)", size: 7) }
        try first.close()
        let bench = try Workbench(over: first.device)
        let (volume, tree) = (bench.volume, bench.volume.tree)
        let id = try bench.holding("e") { try #require(try volume.lookup(FileName("file 39"), in: $0)).status.id }
        // As once both caches have moved on.
        try bench.holding("e") { tree.nodes[$0]?.storage = nil }
        for _ in 0..<3 { try tree.structures.cache.load(volume.layout.heap.suffix(5 * mebibyte)) }
        bench.device.failReads(in: volume.layout.tables[0].lowerBound..<volume.layout.tables[1].upperBound)
        let error = #expect(throws: VolumeError.self) { try volume.status(of: id) }
        #expect(error?.kind == .inputOutput)
        bench.device.failReads(in: 0..<0)
        #expect(try volume.status(of: id).size == 7)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A folder's time reaches the disk, however many changes fall into one tick`(format: VolumeFormat) throws {
        let (device, clock) = (try furnished(format), Locked(0))
        var options = VolumeOptions.small
        options.now = { Timestamp(seconds: clock.withLock { $0 }) }
        let volume = try LiveVolume(device: device, options: options)
        let folder = try #require(try volume.lookup(FileName("d"), in: .root)).status.id
        for (count, tick) in [0, 0, 2, 2, 0].enumerated() {
            clock.withLock { $0 = 1_800_000_000 + tick }
            _ = try volume.create(FileName("\(count)"), in: folder)
            try volume.sync()
            let other = try LiveVolume(device: MemoryDevice(over: device), options: .small)
            let stored = try #require(try other.lookup(FileName("d"), in: .root)).status
            #expect(stored.modified.seconds == 1_800_000_000 + tick)
            #expect(try other.lookup(FileName("\(count)"), in: stored.id) != nil)
        }
    }

    @Test(arguments: [false, true])
    func `A new file whose commit fails is neither held nor open`(opens: Bool) throws {
        let bench = try Workbench(over: furnished(.fat16)) { $0.isSynchronous = true }
        bench.device.failWrites(in: 0..<bench.device.size)
        let (volume, name) = (bench.volume, FileName("new"))
        #expect(throws: VolumeError.self) {
            try opens
                ? volume.createAndOpen(name, in: .root, attributes: [], forWriting: true)
                : volume.create(name, in: .root)
        }
        let node = try #require(volume.committer.queue.waiting.first?.nodes.first { !$0.isFolder })
        #expect(node.holders == 0 && node.storage?.isOpen == false)
    }

    @Test func `A file that may replace none leaves its rival alone, and can still get another name`() throws {
        let volume = try LiveVolume(device: furnished(.fat16), options: .small)
        let file = try volume.openUnnamedFile()
        let error = #expect(throws: VolumeError.self) {
            try volume.link(file, as: FileName("A"), in: .root, mayReplace: false)
        }
        try volume.link(file, as: FileName("new"), in: .root, mayReplace: false)
        let sizes = try ["a", "new"].map { try volume.lookup(FileName($0), in: .root)?.status.size }
        #expect(error?.kind == .alreadyExists && sizes == [1100, 0])
    }

    @Test func `A write is promised early only if no failure could go unnoticed`() throws {
        func isPromised(_ count: Int, at offset: Int, configure: (inout VolumeOptions) -> Void = { _ in }) throws
            -> Bool
        {
            let bench = try Workbench(over: furnished(.fat16), configure: configure)
            var promised: Int?
            let written = try bench.holding("a") { id in
                let file = try bench.volume.open(id, forWriting: true)
                return try [UInt8](zeros: count).withUnsafeBytes { try file.write($0, at: offset) { promised = $0 } }
            }
            return promised == written
        }
        #expect(try isPromised(512, at: 0) && isPromised(300, at: 1024))
        #expect(try !isPromised(300, at: 0) && !isPromised(412, at: 100) && !isPromised(512, at: 2048))
        #expect(try !isPromised(512, at: 0) { $0.isSynchronous = true })
    }
}
