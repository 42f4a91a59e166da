import FATDisk
import FATFormat
import FATSupport
import Glibc
import SwiftFAT
import Synchronization
import TestSupport
import Testing

struct CopyTests {
    private static let awkwardTree = """
        mkdir -p d/sub 'd/bad:folder'; cd d; ln -s missing dangling; mkfifo sub/pipe; truncate -s 4G huge
        for name in A a 'what?' 'bad:folder/inner' sub/good taken $'\\xff'; do echo "$name" >"$name"; done
        """
    private static let awkwardPaths: [String: CopyProblem.Reason] = [
        "/d/a": .collision, "/d/bad:folder": .badName, "/d/dangling": .specialFile, "/d/huge": .tooLarge,
        "/d/sub/pipe": .specialFile, "/d/taken": .exists, "/d/what?": .badName, "/d/\u{FFFD}": .unreadable,
    ]

    /// A volume with `count` files in `/d`, each of which is `size` times `byte`.
    private func files(_ count: Int, of size: Int, byte: UInt8) async throws -> Volume {
        let volume = try await Volume.open(.formatted(as: .exfat))
        try await volume.createFolder("d")
        for number in 0..<count {
            try await volume.withFile("d/file \(number)", for: .creating) {
                try await $0.append(repeatElement(byte, count: size))
            }
        }
        return volume
    }

    @Test func `Every problem is listed by path before anything is written, or else skipped`() async throws {
        let scratch = try Scratch()
        try scratch.sh(Self.awkwardTree)
        let (host, volume) = (try await HostFolder(scratch.path), try await Volume.open(.formatted()))
        try await volume.createFolder("d")
        try await volume.put("old", "d/taken")
        let problems = try await host.checkCopy("d", to: "d", in: volume)
        #expect(Dictionary(uniqueKeysWithValues: problems.map { ($0.path, $0.reason) }) == Self.awkwardPaths)

        let error = await #expect(throws: VolumeError.self) {
            try await host.copy("d", to: "d", in: volume, skipping: [.exists])
        }
        for (path, reason) in Self.awkwardPaths { #expect(error?.context.contains("\(path): ") == (reason != .exists)) }
        #expect(error?.context.contains("/d/dangling: the link leads nowhere") == true)
        #expect(try await volume.names(in: "d") == ["taken"])

        #expect(try await host.copy("d", to: "d", in: volume, skipping: .all) == problems)
        #expect(try await volume.names(in: "d") == ["A", "sub", "taken"])
        #expect(
            try await [volume.text("d/a"), volume.text("d/sub/good"), volume.text("d/taken")] == [
                "A\n", "sub/good\n", "old",
            ])
        withExtendedLifetime(scratch) {}
    }

    @Test func `A dangling link in the destination is found beforehand`() async throws {
        let scratch = try Scratch()
        try scratch.sh("mkdir d e; touch d/file; ln -s missing e/file")
        let host = try await HostFolder(scratch.path)
        #expect(try await host.checkCopy("d", to: "e", in: host, replacing: true).map(\.reason) == [.collision])
        withExtendedLifetime(scratch) {}
    }

    @Test func `A name that is too long for the host is found beforehand`() async throws {
        let (volume, name) = (try await Volume.open(.formatted()), String(repeating: "é", count: 200))
        try await volume.put("", name)
        try await Place.hostFolder.with { host in
            try await host.put("", "present")
            for target in ["/", "new"] {
                #expect(try await volume.checkCopy("/", to: target, in: host).map(\.reason) == [.badName])
            }
        }
    }

    @Test(arguments: Place.allCases)
    func `A file that cannot be read is skipped only on request`(place: Place) async throws {
        try await place.with { target in
            for skipping in [[], [.unreadable]] as [Set<CopyProblem.Reason>] {
                let scratch = try Scratch()
                try scratch.sh("mkdir d; touch d/a d/b d/c")
                let (host, folder) = (try await HostFolder(scratch.path), "copy \(skipping.count)")
                let skipped = try? await host.copy("d", to: folder, in: target, skipping: skipping) { _ in
                    unlink(scratch["d/b"])
                }
                #expect(skipped?.map(\.path) == (skipping.isEmpty ? nil : ["/d/b"]))
                #expect(try await target.names(in: folder) == (skipping.isEmpty ? ["a"] : ["a", "c"]))
            }
        }
    }

    @Test func `Replacing many files waits for the device only at the end`() async throws {
        let (source, volume) = (try await files(300, of: 10, byte: 1), try await files(300, of: 10, byte: 2))
        let syncCount = Atomic(0)
        // Flushes also come by the clock, so their number is no measure.
        volume.setTraceSink { if $0.operation == "sync" { syncCount.add(1, ordering: .relaxed) } }
        try await source.copy("d", to: "d", in: volume, replacing: true)
        #expect(syncCount.load(ordering: .relaxed) == 1)
        #expect(try await volume.read("d/file 299").first == 1)
    }

    @Test(arguments: [VolumeFormat.fat12, .exfat])
    func `After a cut each replaced file is old or new, and no draft is left`(format: VolumeFormat)
        async throws
    {
        let (old, new) = (try await files(6, of: 700, byte: 1), try await files(6, of: 1100, byte: 2))
        let blank = MemoryDevice(size: 2 << 20)
        try await Volume.format(.device(blank), as: format)
        try await Volume.with(.device(blank)) { try await old.copy("d", to: "d", in: $0) }
        let device = PowerCutDevice(over: blank)
        let volume = try await Volume.open(.device(device))
        try await new.copy("d", to: "d", in: volume, replacing: true)
        let promised = device.flushCount
        try await volume.close()

        let (names, versions) = (try await old.names(in: "d"), try await [old.read("d/file 0"), new.read("d/file 0")])
        var cuts: [(image: MemoryDevice, flushes: Int)] = []
        try device.forEachCut(limit: 8) { image, flushes in
            let copy = MemoryDevice(size: image.size)
            try copy.write(image.bytes(in: 0..<image.size), at: 0)
            cuts.append((copy, flushes))
        }
        for (image, flushes) in cuts {
            let volume = try await Volume.open(.device(image), options: .init(log: { _ in }))
            for name in names {
                #expect(versions.suffix(flushes < promised ? 2 : 1).contains(try await volume.read("d/\(name)")))
            }
            #expect(try await volume.names(in: "d") == names)
            try await volume.close()
        }
    }

    @Test(arguments: Place.allCases)
    func `A copy over a folder removes the drafts there that have lost their writer`(place: Place) async throws {
        let (source, scratch) = (try await files(1, of: 1, byte: 1), try Scratch())
        let host = try await HostFolder(scratch.path)
        let draft = Mutex("")
        try await source.copy("d", to: "d", in: host) { _ in draft.withLock { $0 = (try? scratch.sh("ls -A d")) ?? "" }
        }
        let dead = draft.withLock { $0 }.replacing("-\(getpid())-", with: "-5000000-")
        try await place.with { target in
            try await target.createFolder("d")
            try await target.put("", "d/left")
            try await target.move("d/left", to: "d/\(dead)", replacing: false)
            try await source.copy("d", to: "d", in: target)
            #expect(try await target.names(in: "d") == ["file 0"] && dead.hasSuffix(".part"))
        }
    }

    @Test func `Files are replaced on a volume that has room for only a few drafts`() async throws {
        let (old, new) = (try await files(20, of: 45_000, byte: 1), try await files(20, of: 45_000, byte: 2))
        let medium = Medium.memory(size: 1 << 20)
        let heard = Mutex<[Int]>([])
        try await Volume.format(medium)
        try await Volume.with(medium) { volume in
            try await old.copy("d", to: "d", in: volume)
            try await new.copy("d", to: "d", in: volume, replacing: true) { report in
                heard.withLock { $0.append(report.copiedBytes) }
            }
            #expect(try await volume.names(in: "d") == new.names(in: "d"))
            for name in try await new.names(in: "d") { #expect(try await volume.read("d/\(name)").first == 2) }
        }
        let counts = heard.withLock { $0 }
        #expect(counts == counts.sorted() && counts.last == 900_000)
    }
}
