import Foundation
import SwiftFAT
import TestSupport
import Testing

struct ConvenienceTests {
    private struct Refusal: Error {}

    @Test func `A medium is named by a variable, an interpolation, a substring or a URL`() async throws {
        let scratch = try Scratch()
        let path = scratch["my card 100%.img"]
        let url = URL(filePath: "my card 100%.img", relativeTo: URL(filePath: scratch.path + "/"))
        try await Volume.format(url, as: .exfat, label: "Mine", clusterSize: 1024, size: 4 << 20)
        try await Volume.with(path) { try await $0.put("one", "file") }
        let interpolated: Medium = "\(scratch.path)/my card 100%.img"
        #expect(try await Volume.with(interpolated) { try await $0.summary().clusterSize } == 1024)
        #expect(try await SharedVolume(url).withTurn { try await $0.text("file") } == "one")
        #expect(try await Volume.check(" \(path)".dropFirst()).outcome == .clean)
        let readers = [
            try await Volume.open(path, options: .init(isReadOnly: true)),
            try await Registry.open(url, options: .init(isReadOnly: true)),
        ]
        for reader in readers { #expect(await code { try await reader.remove("file") } == EROFS) }
        #expect(try await HostFolder(url.deletingLastPathComponent()).names() == ["my card 100%.img"])
        #expect(await code { try await Volume.check(#require(URL(string: "other://host\(scratch.path)"))) } == ENOENT)
    }

    @Test(arguments: Place.allCases)
    func `Data and dates go in and come out`(place: Place) async throws {
        try await place.with { files in
            try await files.write(Data([0, 1, 2, 3]).dropFirst(), to: "file")
            try await files.withFile("file", for: .updating) { try await $0.write(Data([9]), at: 1) }
            #expect(try await files.readData("file") == Data([1, 9, 3]))
            let date = Date(timeIntervalSince1970: 1_700_000_000)
            try await files.update("file", modified: date)
            #expect(try await files.info(at: "file").modified.date == date)
        }
    }

    @Test func `Any date makes a timestamp`() {
        func timestamp(_ interval: Double) -> Timestamp { Timestamp(Date(timeIntervalSince1970: interval)) }
        #expect(timestamp(-1.25) == Timestamp(seconds: -2, nanoseconds: 750_000_000))
        #expect(timestamp(1_700_000_000.01) == Timestamp(seconds: 1_700_000_000, nanoseconds: 10_000_000))
        #expect(timestamp(1.5).date.timeIntervalSince1970 == 1.5)
        #expect([.infinity, -1e300, .nan].map { timestamp($0).seconds } == [.max, .min, .min])
    }

    @Test(arguments: Place.allCases)
    func `What is missing does not exist, and a bad path is still an error`(place: Place) async throws {
        try await place.with { files in
            try await files.put("", "file")
            for path in ["/", "file"] { #expect(try await files.exists(path)) }
            for path in ["other", "other/x", "file/x"] { #expect(try await !files.exists(path)) }
            #expect(await code { try await files.exists("..") } == EINVAL)
        }
    }

    @Test(arguments: Place.allCases)
    func `Appends that run at once all arrive`(place: Place) async throws {
        try await place.with { files in
            try await withThrowingDiscardingTaskGroup { group in
                for byte in 0..<10 as Range<UInt8> { group.addTask { try await files.append([byte], to: "log") } }
            }
            try await files.withFile("log", for: .updating) { file in
                try await withThrowingDiscardingTaskGroup { group in
                    for byte in 10..<250 as Range<UInt8> { group.addTask { try await file.append([byte]) } }
                }
                #expect(try await file.read(0..<999).sorted() == Array(0..<250))
                try await file.write([255], at: 0)
                #expect(try await file.read(0..<1) == [255])
            }
        }
    }

    @Test func `An append is durable when it returns`() async throws {
        let device = JournalDevice([UInt8](repeating: 0, count: 1 << 20))
        try await Volume.format(.device(device))
        let volume = try await Volume.open(.device(device))
        for text in ["one", "two"] { try await volume.append(text.utf8, to: "log") }
        let cut = Medium.device(JournalDevice(device.bytes.withLock { $0 }))
        #expect(try await Volume.with(cut, options: .init(log: { _ in })) { try await $0.text("log") } == "onetwo")
    }

    @Test @MainActor func `A scoped file is closed whatever happens, and stays on the caller's actor`() async throws {
        let volume = try await Volume.open(.formatted())
        var opened = [try await volume.withFile("file", for: .creating) { $0 }]
        await #expect(throws: Refusal.self) {
            try await volume.withFile("file") { file in
                MainActor.assertIsolated()
                opened.append(file)
                throw Refusal()
            }
        }
        for index in 0..<2 { await #expect(throws: VolumeError.self) { try await opened[index].size() } }
    }

    @Test func `A time is set from a timestamp or a date, and stays for nil`() async throws {
        let volume = try await Volume.open(.formatted(as: .exfat))
        try await volume.write([], to: "file")
        try await volume.update("file", modified: .now)
        try await (volume as any FileSystem).update("file", modified: .now)
        for date in [Date(timeIntervalSince1970: 1_600_000_000), nil] {
            try await volume.update("file", modified: date)
        }
        try await volume.update("file", attributes: .hidden, modified: nil)
        #expect(try await volume.info(at: "file").modified.seconds == 1_600_000_000)
    }
}
