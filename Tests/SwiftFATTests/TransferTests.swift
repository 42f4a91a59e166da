import FATDisk
import FATSupport
import SwiftFAT
import TestSupport
import Testing

struct TransferTests {
    let scratch: Scratch

    init() throws { scratch = try Scratch() }

    private func filled(as format: VolumeFormat, spare: Int = 1 << 20) async throws -> any BlockDevice {
        var options = Volume.FormatOptions()
        (options.format, options.source, options.spare, options.clusterSize) = (format, scratch["in"], spare, 512)
        try await Volume.format(scratch["image"], options: options)
        return try scratch.image("image")
    }

    @Test(arguments: [VolumeFormat.fat16, .exfat])
    func `A bad sector costs only itself, and the file is not passed off as whole`(format: VolumeFormat) async throws {
        try scratch.sh("mkdir in; (seq 99999; echo WORN; seq 99999) >in/photo; echo fine >in/other")
        let device = PowerCutDevice(over: try await filled(as: format))
        let worn = try #require(Int(scratch.sh("grep -oba WORN image | cut -d: -f1")))
        device.failReads(in: worn..<worn + 1)
        let problems = try await Volume.with(.device(device), options: .init(isReadOnly: true)) {
            try await $0.copyOut(["/"], to: scratch["out"])
        }
        #expect(problems.map(\.path) == ["/photo"] && problems.first?.error.kind == .inputOutput)
        #expect(
            try scratch.sh("ls out | xargs; cmp -l in/photo out/photo.partial | wc -l || true")
                == "other photo.partial\n512")
    }

    @Test(arguments: [VolumeFormat.fat12, .exfat])
    func `After any cut of a copy, each file is the old one or the whole new one`(format: VolumeFormat) async throws {
        try scratch.sh(
            "mkdir in new; seq 300 >in/kept; seq 400 >in/replaced; seq 500 -1 1 >new/replaced; seq 600 >new/added")
        let device = PowerCutDevice(over: try await filled(as: format, spare: 8192))
        try await Volume.with(.device(device)) { try await $0.copyIn([scratch["new/."]], to: "/") }
        let host = try await HostFolder(scratch.path)
        var cuts: [any BlockDevice] = []
        try device.forEachFlush { cuts.append(try Self.snapshot(of: $0)) }
        try device.forEachCut(limit: 6) { cut, _ in cuts.append(try Self.snapshot(of: cut)) }
        var states: Set<[String]> = []
        for cut in cuts {
            let state = try await Volume.with(.device(cut), options: .init(log: { _ in })) { volume in
                var origins: [String] = []
                for name in try await volume.names() {
                    let bytes = try await volume.read(name)
                    for path in ["in/\(name)", "new/\(name)"] where (try? await host.read(path)) == bytes {
                        origins.append(path)
                    }
                }
                #expect(try await volume.names().count == origins.count && origins.suffix(2).first == "in/kept")
                return origins
            }
            states.insert(state)
            #expect(try await Volume.check(.device(cut)).outcome == .clean)
        }
        #expect(states.isSuperset(of: [["in/kept", "in/replaced"], ["new/added", "in/kept", "new/replaced"]]))
    }

    @Test func `After any cut of a format, there is no volume or the whole one`() async throws {
        try scratch.sh("mkdir in; seq 900 >in/file")
        let device = PowerCutDevice(over: MemoryDevice(size: 128 << 10))
        var options = Volume.FormatOptions()
        options.source = scratch["in"]
        try await Volume.format(.device(device), options: options)
        var cuts: [any BlockDevice] = []
        try device.forEachCut(limit: 12) { cut, _ in cuts.append(try Self.snapshot(of: cut)) }
        var sizes: Set<Int?> = []
        for cut in cuts {
            do {
                sizes.insert(
                    try await Volume.with(.device(cut)) { try await $0.text("file").split(separator: "\n").count })
            } catch {
                #expect(
                    [.noVolume, .damaged].contains((error as? VolumeError)?.kind)
                        && "\(error)".contains(/no FAT|boot sector/))
                sizes.insert(nil)
            }
        }
        #expect(sizes == [nil, 900])
    }

    @Test func `Progress reaches the total, and a cancelled copy leaves no part`() async throws {
        try scratch.sh("mkdir in; head -c 3M /dev/zero >in/large; echo small >in/a")
        let volume = try await Volume.open(.formatted())
        let (task, last) = (Locked<Task<Void, any Error>?>(nil), Locked<CopyProgress?>(nil))
        task.withLock {
            $0 = Task { [scratch] in
                try await volume.copyIn([scratch["in"]], to: "/") {
                    if $0.copiedBytes > 1 << 20 { task.withLock { $0?.cancel() } }
                }
            }
        }
        #expect(await code { try await task.withLock { $0 }?.value } == VolumeError(kind: .cancelled).errno)
        #expect(try await volume.names(in: "in") == ["a"])

        try await volume.copyIn([scratch["in"]], to: "/")
        #expect(
            try await volume.copyOut(["in"], to: scratch["out"]) { progress in last.withLock { $0 = progress } } == [])
        #expect(last.withLock { [$0?.copiedBytes, $0?.totalBytes] } == [3 << 20 + 6, 3 << 20 + 6])
    }

    @Test func `A long bad stretch is passed in few tries, and all around it is saved`() async throws {
        try scratch.sh("mkdir in; (seq 99999; echo WORN; seq 999999) >in/film")
        let device = PowerCutDevice(over: try await filled(as: .exfat))
        let worn = try #require(Int(scratch.sh("grep -oba WORN image | cut -d: -f1"))).roundedDown(to: 512)
        device.failReads(in: worn..<worn + 3_000_320)
        let before = device.callCount
        let problems = try await Volume.with(.device(device), options: .init(isReadOnly: true)) {
            try await $0.copyOut(["film"], to: scratch["film"])
        }
        #expect(problems.count == 1 && device.callCount - before < 2000)
        #expect(try scratch.sh("cmp -l in/film film.partial | wc -l || true") == "3000320")
    }

    enum Copier: CaseIterable { case copyIn, format, copy }

    @Test(
        arguments: Copier.allCases,
        [
            "echo longer >new; mv new in/z", "truncate -s 100 in/a", "echo more >>in/a", "echo x 1<>in/a",
        ])
    func `A source that changes meanwhile fails the copy`(copier: Copier, change: String) async throws {
        try scratch.sh("mkdir in; seq 500000 >in/a; echo old >in/z; touch -d @1600000000 in/*")
        let (medium, isDue) = (try await Medium.formatted(), Locked(true))
        let progress: @Sendable (CopyProgress) -> Void = { [scratch] in
            if $0.copiedBytes > 0, isDue.withLock({ exchange(&$0, with: false) }) { _ = try? scratch.sh(change) }
        }
        var options = Volume.FormatOptions()
        (options.source, options.progress, options.isErasing) = (scratch["in"], progress, true)
        let error = await #expect(throws: VolumeError.self) {
            guard copier != .format else {
                _ = try await Volume.format(medium, options: options)
                return
            }
            try await Volume.with(medium) { volume in
                guard copier == .copy else {
                    return try await volume.copyIn([scratch["in/."]], to: "/", progress: progress)
                }
                try await HostFolder(scratch.path).copy("in", to: "/", in: volume, progress: progress)
            }
        }
        #expect(error?.context.contains("has changed") == true)
        guard copier != .format else { return }
        #expect(try await Volume.with(medium) { try await $0.names() } == (change.hasSuffix("z") ? ["a"] : []))
    }

    @Test(arguments: ["echo new >in/z", "rm in/z; mkdir in/z"])
    func `An empty file that is none any more is not copied as one`(change: String) async throws {
        try scratch.sh("mkdir in; seq 500000 >in/a; touch -d @1600000000 in/z")
        let (medium, isDue) = (try await Medium.formatted(), Locked(true))
        let error = await #expect(throws: VolumeError.self) {
            try await Volume.with(medium) { volume in
                try await volume.copyIn([scratch["in/."]], to: "/") { [scratch] in
                    if $0.copiedBytes > 0, isDue.withLock({ exchange(&$0, with: false) }) {
                        _ = try? scratch.sh(change)
                    }
                }
            }
        }
        #expect(error?.context.contains("has changed") == true)
    }

    @Test func `A copy onto a card that dies names every file that did not arrive`() async throws {
        try scratch.sh("mkdir in new; for n in {10..29}; do seq 9999 >new/$n; done")
        let device = PowerCutDevice(over: try await filled(as: .fat16, spare: 2 << 20))
        let volume = try await Volume.open(.device(device), options: .init(log: { _ in }))
        let error = await #expect(throws: VolumeError.self) {
            try await volume.copyIn([scratch["new/."]], to: "/") { progress in
                if progress.path.hasSuffix("15") {
                    let done = try? WakeEvent()
                    Task {
                        try? await volume.sync()
                        done?.signal()
                    }
                    _ = done?.wait()
                }
                if progress.path.hasSuffix("25") { device.failWrites(in: 0 ..< .max) }
            }
        }
        try? await volume.close()
        let arrived = try await Volume.with(.device(device), options: .init(isReadOnly: true)) { try await $0.names() }
        let missing = error?.causes.compactMap { $0.subject?.suffix(2) }.map(String.init) ?? []
        // A commit that was under way may have landed.
        #expect(Set(arrived + missing).count == 20 && (5...15).contains(missing.count), "\(arrived) \(missing)")
    }

    @Test func `What the library cuts off or removes in an image is no longer in it`() async throws {
        try await Volume.format(scratch["image"], size: 8 << 20)
        try await Volume.with(scratch["image"]) { volume in
            for name in ["cut", "SECRET", "saved"] {
                try await volume.put("12" + String(repeating: "SECRET", count: 999), name)
            }
            try await volume.withFile("cut", for: .updating) { try await $0.resize(to: 2) }
            try await volume.remove("SECRET")
            try await volume.put("new", "saved")
        }
        #expect(
            try scratch.sh("grep -c ECRE image || true; mtype -i image ::cut; mtype -i image ::saved") == "0\n12new")
    }

    @Test func `A walk collects into a variable, and ends at its visitor's error`() async throws {
        try scratch.sh("mkdir -p in/d; touch in/d/{1..600}")
        try await Volume.with(.device(filled(as: .exfat))) { volume in
            var paths: [String] = []
            try await volume.walk { path, _ in paths.append(path) }
            #expect(paths == ["/d"] + (1...600).map { "/d/\($0)" })
            let error = await #expect(throws: VolumeError.self) {
                try await volume.walk { _, _ throws(VolumeError) in throw VolumeError(kind: .other, "enough") }
            }
            #expect(error?.context == "enough")
        }
    }

    @Test(arguments: [
        ("/", ["/a", "/a/b", "/a/b/c", "/a/b/c/1", "/a/d", "/a/d/2", "/a/e", "/f"]),
        ("A/B/", ["/a/b/c", "/a/b/c/1"]), ("/a/E", ["/a/e"]),
    ])
    func `A walk gives whole paths, on its way down and back up`(start: String, expected: [String]) async throws {
        try scratch.sh("mkdir -p in/a/b/c in/a/d; touch in/a/b/c/1 in/a/d/2 in/a/e in/f")
        try await Volume.with(.device(filled(as: .fat16))) { volume in
            var paths: [String] = []
            try await volume.walk(start) { path, _ in paths.append(path) }
            #expect(paths == expected)
        }
    }

    @Test func `The library's copy does not pass off files that share clusters`() async throws {
        try scratch.sh("mkdir in out; echo 1 >in/FIRST; echo 2 >in/OTHER; echo 3 >in/SOUND")
        _ = try await filled(as: .fat16)
        try scratch.sh(
            "at() { echo $(($(grep -oba $1 image | cut -d: -f1) + 26)); }; dd if=image of=image bs=1 count=2 skip=$(at FIRST) seek=$(at OTHER) conv=notrunc"
        )
        let host = try await HostFolder(scratch["out"])
        let skipped = try await Volume.with(scratch["image"]) {
            try await $0.copy("/", to: "/", in: host, skipping: .all)
        }
        #expect(skipped.map(\.path) == ["/FIRST", "/OTHER"])
        #expect(try await host.names() == ["SOUND"])
    }

    @Test func `An error lists every cause`() async throws {
        try scratch.sh("mkdir in; touch in/{'a?','b*',fine}")
        let volume = try await Volume.open(.formatted())
        let error = await #expect(throws: VolumeError.self) { try await volume.copyIn([scratch["in"]], to: "/") }
        #expect(
            error?.causes.map(\.kind) == [.invalidArgument, .invalidArgument]
                && error?.context.contains("in/b*") == true)
        #expect(try await volume.names() == [])
    }

    /// What a visitor is given changes afterwards.
    private static func snapshot(of device: any BlockDevice) throws -> any BlockDevice {
        let copy = MemoryDevice(size: device.size)
        try copy.write(device.bytes(in: 0..<device.size), at: 0)
        return copy
    }
}
