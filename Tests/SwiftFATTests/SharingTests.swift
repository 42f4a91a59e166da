import Glibc
import SwiftFAT
import Synchronization
import TestSupport
import Testing

@Suite(.mustEnd)
struct SharingTests {
    private func reach(_ state: SharedVolume.State, isWanted: Bool = false, in shared: SharedVolume) async -> Bool {
        await shared.updates().contains { $0.state == state && $0.isWanted == isWanted }
    }

    @Test func `The holder learns that another is waiting, and yields all that it wrote`() async throws {
        let medium = try await Medium.formatted()
        let (first, second) = (SharedVolume(medium), SharedVolume(medium))
        let history = await second.updates()
        let volume = try #require(try await first.request())
        try await volume.open("note", for: .creating).write([1], at: 0)
        #expect(try await second.request() == nil)
        #expect(await code { try await first.request() } == EALREADY)

        let turn = Task { try await second.withTurn { try await $0.read("note") } }
        #expect(await reach(.using, isWanted: true, in: first))
        try await first.yield()
        #expect(try await turn.value == [1])
        #expect(await code { try await volume.list("/") } == EBADF)
        let states = await history.prefix(7).reduce(into: []) { $0.append($1.state) }
        #expect(states == [.inactive, .pending, .busy, .pending, .waiting, .using, .inactive])
    }

    @Test func `Waiting can be cancelled, and busy ends when the holder goes`() async throws {
        let medium = try await Medium.formatted()
        let (holder, shared) = (try await Volume.open(medium), SharedVolume(medium))
        let waiting = Task { try await shared.acquire() }
        #expect(await reach(.waiting, in: shared))
        waiting.cancel()
        #expect(await code { try await waiting.value } == ECANCELED)
        #expect(await shared.status.state == .inactive)
        #expect(try await shared.request() == nil)
        try await holder.close()
        #expect(await reach(.inactive, in: shared))
    }

    @Test func `A medium that is missing or fails makes the state invalid, and the last operations are logged`()
        async throws
    {
        let missing = SharedVolume("/no/such/image")
        #expect(await code { try await missing.request() } == ENOENT)
        #expect(await missing.status.state == .invalid)

        let device = JournalDevice([UInt8](repeating: 0, count: 1 << 20))
        let log = Mutex<[String]>([])
        try await Volume.format(.device(device))
        let shared = SharedVolume(.device(device), options: .init(log: { line in log.withLock { $0.append(line) } }))
        let volume = try await shared.acquire()
        device.isBroken.store(true, ordering: .relaxed)
        try await volume.createFolder("doomed")
        #expect(await reach(.invalid, in: shared))
        #expect(log.withLock { $0.contains { $0.contains("mkdir /doomed") } })
        #expect(await code { try await shared.yield() } == EIO)
        device.isBroken.store(false, ordering: .relaxed)
        #expect(try await shared.withTurn { try await $0.names() } == [])
    }

    @Test(.enabled(if: access("/dev/fuse", R_OK | W_OK) == 0), arguments: ["image", "link:socket"])
    func `A mounted medium gives its mount point at once, which is useless once it is unmounted`(source: String)
        async throws
    {
        let scratch = try Scratch()
        defer { _ = try? scratch.run("fusermount3 -uz mnt || true; kill $(cat server)") }
        try scratch.sh(
            """
            mkdir mnt; swiftfat format image --size 8M
            if [ \(source) != image ]; then
                swiftfat serve image socket --battery 61 & echo $! >server
                until [ -S socket ]; do sleep 0.02; done
            fi
            swiftfat mount \(source) mnt
            """)
        let shared = SharedVolume(.path(source == "image" ? scratch["image"] : "link:" + scratch["socket"]))
        let error = await #expect(throws: VolumeError.self) { try await shared.acquire() }
        #expect(await shared.status.state == .busy)
        let folder = try await HostFolder(#require(error?.mountPoint))
        let store = try await DataStore(named: "store", in: folder)
        try await store.store(42, id: "Answer")

        try scratch.sh("swiftfat unmount \(source)")
        #expect(await code { try await store.store(43, id: "Answer") } == ENODEV)
        try await shared.withTurn { volume throws in
            #expect(try await DataStore(named: "store", in: volume).load("Answer", as: Int.self) == 42)
            #expect(try await volume.battery()?.percent == (source == "image" ? nil : 61))
            #expect(try scratch.run("swiftfat mount \(source) mnt").output.contains("in use by"))
        }
    }

    @Test(arguments: [VolumeFormat.fat16, .exfat])
    func `Four processes take 200 turns, some are killed, and every item is whole`(format: VolumeFormat) async throws {
        let scratch = try Scratch()
        let image = Medium.path(scratch["image"])
        try await Volume.format(image, as: format, size: 32 << 20)
        // Each of the four dies in the last of ten turns, twice, and then takes thirty more.
        let lines = try await scratch.shOnOwnThread(
            """
            for name in a b c d; do
                (for _ in 1 2; do TurnTaker image $name 10 10 || echo "exit $?"; done; TurnTaker image $name 30) \
                    >>$name.log 2>$name.errors &
                workers+=($!)
            done
            for worker in "${workers[@]}"; do wait $worker || { cat ./*.errors; exit 1; }; done
            cat ./*.log
            """
        ).split(separator: "\n")
        func reports(_ word: String) -> [String] {
            lines.filter { $0.hasPrefix(word + " ") }.map { String($0.dropFirst(word.count + 1)) }
        }
        #expect(reports("exit") == Array(repeating: "137", count: 8))
        #expect(reports("counted").compactMap { Int($0) }.sorted() == Array(1...200))

        try await Volume.with(image) { volume in
            let store = try await DataStore(named: "items", in: volume)
            #expect(try await Set(store.identifiers()) == Set(reports("stored") + ["count"]))
            #expect(try await volume.list("items").count == 202)
            for id in Set(reports("stored")) {
                let text = try #require(try await store.load(id) { String(decoding: $0, as: UTF8.self) })
                let version = try #require(Int(id.dropFirst(2)) ?? Int(text.prefix { $0 != ";" }))
                #expect(text == String(repeating: "\(version);", count: 1 + version * 37 % 3000))
            }
        }
        #expect(try await Volume.check(image).errors == [])
        try scratch.sh("fsck.\(format == .exfat ? "exfat" : "vfat") -n image")
    }
}
