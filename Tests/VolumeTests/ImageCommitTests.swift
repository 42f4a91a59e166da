import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// On a mounted image, each change is a commit that ends with the volume clean.
@Suite struct ImageCommitTests {
    private func bench(over base: any BlockDevice, seed: Int = 1) throws -> Workbench {
        try Workbench(over: base, seed: seed) { $0.isImage = true }
    }

    private func isMarkedClean(_ device: any BlockDevice) throws -> Bool {
        try Camera(on: device).structures.header.state() == .clean
    }

    /// For the cuts that have a path, whether they have a note or a dirty flag.
    private func notesBeside(_ path: String, in bench: Workbench) throws -> Set<Bool> {
        var findings: Set<Bool> = []
        try bench.device.forEachCut { cut, _ in
            guard case let camera = try Camera(on: cut), try camera.item(path) != nil else { return }
            findings.insert(try Notebook(camera.structures).hasNote || !isMarkedClean(cut))
        }
        return findings
    }

    @Test(arguments: VolumeFormat.allCases)
    func `An image is clean after each change, and keeps the promise when its host is cut`(format: VolumeFormat) throws
    {
        let bench = try bench(over: furnished(format))
        for change in [Scenario.saveByRename.run, { try $0.rename("e", to: "d/e") }, { try $0.remove("a") }] {
            try change(bench)
            try bench.finishChange()
            #expect(try Checker(device: MemoryDevice(over: bench.device)).check().findings.isEmpty)
        }
        #expect(try bench.firstBreach() == nil)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A change within a sector writes only that and its folder's time`(format: VolumeFormat) throws {
        let bench = try bench(over: furnished(format))
        let changes: [(Workbench) throws -> Void] = [
            { try $0.create("d/NEW") }, { try $0.rename("d/NEW", to: "d/NEWER") }, { try $0.remove("d/NEWER") },
            { try $0.rename("d/c", to: "d/C2") }, { try $0.resize("d/C2", to: 1400) },
        ]
        for change in changes {
            let before = bench.device.sectorsWritten
            try change(bench)
            try bench.finishChange()
            #expect((1...2).contains(bench.device.sectorsWritten - before))
        }
        try bench.device.forEachCut { cut, _ in
            let complaints = try cut.fsckComplaints()
            #expect(try isMarkedClean(cut) && complaints == [])
        }
        #expect(try bench.firstBreach() == nil)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `No cut shows such a change beside the flag and the note of an earlier one`(format: VolumeFormat) throws {
        let bench = try bench(over: furnished(format))
        for change in [{ try bench.write("a", count: 900) }, { try bench.create("d/NEW") }] {
            try change()
            try bench.finishChange()
        }
        #expect(try notesBeside("d/NEW", in: bench) == [false])
    }

    @Test(arguments: VolumeFormat.allCases)
    func `Nor beside a note that mending has just erased`(format: VolumeFormat) throws {
        let first = try Workbench(over: furnished(format))
        try first.write("a", count: 900)
        try first.sync()
        let bench = try bench(over: MemoryDevice(over: first.device))
        try bench.create("d/NEW")
        try bench.finishChange()
        #expect(try notesBeside("d/NEW", in: bench) == [false])
    }

    @Test func `A volume in which damage was found ends up marked dirty, however small the change`() throws {
        let bench = try Workbench(over: furnished(.fat16)) { ($0.isImage, $0.stopsAtDamage) = (true, false) }
        bench.volume.tree.damage.note(.damaged("a chain is broken"))
        try bench.create("d/NEW")
        try bench.close()
        #expect(try !isMarkedClean(bench.device))
    }

    @Test(arguments: VolumeFormat.allCases, [1, 3])
    func `In random work, every cut that is marked clean is sound`(format: VolumeFormat, perCommit: Int) throws {
        let base = try furnished(format)
        for seed in seeds {
            let bench = try bench(over: base, seed: seed)
            for step in 1...60 {
                // Without data, more changes come near to needing no flag.
                try bench.doSomething(largestWrite: seed % 2 == 1 ? 1 : 700)
                if step % perCommit == 0 { try bench.finishChange() }
            }
            try bench.device.forEachCut(limit: 4) { cut, flushes in
                guard try isMarkedClean(cut) else { return }
                #expect(try Checker(device: cut).check().findings.map { "\($0)" } == [], "seed \(seed), \(flushes)")
            }
            #expect(try bench.firstBreach(limit: 2) == nil, "seed \(seed)")
        }
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A removed file is wiped by the time that its last holder has let go`(format: VolumeFormat) throws {
        let bench = try Workbench(over: furnished(format)) { ($0.isImage, $0.wipes) = (true, true) }
        let camera = try Camera(on: bench.device)
        let place = try camera.extents(of: #require(try camera.item("a"))).locate(0..<1100, in: bench.volume.layout)
        try bench.holding("a") { _ in
            try bench.remove("a")
            try bench.finishChange()
            #expect(try !bench.device.bytes(in: place)[...].isZeros)
        }
        #expect(try bench.device.bytes(in: place)[...].isZeros)
    }
}
