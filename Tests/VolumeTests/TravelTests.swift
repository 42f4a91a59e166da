import FATDisk
import FATSupport
import Glibc
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// A second writer comes between the cut and the next mount.
@Suite struct TravelTests {
    private static let photo = {
        var random = SeededRandom(seed: 7)
        return random.bytes(3 * 512)
    }()

    /// The power-cut device of `work` on a volume that also has the camera's folder.
    private func history(_ format: VolumeFormat, _ work: (Workbench) throws -> Void) throws -> Workbench {
        let bench = try Workbench(over: furnished(format) { try $0.create("DCIM", isFolder: true) })
        try work(bench)
        try bench.close()
        return bench
    }

    /// Mounts the volume and overwrites what it first finds free, then repairs it. Returns every file's content.
    private func filesAfterUse(of device: any BlockDevice, mountsFirst: Bool = true) throws -> [[UInt8]] {
        if mountsFirst {
            let volume = try LiveVolume(device: device, options: .small)
            let file = try volume.create(FileName("filler"), in: .root).status.id
            try volume.open(file, forWriting: true)
            _ = try volume.write([UInt8](zeros: 40 * 512), to: file, at: 0)
            try volume.close()
        }
        #expect(try Checker(device: device).repair().outcome != .damaged)
        return try LiveVolume(device: device, options: .small).contents().compactMap(\.item.data)
    }

    private func holdsPhoto(_ files: [[UInt8]]) -> Bool {
        stride(from: 0, to: Self.photo.count, by: 512).allSatisfy { start in
            files.contains { file in
                stride(from: 0, to: file.count, by: 512).contains {
                    file[$0...].starts(with: Self.photo[start..<start + 512])
                }
            }
        }
    }

    /// The recording has as many clusters as the files that come and go, so the FAT looks just as we would leave it.
    @Test(arguments: VolumeFormat.allCases, [true, false])
    func `A recording that a camera makes after our cut is kept`(format: VolumeFormat, mountsFirst: Bool) throws {
        let bench = try history(format) { bench in
            try bench.put("new", size: Self.photo.count)
            try bench.sync()
            try bench.remove("a")
        }
        try bench.device.forEachCut(limit: 6) { cut, flushes in
            try Camera(on: cut).record(Self.photo)
            #expect(try holdsPhoto(filesAfterUse(of: cut, mountsFirst: mountsFirst)), "after \(flushes) flushes")
        }
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A recording from before our cut is kept, and our own leftovers are not`(format: VolumeFormat) throws {
        let base = MemoryDevice(over: try furnished(format))
        try Camera(on: base).record(Self.photo)
        let bench = try Workbench(over: base)
        try Scenario.saveByRename.run(on: bench)
        try bench.close()
        try bench.device.forEachCut(limit: 4) { cut, _ in
            _ = try LiveVolume(device: cut, options: .small)
            let survey = try Survey(Camera(on: cut).structures)
            #expect(survey.faults(.lostClusters).map(\.count) == [3])
            #expect(try holdsPhoto(filesAfterUse(of: cut)))
        }
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A file that another system stores again, on the very same clusters, is not freed`(format: VolumeFormat) throws
    {
        let bench = try history(format) { try $0.put("new", size: 1500) }
        let data = try #require(bench.model.identity(at: "new").flatMap { bench.model.items[$0]?.data })
        try bench.device.forEachCut(limit: 6) { cut, flushes in
            try Camera(on: cut).save(data, as: "AGAIN", in: "DCIM")
            #expect(try filesAfterUse(of: cut).contains(data), "after \(flushes) flushes")
        }
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A file that we were deleting, and that another system moved, is not freed`(format: VolumeFormat) throws {
        let bench = try history(format) { try $0.remove("a") }
        let data = try #require(bench.history[0].identity(at: "a").flatMap { bench.history[0].items[$0]?.data })
        var moves = 0
        try bench.device.forEachCut { cut, flushes in
            guard try Camera(on: cut).move("a", to: "KEPT", in: "DCIM") else { return }
            moves += 1
            #expect(try filesAfterUse(of: cut).contains(data), "after \(flushes) flushes")
        }
        #expect(moves > 2)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A folder that we were deleting stays if a camera has put a photo into it`(format: VolumeFormat) throws {
        let bench = try history(format) { bench in
            try bench.remove("DCIM")
            try bench.remove("d/c")
        }
        try bench.device.forEachCut { cut, flushes in
            let camera = try Camera(on: cut)
            guard try camera.find("DCIM") != nil else { return }
            try camera.save(Self.photo, as: "NEW.JPG", in: "DCIM")
            let names = try LiveVolume(device: cut, options: .small).contents().map(\.item.name)
            #expect(names.contains("NEW.JPG"), "after \(flushes) flushes")
        }
    }

    @Test(arguments: VolumeFormat.allCases, [false, true])
    func `The old name of a cut rename is gone although another system has cleared the flags`(
        format: VolumeFormat, erasesNote: Bool
    ) throws {
        let bench = try history(format) { try $0.rename("a", to: "d/moved") }
        let data = try #require(bench.model.identity(at: "d/moved").flatMap { bench.model.items[$0]?.data })
        try bench.device.forEachCut(limit: 4) { cut, flushes in
            let other = try Camera(on: cut).structures
            try other.header.setState(.clean)
            try other.cache.barrier()
            if erasesNote {
                Notebook(other).erase()
                // exfat-fuse clears the flag, and keeps our mark.
                let flag = try #require(other.layout.bootFlag)
                try other.cache.edit(flag.offset..<flag.offset + 1) { $0[0] |= flag.ours }
                try other.cache.barrier()
            }
            let volume = try LiveVolume(device: cut, options: .small)
            #expect(try volume.contents().count { $0.item.data == data } == 1, "after \(flushes) flushes")
            try volume.close()
            #expect(try !Survey(Camera(on: cut).structures).has(.twin))
        }
    }

    @Test(arguments: [VolumeFormat.fat12, .fat16])
    func `What mtools adds after a cut is whole after mending, and the note upsets neither it nor fsck`(
        format: VolumeFormat
    ) throws {
        let bench = try history(format) { try $0.put("new", size: Self.photo.count) }
        try bench.device.forEachCut(limit: 1) { cut, _ in
            let scratch = try Scratch()
            try scratch.sh("truncate -s \(cut.size) v.img; head -c 1536 /dev/zero | tr '\\0' m >M.TXT")
            let image = try scratch.image("v.img")
            try image.write(cut.bytes(in: 0..<cut.size), at: 0)
            let listing = try scratch.sh(
                "export MTOOLS_SKIP_CHECK=1; mcopy -i v.img M.TXT ::DCIM/; mdir -b -i v.img ::")
            #expect((6...7).contains(listing.split(separator: "\n").count))
            #expect(try filesAfterUse(of: image).contains([UInt8](repeating: UInt8(ascii: "m"), count: 1536)))
            #expect(try image.fsckComplaints() == [])
        }
    }

    @Test(arguments: [VolumeFormat.fat16, .fat32])
    func `Both dirty flags are set while anything is unfinished`(format: VolumeFormat) throws {
        let bench = try history(format) { try Scenario.saveByRename.run(on: $0) }
        try bench.device.forEachCut { cut, _ throws in #expect(try !cut.hidesUnfinishedWork()) }
    }

    @Test func `A volume with no spare sector for a note keeps what a cut leaves, and a repair saves it`() throws {
        let base = MemoryDevice(over: try furnished(.exfat))
        for area in try Notebook(Camera(on: base).structures).areas {
            try base.write([UInt8](repeating: 1, count: area.count), at: area.lowerBound)
        }
        let bench = try Workbench(over: base)
        try bench.put("new", size: 1500)
        try bench.close()
        var stayedDirty = 0
        try bench.device.forEachFlush { cut in
            try LiveVolume(device: cut, options: .small).close()
            guard try LiveVolume(device: cut, options: .small).wasDirty else { return }
            stayedDirty += 1
            #expect(try Checker(device: cut).repair().repairs.map(\.path) == ["/FOUND.000"])
        }
        #expect(stayedDirty == 1)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A move is not finished into a folder that another system has deleted`(format: VolumeFormat) throws {
        let base = try furnished(format) { try $0.create("e/DCIM", isFolder: true) }
        let bench = try Workbench(over: base)
        let moved = try #require(bench.model.identity(at: "d/c").flatMap { bench.model.items[$0]?.data })
        try bench.rename("d/c", to: "e/DCIM/c")
        try bench.create("d/inner/other")
        try bench.close()
        var removals = 0
        try bench.device.forEachCut { cut, flushes in
            guard try Camera(on: cut).removeIfEmpty("DCIM", in: "e") else { return }
            removals += 1
            let files = try LiveVolume(device: cut, options: .small).contents().compactMap(\.item.data)
            #expect(files.contains(moved), "after \(flushes) flushes")
        }
        #expect(removals > 4)
    }

    @Test(arguments: VolumeFormat.allCases, [FileAttributes.readOnly, .superseded])
    func `The old record of a cut rename never frees what has gone to another file`(
        format: VolumeFormat, mark: FileAttributes
    ) throws {
        let base = MemoryDevice(over: try furnished(format))
        try Camera(on: base).leaveOldRecord(of: "a", as: "OLD", in: "e", marked: mark)
        let first = try LiveVolume(device: base, options: .small)
        _ = try first.remove(FileName("a"), in: .root, isFolder: false)
        try first.close()

        let second = try LiveVolume(device: base, options: .small)
        let file = try second.create(FileName("photo"), in: .root).status.id
        try second.open(file, forWriting: true)
        _ = try second.write(Self.photo, to: file, at: 0)
        let folder = try #require(try second.lookup(FileName("e"), in: .root)).status.id
        _ = try? second.remove(FileName("OLD"), in: folder, isFolder: false)
        try second.close()
        // A record that is merely read-only is not known for ours, so it is left to a repair.
        let isSound = try Survey(Camera(on: base).structures).faults.allSatisfy { $0.kind.gravity < .hazard }
        #expect(isSound || mark == .readOnly)
        #expect(try holdsPhoto(filesAfterUse(of: base, mountsFirst: isSound)))
    }

    @Test func `No cut shows old bytes to a device that ignores exFAT's valid length`() throws {
        let bench = try history(.exfat) { bench in
            try bench.resize("empty", to: 3000)
            try bench.write("empty", count: 10, at: 600)
            try bench.volume.lock.monitor.withLock { try bench.volume.committer.commit() }
            try bench.resize("a", to: 4000, allocating: true)
        }
        try bench.device.forEachCut(limit: 3) { cut, _ in
            try Camera(on: cut).structures.forEachRecord { _, record in
                #expect(record.metadata.validSize == record.metadata.size)
            }
        }
    }

    @Test(arguments: VolumeFormat.allCases)
    func `Our mark goes with the next mount once fsck has cleared the flag`(format: VolumeFormat) throws {
        let device = MemoryDevice(over: try furnished(format))
        let (offset, mark) = format == .exfat ? (106, 0x08) : (format == .fat32 ? 0x41 : 0x25, 0x80)
        var boot = try device.bytes(in: 0..<512)
        boot[offset] = UInt8(mark)
        try device.write(boot, at: 0)
        try LiveVolume(device: device, options: .small).close()
        #expect(try device.bytes(in: 0..<512)[offset] == 0)
    }
}
