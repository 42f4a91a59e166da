import FATDisk
import FATSupport
import Glibc
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// A cut in a move, and what other systems then do.
@Suite struct TwinTests {
    private func twinCount(_ format: VolumeFormat, _ work: (Workbench) throws -> Void) throws -> Int {
        let bench = try Workbench(over: furnished(format))
        try work(bench)
        #expect(try bench.firstBreach() == nil)
        var count = 0
        try bench.device.forEachCut { cut, _ in
            let items = try Camera(on: cut).items()
            #expect(!items.contains { $0.record.metadata.isSuperseded }, "GRUB would skip it")
            let records = Dictionary(items.map { ($0.folder.offset(of: $0.slot), $0.record.metadata) }) { one, _ in one
            }
            let twins = Dictionary(grouping: records.values, by: \.firstCluster).filter {
                $0.key != 0 && $0.value.count > 1
            }
            #expect(twins.values.allSatisfy { $0.contains { $0.attributes.contains(.readOnly) } })
            if !twins.isEmpty { count += 1 }
            try LiveVolume(device: cut, options: .small).close()
            #expect(try !Camera(on: cut).items().contains { $0.record.metadata.mayBeLeftover })
        }
        return count
    }

    @Test(arguments: [VolumeFormat.fat16, .exfat])
    func `Only a move to another sector that replaces nothing can leave twins`(format: VolumeFormat) throws {
        #expect(try twinCount(format) { try $0.rename("d/c", to: "d/A much longer name") } == 0)
        #expect(try twinCount(format) { try $0.rename("Second file", to: "2") } == 0)
        #expect(try twinCount(format) { try $0.rename("d", to: "D") } == 0)
        #expect(try twinCount(format) { try $0.rename("d/c", to: "a") } == 0)
        #expect(try twinCount(format) { try $0.exchange("d/c", with: "d/inner") } == 0)
        #expect(try twinCount(format) { try $0.rename("d/c", to: "c") } > 0)
        #expect(try twinCount(format) { try $0.exchange("d/c", with: "a") } > 0)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A renamed file keeps its turn among its neighbours`(format: VolumeFormat) throws {
        let bench = try Workbench(
            over: furnished(format) { for n in 1...3 { try $0.put("d/inner/Song \(n)", size: 9) } })
        try bench.rename("d/inner/Song 2", to: "d/inner/Tune")
        try bench.close()
        let names = try Camera(on: bench.device).items().map(\.path).filter { $0.hasPrefix("/d/inner/") }
        #expect(names == ["Song 1", "Tune", "Song 3"].map { "/d/inner/" + $0 })
    }

    @Test(arguments: VolumeFormat.allCases, ["a", "d/moved"])
    func `A file is taken back if another system has deleted one of its two names, also if that is cut`(
        format: VolumeFormat, deleted: String
    ) throws {
        let bench = try Workbench(over: furnished(format))
        let data = try #require(bench.model.identity(at: "a").flatMap { bench.model.items[$0]?.data })
        try bench.rename("a", to: "d/moved")
        try bench.close()
        var rounds = 0
        try bench.device.forEachFlush { cut in
            let camera = try Camera(on: cut)
            guard try camera.item("a") != nil, try camera.item("d/moved") != nil else { return }
            rounds += 1
            try camera.delete(try #require(try camera.item(deleted)))
            let mending = PowerCutDevice(over: cut)
            try LiveVolume(device: mending, options: .small).close()
            try mending.forEachCut { second, _ throws in
                #expect(try LiveVolume(device: second, options: .small).contents().count { $0.item.data == data } == 1)
                #expect(try Survey(Camera(on: second).structures).faults.allSatisfy { $0.kind.gravity < .structural })
            }
        }
        #expect(rounds == 1)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A draft that was out of sight comes back, although its slot and its name have been taken`(
        format: VolumeFormat
    )
        throws
    {
        let bench = try Workbench(over: furnished(format) { try $0.put("d/inner/X", size: 900) })
        let data = try #require(bench.model.identity(at: "d/inner/X").flatMap { bench.model.items[$0]?.data })
        try bench.rename("d/inner/X", to: "a")
        try bench.close()
        var rounds = 0
        try bench.device.forEachFlush { cut in
            let camera = try Camera(on: cut)
            guard try !camera.items().contains(where: { $0.record.metadata.size == 900 }) else { return }
            rounds += 1
            let folder = try camera.extents(of: #require(try camera.item("d/inner")))
            #expect(try camera.add([7], as: "X", to: camera.structures.slots(in: folder)))
            let found = try LiveVolume(device: cut, options: .small).contents().map(\.item)
            #expect(found.first { $0.name == "X" }?.data == [7] && found.first { $0.name == "X~1" }?.data == data)
            #expect(try Checker(device: cut).check().findings.filter { !$0.isRemark }.isEmpty)
        }
        #expect(rounds == 1)
    }

    @Test(arguments: VolumeFormat.allCases, ["X", "A draft with a long name"])
    func `A draft that another system has deleted stays deleted`(format: VolumeFormat, name: String) throws {
        let bench = try Workbench(over: furnished(format) { try $0.put("d/inner/\(name)", size: 900) })
        try bench.rename("d/inner/\(name)", to: "a")
        try bench.close()
        var rounds = 0
        try bench.device.forEachFlush { cut in
            let camera = try Camera(on: cut)
            guard Notebook(camera.structures).hasNote, let draft = try camera.item("d/inner/\(name)") else { return }
            rounds += 1
            try camera.delete(draft)
            #expect(try !LiveVolume(device: cut, options: .small).contents().contains { $0.item.data?.count == 900 })
            #expect(try Checker(device: cut).check().findings.filter { !$0.isRemark }.isEmpty)
        }
        #expect(rounds > 0)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `With no trace of the cut, a read-only twin gives up no cluster`(format: VolumeFormat) throws {
        let device = MemoryDevice(over: try furnished(format))
        try Camera(on: device).leaveOldRecord(of: "a", as: "OLD", in: "e", marked: .readOnly)
        let volume = try LiveVolume(device: device, options: .small)
        let (folder, free) = (
            try #require(try volume.lookup(FileName("e"), in: .root)).status.id, try volume.freeClusterCount()
        )
        let file = try volume.open(
            try #require(try volume.lookup(FileName("OLD"), in: folder)).status.id, forWriting: true)
        #expect(#expect(throws: VolumeError.self) { try file.resize(to: 1) }?.errno == EIO)
        try volume.remove(FileName("OLD"), in: folder, isFolder: false)
        try file.close()
        #expect(try volume.freeClusterCount() == free)
        try volume.close()
        #expect(try device.fsckComplaints() == [])
    }

    @Test(arguments: VolumeFormat.allCases)
    func `Whichever cut of a change and a move a camera follows, no file is lost`(format: VolumeFormat) throws {
        let bench = try Workbench(over: furnished(format))
        try Scenario.changeThenMove.run(on: bench)
        // On exFAT, this record reaches into a cluster that its folder gains with it.
        try bench.rename("e", to: "d/inner/\(longName)")
        try bench.close()
        var random = SeededRandom(seed: 1)
        try bench.device.forEachCut(limit: 6) { cut, flushes in
            let round = try Round(.record, on: cut, promise: Promise(of: bench, afterFlushes: flushes), random: &random)
            #expect(round.faults == [] && round.mishaps == [], "after \(flushes) flushes")
        }
    }

    /// `SWIFTFAT_SEEDS` makes it longer, and has it print what happened how often.
    @Test(arguments: VolumeFormat.allCases)
    func `Whatever another system does after a cut, mending loses nothing`(format: VolumeFormat) throws {
        let base = try furnished(format)
        var tally: [String: Int] = [:]
        func play(_ bench: Workbench, _ name: String, seed: Int, limit: Int) throws {
            try bench.close()
            var random = SeededRandom(seed: seed)
            try bench.device.forEachCut(limit: limit) { cut, flushes in
                // The real fsck takes as long as dozens of other rounds.
                let acts = Round.Act.allCases.filter { $0 != .fsck || random.below(8) == 0 }
                let act = acts[random.below(acts.count)]
                let round = try Round(act, on: cut, promise: Promise(of: bench, afterFlushes: flushes), random: &random)
                let story = (["\(name), seed \(seed), \(act) after \(flushes) flushes"] + round.story).joined(
                    separator: "\n")
                #expect(round.faults == [], "\(story)")
                for line in ["rounds", "rounds with \(act)"] + (round.hadTwins ? ["cuts with twins"] : [])
                    + round.mishaps.map(\.rawValue)
                {
                    tally[line, default: 0] += 1
                }
            }
        }
        for seed in seeds {
            for scenario in Scenario.allCases {
                let bench = try Workbench(over: base, seed: seed)
                try scenario.run(on: bench)
                try play(bench, "\(scenario)", seed: seed, limit: seeds.count > 1 ? 4 : 1)
            }
            let bench = try Workbench(over: base, seed: seed)
            for step in 1...(seeds.count > 1 ? 120 : 24) {
                try bench.doSomething()
                if step % 4 == 0 { try bench.sync() }
            }
            try play(bench, "random work", seed: seed, limit: seeds.count > 1 ? 4 : 2)
        }
        #expect(tally["cuts with twins", default: 0] > 0)
        if seeds.count > 1 { for (line, count) in tally.sorted(by: <) { print("\(format): \(count) \(line)") } }
    }
}
