import Glibc
import SwiftFAT
import Synchronization
import TestSupport
import Testing

/// A device of a user's own, which keeps a history so that it can show what any power cut would leave.
final class JournalDevice: BlockDevice {
    typealias Write = (offset: Int, bytes: [UInt8])

    let (sectorSize, isReadOnly) = (512, false)
    let size: Int
    let bytes: Mutex<[UInt8]>
    /// The sectors that were written between each flush and the next.
    let epochs = Mutex<[[Write]]>([[]])
    let isBroken = Atomic(false)

    init(_ content: [UInt8]) {
        size = content.count
        bytes = Mutex(content)
    }

    func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        let part = bytes.withLock { [count = buffer.byteCount] in Array($0[offset..<offset + count]) }
        buffer.withUnsafeMutableBytes { $0.copyBytes(from: part) }
    }

    func write(_ span: RawSpan, at offset: Int) throws(VolumeError) {
        if isBroken.load(ordering: .relaxed) { throw VolumeError(EIO) }
        let new = span.withUnsafeBytes { Array($0) }
        bytes.withLock { $0.replaceSubrange(offset..<offset + new.count, with: new) }
        let sectors = stride(from: 0, to: new.count, by: 512).map { (offset + $0, Array(new[$0..<$0 + 512])) }
        epochs.withLock { $0[$0.count - 1] += sectors }
    }

    func flush() { epochs.withLock { $0.append([]) } }
}

struct DataStoreTests {
    private struct Score: Codable, Equatable {
        let points: Int
    }

    private struct Refusal: Error {}

    @Test(arguments: Place.allCases)
    func `Success, no data and failure are told apart`(place: Place) async throws {
        try await place.with { files in
            let store = try await DataStore(named: "my app/scores", in: files)
            let id = try await store.store(Score(points: 1))
            #expect(try await store.store(Score(points: 2)) != id)
            #expect(try await store.store(Score(points: 3), id: id) == id)
            #expect(try await store.store(id: id) { nil } == nil)
            await #expect(throws: Refusal.self) { try await store.store(id: id) { throw Refusal() } }
            #expect(try await store.load(id, as: Score.self) == Score(points: 3))
            await #expect(throws: DecodingError.self) { try await store.load(id, as: String.self) }
            #expect(try await store.load("missing") { $0.count } == nil)
            try await store.store(id: "empty") { [] }
            #expect(try await store.load("empty") { $0.count } == 0)
            #expect(try await [store.remove(id), store.remove(id)] == [true, false])
            #expect(try await store.identifiers().count == 2)
        }
    }

    @Test(arguments: Place.allCases)
    func `No identifier leaves the folder or meets another`(place: Place) async throws {
        let ids = [
            "a", "A", "^a", "%61", "a.", "a ", "..", ".", "../out", "/", "x/y", "é", "e\u{301}", "É", "\0", "a:b*",
            "a long identifier", "ALONGI~1", "a.item", String(repeating: "?", count: 83),
        ]
        try await place.with { files in
            let store = try await DataStore(named: "store", in: files)
            try await files.put("foreign", "store/Notes.item")
            for (index, id) in ids.enumerated() { try await store.store(index, id: id) }
            for (index, id) in ids.enumerated() { #expect(try await store.load(id, as: Int.self) == index) }
            #expect(try await Set(store.identifiers().map { Array($0.utf8) }) == Set(ids.map { Array($0.utf8) }))
            #expect(try await files.names() == ["store"])
            #expect(await code { try await store.store(1, id: "") } == EINVAL)
            #expect(await code { try await store.store(1, id: String(repeating: "?", count: 84)) } == ENAMETOOLONG)
        }
    }

    @Test(arguments: Place.allCases)
    func `A reader never sees half a write`(place: Place) async throws {
        try await place.with { files in
            let store = try await DataStore(named: "store", in: files)
            @Sendable func content(_ value: UInt8) -> [UInt8] { Array(repeating: value, count: 999 * Int(value)) }
            try await store.store(id: "item") { content(1) }
            try await withThrowingDiscardingTaskGroup { group in
                for task in 0..<6 as Range<UInt8> {
                    group.addTask {
                        for round in 1...(task < 2 ? 15 : 60) as ClosedRange<UInt8> {
                            if task < 2 { try await store.store(id: "item") { content(round * 2 + task) } }
                            #expect(try await store.load("item") { $0 == content($0.first ?? 1) } == true)
                        }
                    }
                }
            }
        }
    }

    @Test(arguments: [VolumeFormat.fat12, .exfat])
    func `After a power cut an item is the old one or the new one`(format: VolumeFormat) async throws {
        let (old, new) = ([UInt8](repeating: 1, count: 3000), [UInt8](repeating: 2, count: 5000))
        let device = JournalDevice([UInt8](repeating: 0, count: 2 << 20))
        try await Volume.format(.device(device), as: format)
        let volume = try await Volume.open(.device(device))
        let store = try await DataStore(named: "store", in: volume)
        try await store.store(id: "item") { old }
        var durable = device.bytes.withLock { $0 }
        device.epochs.withLock { $0 = [[]] }
        try await store.store(id: "item") { new }

        var (random, seen) = (SeededRandom(seed: 4), [[UInt8]?]())
        for epoch in device.epochs.withLock({ $0 }) {
            for share in [0, 1, 1, 1, 2] {
                var image = durable
                for (offset, bytes) in epoch where random.below(2) < share {
                    image.replaceSubrange(offset..<offset + 512, with: bytes)
                }
                let medium = Medium.device(JournalDevice(image))
                try await Volume.with(medium, options: .init(log: { _ in })) {
                    seen.append(try await DataStore(named: "store", in: $0).load("item") { $0 })
                }
                #expect(try await Volume.check(medium).errors == [])
                if share == 2 { durable = image }
            }
        }
        #expect(Set(seen) == [old, new] && seen.suffix(5).allSatisfy { $0 == new })
        try await volume.close()
    }
}
