import Glibc
import SwiftFAT
import Synchronization
import TestSupport
import Testing

struct FileSystemTests {
    @Test(arguments: Place.allCases)
    func `Files and folders can be made, moved, changed and removed`(place: Place) async throws {
        try await place.with { files in
            try await files.createFolders("a/b")
            try await files.put("one", "a/b/First file.txt")
            try await files.put("two", "/a/./b/../second")
            #expect(try await files.names(in: "a") == ["b", "second"])
            try await files.move("a/second", to: "a/b/First file.txt", replacing: true)
            #expect(try await files.text("a/b/First file.txt") == "two")

            let file = try await files.open("a/b/First file.txt", for: .updating)
            try await file.write([7], at: 5)
            #expect(try await file.read(1..<Int.max) == Array("wo".utf8) + [0, 0, 7])
            try await file.resize(to: 1)
            try await file.close()
            #expect(await code { try await file.size() } == EBADF)

            let time = Timestamp(seconds: 1_700_000_000)
            try await files.update("a/b/First file.txt", attributes: .readOnly, modified: time)
            let info = try await files.info(at: "a/b/First file.txt")
            #expect(info.size == 1 && info.modified == time && info.attributes == .readOnly && info.kind == .file)
            try await files.removeTree("a")
            #expect(try await files.names() == [])
        }
    }

    @Test(arguments: Place.allCases)
    func `Every file system gives the same codes`(place: Place) async throws {
        try await place.with { files in
            try await files.createFolders("full/inner")
            try await files.put("", "file")
            #expect(await code { try await files.read("missing") } == ENOENT)
            #expect(await code { try await files.read("full") } == EISDIR)
            #expect(await code { try await files.list("file") } == ENOTDIR)
            #expect(await code { try await files.info(at: "file/x") } == ENOTDIR)
            #expect(await code { try await files.open("file", for: .creating) } == EEXIST)
            #expect(await code { try await files.createFolders("file") } == EEXIST)
            #expect(await code { try await files.remove("full") } == ENOTEMPTY)
            #expect(await code { try await files.removeTree("/") } == EBUSY)
            #expect(await code { try await files.move("full", to: "file", replacing: false) } == EEXIST)
            #expect(await code { try await files.move("full", to: "full/inner/x", replacing: false) } == EINVAL)
            #expect(await code { try await files.list("full/../..") } == EINVAL)
            #expect(await code { try await files.read("file\0x") } == EINVAL)
            #expect(await code { try await files.open("file", for: .reading).write([1], at: 0) } == EBADF)
            #expect(await code { try await files.open("file", for: .reading).read(-1..<1) } == EINVAL)
            let error = await #expect(throws: VolumeError.self) { try await files.put("x", "full") }
            #expect(error?.description == "/full: Is a directory")
            #expect(try await files.names() == ["file", "full"])
        }
    }

    @Test(arguments: Place.allCases)
    func `Ranges are read side by side, and chunks in order, even once the file is replaced`(place: Place) async throws
    {
        try await place.with { files in
            var random = SeededRandom(seed: 3)
            let bytes = random.bytes(300_000)
            try await files.write(bytes, to: "data")
            let reader = try await FileReader("data", in: files)
            try await files.write(random.bytes(300_000), to: "data")
            try await withThrowingDiscardingTaskGroup { group in
                for _ in 0..<100 {
                    let start = random.below(310_000)
                    let range = start..<start + random.below(20_000)
                    group.addTask { () async throws in
                        #expect(try await reader.read(range) == Array(bytes[range.clamped(to: bytes.indices)]))
                    }
                }
            }
            let chunks = try await reader.chunks(of: 70_000, in: 10..<400_000).reduce(into: []) { $0.append($1) }
            #expect(chunks.map(\.count) == [70_000, 70_000, 70_000, 70_000, 19_990])
            #expect(chunks.flatMap(\.self) == Array(bytes[10...]))
            try await reader.close()
        }
    }

    @Test func `A file of five gigabytes is read at both ends`() async throws {
        let scratch = try Scratch()
        try await Volume.format(.path(scratch["image"]), as: .exfat, size: 6 << 30)
        try await Volume.with(.path(scratch["image"])) { volume in
            let file = try await volume.open("large", for: .creating)
            try await file.write([1, 2], at: 0)
            try await file.write([3, 4], at: 5 << 30)
            try await file.close()
            let reader = try await FileReader("large", in: volume)
            #expect(reader.size == 5 << 30 + 2)
            #expect(try await reader.read(0..<3) + reader.read((5 << 30 - 1)..<(6 << 30)) == [1, 2, 0, 0, 3, 4])
        }
        withExtendedLifetime(scratch) {}
    }

    @Test func `A tree goes onto a volume and back with its times, and progress adds up`() async throws {
        let scratch = try Scratch()
        try scratch.sh(
            """
            mkdir -p in/sub/empty; head -c 2500000 /dev/urandom >in/large; echo é >'in/sub/é file'; : >in/zero
            find in -exec touch -d '2020-02-02 02:02:02' {} +; mkfs.vfat -C image 20000
            """)
        let host = try await HostFolder(scratch.path)
        let heard = Mutex<[CopyProgress]>([])
        try await Volume.with(.path(scratch["image"])) { volume in
            try await host.copy("in", to: "Copy", in: volume) { report in heard.withLock { $0.append(report) } }
            #expect(await code { try await host.copy("in", to: "copy", in: volume) } == EEXIST)
            try await host.copy("in", to: "copy", in: volume, replacing: true)
            try await volume.copy("COPY", to: "out", in: host)
        }
        let reports = heard.withLock { $0 }
        #expect(reports.map(\.copiedBytes) == reports.map(\.copiedBytes).sorted() && reports.count > 3)
        #expect(reports.last?.copiedBytes == 2_500_003 && reports.allSatisfy { $0.totalBytes == 2_500_003 })
        try scratch.sh(
            """
            diff -r in out; mcopy -s -i image ::Copy other; diff -r in other; fsck.vfat -n image
            diff <(find in -printf '%P %T@\\n' | sort) <(find out -printf '%P %T@\\n' | sort)
            """)
    }

    @Test(arguments: Place.allCases)
    func `A cancelled copy leaves no half file, and the old one as it was`(place: Place) async throws {
        let source = try await Volume.open(.formatted())
        try await source.write([UInt8](repeating: 1, count: 3 << 20), to: "large")
        try await place.with { files in
            try await files.put("old", "target")
            let copy = Task {
                try await source.copy("large", to: "target", in: files, replacing: true) { progress in
                    if progress.copiedBytes > 0 { withUnsafeCurrentTask { $0?.cancel() } }
                }
            }
            #expect(await code { try await copy.value } == ECANCELED)
            #expect(try await files.names() == ["target"])
            #expect(try await files.text("target") == "old")
        }
    }

    @Test func `A copy that cannot succeed loses nothing`() async throws {
        let scratch = try Scratch()
        try scratch.sh("mkdir case loop; echo 1 >case/A; echo 2 >case/a; ln -s .. loop/up; truncate -s 9M large")
        let (host, volume) = (try await HostFolder(scratch.path), try await Volume.open(.formatted()))
        let free = try await volume.summary().freeBytes
        #expect(await code { try await host.copy("large", to: "large", in: volume) } == ENOSPC)
        #expect(await code { try await host.copy("loop", to: "loop", in: volume) } == EPERM)
        #expect(try await volume.names() == [])
        #expect(try await volume.summary().freeBytes == free)
        #expect(await code { try await host.copy("case", to: "case", in: volume, replacing: true) } == EEXIST)
        #expect(try await volume.names() == [])
        withExtendedLifetime(scratch) {}
    }
}
